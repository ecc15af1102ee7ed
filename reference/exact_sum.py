"""Sums without any rounding error, and the deviations from a mean that they make possible."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice

import numpy as np

from .arguments import Array, Integers
from .pair import Pair, extract, two_product, two_sum
from .rows import Pieces
from .scaled import Scaled

# A row with an element this large is scaled down, so that its sums cannot overflow.
_HUGE = 2.0**900
_HEADROOM = np.int32(128)
_PIECES_PER_BATCH = 8


@dataclass(frozen=True)
class ExactSum:
    """The sum of each row of `terms`, as parts that add up to it exactly.

    `terms` are the elements times 2**-exponent. The exponent is 0 unless the row is huge, and
    then the scaling may round away the last bits of elements below 1e-269.
    """

    terms: Pieces[Array]
    exponent: Integers
    parts: list[Array]  # at least four; each is at most half an ULP of the one before

    @staticmethod
    def of(x: Pieces[Array]) -> ExactSum:
        largest = x.map(np.abs).reduce(np.maximum, 0.0)
        exponent = (largest >= _HUGE) * _HEADROOM
        if np.count_nonzero(largest < _HUGE) == largest.size:
            return ExactSum(x, exponent, _sum_parts(x))
        terms = x.map(lambda piece: np.ldexp(piece, -exponent))
        finite = np.isfinite(largest)
        parts = _sum_parts(terms.map(lambda piece: np.where(finite, piece, 0.0)))
        parts[0] = np.where(finite, parts[0], terms.reduce(np.add, 0.0))
        return ExactSum(terms, exponent, parts)

    def rounded(self) -> Array:
        """The nearest float."""
        first, second, third, *_ = self.parts
        # If the second part is exactly half an ULP, the third breaks the tie.
        neighbour = first + 2 * second
        past_halfway = (neighbour - first == 2 * second) & (np.sign(second) * third > 0)
        return np.ldexp(np.where(past_halfway, neighbour, first), self.exponent)

    def over(self, n: int) -> Scaled:
        """The sum divided by n."""
        return (Scaled.of(Pair(*self.parts[:2])) * Pair.inverse(n)).ldexp(self.exponent)

    def deviations_times(self, n: int) -> Pieces[Scaled]:
        """n · (x − mean) for rows of length n, to 100 bits even where x is next to the mean.

        With c the float nearest the mean, this is n·(x − c) − (sum − n·c). No x is nearer the
        mean than c is, so the two terms hardly cancel. The factor n keeps clear of underflow.
        """
        first, second, third, fourth, *_ = self.parts
        guess = first / n
        product = two_product(guess, float(n))
        remainder = first - product.head - product.tail  # exact, as in any long division
        centre = guess + (remainder + second) / n
        remainder -= (centre - guess) * n
        excess = (two_sum(remainder, second) + Pair(third, fourth)).normalised()
        return self.terms.map(
            lambda x: Scaled.of(two_sum(x, -centre) * float(n) - excess).ldexp(self.exponent)
        )


def _sum_parts(x: Pieces[Array]) -> list[Array]:
    pieces = iter(x)
    parts = _layers(next(pieces))
    while batch := list(islice(pieces, _PIECES_PER_BATCH)):
        parts = _layers(np.array(parts + [layer for piece in batch for layer in _layers(piece)]))
    zero = np.zeros(parts[0].shape)
    return [*_distilled(parts), zero, zero, zero]


def _layers(terms: Array) -> list[Array]:
    """A few floats with the same sum as the terms: each takes the next 36 bits or more."""
    layers: list[Array] = []
    while np.count_nonzero(size := np.add.reduce(np.abs(terms))) or not layers:
        layer, terms = extract(terms, size)
        layers.append(layer)
    return layers


def _distilled(parts: list[Array]) -> list[Array]:
    """Carry each part into the one before it until none changes."""
    while True:
        changed = False
        for i in reversed(range(len(parts) - 1)):
            total = two_sum(parts[i], parts[i + 1])
            changed = changed or bool(np.count_nonzero(total.head != parts[i]))
            parts[i], parts[i + 1] = total.head, total.tail
        if not changed or len(parts) == 2:
            return parts
