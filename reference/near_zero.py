"""logsumexp of rows whose exponentials sum to nearly 1, as those of log-probabilities do.

The result is ln(1 + s) with s = Σ exp(x) − 1, and some 53 bits cancel in s. So exp is taken to
128 bits here. The few rows that cancel further still go to mpmath.
"""

import threading
from functools import cache
from itertools import chain
from typing import Any

import numpy as np

from .arguments import Array
from .elementary import LOWEST_EXPONENT, log1p, polynomial
from .exact_sum import ExactSum
from .pair import Pair, split, two_sum
from .powers import (
    FIXED_BITS,
    STEPS_PER_UNIT,
    fixed_point_powers,
    from_fixed_point,
    locate,
    look_up,
    look_up_pair,
    step_parts,
)
from .rows import Pieces

# Terms are summed times 2**_LIFT, so that subnormal ones keep their bits.
_LIFT = 600
_STEP_PARTS = step_parts(4)
_MPMATH_LOCK = threading.Lock()


def logsumexp_near_zero(x: Pieces[Array], peak: Array) -> Array:
    """ln Σ exp(x), for rows where that is far nearer to 0 than their maximum, `peak`."""
    terms, minus_one = x.map(_exp_terms), np.full((1, peak.size), -(2.0**_LIFT))
    total = ExactSum.of(Pieces(lambda: chain([minus_one], terms), keep=False))
    result = log1p(total.over(1).ldexp(-_LIFT)).rounded()
    # Within half a step of 0, exp is 1 plus a series, and its error shrinks with the peak.
    doubt = 2.0**-72 * np.minimum(-peak * STEPS_PER_UNIT, 1.0)
    for row in np.flatnonzero(np.abs(result) < doubt).tolist():
        result[row] = _by_mpmath(x, row)
    return result


def _exp_terms(x: Array) -> Array:
    """Four floats for each x, stacked along axis 0, that add up to exp(x) · 2**_LIFT.

    The power of 2 and the factor beside it are each a lead of 26 bits plus a pair. The leads
    multiply exactly, and the rest of the product is so small that a pair's 100 bits suffice.
    """
    x = np.maximum(x, LOWEST_EXPONENT)
    steps = np.rint(x * STEPS_PER_UNIT)
    first, second, third, fourth = (-steps * part for part in _STEP_PARTS)
    reduced = two_sum(x + first, second)
    r_lead, r_low = split(reduced.head)
    r_rest = two_sum(r_low, reduced.tail) + two_sum(third, fourth)
    r = (r_rest + r_lead).normalised()

    series = Pair.of(polynomial(r.head, (1 / 120, 1 / 720, 1 / 5040, 1 / 40320)))
    for factorial in (24, 6, 2):
        series = series * r + Pair.inverse(factorial)
    growth_rest = r_rest + series * r * r  # exp(r) is 1 + r_lead + growth_rest

    index, exponent = locate(steps)
    leads, rests = _split_powers()
    lead, rest = look_up(leads, index), look_up_pair(rests, index)
    small = rest + rest * (growth_rest + r_lead) + growth_rest * lead
    terms = (lead, lead * r_lead, small.head, small.tail)
    return np.concatenate([np.ldexp(term, exponent + _LIFT) for term in terms])


@cache
def _split_powers() -> tuple[Array, Pair]:
    powers, unit = fixed_point_powers(), 1 << (FIXED_BITS - 25)
    rests = [power % unit for power in powers]
    leads = [power - rest for power, rest in zip(powers, rests, strict=True)]
    return from_fixed_point(leads).head, from_fixed_point(rests)


def _by_mpmath(x: Pieces[Array], row: int) -> float:
    """One row, with more and more bits until enough of them survive."""
    with _MPMATH_LOCK:
        mp = _private_mpmath()
        for mp.prec in (256, 1280):
            excess = mp.mpf(-1)
            for element in x.elements(row):
                if element > -mp.prec:
                    excess += mp.exp(element)
            if mp.mag(excess) > 96 - mp.prec:
                break
        return float(mp.log(1 + excess))


@cache
def _private_mpmath() -> Any:
    """A context of our own, which leaves the precision of `mpmath.mp` alone."""
    import mpmath

    return mpmath.MPContext()
