"""Numbers held as the sum of two float64 arrays, which gives about 100 bits.

The rounding error of a float sum or product is itself a float, and a few more operations find it
(Knuth's and Dekker's error-free transformations). A `Pair` carries those errors along in its tail.
Its head follows plain float64 arithmetic, so an infinity or a NaN shows there as usual; the
tail is then NaN, and `rounded` leaves it out. Constants are arrays of one element, and broadcast.
"""

from __future__ import annotations

import numpy as np

from .arguments import Array, Integers

_LEADING_26_BITS = np.array(-1 << 27, dtype=np.int64)
# A plain sum of this many terms is within a few ULP.
_SHORT_SUM = 8


class Pair:
    """The number `head + tail`, with a tail much smaller than the head.

    Arithmetic loses a rounding error of the tail, so the smaller the tail, the more bits survive.
    A sum that cancels leaves a large tail: `normalised` makes it small again.

    >>> (two_sum(np.array([1.0]), 1e-20) - 1.0).rounded()
    array([1.e-20])
    """

    __slots__ = ("head", "tail")

    def __init__(self, head: Array, tail: Array) -> None:
        self.head = head
        self.tail = tail

    @staticmethod
    def of(value: Array) -> Pair:
        return Pair(value, np.zeros(1))

    @staticmethod
    def zeros(shape: tuple[int, ...]) -> Pair:
        return Pair(np.zeros(shape), np.zeros(shape))

    @staticmethod
    def constant(numerator: int, denominator: int = 1) -> Pair:
        """A ratio of integers, as a pair of one element."""
        head = numerator / denominator
        a, b = head.as_integer_ratio()
        tail = (numerator * b - a * denominator) / (denominator * b)
        return Pair(np.array([head]), np.array([tail]))

    @staticmethod
    def inverse(count: int) -> Pair:
        """1 / count, or NaN for a count of 0: there is no mean of nothing."""
        return Pair.constant(1, count) if count else Pair.of(np.array([np.nan]))

    def __neg__(self) -> Pair:
        return Pair(-self.head, -self.tail)

    def __add__(self, other: Pair | Array | float) -> Pair:
        if isinstance(other, Pair):
            total = self + other.head
            total.tail += other.tail
        else:
            total = two_sum(self.head, other)
            total.tail += self.tail
        return total

    def __sub__(self, other: Pair | Array | float) -> Pair:
        return self + -other

    def __mul__(self, other: Pair | Array | float) -> Pair:
        if isinstance(other, Pair):
            product = self * other.head
            product.tail += (self.head + self.tail) * other.tail
        else:
            product = two_product(self.head, other)
            product.tail += self.tail * other
        return product

    def __truediv__(self, other: Pair) -> Pair:
        """The quotient to 75 bits, by long division with a first digit of 26 bits."""
        digit = _leading_half(self.head / other.head)
        high, low = split(other.head)
        low += other.tail
        remainder = self.head - digit * high
        remainder -= digit * low
        remainder += self.tail
        remainder /= other.head + other.tail
        return Pair(digit, remainder)

    def inverse_sqrt(self) -> Pair:
        """1 / √self, by one step of Newton's method."""
        guess = 1 / np.sqrt(self.head + self.tail)
        nearly_one = two_product(guess, guess) * self
        return Pair(guess, 0.5 * guess * (1 - nearly_one.head - nearly_one.tail))

    def add_at(self, index: tuple[slice, ...], other: Pair | Array) -> None:
        """self[index] += other."""
        total = Pair(self.head[index], self.tail[index]) + other
        self.head[index], self.tail[index] = total.head, total.tail

    def ldexp(self, exponent: Integers) -> Pair:
        return Pair(np.ldexp(self.head, exponent), np.ldexp(self.tail, exponent))

    def sum(self) -> Pair:
        """The sum along axis 0, good to about 85 bits of the sum of magnitudes."""
        size = np.add.reduce(np.abs(self.head))
        total, rest = extract(self.head, size)
        if np.count_nonzero(lost := ~np.isfinite(total)):
            total, rest = np.where(lost, np.add.reduce(self.head), total), np.where(lost, 0.0, rest)
        rest += self.tail
        return Pair(total, np.add.reduce(rest)).normalised()

    def rounded(self) -> Array:
        value = self.head + self.tail
        lost = np.isnan(value)
        return np.where(lost, self.head, value) if np.count_nonzero(lost) else value

    def normalised(self) -> Pair:
        """The same number, with the nearest float as its head."""
        head = self.rounded()
        tail = self.head - head
        tail += self.tail
        return Pair(head, tail)


def two_sum(a: Array, b: Array | float) -> Pair:
    """a + b, exactly."""
    total = a + b
    b_kept = total - a
    error = a - (total - b_kept)
    error += b - b_kept
    return Pair(total, error)


def two_product(a: Array, b: Array | float) -> Pair:
    """a · b, to 104 bits, unless it underflows."""
    a_high, a_low = split(a)
    b_high, b_low = (a_high, a_low) if b is a else split(b)
    product = a * b
    error = a_high * b_high
    error -= product
    error += a_high * b_low
    error += a_low * b_high
    error += a_low * b_low
    return Pair(product, error)


def split(a: Array | float) -> tuple[Array, Array]:
    """Two halves that are short enough to multiply without rounding."""
    high = _leading_half(a)
    return high, a - high


def extract(terms: Array, size: Array) -> tuple[Array, Array]:
    """The exact sum along axis 0 of the terms' leading bits, and what is left of each term.

    `size` is the sum of the magnitudes. Adding and removing a number well above it rounds every
    term to one coarse grid, on which the terms add up without error (Rump, Ogita and Oishi).
    """
    leading = _round_beside(terms, 4 * size)
    return np.add.reduce(leading), terms - leading


def matmul(a: Array, b: Array) -> Array:
    """a @ b, with an error that does not grow with the length of the sums (after Ozaki).

    Rounded to 25 bits of its row or column, each factor lies on a grid where BLAS makes no error.
    What that leaves over is small, and so are the errors of its products.
    """
    if a.shape[-1] <= _SHORT_SUM:
        return a @ b
    a_high = _round_beside(a, 2.0**28 * np.abs(a).sum(axis=-1, keepdims=True))
    b_high = _round_beside(b, 2.0**28 * np.abs(b).max(axis=-2, keepdims=True))
    product: Array = a_high @ (b - b_high)
    product += (a - a_high) @ b
    product += a_high @ b_high
    lost = np.isnan(product)
    return np.where(lost, a @ b, product) if np.count_nonzero(lost) else product


def _round_beside(x: Array, anchor: Array) -> Array:
    """x rounded to the spacing of the floats near a much larger number."""
    rounded = x + anchor
    rounded -= anchor
    return rounded


def _leading_half(a: Array | float) -> Array:
    return (np.asarray(a).view(np.int64) & _LEADING_26_BITS).view(np.float64)
