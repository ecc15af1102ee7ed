"""Wrong formulas that any op can have, made from its true one."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mathcheck.judging.precision import DTYPES, FLOAT8, FLOAT32, Array, Precision, is_real
from mathcheck.properties.causes.evidence import Cause, Evidence
from mathcheck.properties.laws import universal
from mathcheck.properties.laws.trial import Trial
from mathcheck.properties.oracle import exact

_TF32_EPS, _DROPPED = 2.0**-10, np.uint32(0x1FFF)
"""TF32 keeps 10 of float32's 23 bits."""

_SHOWING_A_FACTOR = 8
"""On fewer elements, any error looks like a factor."""

_CLIPS = (3, 4, 5, 6, 8, 9, 10, 12, 15, 16, 20, 25, 30, 40, 50, 60, 80, 87, 88, 100, 500, 700, 1000)


def _truth(
    evidence: Evidence, trial: Trial, args: Sequence[Array] = (), cotangents: Sequence[Array] = ()
) -> tuple[Array, ...]:
    """The true result or gradients, on other arguments or cotangents."""
    oracle = trial.kernel.oracle
    case = trial.with_cotangents if evidence.of_gradient else trial.case
    case = case.with_arrays(dict(zip(case.form.inputs, args, strict=False)))
    case = case.with_arrays(dict(zip(case.cotangents, cotangents, strict=False)))
    return exact(oracle.gradients(case) if evidence.of_gradient else oracle.values(case))


def wrong_factor(evidence: Evidence) -> Iterator[Cause]:
    position, claim = max(
        enumerate(evidence.claims(evidence.smallest)), key=lambda pair: pair[1].share
    )
    miss = claim.worst()

    def times(factor: float, power: int, trial: Trial) -> tuple[Array | None, ...]:
        n = trial.args[0].size if trial.case.form.space.flat else trial.n
        return (
            *[None] * position,
            evidence.claims(trial)[position].expected * factor * float(n) ** power,
        )

    if claim.holds or not miss.expected or not math.isfinite(ratio := miss.got / miss.expected):
        return
    # Over repeated rows, a sum that leaves some out is a multiple of the true one on any input.
    trial = evidence.smallest
    if repeats := trial.case.form.repeats:
        name = [*(trial.backward.gradients if evidence.of_gradient else trial.truth)][position]
        if repeats.pools(name, evidence.of_gradient):
            return
    for power, text, fix in (
        (-1, "divided by the length, as a mean and not a sum would be", "Drop the division."),
        (1, "times the length, as a sum and not a mean would be", "Divide by the length."),
    ):
        yield from evidence.cause(
            partial(times, 1, power), f"The {claim.of} is the true one {text}.", fix, "formula"
        )
    stored = [*trial.outcome.results.values()][0 if evidence.of_gradient else position].dtype
    if stored.name in FLOAT8 and 0.5 < ratio < 2:
        return  # Its steps are so coarse that any error of one looks like a factor.
    claims = (evidence.claims(each)[position] for each in (trial, *evidence.failing))
    if sum(np.count_nonzero(each.shares > 1) for each in claims) < _SHOWING_A_FACTOR:
        return
    digits = 6 if trial.given.precision.eps <= FLOAT32.eps else 3
    text = f"{ratio:.{digits}g} times the true one" if ratio else "always 0"
    fix = "Look for a missing factor, sign or term."
    yield from evidence.cause(
        partial(times, ratio, 0), f"The {claim.of} is {text}.", fix, "formula"
    )


def mishandled_cotangent(evidence: Evidence) -> Iterator[Cause]:
    if not evidence.of_gradient:
        return

    def spoilt(spoil: Callable[[Array], Array], trial: Trial) -> tuple[Array, ...]:
        return _truth(evidence, trial, cotangents=[*map(spoil, trial.cotangents)])

    fix = "Multiply each sample's gradient by its own element of the cotangent."
    for text, spoil in (
        ("ignores the cotangent, as if it were all ones", np.ones_like),
        ("uses the mean of the cotangent for every sample", lambda g: np.full_like(g, g.mean())),
        (
            "uses the first element of the cotangent for every sample",
            lambda g: np.full_like(g, g.flat[0]),
        ),
    ):
        yield from evidence.cause(partial(spoilt, spoil), f"The backward pass {text}.", fix)


