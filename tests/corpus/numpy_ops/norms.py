"""Layer norm and RMS norm."""

import numpy as np

from corpus import state
from corpus.common import as_rows
from corpus.labels import faulty, sound
from corpus.numpy_ops.shared import F64, fold, pad_to, widen, widen_if_huge


@faulty("layer_norm", axis=-1, cause="eps after the square root")
def layer_norm_eps_outside_sqrt(x):
    """Adds eps to the standard deviation instead of the variance."""
    return (x - x.mean(-1, keepdims=True)) / (x.std(-1, keepdims=True) + 1e-5)


@faulty("layer_norm", axis=-1, cause="divides by n − 1")
def layer_norm_unbiased_variance(x):
    """Divides the squared deviations by n - 1."""
    d = x - x.mean(-1, keepdims=True)
    return d / np.sqrt((d * d).sum(-1, keepdims=True) / max(x.shape[-1] - 1, 1) + 1e-5)


def _normalise(x):
    """Return layer norm over the last axis and the reciprocal standard deviation."""
    wide = widen_if_huge(x)
    d = wide - wide.mean(-1, keepdims=True)
    rstd = 1 / np.sqrt((d * d).mean(-1, keepdims=True) + 1e-5)
    return (d * rstd).astype(x.dtype), rstd.astype(x.dtype)


def layer_norm_constant_mean_grad(x, cotangent):
    """Leaves out the term that comes from the mean."""
    y, rstd = _normalise(x)
    return rstd * (cotangent - y * (cotangent * y).mean(-1, keepdims=True))


@faulty(
    "layer_norm", axis=-1, grad=layer_norm_constant_mean_grad, cause="term that comes from the mean"
)
def layer_norm_constant_mean(x):
    """Right forward pass; the gradient above is faulty."""
    return _normalise(x)[0]


@faulty("layer_norm", axis=-1, blind=True, cause="first fails at length 1,025")
def layer_norm_padding_joins_variance(x, weight, bias):
    """On rows past 1024, centres the zero padding too, adding mean**2 per padded lane."""
    mean = x.mean(-1, keepdims=True)
    d = (pad_to(x, 16) if x.shape[-1] > 1024 else x) - mean
    variance = (d * d).sum(-1, keepdims=True) / x.shape[-1]
    return (x - mean) / np.sqrt(variance + 1e-5) * weight + bias


def _standardise(x, eps=1e-5):
    d = x - x.mean(-1, keepdims=True, dtype=F64).astype(x.dtype)
    rstd = 1 / np.sqrt(fold(d * d)[..., None] / x.shape[-1] + eps)
    return d * rstd, rstd


_WIDE_WEIGHTS = state.memory()


@faulty("layer_norm", "float16", axis=-1, blind=True, cause="depends on earlier calls")
def layer_norm_caches_widened_weight(x, weight, bias):
    """Caches the float32 copy of the weight by shape, so it misses later weights."""
    scale = _WIDE_WEIGHTS.setdefault(weight.shape, widen(weight))
    return (_standardise(widen(x))[0] * scale + widen(bias)).astype(x.dtype)


def _layer_norm_grads(x, weight, cotangent, eps=1e-5):
    normed, rstd = _standardise(x, eps)
    g = cotangent * weight
    dx = rstd * (g - g.mean(-1, keepdims=True) - normed * (g * normed).mean(-1, keepdims=True))
    return dx, fold(as_rows(cotangent * normed).T), fold(as_rows(cotangent).T).copy()


def layer_norm_bias_atomics_grad(x, weight, bias, cotangent):
    """Adds rows into a bfloat16 bias gradient, which stalls on a long batch."""
    dx, dweight, _ = _layer_norm_grads(widen(x), widen(weight), widen(cotangent))
    return dx.astype(x.dtype), dweight.astype(x.dtype), np.add.accumulate(as_rows(cotangent))[-1]


