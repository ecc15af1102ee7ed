"""Causes that are read from where and how a function fails, with no formula for what it does."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mathcheck.judging.precision import FLOAT32, Array, Precision, is_real
from mathcheck.properties.causes.evidence import Cause, Evidence
from mathcheck.properties.inputs.recipes import Recipe
from mathcheck.properties.inputs.regimes import KEY_REGIMES
from mathcheck.properties.laws import memory, universal
from mathcheck.properties.laws.law import Broken, Inapplicable, ReturnedNothing
from mathcheck.properties.laws.trial import Trial

LOST_AXIS = Cause(
    "A maximum or a sum has lost its axis, and broadcasts along the wrong one.",
    "Reduce with keepdims=True.",
)
KEEPS_STATE = Cause(
    "It keeps state, or has broken its device: from this call on, it fails inputs that it passed.",
    "Initialise every buffer and running value inside the call, and keep within their bounds.",
)

_LARGER = (1.013, 1.07, 1.19, 1.37, 1.61, 1.93)


def side_effect(evidence: Evidence) -> Iterator[Cause]:
    law = evidence.law
    if law in (universal.leaves_inputs_unchanged, universal.gradient_leaves_inputs_unchanged):
        who = "The backward pass" if evidence.of_gradient else "It"
        yield Cause(
            f"{who} writes into the caller's arrays.",
            "Write to a new array (x = x - m, not x -= m), or declare Limits(in_place=True).",
            allowed_by={"in_place": True},
        )
    elif law is universal.runs and any(
        map(_returns_nothing_but_writes, (evidence.smallest, *evidence.failing))
    ):
        yield Cause(
            "It returns nothing, and writes into the caller's arrays.",
            "Return the result, or declare Limits(in_place=True).",
            allowed_by={"in_place": True},
        )
    elif law is universal.keeps_precision:
        yield Cause(
            "It casts its result to a narrower dtype.",
            "Cast back to the input's dtype, or declare Limits(returns=...).",
            allowed_by=_narrowest_result(evidence.smallest),
        )
    elif law is universal.leaves_results_unchanged:
        yield Cause(
            "It returns the same buffer from each call.", "Allocate the result inside the call."
        )
    elif law is universal.is_repeatable:
        yield Cause(
            "Its result depends on earlier calls, or on chance.",
            "Look for a cache, an uninitialised buffer, dropout or a race.",
        )


def _returns_nothing_but_writes(trial: Trial) -> bool:
    return isinstance(trial.raised, ReturnedNothing) and trial.raised.has_written


def _narrowest_result(trial: Trial) -> dict[str, str]:
    reals = [each.dtype.name for each in trial.outcome.results.values() if is_real(each)]
    return {"returns": max(reals, key=lambda name: Precision.of(name).eps)} if reals else {}


def memory_layout(evidence: Evidence) -> Iterator[Cause]:
    """The minimiser makes every array contiguous that it can."""
    case = evidence.smallest.case
    if (odd := case.layouts) and not evidence.fails(replace(case, layouts={})):
        text = f"It takes {' and '.join(odd)} to be contiguous"
        text += ": a contiguous copy gives the right result."
        fix = "Use the strides or make a contiguous copy first"
        if odd.keys() <= case.cotangents.keys():
            yield Cause(text, f"{fix}. Autograd may hand it any layout.")
        else:
            yield Cause(
                text, f"{fix}, or declare Limits(contiguous=True).", allowed_by={"contiguous": True}
            )


def stray_memory(evidence: Evidence) -> Iterator[Cause]:
    trial, case = evidence.smallest, evidence.smallest.case.without_cotangents()
    if evidence.law is memory.writes_only_inside_its_arrays:
        yield Cause(
            "It stores past the end of an array, or into the gaps of a view.",
            "Mask every store, and use the strides.",
        )
    elif evidence.law is memory.ignores_unused_elements:
        yield Cause(
            "It reads elements that the definition never uses, and a weight of 0 does not cancel "
            "NaN.",
            "Mask the load. If callers never leave NaN there, declare Limits(finite=True).",
        )
    elif evidence.law is memory.ignores_uninitialised_memory:
        # The smallest case may have a true result of 0.
        trials = (trial, *evidence.failing[:3])
        if all(
            all(each.claims_on(each.kernel.call(each.case.without_cotangents(), fresh=0)))
            for each in trials
        ):
            yield Cause(
                "It takes uninitialised memory to hold zeros: with zeros there, it is right.",
                "Write every element, or start from zeros and not from empty.",
            )
        else:
            yield Cause(
                "It leaves part of its output unwritten.",
                "Check that the blocks cover every element, the last ones too.",
            )
    elif evidence.law in (universal.is_finite, universal.matches_reference) and not case.layouts:
        zeros, again = (trial.kernel.call(case, junk=0) for _ in range(2))
        if zeros.is_same(again) and not zeros.is_same(trial.kernel.call(case)):
            yield Cause(
                "It reads outside its arrays: the result changes with what lies next to them in "
                "memory.",
                "Mask every load. A weight of 0 does not cancel NaN.",
            )


def lost_axis(evidence: Evidence) -> Iterator[Cause]:
    """Shapes that clash on a matrix that is not square, or that grow beyond the input's."""
    trial = evidence.smallest
    if evidence.law not in (universal.runs, universal.has_right_shape):
        return
    try:
        clashes = trial.results[0].size > max(
            trial.case.size, *(each.size for each in trial.truth.values())
        )
    except Broken as error:
        square = trial.case
        for dim, size in square.sizes.items():
            square = square.take(dim, np.arange(2) % size)
        about_shapes = re.search("broadcast|must match the size", str(error))
        clashes = bool(about_shapes and evidence.axes) and not evidence.fails(square)
    if clashes and trial.case.form.rank > 1 and trial.case.size <= 16:
        yield LOST_AXIS


