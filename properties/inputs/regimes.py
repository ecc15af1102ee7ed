"""The kinds of values that a row can hold."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from mathcheck.judging.precision import Array

LARGEST = 1e4
"""The largest magnitude on which a wrong result is a failure and not a note."""

# Where implementations switch formula, and where exp overflows or underflows in some dtype.
_LANDMARKS = np.array(
    [0, 0.5, 1, 2, 3, 4, 5, 6, 8, 10, 11.5, 15, 16, 17.5, 20, 20.001, 30, 37, 45, 50, 64, 80, 88.5,
     89, 100, 104, 128, 256, 360, 500, 709.5, 710, 746, 1000, LARGEST]
)  # fmt: skip

# A step or two of each dtype, to either side.
_STEPS = [0, 0, *(sign * 2.0**-bits for sign in (1, -1) for bits in (3, 7, 10, 22))]

Pattern = Callable[[Generator, int, int], Array]


def _spike(position: Callable[[Generator, int, int], Array | int], lowest: float = 0.7) -> Pattern:
    """One element outweighs the rest of its row together, so that losing it shows."""

    def pattern(rng: Generator, rows: int, n: int) -> Array:
        values = rng.random((rows, n)) * (0.1 / n)
        values[np.arange(rows), position(rng, rows, n)] = rng.uniform(lowest, 1, rows)
        return values

    return pattern


def _block_edge(rng: Generator, rows: int, n: int) -> Array:
    edge: Array = 2 ** rng.integers(0, n.bit_length(), rows) - rng.integers(0, 2, rows)
    return edge % n


def _signs(rng: Generator, rows: int, n: int) -> Array:
    return rng.integers(0, 2, (rows, n)) * 2.0 - 1


def _ramp(rng: Generator, rows: int, n: int) -> Array:
    return (np.arange(n) + rng.random((rows, n))) / n


PATTERNS: dict[str, Pattern] = {
    "normal": lambda rng, rows, n: rng.standard_normal((rows, n)),
    "positive": lambda rng, rows, n: rng.random((rows, n)),
    "constant": lambda rng, rows, n: rng.uniform(0.5, 1, (rows, 1)).repeat(n, 1),
    "ties": lambda rng, rows, n: rng.integers(-2, 3, (rows, n)) / 2,
    "sparse": lambda rng, rows, n: rng.standard_normal((rows, n)) * (rng.random((rows, n)) < 0.2),
    "rising": _ramp,
    "falling": lambda rng, rows, n: 1 - _ramp(rng, rows, n),
    "across": lambda rng, rows, n: 2 * _ramp(rng, rows, n) - 1,
    "step": lambda rng, rows, n: np.sign(n - 1 - 2 * np.arange(n)) * _signs(rng, rows, 1),
    "wide": lambda rng, rows, n: _signs(rng, rows, n) * np.exp(-28 * rng.random((rows, n))),
    "landmarks": lambda rng, rows, n: _signs(rng, rows, n) * rng.choice(_LANDMARKS, (rows, n)),
    "flags": lambda rng, rows, n: (rng.random((rows, 1)) < 0.6).repeat(n, 1) * 1.0,
    "around 1": lambda rng, rows, n: _signs(rng, rows, n) * (1 + rng.choice(_STEPS, (rows, n))),
    "outlier": lambda rng, rows, n: (
        _spike(_block_edge)(rng, rows, n) + 3e-4 * rng.standard_normal((rows, n))
    ),
    "spike first": _spike(lambda rng, rows, n: 0),
    "spike last": _spike(lambda rng, rows, n: n - 1),
    "spike on an edge": _spike(_block_edge),
    "spike in turn": _spike(lambda rng, rows, n: np.arange(rows) % n, lowest=0.1),
}


def _few(rng: Generator, rows: int, n: int) -> Array:
    """How many elements a mask keeps: few enough that whole blocks of any size are masked."""
    return rng.integers(1, max(2, n // 16), (rows, 1), endpoint=True)


def _scattered(rng: Generator, rows: int, n: int) -> Array:
    masked: Array = rng.random((rows, n)) < 0.5
    masked[np.arange(rows), rng.integers(0, n, rows)] = False
    return masked


MASKS: dict[str, Pattern] = {
    "none": lambda rng, rows, n: np.zeros((rows, n), bool),
    "head": lambda rng, rows, n: np.arange(n) < n - _few(rng, rows, n),
    "tail": lambda rng, rows, n: np.arange(n) >= _few(rng, rows, n),
    "middle": lambda rng, rows, n: (
        np.minimum(np.arange(n), np.arange(n)[::-1]) >= _few(rng, rows, n)
    ),
    "scattered": _scattered,
    "all but one": lambda rng, rows, n: np.arange(n) != rng.integers(0, n, (rows, 1)),
}
"""Which elements of each row are masked. Each leaves at least one."""

FILLS = ("-inf", "large", "lowest")
"""What a masked logit holds: −inf, −1e9 or as near as the dtype goes, or the dtype's minimum."""


@dataclass(frozen=True)
class Regime:
    """Rows of `offset + scale · pattern`. Among logits, `mask` says which of them hold `fill`."""

    pattern: str = "normal"
    scale: float = 1.0
    offset: float = 0.0
    mask: str = "none"
    fill: str = "-inf"

    def rows(self, rng: Generator, rows: int, n: int) -> Array:
        return self.offset + self.scale * PATTERNS[self.pattern](rng, rows, n)


PLAIN = Regime()

KEY_REGIMES = (
    Regime("spike last", 30),
    Regime("constant"),
    Regime(offset=-1e3, mask="head"),
    Regime("rising", 10),
    Regime("spike last", 1100, offset=-200),
    PLAIN,
    Regime(offset=-30),
    Regime("spike on an edge", 400),
    Regime(offset=9990, mask="tail", fill="large"),
    Regime("spike first", 30),
    Regime("positive", 1e-2),
    Regime("step", 700),
    Regime("falling", 200, mask="middle"),
    Regime(scale=3, offset=-9990),
    Regime(offset=300, mask="head", fill="lowest"),
)
"""Crossed with every length. The longest rows take only the first few."""

DENSE_REGIMES = (
    Regime("across", 3),
    Regime("across", 25),
    Regime("across", 120),
    Regime("wide", LARGEST),
    Regime("landmarks"),
)
"""On rows of a thousand, these leave no stretch of the number line untried."""

REGIMES = (
    *KEY_REGIMES,
    *DENSE_REGIMES,
    Regime(scale=0),
    Regime(scale=0, offset=1),
    Regime(scale=0, offset=-LARGEST),
    Regime("constant", 2e3),
    Regime("ties", 2),
    Regime("ties", 2, offset=256),
    Regime("sparse"),
    Regime("spike last", -LARGEST),
    Regime(scale=1e-30),
    Regime(scale=1e-6),
    Regime(scale=2e-3),
    Regime(scale=0.03, offset=1),
    Regime(scale=10),
    Regime(scale=100),
    Regime(scale=3e3),
    Regime(offset=100),
    Regime(offset=-95),
    Regime(mask="scattered"),
    Regime(scale=10, mask="all but one"),
    Regime(scale=10, mask="scattered", fill="lowest"),
    Regime(mask="all", fill="large"),
)
"""Each is tried alone, and all together in the rows of one array."""