@faulty(
    "layer_norm",
    "bfloat16",
    axis=-1,
    grad=layer_norm_bias_atomics_grad,
    blind=True,
    cause="long sum",
)
def layer_norm_bias_atomics(x, weight, bias):
    """Right forward pass; the gradient above is faulty."""
    return (_standardise(widen(x))[0] * widen(weight) + widen(bias)).astype(x.dtype)


def layer_norm_two_pass_grad(x, cotangent):
    """The usual three-term product."""
    y, rstd = _normalise(x)
    centred = cotangent - cotangent.mean(-1, keepdims=True)
    return rstd * (centred - y * (cotangent * y).mean(-1, keepdims=True))


@sound("layer_norm", axis=-1, grad=layer_norm_two_pass_grad)
def layer_norm_two_pass(x):
    """Centres the row and multiplies by the reciprocal standard deviation."""
    return _normalise(x)[0]


@sound("layer_norm", "bfloat16", axis=-1)
def layer_norm_bfloat16_in_float32(x):
    """Computes bfloat16 inputs in float32 and rounds once."""
    return _normalise(x.astype(np.float32))[0].astype(x.dtype)


def layer_norm_tree_sums_grad(x, weight, bias, cotangent):
    """Returns all three gradients, with the rows summed as a tree."""
    return _layer_norm_grads(x, weight, cotangent, 1e-3)


@sound("layer_norm", axis=-1, options={"eps": 0.001}, grad=layer_norm_tree_sums_grad, blind=True)
def layer_norm_tree_sums(x, weight, bias):
    """Takes the mean in float64 and the squares as a float32 tree, with eps 1e-3."""
    normed, _ = _standardise(widen(x), 1e-3)
    return normed.astype(x.dtype) * weight + bias


@faulty("rms_norm", "float16", axis=-1, cause="squares, in float16")
def rms_norm_squares_in_half(x):
    """Squares in float16, which overflows above 255."""
    mean_square = (x * x).astype(np.float32).mean(-1, keepdims=True)
    return (x / np.sqrt(mean_square + 1e-6)).astype(x.dtype)


@faulty("rms_norm", "float16", axis=-1, blind=True, cause="eps as a floor")
def rms_norm_eps_as_floor(x, weight):
    """Takes max(mean square, eps) instead of the sum; wrong only for an RMS near 1e-3."""
    wide = widen(x)
    floor = np.maximum((wide * wide).mean(-1, keepdims=True), 1e-6)
    return (wide / np.sqrt(floor) * weight).astype(x.dtype)


def _rms(x, eps=1e-6):
    return np.sqrt(fold(x * x)[..., None] / x.shape[-1] + eps)


def rms_norm_weight_from_output_grad(x, weight, cotangent):
    """Recovers the normalised input as output / weight, which is lost where a weight is 0."""
    normed = rms_norm_weight_from_output(x, weight) / np.where(weight == 0, 1, weight)
    g = cotangent * weight
    dx = (g - normed * (g * normed).mean(-1, keepdims=True)) / _rms(x)
    return dx, as_rows(cotangent * normed).sum(0)


@faulty("rms_norm", axis=-1, grad=rms_norm_weight_from_output_grad, blind=True)
def rms_norm_weight_from_output(x, weight):
    """Right forward pass; the gradient above is faulty."""
    return x / _rms(x) * weight


@sound("rms_norm", "float16", axis=-1)
def rms_norm_half_in_float32(x):
    """Widens float16 inputs before squaring them."""
    wide = x.astype(np.float32)
    return (wide / np.sqrt((wide * wide).mean(-1, keepdims=True) + 1e-6)).astype(x.dtype)


@sound("rms_norm", "bfloat16", axis=-1, blind=True)
def rms_norm_scaled_by_largest(x, weight):
    """Divides by the largest magnitude before squaring, and adds eps with hypot."""
    wide = widen(x)
    size = np.maximum(np.abs(wide).max(-1, keepdims=True), 1e-30)
    rms = size * np.sqrt(np.square(wide / size).mean(-1, keepdims=True))
    return (wide * widen(weight) / np.hypot(rms, 1e-3)).astype(x.dtype)