def narrower_arithmetic(evidence: Evidence) -> Iterator[Cause]:
    own = evidence.smallest.dtype
    trials = [evidence.smallest, *evidence.failing]
    fix = f"Look for a cast, a buffer or a library call that is not in {own.name}."
    for narrow in (
        Precision.of(name) for name in reversed(DTYPES) if Precision.of(name).eps > own.eps
    ):

        def on_rounded(trial: Trial, narrow: Precision = narrow) -> tuple[Array, ...]:
            return _truth(
                evidence, trial, [narrow.nearest(a) if is_real(a) else a for a in trial.args]
            )

        # Results that fit the narrow dtype say something only where the true ones do not.
        claims = [claim for trial in trials for claim in evidence.claims(trial)]
        results = np.concatenate(
            [claim.got[narrow.nearest(claim.expected) != claim.expected] for claim in claims]
        )
        results = results[np.isfinite(results)]
        if np.unique(results).size > 8 and (narrow.nearest(results) == results).all():
            if all(_right_in(narrow, evidence, trial) for trial in trials):
                yield Cause(
                    f"It computes in {narrow.name}, although its input is {own.name}.",
                    fix,
                    fault="precision",
                )
        else:
            yield from evidence.cause(
                on_rounded, f"It rounds its {own.name} input to {narrow.name}.", fix, "precision"
            )


def rounded_operands(evidence: Evidence) -> Iterator[Cause]:
    """Right once TF32 is allowed for, and blind to the bits of an argument that TF32 drops."""
    trial = max([evidence.smallest, *evidence.failing[:1]], key=lambda each: each.case.size)
    form, case = trial.case.form, trial.case.without_cotangents()
    if evidence.law is not universal.matches_reference or form.precision != FLOAT32:
        return
    for name, x in case.args.items():
        if x.dtype != np.float32:
            continue
        # Fresh bits that neither rounding nor truncating carries into the ten that are kept.
        kept, dropped = (
            x.view(np.uint32) & ~_DROPPED,
            np.random.default_rng(0).integers(_DROPPED // 2, size=x.shape, dtype=np.uint32),
        )
        outcomes = (
            trial.kernel.call(case.with_arrays({name: bits.view(np.float32)}))
            for bits in (kept, np.where(x == 0, kept, kept | dropped), kept ^ (_DROPPED + 1))
        )
        if (first := next(outcomes)).is_same(next(outcomes)) and not first.is_same(next(outcomes)):
            declared = replace(form, precision=replace(FLOAT32, operands=_TF32_EPS))
            if not all(Trial(trial.kernel, replace(case, form=declared), hasty=True).value_claims):
                return
            yield Cause(
                "Its products round their operands to 10 bits, as TF32 does, or a cast to float16: "
                f"it ignores the rest of {name}.",
                'If that is meant, declare Limits(operands="tf32"). If not, use '
                'input_precision="ieee" in tl.dot, or switch TF32 off in the framework.',
            )


def single_precision(evidence: Evidence) -> Iterator[Cause]:
    float32, trials = Precision.of("float32"), [evidence.smallest, *evidence.failing]
    is_numeric = evidence.law in (universal.matches_reference, universal.gradient_matches_reference)
    is_double = evidence.smallest.given.precision.name == "float64"
    if is_numeric and is_double and all(_right_in(float32, evidence, each) for each in trials):
        yield Cause(
            "It is only as accurate as float32.",
            "Look for a constant, a cutoff, a series or a buffer that was made for float32.",
        )


def _right_in(narrow: Precision, evidence: Evidence, trial: Trial) -> bool:
    """Whether the errors are no larger than a narrower dtype would explain."""
    ratio = narrow.eps / trial.given.precision.eps
    return all(
        (np.abs(claim.got - claim.expected) <= ratio * claim.allowed + narrow.underflow)[
            np.isfinite(claim.got) & np.isfinite(claim.allowed) & np.isfinite(claim.expected)
        ].all()
        for claim in evidence.claims(trial)
    )


def clipped_input(evidence: Evidence) -> Iterator[Cause]:
    def clipped(low: float, high: float, trial: Trial) -> tuple[Array, ...]:
        return _truth(evidence, trial, [trial.args[0].clip(low, high), *trial.args[1:]])

    if not all(map(is_real, evidence.smallest.truth.values())):
        return  # A clip makes ties, which would explain any wrong index.
    peak = np.abs(evidence.smallest.args[0]).max()
    for limit in (limit for limit in _CLIPS if limit < peak):
        for low, high in ((-limit, limit), (-math.inf, limit), (-limit, math.inf)):
            text, fix = (
                f"It clips its input to about [{low}, {high}].",
                "Use a form that cannot overflow, and drop the clip.",
            )
            yield from evidence.cause(partial(clipped, low, high), text, fix)


def clamped_result(evidence: Evidence) -> Iterator[Cause]:
    claim = evidence.claims(evidence.smallest)[0]
    miss = claim.worst()
    # A result of 0 or of ±1 is more often a saturation or a dropped term.
    if not claim.holds and math.isfinite(miss.got) and abs(miss.got) not in (0, 1):
        clamp, side = (np.maximum, "above") if miss.got > miss.expected else (np.minimum, "below")
        yield from evidence.cause(
            lambda trial: clamp(evidence.claims(trial)[0].expected, miss.got),
            f"It keeps its {claim.of} {side} {miss.got:.4g}.",
            "Drop the clamp, and use a form that does not need it.",
        )


WRONG_ANYWHERE = (mishandled_cotangent, narrower_arithmetic, clipped_input, clamped_result)
