"""The float64 definitions that the baselines judge against, as a tester would write them.

They work on rows. `on_rows` turns a function of columns to match.
"""

from collections.abc import Callable
from dataclasses import dataclass

import ml_dtypes  # noqa: F401 (NumPy learns the name "bfloat16")
import numpy as np
from scipy.special import expit, log_expit, log_softmax, logsumexp, ndtr, softmax, xlogy


@dataclass(frozen=True)
class Definition:
    """`kinds` says what each argument is. `vjp` is given where some case has a gradient."""

    kinds: tuple[str, ...]
    value: Callable
    vjp: Callable | None = None


def _total(x):
    return x.sum(-1, keepdims=True)


def _mean(x):
    return x.mean(-1, keepdims=True)


def _std(x):
    return np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def _layer_norm(x):
    return (x - _mean(x)) / _std(x)


def _one_hot(labels, x):
    return np.arange(x.shape[-1]) == labels[..., None]


def _softmax_loss(x, t):
    return -np.where(t > 0, t * log_softmax(x, -1), 0).sum(-1)


def _softmax_loss_vjp(x, t, g):
    return (softmax(x, -1) * _total(t) - t) * g[..., None]


_REAL, _LOGITS = ("real",), ("logits",)
DEFINITIONS = {
    "sigmoid": Definition(_REAL, expit, lambda x, g: g * expit(x) * expit(-x)),
    "tanh": Definition(_REAL, np.tanh, lambda x, g: g / np.cosh(x) ** 2),
    "softplus": Definition(_REAL, lambda x: np.logaddexp(0, x), lambda x, g: g * expit(x)),
    "log_sigmoid": Definition(_REAL, log_expit, lambda x, g: g * expit(-x)),
    "silu": Definition(_REAL, lambda x: x * expit(x)),
    "gelu": Definition(_REAL, lambda x: x * ndtr(x)),
    "softmax": Definition(
        _LOGITS,
        lambda x: softmax(x, -1),
        lambda x, g: (p := softmax(x, -1)) * (g - _total(g * p)),
    ),
    "log_softmax": Definition(
        _LOGITS, lambda x: log_softmax(x, -1), lambda x, g: g - softmax(x, -1) * _total(g)
    ),
    "logsumexp": Definition(_LOGITS, lambda x: logsumexp(x, -1)),
    "sum": Definition(_REAL, lambda x: x.sum(-1)),
    "mean": Definition(_REAL, lambda x: x.mean(-1)),
    "variance": Definition(_REAL, lambda x: x.var(-1)),
    "layer_norm": Definition(
        _REAL,
        _layer_norm,
        lambda x, g: (g - _mean(g) - (y := _layer_norm(x)) * _mean(g * y)) / _std(x),
    ),
    "rms_norm": Definition(_REAL, lambda x: x / np.sqrt(_mean(x * x) + 1e-6)),
    "softmax_cross_entropy": Definition(
        ("logits", "distribution"), _softmax_loss, _softmax_loss_vjp
    ),
    "sparse_softmax_cross_entropy": Definition(
        ("logits", "labels"),
        lambda x, labels: _softmax_loss(x, _one_hot(labels, x)),
        lambda x, labels, g: _softmax_loss_vjp(x, _one_hot(labels, x), g),
    ),
    "cross_entropy": Definition(("distribution",) * 2, lambda p, t: -xlogy(t, p).sum(-1)),
    "sigmoid_cross_entropy": Definition(
        ("real", "unit"),
        lambda x, t: -t * log_expit(x) - (1 - t) * log_expit(-x),
        lambda x, t, g: g * (expit(x) - t),
    ),
    "l1_loss": Definition(
        _REAL * 2, lambda a, b: abs(a - b).sum(-1), lambda a, b, g: np.sign(a - b) * g[..., None]
    ),
    "l2_loss": Definition(
        _REAL * 2, lambda a, b: ((a - b) ** 2).sum(-1), lambda a, b, g: 2 * (a - b) * g[..., None]
    ),
}


def cast(arrays, dtype):
    """Copies in this dtype and the same layout. Labels stay integers."""
    return [each.astype(each.dtype if each.dtype.kind == "i" else dtype) for each in arrays]


def on_rows(fn, axis):
    if axis != 0:
        return fn
    return lambda *args: fn(*(np.ascontiguousarray(each.T) for each in args)).T


def results(case, args, rng):
    """Yield what the case computes beside the truth: its value, then its gradient if it has one."""
    definition, wide = DEFINITIONS[case.op], cast(args, np.float64)
    exact = definition.value(*wide)
    yield on_rows(case.fn, case.axis)(*args), exact
    if case.grad:
        cotangent = rng.standard_normal(exact.shape).astype(case.dtype)
        got = on_rows(case.grad, case.axis)(*args, cotangent)
        yield got, definition.vjp(*wide, cotangent.astype(np.float64))
