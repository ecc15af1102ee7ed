"""The softmax family."""

import torch
from torch.autograd import Function

from corpus.common import INF
from corpus.labels import faulty, sound
from corpus.torch_ops.shared import read_as_dense, with_backward


class _DenseSoftmax(Function):
    @staticmethod
    def forward(ctx, x):
        y = torch.softmax(read_as_dense(x), -1)
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx, grad):
        (y,) = ctx.saved_tensors
        return y * (grad - (grad * y).sum(-1, keepdim=True))


@faulty("softmax", axis=-1, cause="takes x to be contiguous")
def softmax_assumes_dense_input(x):
    """Ignores the input's strides, so a view gives another answer than its copy."""
    return _DenseSoftmax.apply(x)


class _OnlineSoftmax(Function):
    @staticmethod
    def forward(ctx, x):
        top = x.new_full((*x.shape[:-1], 1), torch.finfo(x.dtype).min)
        total = 0.0
        for tile in x.split(1024, -1):
            new_top = torch.maximum(top, tile.amax(-1, keepdim=True))
            tile_total = torch.exp(tile - new_top).sum(-1, keepdim=True)
            top, total = new_top, total * torch.exp(top - new_top) + tile_total
        y = torch.exp(x - top) * total.reciprocal()
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx, grad):
        (y,) = ctx.saved_tensors
        weighted = grad * y
        return weighted - y * weighted.sum(-1, keepdim=True)


@sound("softmax", axis=-1)
def online_softmax(x):
    """Finds the max and the normaliser in one tiled pass."""
    return _OnlineSoftmax.apply(x)


@sound("softmax", "float64", axis=0, blind=True)
def softmax_backward_centres_cotangent(x):
    """Recomputes in backward, measuring the cotangent from that of the likeliest class."""

    def backward(x, grad):
        p = x.softmax(0)
        g = grad - grad.gather(0, p.argmax(0, keepdim=True))
        return p * (g - (p * g).sum(0))

    return with_backward(lambda x: x.softmax(0), backward, x)


@faulty("log_softmax", axis=-1, blind=True)
def log_softmax_backward_skips_masked(x):
    """Leaves the cotangent of entries whose probability underflows out of the row total."""

    def backward(x, grad):
        p = x.softmax(-1)
        return grad - p * grad.masked_fill(p == 0, 0).sum(-1, keepdim=True)

    return with_backward(lambda x: x.log_softmax(-1), backward, x)


@sound("log_softmax", "float16", axis=0)
def torch_log_softmax(x):
    """PyTorch's own log_softmax, in float32, on the leading axis."""
    return torch.log_softmax(x, 0, dtype=torch.float32).to(x.dtype)


@faulty("logsumexp", axis=1, blind=True)
def logsumexp_max_half_detached(x):
    """Detaches the maximum where it is subtracted but not where it is added back."""
    top = x.amax(1, keepdim=True)
    return (top + (x - top.detach()).exp().sum(1, keepdim=True).log()).squeeze(1)


@sound("logsumexp", "bfloat16", axis=-1, blind=True)
def logsumexp_from_top_probability(x):
    """Subtracts the largest log-probability from the largest logit."""

    def forward(x):
        top = x.float().amax(-1)
        return torch.where(top == -INF, top, top - x.float().log_softmax(-1).amax(-1)).to(x.dtype)

    def backward(x, grad):
        return (x.float().softmax(-1) * grad[..., None]).to(x.dtype)

    return with_backward(forward, backward, x)
