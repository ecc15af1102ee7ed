"""Makes an op of a user's own definition: its arguments, its true value and its bound."""
