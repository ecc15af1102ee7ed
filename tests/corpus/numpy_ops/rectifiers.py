"""Softplus, SiLU and GELU."""

import math

import numpy as np
from scipy import special

from corpus import state
from corpus.common import GELU_C
from corpus.labels import faulty, sound
from corpus.numpy_ops.shared import F16, F32, F64, sigmoid, softplus, widen

SQRT_HALF = math.sqrt(0.5)


@faulty("softplus", cause="exp overflows")
def softplus_without_threshold(x):
    """Overflows in exp although the answer is about x."""
    return np.log1p(np.exp(x))


@faulty("softplus", cause="straight line past |x| = 8")
def softplus_threshold_8(x):
    """Switches to the identity at 8, where the dropped term is still 3e-4."""
    return np.where(x > 8, x, softplus(x))


def softplus_masked_branch_grad(x, cotangent):
    """Multiplies the unused branch by zero, as autodiff does, and gets 0*inf."""
    e = np.exp(x)
    return np.where(x > 20, cotangent, 0) + np.where(x > 20, 0, cotangent) / (1 + e) * e


@faulty("softplus", grad=softplus_masked_branch_grad, cause="backward pass overflows")
def softplus_masked_branch(x):
    """Right forward pass; the gradient above is faulty."""
    return np.where(x > 20, x, np.log1p(np.exp(x)))


@faulty("softplus", "float64", blind=True, cause="as accurate as float32")
def softplus_single_precision_ln2(x):
    """Converts from base 2 with a float32 constant, losing half of float64's digits."""
    tail = np.logaddexp2(0, -np.abs(x) / math.log(2))
    return np.maximum(x, 0) + tail * float(F32(math.log(2)))


@sound("softplus")
def softplus_threshold_20(x):
    """Switches to the identity at 20, where float32 cannot see the difference."""
    return np.where(x > 20, x, np.log1p(np.exp(np.minimum(x, 20))))


@sound("softplus", "float64", blind=True)
def softplus_four_ranges(x):
    """Uses Maechler's four ranges, with cutoffs made for float64."""
    ranges = [x <= -37, x <= 18, x <= 33.3]
    return np.select(ranges, [np.exp(x), np.log1p(np.exp(x)), x + np.exp(-x)], x)


_BUFFERS = state.memory()


@faulty("silu", cause="same buffer")
def silu_reuses_output_buffer(x):
    """Returns the same buffer on every call, overwriting earlier results."""
    out = _BUFFERS.setdefault(x.shape, np.empty(x.shape, x.dtype))
    return np.multiply(x, sigmoid(x), out=out)


@faulty("silu", blind=True, cause="overflows or underflows")
def silu_exponent_field_wraps(x):
    """Clamps at -104 but builds 2**k from bits, which is garbage below 2**-127."""
    z = np.maximum(-np.abs(x), -104).astype(F64)
    k = np.rint(z / math.log(2))
    power = np.asarray((k.astype(np.int32) + 127) << 23).view(F32)
    e = np.where(z <= -104, 0, np.exp(z - k * math.log(2)).astype(F32) * power)
    return x * (np.where(x >= 0, 1, e) / (1 + e))


@sound("silu", "bfloat16")
def silu_bfloat16_in_float32(x):
    """Computes bfloat16 inputs in float32 and rounds once."""
    wide = x.astype(np.float32)
    return (wide * sigmoid(wide)).astype(x.dtype)


def silu_from_tanh_grad(x, cotangent):
    """Writes the derivative with sigmoids of both signs."""
    return cotangent * (special.expit(x) * (1 + x * special.expit(-x)))


@sound("silu", grad=silu_from_tanh_grad, blind=True)
def silu_from_tanh(x):
    """Uses h + h tanh(h) with h = x / 2, as GPU kernels do."""
    h = 0.5 * x
    return h + h * np.tanh(h)


@faulty("gelu", cause="approximate='tanh'")
def gelu_tanh_approximation(x):
    """Uses the tanh approximation where the exact form is promised."""
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


@faulty("gelu", "float64", blind=True, cause="as accurate as float32")
def gelu_handbook_erf(x):
    """Uses the Abramowitz and Stegun erf, good to 1e-7, for float64."""
    t = 1 / (1 + 0.3275911 * np.abs(x) / math.sqrt(2))
    terms = [1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0]
    tail = 0.5 * np.polyval(terms, t) * np.exp(-0.5 * x * x)
    return x * np.where(x >= 0, 1 - tail, tail)


def gelu_tanh_half_slope_grad(x, cotangent):
    """Squares x in float16, so from 256 it multiplies inf by a zero sech."""
    w = widen(x)
    t = np.tanh(GELU_C * (w + 0.044715 * w**3))
    slope = GELU_C * (1 + 0.134145 * widen(x * x))
    return (cotangent * 0.5 * (1 + t + w * (1 - t * t) * slope)).astype(x.dtype)


@faulty(
    "gelu",
    "float16",
    options={"approximate": "tanh"},
    grad=gelu_tanh_half_slope_grad,
    blind=True,
    cause="backward pass overflows",
)
def gelu_tanh_half_slope(x):
    """Right forward pass; the gradient above is faulty."""
    w = widen(x)
    return (w * special.expit(2 * GELU_C * (w + 0.044715 * w**3))).astype(x.dtype)


@sound("gelu")
def gelu_one_plus_erf(x):
    """Uses the usual 0.5 x (1 + erf), whose negative tail has a small absolute error."""
    return 0.5 * x * (1 + special.erf(x * SQRT_HALF))


_GELU_TABLE = []


@sound("gelu", "float16", blind=True)
def gelu_full_lookup_table(x):
    """Looks up every float16 bit pattern in a table built on the first call."""
    if not _GELU_TABLE:
        with np.errstate(all="ignore"):
            grid = np.arange(2**16).astype(np.uint16).view(F16).astype(F64)
            _GELU_TABLE.append((grid * special.ndtr(grid)).astype(F16))
    return _GELU_TABLE[0][x.view(np.uint16)]


@sound("gelu", options={"approximate": "tanh"}, blind=True)
def gelu_tanh_as_sigmoid(x):
    """Writes the tanh approximation as x times a sigmoid."""
    return x / (1 + np.exp(-x * (2 * GELU_C + 2 * GELU_C * 0.044715 * x * x)))