def narrow_accumulator(evidence: Evidence) -> Iterator[Cause]:
    """Wrong on many terms of a half dtype, and right to float32's accuracy on them in float32."""
    case, precision = evidence.smallest.case, evidence.smallest.dtype
    if precision.accumulator != precision and _longest_sum(evidence) >= 1 / precision.eps:
        wide = {name: x.astype(np.float32) for name, x in case.arrays.items() if is_real(x)}
        form = replace(
            case.form,
            dtype=FLOAT32,
            precision=FLOAT32,
            arguments=tuple(
                replace(each, dtype="float32") if each.name in wide else each
                for each in case.form.arguments
            ),
        )
        if not evidence.fails(replace(case.with_arrays(wide), form=form, layouts={})):
            yield Cause(
                f"It keeps a long sum, or a count, in {precision.name}: in float32 it is right.",
                "Accumulate in float32, and round once at the end.",
                fault="precision",
            )


def _longest_sum(evidence: Evidence) -> int:
    trial = evidence.smallest
    case = trial.with_cotangents if evidence.of_gradient else trial.case.without_cotangents()
    exact = trial.true_gradients if evidence.of_gradient else trial.truth
    try:
        baselines = trial.kernel.oracle.baselines(case, exact, jumps=False)
    except (Inapplicable, ValueError):
        return 1
    return max((each.terms for each in baselines.values()), default=1)


def kept_axis(evidence: Evidence) -> Iterator[Cause]:
    is_counted_right = len(evidence.smallest.results) == len(evidence.smallest.truth)
    if is_counted_right and all(
        trial.is_nearly_shaped for trial in [evidence.smallest, *evidence.failing]
    ):
        if evidence.smallest.results[0].ndim > next(iter(evidence.smallest.truth.values())).ndim:
            yield Cause(
                "It keeps the reduced axis, with length 1.", "Drop keepdims, or squeeze that axis."
            )
        else:
            yield Cause("It drops axes of length 1.", "Squeeze the reduced axis alone.")


def unguarded_mask(evidence: Evidence) -> Iterator[Cause]:
    x = evidence.smallest.args[0]
    masked = np.isinf(x)
    if (
        masked.any()
        and _gives_nan(evidence)
        and _is_right_with(evidence, np.where(masked, -1e4, x))
    ):
        yield Cause(
            "A −inf entry becomes NaN, as −inf − (−inf) or 0 · inf does.",
            "Select with where() and do not multiply, and keep a running maximum finite.",
        )


def kink_at_zero(evidence: Evidence) -> Iterator[Cause]:
    x = evidence.smallest.args[0]
    if (
        evidence.of_gradient
        and x.size == 1
        and x == 0
        and not any(evidence.fails_with(x + d) for d in (-1e-3, 1e-3))
    ):
        yield Cause(
            "The gradient is wrong at exactly 0 and right on both sides, as when abs, max or relu "
            "is differentiated on its own.",
            "Write the derivative of the whole function.",
        )


