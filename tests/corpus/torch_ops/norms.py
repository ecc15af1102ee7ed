"""Layer norm and RMS norm."""

import torch
from torch.autograd import Function

from corpus.common import as_rows
from corpus.labels import faulty, sound
from corpus.torch_ops.shared import read_as_dense, with_backward


@faulty("layer_norm", axis=-1, options={"eps": 1e-5}, cause="E[x²] − E[x]²")
def layer_norm_one_pass(x, weight, bias):
    """Takes the variance as E[x^2] - E[x]^2, which cancels on shifted rows."""
    mean = x.mean(-1, keepdim=True)
    var = (x * x).mean(-1, keepdim=True) - mean * mean
    return (x - mean) * torch.rsqrt(var + 1e-5) * weight + bias


def _layer_norm_dx(normed, rstd, scaled_grad):
    """The input gradient of layer norm, given the cotangent times the weight."""
    along = (scaled_grad * normed).mean(-1, keepdim=True)
    return rstd * (scaled_grad - scaled_grad.mean(-1, keepdim=True) - normed * along)


class _WholeBlockLayerNorm(Function):
    @staticmethod
    def forward(ctx, x, weight, bias):
        centred = x - x.mean(-1, keepdim=True)
        rstd = torch.rsqrt(centred.square().mean(-1, keepdim=True) + 1e-5)
        normed = centred * rstd
        ctx.save_for_backward(normed, rstd, weight)
        return normed * weight + bias

    @staticmethod
    def backward(ctx, grad):
        normed, rstd, weight = ctx.saved_tensors
        terms = as_rows((grad * normed).float())
        blocks = max(1, len(terms) // 32)
        dweight = terms[: 32 * blocks].sum(0)
        return _layer_norm_dx(normed, rstd, grad * weight), dweight, as_rows(grad.float()).sum(0)


@faulty("layer_norm", axis=-1, options={"eps": 1e-5}, cause="after the last whole block of 32")
def layer_norm_weight_grad_drops_tail(x, weight, bias):
    """Leaves rows after the last whole block of 32 out of the weight gradient."""
    return _WholeBlockLayerNorm.apply(x, weight, bias)


def _standardise(x):
    centred = x - x.mean(-1, keepdim=True)
    rstd = torch.rsqrt(centred.square().mean(-1, keepdim=True) + 1e-5)
    return centred * rstd, rstd


def _layer_norm(x, weight, bias):
    return _standardise(x)[0] * weight + bias


def _layer_norm_backward(x, weight, bias, grad):
    normed, rstd = _standardise(x)
    g = grad * weight
    dx = rstd * (g - g.mean(-1, keepdim=True) - normed * (g * normed).mean(-1, keepdim=True))
    return dx, as_rows(grad * normed).sum(0), as_rows(grad).sum(0)


@faulty("layer_norm", axis=-1, options={"eps": 1e-5}, blind=True, cause="257, one past")
def layer_norm_bias_grad_lock_collision(x, weight, bias):
    """Stores into 256 partial bias buffers instead of adding, keeping the last 256 rows."""

    def backward(x, weight, bias, grad):
        dx, dweight, _ = _layer_norm_backward(x, weight, bias, grad)
        return dx, dweight, as_rows(grad)[-256:].sum(0)

    return with_backward(_layer_norm, backward, x, weight, bias)


class _WelfordLayerNorm(Function):
    @staticmethod
    def forward(ctx, x, weight, bias):
        count, mean, m2 = 0, 0.0, 0.0
        for tile in x.split(1024, -1):
            size, tile_mean = tile.shape[-1], tile.mean(-1, keepdim=True)
            step, share = tile_mean - mean, size / (count + size)
            m2 = m2 + (tile - tile_mean).square().sum(-1, keepdim=True)
            m2 = m2 + step.square() * (count * share)
            count, mean = count + size, mean + step * share
        rstd = torch.rsqrt(m2 / count + 1e-5)
        ctx.save_for_backward(x, weight, mean, rstd)
        return (x - mean) * rstd * weight + bias

    @staticmethod
    def backward(ctx, grad):
        x, weight, mean, rstd = ctx.saved_tensors
        normed = (x - mean) * rstd
        dx = _layer_norm_dx(normed, rstd, grad * weight)
        return dx, as_rows((grad * normed).float()).sum(0), as_rows(grad.float()).sum(0)


@sound("layer_norm", axis=-1, options={"eps": 1e-5})
def welford_layer_norm(x, weight, bias):
    """Merges per-tile means and squared deviations, Welford style."""
    return _WelfordLayerNorm.apply(x, weight, bias)


@sound("layer_norm", "float16", axis=-1, options={"eps": 1e-5}, blind=True)
def layer_norm_centred_twice(x, weight, bias):
    """Removes a detached first mean, then normalises the residuals with a custom backward."""
    wide = x.float() - x.detach().float().mean(-1, keepdim=True)
    out = with_backward(_layer_norm, _layer_norm_backward, wide, weight.float(), bias.float())
    return out.to(x.dtype)


@faulty("rms_norm", "float16", axis=-1, options={"eps": 1e-6}, cause="squares, in float16")
def rms_norm_squares_in_half(x, weight):
    """Upcasts after squaring; one element above 256 zeroes its whole row."""
    mean_square = (x * x).float().mean(-1, keepdim=True)
    return (x.float() * torch.rsqrt(mean_square + 1e-6) * weight.float()).to(x.dtype)


class _DenseCotangentRMSNorm(Function):
    @staticmethod
    def forward(ctx, x, weight):
        rstd = torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6)
        ctx.save_for_backward(x, weight, rstd)
        return x * rstd * weight

    @staticmethod
    def backward(ctx, grad):
        x, weight, rstd = ctx.saved_tensors
        grad, normed = read_as_dense(grad), x * rstd
        along = (grad * weight * normed).mean(-1, keepdim=True)
        return rstd * (grad * weight - normed * along), as_rows((grad * normed).float()).sum(0)


@faulty("rms_norm", axis=-1, options={"eps": 1e-6}, cause="takes cotangent to be contiguous")
def rms_norm_assumes_dense_cotangent(x, weight):
    """Ignores the strides of a sliced, transposed or broadcast cotangent."""
    return _DenseCotangentRMSNorm.apply(x, weight)


@faulty("rms_norm", axis=-1, options={"eps": 1e-6}, blind=True, cause="wrong at exactly 0")
def rms_norm_from_vector_length(x, weight):
    """Squares a square root, whose gradient is NaN on a row of zeros."""
    length = x.square().sum(-1, keepdim=True).sqrt()
    return x * torch.rsqrt(length.square() / x.shape[-1] + 1e-6) * weight


@sound("rms_norm", "bfloat16", axis=-1, options={"eps": 1e-6})
def llama_rms_norm(x, weight):
    """Normalises in float32, then casts to bfloat16 before applying the weight."""
    wide = x.float()
    return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * weight
