"""Pairs with an exponent of their own, so that no intermediate overflows or underflows."""

from __future__ import annotations

import numpy as np

from .arguments import Array, Integers, Mask
from .pair import Pair, two_sum

# Far below every other exponent, so that a zero never sets the scale of a sum.
_EXPONENT_OF_ZERO = np.int32(-(1 << 20))


class Scaled:
    """The number `mantissa · 2**exponent`, with a mantissa of moderate size.

    >>> tiny = Scaled.of(np.array([1e-300]))
    >>> (tiny * tiny).inverse_sqrt().rounded()
    array([1.e+300])
    """

    __slots__ = ("exponent", "mantissa")

    def __init__(self, mantissa: Pair, exponent: Integers) -> None:
        self.mantissa = mantissa
        self.exponent = exponent

    @staticmethod
    def of(value: Pair | Array) -> Scaled:
        if not isinstance(value, Pair):
            head, exponent = _frexp(value)
            return Scaled(Pair(head, head * 0.0), exponent)
        value = value.normalised()
        head, exponent = _frexp(value.head)
        return Scaled(Pair(head, np.ldexp(value.tail, -exponent)), exponent)

    @staticmethod
    def difference(a: Array, b: Array) -> Scaled:
        """a − b, exactly, even where that is past the largest float."""
        difference = two_sum(a, -b)
        overflowed = ~np.isfinite(difference.tail)
        if not np.count_nonzero(overflowed):
            return Scaled.of(difference)
        halvings = overflowed.astype(np.int32)
        return Scaled.of(two_sum(np.ldexp(a, -halvings), np.ldexp(-b, -halvings))).ldexp(halvings)

    def __neg__(self) -> Scaled:
        return Scaled(-self.mantissa, self.exponent)

    def __abs__(self) -> Scaled:
        head, tail = self.mantissa.head, self.mantissa.tail
        return Scaled(Pair(np.abs(head), np.sign(head) * tail), self.exponent)

    def __add__(self, other: Scaled) -> Scaled:
        exponent = np.maximum(self.exponent, other.exponent)
        return Scaled(self._in_units_of(exponent) + other._in_units_of(exponent), exponent)

    def __mul__(self, other: Scaled | Pair | Array) -> Scaled:
        """The product. A pair must be of moderate size; an array may be of any."""
        if isinstance(other, Scaled):
            return Scaled(self.mantissa * other.mantissa, self.exponent + other.exponent)
        if isinstance(other, Pair):
            return Scaled(self.mantissa * other, self.exponent)
        mantissa, exponent = _frexp(other)
        return Scaled(self.mantissa * mantissa, self.exponent + exponent)

    def __truediv__(self, other: Pair) -> Scaled:
        """The quotient to 75 bits. The divisor must be of moderate size."""
        return Scaled(self.mantissa / other, self.exponent)

    def inverse_sqrt(self) -> Scaled:
        return Scaled(self.mantissa.ldexp(self.exponent & 1).inverse_sqrt(), -(self.exponent >> 1))

    def normalised(self) -> Scaled:
        return Scaled(self.mantissa.normalised(), self.exponent)

    def ldexp(self, exponent: Integers | int) -> Scaled:
        return Scaled(self.mantissa, self.exponent + exponent)

    def sum(self) -> Scaled:
        """The sum along axis 0."""
        exponent = np.maximum.reduce(self.exponent, initial=_EXPONENT_OF_ZERO)
        return Scaled(self._in_units_of(exponent).sum(), exponent)

    def column(self) -> Scaled:
        """A vector as a matrix of one column."""
        head, tail = self.mantissa.head, self.mantissa.tail
        return Scaled(Pair(head[:, None], tail[:, None]), self.exponent[:, None])

    def vanished(self, where: Mask) -> Scaled:
        """The same numbers, but too small to count in the given places. NaN stays NaN."""
        return self.ldexp(where * _EXPONENT_OF_ZERO)

    def zeroed(self, where: Mask) -> Scaled:
        """The same numbers, with 0 in the given places whatever they held."""
        if not np.count_nonzero(where):
            return self
        head, tail = self.mantissa.head, self.mantissa.tail
        mantissa = Pair(np.where(where, 0.0, head), np.where(where, 0.0, tail))
        return Scaled(mantissa, self.exponent).vanished(where)

    def weighted(self, weight: Scaled | Array) -> Scaled:
        """The product, in which a weight of 0 gives 0 even against an infinity."""
        infinite = np.isinf(self.mantissa.head)
        if not np.count_nonzero(infinite):
            return self * weight
        unused = (weight.mantissa.head if isinstance(weight, Scaled) else weight) == 0
        return self.zeroed(infinite & unused) * weight

    def _in_units_of(self, exponent: Integers) -> Pair:
        return self.mantissa.ldexp(self.exponent - exponent)

    def pair(self) -> Pair:
        """The number as a pair. If normalised, it underflows no worse than `rounded`."""
        return self.mantissa.ldexp(self.exponent)

    def rounded(self) -> Array:
        """The nearest float; a subnormal is rounded twice, and is within 0.75 ULP."""
        return np.ldexp(self.mantissa.rounded(), self.exponent)

    def times(self, factor: Array) -> Array:
        """The product as a float, within 2 ULP: enough for a gradient, and cheaper."""
        mantissa, exponent = np.frexp(factor)
        product: Array = np.ldexp(self.mantissa.rounded() * mantissa, self.exponent + exponent)
        return product


def weighted_ratio(weight: Array, divisor: Array, factor: Array) -> Array:
    """weight / divisor · factor, with no overflow on the way. A weight of 0 gives 0."""
    (a, i), (b, j), (c, k) = np.frexp(weight), np.frexp(divisor), np.frexp(factor)
    ratio: Array = np.ldexp(a * c / (b + (a == 0)), i - j + k)
    return ratio


def _frexp(value: Array) -> tuple[Array, Integers]:
    mantissa, exponent = np.frexp(value)
    zeros = mantissa == 0
    if np.count_nonzero(zeros):
        exponent += zeros * _EXPONENT_OF_ZERO
    return mantissa, exponent
