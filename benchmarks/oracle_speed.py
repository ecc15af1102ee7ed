"""Print the speed tables of docs/reference.md. Needs python-flint.

Every figure is the least CPU time of several runs, and every ratio is of times taken side by side.
"""

import math
import subprocess
import sys
import time
import timeit
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import mpmath
import numpy as np
from flint import arb, ctx
from oracle_support import print_table
from scipy import special

from mathcheck import reference

# isort: split
import mp_definitions
from oracle_cases import ACTIVATIONS, NORMS, OPS

Row = list[str]
Call = tuple[tuple[Any, ...], dict[str, Any]]

# The slow libraries work at the precision that the reference's exp has, on this many elements.
BITS = 64
SAMPLE = 4000
rng = np.random.default_rng(0)


def seconds(call: Callable[[], object], number: int = 1) -> float:
    return min(timeit.repeat(call, timer=time.process_time, number=number, repeat=5)) / number


def per_element(function: Callable[..., object], *args: Any, **options: Any) -> float:
    """Nanoseconds for each element of the first argument."""
    return seconds(partial(function, *args, **options)) * 1e9 / float(args[0].size)


def by_mpmath(op: str, *args: Any, **options: Any) -> object:
    with mpmath.workprec(BITS):
        return np.array(getattr(mp_definitions, op)(*mp_definitions.lifted(args), **options), float)


def by_flint(op: str, x: Any) -> object:
    ctx.prec = BITS
    root_half = arb(0.5).sqrt()

    def values(row: list[Any]) -> list[Any]:
        if op == "sigmoid":
            return [1 / (1 + (-a).exp()) for a in row]
        if op == "gelu":
            return [a * (-a * root_half).erfc() / 2 for a in row]
        weights = [a.exp() for a in row]
        total = sum(weights, arb(0))
        if op == "softmax":
            return [weight / total for weight in weights]
        log_total = total.log()
        return [a - log_total for a in row]

    return [list(map(float, values(list(map(arb, row))))) for row in x.tolist()]


def by_long_double(op: str, x: Any) -> object:
    x = x.astype(np.longdouble)
    if op == "sigmoid":
        return (1 / (1 + np.exp(-x))).astype(float)
    return getattr(special, op)(x, axis=1).astype(float)


def by_scipy(op: str, x: Any) -> object:
    if op in ACTIVATIONS:
        return special.expit(x) if op == "sigmoid" else x * special.ndtr(x)
    return getattr(special, op)(x, axis=1)