def cancellation_near_zero(evidence: Evidence) -> Iterator[Cause]:
    threshold, eps = evidence.threshold, evidence.smallest.given.precision.eps
    if (
        threshold
        and not threshold.above
        and threshold.magnitude < 0.3
        and evidence.smallest.case.size == 1
    ):
        claims = [claim for trial in evidence.failing for claim in evidence.claims(trial)]
        errors = np.concatenate([np.abs(c.got - c.expected)[c.shares > 1] for c in claims])
        if errors.size and eps / 64 < errors.max() < 4 * eps:
            yield Cause(
                "It subtracts nearly equal numbers near 1, which leaves no right digits near 0.",
                "Use expm1 or log1p, or a series for small inputs.",
                fault="precision",
            )


def out_of_range(evidence: Evidence) -> Iterator[Cause]:
    threshold, precision = evidence.threshold, evidence.smallest.dtype
    if not (threshold and threshold.above and threshold.magnitude > 4):
        return
    # Once a value overflows, it does at every larger size. A cancellation comes and goes.
    x = evidence.smallest.args[0]
    larger = (
        x * factor for factor in _LARGER if np.abs(x * factor)[np.isfinite(x)].max() < precision.max
    )
    if not all(map(evidence.fails_with, larger)):
        return
    # If it is wrong at an ordinary size too, the overflow may only follow from that.
    if not _is_right_with(evidence, x / np.abs(x[np.isfinite(x)]).max()):
        return
    where = " of the backward pass" if evidence.of_gradient else ""
    miss = evidence.smallest.failures[evidence.law].miss
    if miss and abs(miss.expected) > precision.max:
        return
    if evidence.law in (universal.is_finite, universal.gradient_is_finite):
        yield Cause(
            f"An intermediate value{where} overflows or underflows, although the true result fits.",
            "Exponentiate only numbers ≤ 0, guard both branches of a where(), and widen "
            "before squaring.",
        )
    elif (
        precision.name == "float16" and 0.4 < threshold.magnitude / math.sqrt(precision.max) < 1.05
    ):
        yield Cause(
            f"A square or product{where} overflows float16, which ends at 65,504.",
            "Convert to float32 before multiplying.",
            fault="precision",
        )


def past_a_block(evidence: Evidence) -> Iterator[Cause]:
    for dim, length in evidence.lengths.items():
        if length > 8 and math.log2(length - 1).is_integer() and _fails_afresh(evidence, dim):
            yield Cause(
                f"It first fails at {at_length(dim, length)}, one past a power of two.",
                "Check the last, partial block, and what each block carries over to the next.",
            )


def _fails_afresh(evidence: Evidence, dim: str) -> bool:
    """Whether other values fail at that very length too."""
    case = evidence.smallest.case
    sizes = {**case.sizes, dim: evidence.lengths[dim]}
    fresh = (
        Recipe(case.form, sizes, (each,), revealing=True, redraw=1) for each in KEY_REGIMES[:6]
    )
    return any(evidence.fails(each.build(bool(case.cotangents))) for each in fresh)


def higher_rank(evidence: Evidence) -> Iterator[Cause]:
    """The minimiser lowers the rank as far as it can."""
    ranks = [trial.case.form.rank for trial in (evidence.smallest, *evidence.failing)]
    matrices_pass = sum(trial.case.form.rank == 2 for trial in evidence.passing) > 20
    if min(ranks) > 2 and matrices_pass and evidence.smallest.case.size <= 64:
        yield Cause(
            f"It is right on matrices, and wrong from rank {min(ranks)}.",
            "Check each reshape, transpose and count, or declare Limits(ranks=...).",
        )


def at_length(dim: str, length: int) -> str:
    return f"length {length:,}" if dim == "length" else f"{dim} = {length:,}"


def _is_right_with(evidence: Evidence, first: Array) -> bool:
    """Whether nothing shows the smallest case to be wrong, with these for its first argument."""
    trial = evidence.smallest
    try:
        return all(evidence.claims(trial.of(trial.case.with_array(trial.case.first, first))))
    except (Broken, Inapplicable):
        return True


def _gives_nan(evidence: Evidence) -> bool:
    return any(np.isnan(claim.got).any() for claim in evidence.claims(evidence.smallest))


def was_right_before(trial: Trial) -> bool:
    """Whether a trial that passed gives a wrong result when it is run again."""
    try:
        return not all(trial.claims_on(trial.of(trial.case).outcome))
    except (Broken, Inapplicable):
        return True


CERTAIN_SIGNS = (side_effect, memory_layout, stray_memory, lost_axis)
OF_SHAPE = (kept_axis,)
LIKELY_SIGNS = (
    unguarded_mask,
    kink_at_zero,
    cancellation_near_zero,
    out_of_range,
    narrow_accumulator,
    past_a_block,
    higher_rank,
)
