"""NumPy implementations of the ops in the catalogue."""
