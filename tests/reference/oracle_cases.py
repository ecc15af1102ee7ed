"""Seeded input for every op, in the regimes where float64 formulas go wrong."""

import numpy as np

from mathcheck import reference

LARGEST = np.finfo(float).max
ACTIVATIONS = ["sigmoid", "tanh", "softplus", "log_sigmoid", "silu", "gelu"]
NORMS = ["layer_norm", "rms_norm"]
OPS = [name for name in reference.__all__ if name not in ("one_hot", "vjp")]


def _binades(rng, shape, low, high):
    """Random signs and mantissas, with exponents uniform between the two."""
    mantissas = rng.uniform(1, 2, shape) * rng.choice([-1, 1], shape)
    return np.ldexp(mantissas, rng.integers(low, high, shape))


def _dominant(rng, shape):
    x = -rng.uniform(20, 760) - rng.random(shape)
    x[0] = rng.choice([0.0, 1e-300, -1e-20, 3.0])
    return x


def _cancelling(rng, shape):
    """Columns whose large terms cancel in pairs."""
    x = _binades(rng, shape, *sorted(rng.choice([-1074, -200, -30, 30, 200, 1024], 2, False)))
    half = (shape[0] - 1) // 2
    x[:half] = -x[half : 2 * half]
    return rng.permuted(x, axis=0)


def _beside_the_mean(rng, shape):
    x = rng.normal(size=shape) * 10.0 ** rng.integers(-300, 300)
    x[0] = x[1:].sum(axis=0) / max(shape[0] - 1, 1)
    return x


def _nearly_constant(rng, shape):
    level = _binades(rng, (), -1074, 1023)
    return level + np.spacing(level) * rng.integers(-1, 2, shape)


def _log_probabilities(rng, shape):
    x = rng.normal(size=shape) * rng.choice([1, 30, 300])
    return reference.log_softmax(x) + rng.choice([0, 1]) * _binades(rng, shape[1:], -30, -5)


# Each fills a shape whose columns are the rows of the op.
ORDINARY = {
    "normal": lambda rng, shape: rng.normal(size=shape) * 3,
    "small integers": lambda rng, shape: rng.integers(-2, 3, shape).astype(float),
    "offset of 1e8": lambda rng, shape: rng.normal(size=shape) + 1e8,
    "spread of 700": lambda rng, shape: rng.uniform(-760, 40, shape),
    "tails": lambda rng, shape: rng.uniform(-40, 40, shape),
    "near zero": lambda rng, shape: _binades(rng, shape, -18, 0),
    "dominant": _dominant,
    "log probabilities": _log_probabilities,
}
REGIMES = ORDINARY | {
    "every binade": lambda rng, shape: _binades(rng, shape, -1074, 1024),
    "subnormal": lambda rng, shape: _binades(rng, shape, -1074, -1015),
    "barely normal": lambda rng, shape: _binades(rng, shape, -1025, -1018),
    "squares underflow": lambda rng, shape: _binades(rng, shape, -540, -508),
    "squares overflow": lambda rng, shape: _binades(rng, shape, 509, 513),
    "huge": lambda rng, shape: rng.choice([-1, 1, rng.random()], shape) * LARGEST,
    "cancelling": _cancelling,
    "beside the mean": _beside_the_mean,
    "nearly constant": _nearly_constant,
}


def _fractions(rng, shape):
    """Numbers in [0, 1], many of them at or next to an end."""
    tiny = np.abs(_binades(rng, shape, rng.choice([-1074, -60]), 0))
    kinds = [rng.random(shape), tiny, 1 - tiny, rng.integers(0, 2, shape).astype(float)]
    return kinds[rng.integers(len(kinds))]


def _norm_case(op, x, rng, ordinary):
    n = len(x)
    eps = rng.choice([1e-5, 1e-12] if ordinary else [1e-5, 0.0, 5e-324, 1e300])
    if np.any(x.min(axis=0) == x.max(axis=0)):  # the norm of a constant row needs an eps
        eps = eps or 1e-5
    weight = rng.normal(size=n) if ordinary or rng.random() < 0.5 else _binades(rng, n, -1074, 1020)
    # A bias that cancels the first row, to the last bit or to some of them.
    opposite = -getattr(reference, op)(x, weight, axis=0, eps=eps)[:, 0]
    near = opposite * (1 + _binades(rng, n, -40, -15))
    choices = [(None, None), (None, rng.normal(size=n))]
    choices += [(weight, bias) for bias in (None, opposite, near)]
    weight, bias = choices[rng.integers(len(choices))]
    return (x, weight, bias), {"eps": float(eps)}


def _attention_case(rng, shape):
    keys, queries = shape[0], shape[0] if (causal := bool(rng.integers(2))) else shape[1]
    q, k, v = (rng.normal(size=(1, 2, *size)) for size in [(queries, 3), (keys, 3), (keys, 2)])
    mask = rng.random((queries, keys)) < 0.6 if rng.integers(2) else None
    scale = [None, 0.25, 10.0][rng.integers(3)]
    return (q, k, v + rng.choice([0, 100]), mask), {"causal": causal, "scale": scale}


def case(op, x, rng, ordinary=False):
    """Arguments and options for `op`, built around the matrix x, whose columns are its rows.

    With `ordinary`, the op is differentiable at them and no product overflows.
    """
    if op == "attention":
        return _attention_case(rng, x.shape)
    if op in ACTIVATIONS:
        return (x,), {"approximate": str(rng.choice(["none", "tanh"]))} if op == "gelu" else {}

    args, options = (x,), {}
    if op.endswith(("entropy", "cost", "loss")):
        options["reduction"] = str(rng.choice(["none", "mean", "sum"]))
    if op.endswith("softmax_cross_entropy"):
        options["label_smoothing"] = float(rng.choice([0, 0, 0.1, 1, 1e-310]))
    if op == "binary_cross_entropy":
        p = rng.uniform(1e-3, 1 - 1e-3, x.shape) if ordinary else _fractions(rng, x.shape)
        return (p, _fractions(rng, x.shape)), options
    if op == "sigmoid_cross_entropy":
        return (x, _fractions(rng, x.shape)), options

    labels = rng.integers(len(x), size=x.shape[1]) * rng.integers(2)
    targets = reference.one_hot(labels, len(x))
    if rng.integers(2):
        targets = reference.softmax(rng.normal(size=x.shape) * rng.choice([1, 300]))
    if op in ("cross_entropy", "log_likelihood_cost"):
        p = reference.softmax(np.clip(x, -10, 10) if ordinary else x)
        args = (p, targets if op == "cross_entropy" else labels)
    elif op == "softmax_cross_entropy":
        args = (x, targets)
    elif op == "sparse_softmax_cross_entropy":
        options["ignore_index"] = -100
        labels[1:][rng.random(len(labels) - 1) < 0.3] = -100
        args = (x, labels)
    elif op in ("quadratic_cost", "l1_loss", "l2_loss"):
        args = (x, rng.normal(size=x.shape) if ordinary else rng.permuted(x, axis=0))
    elif op == "variance":
        options["ddof"] = int(rng.integers(min(len(x), 2)))
    elif op in NORMS:
        args, options = _norm_case(op, x, rng, ordinary)

    axis = int(rng.integers(2))
    return tuple(a.T if axis and a is not None else a for a in args), options | {"axis": axis}


def cases(op, rng, shape, ordinary=False):
    """One case from each regime, with the regime's name."""
    for name, fill in (ORDINARY if ordinary else REGIMES).items():
        yield name, *case(op, fill(rng, shape), rng, ordinary)
