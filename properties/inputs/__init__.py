"""Inputs. A small `Recipe` expands into a `Case`, whose arrays follow the named dimensions of a `Form`."""
