"""NumPy kernels of ops outside the catalogue, each after its plain definition."""
