"""Calls a function, searches for a failure, minimises it, and returns plain result records."""
