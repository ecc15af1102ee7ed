"""Sound and faulty implementations, each labelled where it is defined. All are model-labelled.

A faulty one is plainly wrong on input that users bring: magnitudes up to 1e4, masks, long rows or
any memory layout. A sound one has ordinary rounding error only. A label holds for its own dtype.
The first set guided the design of the search; the blind set was written without sight of it.

| subpackage    | needs   | checked by                       |
| ------------- | ------- | -------------------------------- |
| `numpy_ops`   | NumPy   | `mathcheck.check`                |
| `torch_ops`   | PyTorch | the same, with its autodiff      |
| `jax_ops`     | JAX     | the same, with its autodiff      |
| `numpy_fused` | NumPy   | `mathcheck.compare`, values only |
| `torch_fused` | PyTorch | the same                         |
| `models`      | PyTorch | `mathcheck.locate`               |
| `low_precision`, `reported` | PyTorch | the same, with gradients where a label says so |

The faults are deliberate: do not mend or simplify the arithmetic.
"""
