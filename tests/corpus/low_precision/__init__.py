"""Kernels whose faults are 1 to 12 eps of a half dtype. Each faulty one is a sound twin,
changed."""