def against_other_libraries() -> Iterator[Row]:
    families = [(op, n) for op in ("softmax", "log_softmax") for n in (10, 1000)]
    for op, n in [("sigmoid", 1000), ("gelu", 1000), *families]:
        x = rng.normal(size=(4_000_000 // n, n)) * 3
        few, options = x[: SAMPLE // n], {} if op in ACTIVATIONS else {"axis": 1}
        ours = per_element(getattr(reference, op), x, **options)
        wider = op != "gelu" and np.finfo(np.longdouble).nmant == 63
        yield [
            f"`{op}`" + (f", rows of {n:,}" if options else ""),
            f"{ours:.1f}",
            f"{per_element(partial(by_mpmath, op), few, **options) / ours:.0f}×",
            f"{per_element(partial(by_flint, op), few) / ours:.0f}×",
            f"{per_element(partial(by_long_double, op), x) / ours:.1f}×" if wider else "",
            f"{ours / per_element(partial(by_scipy, op), x):.1f}×",
        ]


def ordinary_call(op: str, shape: tuple[int, int], axis: int) -> Call:
    x, other = rng.normal(size=(2, *shape)) * 3
    p, targets = special.softmax(x, axis), special.softmax(other, axis)
    labels = rng.integers(shape[axis], size=shape[1 - axis])
    args = {
        "cross_entropy": (p, targets),
        "binary_cross_entropy": (p, targets),
        "log_likelihood_cost": (p, labels),
        "softmax_cross_entropy": (x, targets),
        "sigmoid_cross_entropy": (x, targets),
        "sparse_softmax_cross_entropy": (x, labels),
        "attention": (x, other, other),
        **dict.fromkeys(["quadratic_cost", "l1_loss", "l2_loss"], (x, other)),
        **dict.fromkeys(NORMS, (x, *rng.normal(size=(2, shape[axis])))),
    }.get(op, (x,))
    no_axis = op in (*ACTIVATIONS, "binary_cross_entropy", "sigmoid_cross_entropy", "attention")
    return args, {} if no_axis else {"axis": axis}


def value_and_gradient(op: str, call: Call, number: int = 1) -> Any:
    """Seconds for one call of each."""
    args, options = call
    value = partial(getattr(reference, op), *args, **options)
    gradient = partial(reference.vjp, op, *args, cotangent=value(), **options)
    return np.array([seconds(value, number), seconds(gradient, number)])


def every_op() -> Iterator[Row]:
    for op in OPS:
        large, small = ((256, 64), (16, 64)) if op == "attention" else ((1000, 1000), (64, 64))
        size = large[0] ** 2  # attention is counted by its scores
        times = [value_and_gradient(op, ordinary_call(op, large, a)) * 1e9 / size for a in (0, 1)]
        tiny = value_and_gradient(op, ordinary_call(op, (3, 7), 1), number=100) * 1e6
        args, options = ordinary_call(op, small, 1)
        slow = seconds(partial(by_mpmath, op, *args, **options)) * 1e9 / small[0] ** 2
        pairs = [f"{value:.1f} / {gradient:.1f}" for value, gradient in times]
        ratio = slow / max(value for value, _ in times)
        yield [f"`{op}`", *pairs, f"{tiny[0]:.0f} / {tiny[1]:.0f}", f"{ratio:,.0f}×"]


def hard_input() -> Iterator[Row]:
    x = rng.normal(size=(100, 1000))
    pairs, extremes = x.reshape(-1, 2)[:2000], np.tile([1e308, 5e-324], 5000)
    dominant = reference.log_softmax(pairs + np.array([0, 60]), axis=1)
    calls: dict[str, tuple[Any, ...]] = {
        "`sigmoid` with subnormal results": (reference.sigmoid, x - 720),
        "`softmax`, half masked with −inf": (reference.softmax, np.where(x > 0, x, -np.inf)),
        "`logsumexp` of log-probabilities": (reference.logsumexp, reference.log_softmax(x)),
        "the same, with one class of two at e⁻⁶⁰": (reference.logsumexp, dominant.T),
        "`sum` of terms from 1e-300 to 1": (reference.sum, 10 ** rng.uniform(-300, 0, x.size)),
        "`sum` of 1e308 and subnormals": (reference.sum, extremes),
        "`layer_norm` whose bias cancels every element": (
            partial(reference.layer_norm, bias=[1, -1]),
            np.sort(pairs) * 1e6,
        ),
    }
    for name, call in calls.items():
        yield [name, f"{per_element(*call):,.0f}"]


def other_costs() -> Iterator[Row]:
    x = rng.normal(size=4_000_000)
    ours = per_element(reference.sum, x)
    yield ["`sum` of 4 million terms", f"{ours:.1f} ns each"]
    for name, terms in (("the array", x), ("a list of the terms", x.tolist())):
        ratio = seconds(partial(math.fsum, terms)) * 1e9 / x.size / ours
        yield [f"`math.fsum` of {name}", f"{ratio:.1f}× as long"]

    q = x[: 4096 * 64].reshape(-1, 64)
    for name, call in {
        "`softmax` of one row of 4 million": partial(reference.softmax, x),
        "`layer_norm` of 4,000 rows of 1,000": partial(reference.layer_norm, x.reshape(-1, 1000)),
        "`attention` over 4,096 keys": partial(reference.attention, q, q, q),
    }.items():
        tracemalloc.start()
        result = call()
        extra = tracemalloc.get_traced_memory()[1] - result.nbytes
        tracemalloc.stop()
        yield [f"extra memory for {name}", f"{extra / 2**20:.0f} MiB"]

    for name, setup, statement in [
        ("the import, after NumPy's", "import numpy", "import mathcheck.reference"),
        ("the first `gelu`, with its tables", "from mathcheck.reference import gelu", "gelu(1)"),
    ]:
        program = f"import timeit; print(timeit.timeit({statement!r}, {setup!r}, number=1))"
        runs = [subprocess.check_output([sys.executable, "-c", program]) for _ in range(5)]
        yield [name, f"{min(map(float, runs)) * 1e3:.0f} ms"]


if __name__ == "__main__":
    print_table(
        ["op", "ns", "mpmath", "python-flint", "x87 long double", "time against SciPy"],
        against_other_libraries(),
    )
    print_table(["op", "axis 0, ns", "axis 1, ns", "3 × 7 array, µs", "mpmath"], every_op())
    print_table(["input", "ns"], hard_input())
    print_table(["what", "cost"], other_costs())
