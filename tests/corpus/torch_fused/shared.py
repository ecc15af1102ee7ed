"""Sound building blocks that several families use."""

import torch


def widen(x):
    """Return a tensor in its accumulation dtype, which is at least float32."""
    return x.to(torch.promote_types(x.dtype, torch.float32))
