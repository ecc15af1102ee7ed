"""Runs checks in worker processes, so that the function may crash or hang."""
