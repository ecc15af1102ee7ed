"""JAX kernels, all compiled with `jit`."""
