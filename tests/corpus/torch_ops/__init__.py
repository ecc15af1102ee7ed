"""PyTorch kernels that imitate what GPU kernels do: tiles, padding and bare pointers."""
