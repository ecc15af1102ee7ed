"""The laws, by family. Each is a function of `f`, the function on trial, and the op's arguments."""
