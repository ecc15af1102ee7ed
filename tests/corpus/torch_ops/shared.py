"""Sound building blocks that several families use."""

import torch
import torch.nn.functional as F
from torch.autograd import Function

from corpus.common import INF

KEY_TILE = 64


def with_backward(forward, backward, *args):
    """Run ``forward(*args)`` with ``backward(*args, cotangent)`` as its gradient."""

    class Kernel(Function):
        @staticmethod
        def forward(ctx, *inputs):
            ctx.save_for_backward(*inputs)
            return forward(*inputs)

        @staticmethod
        def backward(ctx, grad):
            return backward(*ctx.saved_tensors, grad)

    return Kernel.apply(*args)


def read_as_dense(t):
    """What a kernel sees through a bare pointer; zeros past the end of storage."""
    stored = t.untyped_storage().nbytes() // t.element_size() - t.storage_offset()
    flat = t.as_strided((min(stored, t.numel()),), (1,))
    return F.pad(flat, (0, t.numel() - flat.numel())).view(t.shape)


def score_tiles(q, k, scale, mask=None):
    """Yield each tile's key slice and its scaled, masked float32 scores."""
    for start in range(0, k.shape[-2], KEY_TILE):
        keys = slice(start, start + KEY_TILE)
        scores = q.float() @ k[..., keys, :].float().mT * scale
        yield keys, scores if mask is None else scores.masked_fill(~mask[:, keys], -INF)


def scaled_scores(q, k):
    return q.float() @ k.float().mT * q.shape[-1] ** -0.5


def attend(q, k, v, keep=None):
    scores = scaled_scores(q, k) if keep is None else scaled_scores(q, k).masked_fill(~keep, -INF)
    return (scores.softmax(-1) @ v.float()).to(q.dtype)


def causal_mask(q):
    return torch.ones(q.shape[-2], q.shape[-2], dtype=torch.bool).tril()
