"""How far a kernel may be from a definition, measured by running the definition with noise."""
