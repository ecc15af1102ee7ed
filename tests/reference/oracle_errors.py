"""How far the reference is from mpmath, in the units that its promises use."""

import math

import mp_definitions
import mpmath
import numpy as np
from mpmath import mpf
from oracle_cases import LARGEST, NORMS

from mathcheck import reference

OVERFLOW = mpf(2) ** 1024


def _ulps(got, true, size):
    """|got − true| in ULP of `size`. Infinity counts as the float after the largest."""
    if math.isnan(got) or mpmath.isnan(true):
        return 0.0 if math.isnan(got) and mpmath.isnan(true) else math.inf
    got, true = (min(max(value, -OVERFLOW), OVERFLOW) for value in (mpf(got), true))
    exponent = mpmath.frexp(min(abs(size), LARGEST))[1] if size else -1074
    return float(mpmath.ldexp(abs(got - true), -max(exponent - 53, -1074)))


def worst_ulps(got, true, size=None):
    assert np.shape(got) == true.shape
    elements = np.broadcast(got, true, true if size is None else size)
    return max(_ulps(float(value), exact, unit) for value, exact, unit in elements)


def value_error(op, args, options):
    """The worst error in ULP of the true value; for attention, in ULP of its terms."""
    got = getattr(reference, op)(*args, **options)
    size = _attention_terms(*args, np.zeros(got.shape), **options)[0] if op == "attention" else None
    return worst_ulps(got, mp_definitions.evaluate(op, *args, **options), size)


def gradient_error(op, args, options, rng):
    """The worst error of any gradient, in ULP of the summed magnitudes of its terms."""
    g = rng.normal(size=getattr(reference, op)(*args, **options).shape)
    gradients = reference.vjp(op, *args, cotangent=g, **options)
    if op in NORMS:
        positions = [i for i, arg in enumerate(args) if arg is not None]
        sizes = [_norm_terms(op, *args, g, **options)[i] for i in positions]
    elif op == "attention":
        positions, sizes = range(3), _attention_terms(*args, g, **options)[1:]
    else:
        positions, sizes = [0], [_terms(op, args, options, g)]
    return max(
        worst_ulps(got, mp_definitions.differentiate(op, args, i, g, **options), size)
        for got, i, size in zip(gradients, positions, sizes, strict=True)
    )


def _terms(op, args, options, g):
    """The summed magnitudes of a gradient's terms, or None where it has a single term."""
    x, g, axis = args[0], np.abs(g), options.get("axis")
    if op in ("silu", "gelu"):
        slope = reference.vjp(op, x, cotangent=1.0, **options)[0]
        gate = np.divide(
            getattr(reference, op)(x, **options), x, np.full_like(x, 0.5), where=x != 0
        )
        return g * (gate + np.abs(slope - gate))
    if op in ("softmax", "log_softmax"):
        y = reference.softmax(x, axis)
        if op == "softmax":
            return y * (g + (y * g).sum(axis, keepdims=True))
        return g + y * g.sum(axis, keepdims=True)
    if not op.endswith("_cross_entropy"):
        return None

    t = args[1]
    if options["reduction"] == "mean":
        g = g / (np.sum(t >= 0) / (x.shape[axis] if op.startswith("softmax") else 1))
    if op == "binary_cross_entropy":
        return g * (t / x + (1 - t) / (1 - x))
    if op == "sigmoid_cross_entropy":
        return g * (reference.sigmoid(-np.abs(x)) + np.where(x < 0, t, 1 - t))
    n, alpha = x.shape[axis], options["label_smoothing"]
    t = reference.one_hot(np.maximum(t, 0), n, axis) if op.startswith("sparse") else t
    g = np.expand_dims(g, axis) if g.ndim else g
    return g * (reference.softmax(x, axis) + (1 - alpha) * t + alpha / n)


def _norm_terms(op, x, weight, bias, g, axis, eps):
    x, g = np.moveaxis(x, axis, -1), np.abs(np.moveaxis(g, axis, -1))
    unit = np.abs(getattr(reference, op)(x, eps=eps))
    square = reference.variance(x, -1) if op == "layer_norm" else (x * x).mean(-1)
    h = g if weight is None else g * np.abs(weight)
    centring = h.mean(-1, keepdims=True) if op == "layer_norm" else 0
    dx = (h + centring + unit * (h * unit).mean(-1, keepdims=True)) / np.sqrt(square + eps)[:, None]
    return np.moveaxis(dx, -1, axis), (g * unit).sum(0), g.sum(0)


def _attention_terms(q, k, v, mask, g, causal, scale):
    """For the result and each gradient: the terms, times what rounding the scores can cost."""
    identity = np.broadcast_to(np.eye(k.shape[-2]), (*k.shape[:-1], k.shape[-2]))
    p = reference.attention(q, k, identity, mask, causal, scale)
    q, k, v, g, scale = abs(q), abs(k), abs(v), abs(g), scale or q.shape[-1] ** -0.5
    d = g @ v.mT
    e = scale * p * (d + (p * d).sum(-1, keepdims=True))
    cost = 1 + scale * (q @ k.mT).max()
    return [cost * terms for terms in (p @ v, e @ k, e.mT @ q, p.mT @ g)]
