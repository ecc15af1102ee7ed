"""Layer and RMS normalisation along one axis.

The result has the shape of x. `weight` and `bias` are vectors as long as the axis.
"""

from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import numpy as np

from . import moments, rational
from .arguments import (
    Array,
    Real,
    as_array,
    as_axis,
    as_cotangent,
    as_number,
    as_real,
    require_shape,
)
from .exact_sum import ExactSum
from .pair import Pair
from .rows import Block, Pieces, Rows
from .scaled import Scaled

# A normalised value carries 85 bits, so a bias that cancels 28 of them leaves it within 1 ULP.
_MOST_CANCELLATION = 2.0**-28
# In a huge row, `ExactSum` may move a normalised value by less than 2**-1800.
_LEAST_EXPONENT = -1700


def layer_norm(
    x: object, weight: object = None, bias: object = None, axis: int = -1, eps: float = 1e-5
) -> Array:
    """(x − mean) / √(variance + eps) · weight + bias.

    >>> layer_norm([1e8 + 1, 1e8 + 2, 1e8 + 3], eps=0.0)
    array([-1.22474487,  0.        ,  1.22474487])
    """
    return _Norm.of(x, weight, bias, axis, eps, centred=True).values()


def rms_norm(
    x: object, weight: object = None, bias: object = None, axis: int = -1, eps: float = 1e-6
) -> Array:
    """x / √(mean(x²) + eps) · weight + bias.

    >>> rms_norm([1e200, -1e200], weight=[2, 3])
    array([ 2., -3.])
    """
    return _Norm.of(x, weight, bias, axis, eps, centred=False).values()


def layer_norm_vjp(
    x: object,
    weight: object = None,
    bias: object = None,
    axis: int = -1,
    eps: float = 1e-5,
    *,
    cotangent: object,
) -> tuple[Array, ...]:
    return _Norm.of(x, weight, bias, axis, eps, centred=True).gradients(cotangent)


def rms_norm_vjp(
    x: object,
    weight: object = None,
    bias: object = None,
    axis: int = -1,
    eps: float = 1e-6,
    *,
    cotangent: object,
) -> tuple[Array, ...]:
    return _Norm.of(x, weight, bias, axis, eps, centred=False).gradients(cotangent)


@dataclass(frozen=True)
class _Norm:
    """Either norm of checked arguments. They differ only in whether x is centred first."""

    x: Real
    weight: Array | None
    bias: Array | None
    rows: Rows
    eps: float
    centred: bool

    @staticmethod
    def of(
        x: object, weight: object, bias: object, axis: int, eps: float, centred: bool
    ) -> "_Norm":
        x = as_real("x", x)
        rows = Rows(x.shape, as_axis(axis, x.ndim))
        weight, bias = _vector("weight", weight, rows), _vector("bias", bias, rows)
        return _Norm(x, weight, bias, rows, as_number("eps", eps), centred)

    def values(self) -> Array:
        return self.rows.map(self._block_values)

    def gradients(self, cotangent: object) -> tuple[Array, ...]:
        """With h = g · weight and x̂ the normalised x: dx = (h − mean h − x̂ · mean(h x̂)) / std."""
        cotangent = as_cotangent(cotangent, self.x.shape)
        n = self.rows.length
        weight_gradient = Pair.zeros((n,))

        def x_gradient(block: Block) -> Pieces[Array]:
            normalised, inverse = self._normalised(block)
            unit, g = normalised.map(Scaled.rounded), block.read(cotangent)
            if self.weight is not None:
                for span, terms in zip(block.spans, normalised.map(Scaled.times, g), strict=True):
                    weight_gradient.add_at(span, Pair.of(terms.T).sum())
                g = g.map(np.multiply, block.per_position(self.weight))
            along_ones = g.float_sum() / n if self.centred else 0.0
            along_unit = g.map(np.multiply, unit).float_sum() / n
            across = g.map(lambda g, unit: (g - along_ones - unit * along_unit) * self._gain, unit)
            return across.map(inverse.times)

        gradients = [self.rows.map(x_gradient)]
        if self.weight is not None:
            with np.errstate(all="ignore"):
                gradients.append(weight_gradient.rounded())
        if self.bias is not None:
            gradients.append(moments.sum(cotangent, self.rows.other_axes))
        return tuple(gradients)

    @property
    def _gain(self) -> int:
        """The factor that deviations from the mean come multiplied by."""
        return self.rows.length if self.centred else 1

    def _normalised(self, block: Block) -> tuple[Pieces[Scaled], Scaled]:
        """The rows before weight and bias, and 1 / (gain · standard deviation)."""
        x, n = block.read(self.x), self.rows.length
        deviations = ExactSum.of(x).deviations_times(n) if self.centred else x.map(Scaled.of)
        mean_square = deviations.map(lambda d: d * d).sum() * Pair.inverse(n)
        eps = Scaled.of(np.array([self.eps])) * Pair.constant(self._gain**2)
        inverse = (mean_square + eps).inverse_sqrt()
        return deviations.map(lambda d: d * inverse), inverse

    def _block_values(self, block: Block) -> Pieces[Array]:
        y, _ = self._normalised(block)
        if self.weight is None and self.bias is None:
            return y.map(Scaled.rounded)
        return self._weighted_and_shifted(y, block)

    def _weighted_and_shifted(self, y: Pieces[Scaled], block: Block) -> Pieces[Array]:
        """y · weight + bias, with exact arithmetic for the elements where that cancels."""
        x, n = block.read(self.x), self.rows.length

        @cache
        def exact_moments(row: int) -> tuple[Fraction, Fraction]:
            mean = rational.power_sum(x, row) / n if self.centred else Fraction(0)
            return mean, rational.power_sum(x, row, 2) / n - mean**2 + Fraction(self.eps)

        def affine(y: Scaled, x: Array, weight: Array, bias: Array) -> Array:
            result = (y * weight + Scaled.of(bias)).rounded()
            doubt = np.abs(bias) * _MOST_CANCELLATION + np.ldexp(np.abs(weight), _LEAST_EXPONENT)
            doubtful = np.abs(result) < doubt
            if np.count_nonzero(doubtful):
                for i, row in np.argwhere(doubtful & np.isfinite(y.mantissa.tail)).tolist():
                    mean, square = exact_moments(row)
                    weighted = (Fraction(x[i, row]) - mean) * Fraction(weight[i, 0])
                    result[i, row] = rational.over_root_plus(weighted, square, Fraction(bias[i, 0]))
            return result

        weight = np.broadcast_to(1.0, n) if self.weight is None else self.weight
        bias = np.broadcast_to(0.0, n) if self.bias is None else self.bias
        return y.map(affine, x, block.per_position(weight), block.per_position(bias))


def _vector(name: str, value: object, rows: Rows) -> Array | None:
    if value is None:
        return None
    vector = as_array(name, value)
    require_shape(name, vector, rows.row_shape, "the length of x along `axis`")
    return vector
