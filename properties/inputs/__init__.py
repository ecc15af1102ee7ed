"""A small `Recipe` expands into a `Case`, whose arrays follow the dimensions of a `Form`."""
