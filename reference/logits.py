"""softmax and its logarithms.

Each column is a sample unless `axis` says otherwise; `axis=None` takes the whole array as one.
"""

import numpy as np

from .arguments import Array, Axis, as_cotangent, as_real
from .elementary import exp, log1p
from .near_zero import logsumexp_near_zero
from .pair import two_sum
from .rows import Block, Pieces, Rows
from .scaled import Scaled

# exp and log carry 64 bits, so a sum that cancels 9 of them is still within 1 ULP.
_MOST_CANCELLATION = 2.0**-9


def softmax(x: object, axis: Axis = 0) -> Array:
    """exp(x) / Σ exp(x) along `axis`. The result has the shape of x.

    >>> softmax([1.0, 2.0, 3.0])
    array([0.09003057, 0.24472847, 0.66524096])
    >>> softmax([[0.0, 0.0], [0.0, -np.inf]], axis=-1)
    array([[0.5, 0.5],
           [1. , 0. ]])
    """
    x = as_real("x", x)
    return Rows(x.shape, axis).map(lambda block: scaled_softmax(block.read(x)).map(Scaled.rounded))


def log_softmax(x: object, axis: Axis = 0) -> Array:
    """x − ln Σ exp(x) along `axis`. The result has the shape of x.

    >>> log_softmax([0.0, -50.0]).tolist()
    [-1.9287498479639178e-22, -50.0]
    """
    x = as_real("x", x)

    def values(block: Block) -> Pieces[Array]:
        logits = block.read(x)
        peak, excess = peak_and_excess(logits)
        log_peak_share = -excess.pair()
        return logits.map(lambda x: (two_sum(x, -peak) + log_peak_share).rounded())

    return Rows(x.shape, axis).map(values)


def logsumexp(x: object, axis: Axis = 0) -> Array:
    """ln Σ exp(x) along `axis`, which the result lacks.

    >>> logsumexp([[1000.0, 0.0], [1000.0, -np.inf]]).tolist()
    [1000.6931471805599, 0.0]
    """
    x = as_real("x", x)

    def values(block: Block) -> Array:
        logits = block.read(x)
        peak, weights = _peak_and_weights(logits)
        # Small tails keep the error of the sum below that of exp.
        excess = _excess(logits, peak, weights.map(Scaled.normalised))
        result = np.where(np.isfinite(peak), (excess + Scaled.of(peak)).rounded(), peak)
        cancelled = np.abs(result) < -peak * _MOST_CANCELLATION
        if np.count_nonzero(cancelled):
            doubtful = logits.map(lambda x: x[:, cancelled])
            result[cancelled] = logsumexp_near_zero(doubtful, peak[cancelled])
        return result

    return Rows(x.shape, axis).reduce(values)


def softmax_vjp(x: object, axis: Axis = 0, *, cotangent: object) -> tuple[Array]:
    x = as_real("x", x)
    cotangent = as_cotangent(cotangent, x.shape)

    def gradient(block: Block) -> Pieces[Array]:
        y, g = scaled_softmax(block.read(x)), block.read(cotangent)
        expected = y.map(Scaled.times, g).float_sum()
        return y.map(lambda y, g: y.times(g - expected), g)

    return (Rows(x.shape, axis).map(gradient),)


def log_softmax_vjp(x: object, axis: Axis = 0, *, cotangent: object) -> tuple[Array]:
    x = as_real("x", x)
    cotangent = as_cotangent(cotangent, x.shape)

    def gradient(block: Block) -> Pieces[Array]:
        g = block.read(cotangent)
        total = g.float_sum()
        return scaled_softmax(block.read(x)).map(lambda y, g: g - y.times(total), g)

    return (Rows(x.shape, axis).map(gradient),)


def logsumexp_vjp(x: object, axis: Axis = 0, *, cotangent: object) -> tuple[Array]:
    x = as_real("x", x)
    rows = Rows(x.shape, axis)
    cotangent = as_cotangent(cotangent, rows.reduced_shape)

    def gradient(block: Block) -> Pieces[Array]:
        g = block.per_row(cotangent)
        return scaled_softmax(block.read(x)).map(lambda y: y.times(g))

    return (rows.map(gradient),)


def scaled_softmax(logits: Pieces[Array]) -> Pieces[Scaled]:
    """softmax before rounding."""
    _, weights = _peak_and_weights(logits)
    total = weights.map(Scaled.pair).sum()
    return weights.map(lambda weight: weight / total)


def peak_and_excess(logits: Pieces[Array]) -> tuple[Array, Scaled]:
    """Each row's maximum, and how far its logsumexp lies above that."""
    peak, weights = _peak_and_weights(logits)
    return peak, _excess(logits, peak, weights)


def _excess(logits: Pieces[Array], peak: Array, weights: Pieces[Scaled]) -> Scaled:
    """ln Σ weights. The peak's own 1 stays out of the sum, where it would swamp the small ones."""
    at_peak = logits.map(lambda x: x == peak)
    others = weights.map(Scaled.vanished, at_peak).sum()
    ties = at_peak.reduce(np.add, 0) - 1.0
    if np.count_nonzero(ties):
        others += Scaled.of(ties)
    return log1p(others)


def _peak_and_weights(logits: Pieces[Array]) -> tuple[Array, Pieces[Scaled]]:
    peak = logits.reduce(np.maximum, -np.inf)
    return peak, logits.map(lambda x: exp(two_sum(x, -peak)))
