"""Every op as its textbook formula in mpmath, sharing nothing with the reference.

The functions take NumPy arrays of `mpf` and work at mpmath's current precision. `evaluate` and
`differentiate` take floats, and choose a precision at which these plain formulas lose nothing.
"""

import mpmath
import numpy as np
from mpmath import mpf

lift = np.frompyfunc(mpf, 1, 1)
exp, log, log1p, sqrt = (
    np.frompyfunc(function, 1, 1)
    for function in (mpmath.exp, mpmath.log, mpmath.log1p, mpmath.sqrt)
)
tanh = np.frompyfunc(mpmath.tanh, 1, 1)
# mpmath's erfc overflows on huge arguments. Past 60 the tail is below 1e-780.
_normal_cdf = np.frompyfunc(lambda x: mpmath.ncdf(x) if abs(x) < 60 else mpf(x > 0), 1, 1)
# Below this, exp is 0 beside any product of floats, and mpmath takes long to say so.
_weight = np.frompyfunc(lambda x: mpmath.exp(x) if x > -5000 else mpf(0), 1, 1)
_weighted = np.frompyfunc(lambda weight, value: weight * value if weight else mpf(0), 2, 1)


def sigmoid(x):
    return 1 / (1 + exp(-x))


def softplus(x):
    return log1p(exp(x))


def log_sigmoid(x):
    return -softplus(-x)


def silu(x):
    return x * sigmoid(x)


def gelu(x, approximate="none"):
    if approximate == "none":
        return x * _normal_cdf(x)
    # ½ (1 + tanh z) is sigmoid(2z).
    return x * sigmoid((x + x**3 * mpf("0.044715")) * mpmath.sqrt(8 / mpmath.pi))


def softmax(x, axis=0):
    weights = _weight(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def log_softmax(x, axis=0):
    shifted = x - x.max(axis, keepdims=True)
    return shifted - log(_weight(shifted).sum(axis, keepdims=True))


def logsumexp(x, axis=0):
    return x.max(axis) + log(_weight(x - x.max(axis, keepdims=True)).sum(axis))


def cross_entropy(probabilities, targets, axis=0, reduction="none"):
    return _reduce(-_weighted(targets, log(probabilities)).sum(axis), reduction)


def log_likelihood_cost(probabilities, labels, axis=0, reduction="none"):
    chosen = np.take_along_axis(probabilities, np.expand_dims(labels, axis), axis)
    return _reduce(-log(chosen).sum(axis), reduction)


def softmax_cross_entropy(logits, targets, axis=0, label_smoothing=0.0, reduction="none"):
    if alpha := mpf(label_smoothing):
        targets = targets * (1 - alpha) + alpha / logits.shape[axis]
    return _reduce(-_weighted(targets, log_softmax(logits, axis)).sum(axis), reduction)


def sparse_softmax_cross_entropy(
    logits, labels, axis=0, label_smoothing=0.0, ignore_index=None, reduction="none"
):
    hits = np.moveaxis(labels[..., None] == np.arange(logits.shape[axis]), -1, axis)
    kept = np.asarray(labels != ignore_index)
    losses = softmax_cross_entropy(logits, hits.astype(object), axis, label_smoothing)
    return _reduce(np.where(kept, losses, mpf(0)), reduction, int(kept.sum()))


def binary_cross_entropy(probabilities, targets, reduction="none"):
    yes, no = _weighted(targets, log(probabilities)), _weighted(1 - targets, log1p(-probabilities))
    return _reduce(-yes - no, reduction)


def sigmoid_cross_entropy(logits, targets, reduction="none"):
    return _reduce(targets * softplus(-logits) + (1 - targets) * softplus(logits), reduction)


def quadratic_cost(prediction, target, axis=0, reduction="none"):
    return l2_loss(prediction, target, axis, reduction) / 2


def l1_loss(prediction, target, axis=None, reduction="none"):
    return _reduce(abs(prediction - target).sum(axis), reduction)


def l2_loss(prediction, target, axis=None, reduction="none"):
    return _reduce(((prediction - target) ** 2).sum(axis), reduction)


def sum(x, axis=None):
    return x.sum(axis)


def mean(x, axis=None):
    return x.sum(axis) / np.size(x, axis)


def variance(x, axis=None, ddof=0):
    return (_centred(x, axis) ** 2).sum(axis) / (np.size(x, axis) - ddof)


def layer_norm(x, weight=None, bias=None, axis=-1, eps=1e-5):
    return rms_norm(_centred(x, axis), weight, bias, axis, eps)


def rms_norm(x, weight=None, bias=None, axis=-1, eps=1e-6):
    x = np.moveaxis(x, axis, -1)
    y = x / sqrt((x * x).sum(-1, keepdims=True) / x.shape[-1] + eps)
    y = y if weight is None else y * weight
    return np.moveaxis(y if bias is None else y + bias, -1, axis)


def attention(q, k, v, mask=None, causal=False, scale=None):
    scores = q @ k.mT * (1 / mpmath.sqrt(q.shape[-1]) if scale is None else mpf(scale))
    visible = np.ones(scores.shape[-2:], bool) if mask is None else mask
    weights = np.where(np.tril(visible) if causal else visible, exp(scores), mpf(0))
    totals = weights.sum(-1, keepdims=True)
    return weights / np.where(totals == 0, 1, totals) @ v


def _centred(x, axis):
    return x - x.sum(axis, keepdims=True) / np.size(x, axis)


def _reduce(losses, reduction, count=None):
    if reduction == "none":
        return losses
    count = np.size(losses) if count is None else count
    return np.sum(losses) if reduction == "sum" else np.sum(losses) * mpf(count) ** -1


def _bits_for(op):
    """Enough for the formula on any floats, whose bits span 2,098 binary places."""
    if op in ("sigmoid", "tanh", "softplus", "log_sigmoid", "silu", "gelu", "attention"):
        return 128
    if op in ("cross_entropy", "log_likelihood_cost") or op.startswith(("binary", "sigmoid")):
        return 128
    return 1300 if "softmax" in op or op == "logsumexp" else 4500


def lifted(args):
    """Float arrays as arrays of `mpf`; labels, masks and None as they are."""
    return [lift(a) if a is not None and a.dtype.kind == "f" else a for a in args]


def evaluate(op, *args, **options):
    """The true value, as an array of `mpf`."""
    with mpmath.workprec(_bits_for(op)), np.errstate(all="ignore"):
        return np.asarray(globals()[op](*lifted(args), **options), dtype=object)


def differentiate(op, args, position, cotangent, **options):
    """The gradient for args[position], by central differences with a step of 2**-100."""
    with mpmath.workprec(1400), np.errstate(all="ignore"):
        args, cotangent, step = lifted(args), lift(cotangent), mpf(2) ** -100
        x = args[position]
        gradient = np.empty(x.shape, dtype=object)
        for index, value in np.ndenumerate(x.copy()):
            sides = []
            for x[index] in (value + step, value - step):
                sides.append(globals()[op](*args, **options))
            x[index] = value
            gradient[index] = np.sum((sides[0] - sides[1]) * cotangent) / (2 * step)
        return gradient
