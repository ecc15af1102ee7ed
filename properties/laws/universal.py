"""The laws of every op."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from mathcheck.judging.claims import Claim, close
from mathcheck.judging.dtypes import WIDE
from mathcheck.judging.precision import (
    MARGIN,
    REALS,
    Array,
    Precision,
    is_identical,
    is_real,
    widen,
)
from mathcheck.properties.inputs.domains import Real
from mathcheck.properties.laws.accuracy import ACCURACY, GRADIENT_ACCURACY, rounds_evenly
from mathcheck.properties.laws.law import Broken, Inapplicable, law
from mathcheck.properties.laws.memory import (
    ignores_uninitialised_memory,
    ignores_unused_elements,
    writes_only_inside_its_arrays,
)
from mathcheck.properties.laws.trial import Outcome, Trial
from mathcheck.properties.laws.unusual import UNUSUAL, is_as_accurate_as_its_inputs_allow
from mathcheck.properties.oracle import exact

_CACHED = 2**20
"""Looking for a stale result takes two more cases for each argument, so it ends at this size."""


@law(group="values", gate=True)
def runs(f: Trial, *args: Array) -> bool:
    """It returns an array of numbers for every valid input."""
    return bool(f.results)


@law(group="values", gate=True)
def has_right_shape(f: Trial, *args: Array) -> None:
    """The result has the shape that the op gives it."""
    if len(f.results) != len(f.truth):
        raise Broken(f"it returned {len(f.results)} results, expected {len(f.truth)}")
    _same_shapes("result", f.results, f.truth.values())


@law(group="values")
def keeps_precision(f: Trial, *args: Array) -> None:
    """The result's dtype is no narrower than the input's."""
    form = f.case.form
    for result, name in zip(f.outcome.results.values(), form.returned, strict=False):
        dtype, true = result.dtype.name, f.truth[name]
        if dtype in REALS:
            is_narrower = (
                Precision.of(dtype).eps > form.precision_of(name).eps and dtype not in form.stored
            )
        else:
            is_narrower = (
                not is_real(result) and (np.abs(true - np.rint(widen(true) + 0.0)) > 0).any()
            )
        is_chosen = name in form.aliases or dtype in map(
            form.dtype_of, (form.named[each] for each in form.buffers)
        )
        if is_real(true) and is_narrower and not is_chosen:
            raise Broken(f"{name} is {dtype} for {form.precision.name} input")


@law(group="values", every=0, note="dtype")
def keeps_dtype(f: Trial, *args: Array) -> None:
    """The result's dtype is no wider than the input's, and not real where it should be whole."""
    dtypes = (
        f.dtype.dtype,
        f.given.precision.dtype,
        *(x.dtype for x in f.case.args.values() if is_real(x)),
    )
    for result, (name, true) in zip(f.outcome.results.values(), f.truth.items(), strict=False):
        defined = f.case.form.defined_dtypes.get(name)
        if is_real(result) and not is_real(true):
            raise Broken(f"returns {result.dtype.name} where the definition has {true.dtype.name}")
        if defined in WIDE and is_real(result) and result.dtype.name not in WIDE:
            raise Broken(f"returns {result.dtype.name} where the definition has {defined}")
        if result.dtype.name == defined:
            continue
        if is_real(result) and result.itemsize > max(each.itemsize for each in dtypes):
            raise Broken(f"returns {result.dtype.name} for {f.dtype.name} input")


@law(group="state")
def leaves_inputs_unchanged(f: Trial, *args: Array) -> None:
    """The arguments hold the same values after the call."""
    _nothing_changed(f, f.outcome)


@law(group="state", every=13, largest=20000)
def leaves_results_unchanged(f: Trial, *args: Array) -> None:
    """A later call leaves an earlier result as it is."""
    if f.case.form.repeats:
        raise Inapplicable
    first = f.of(f.case).called().outcome
    _on_other_values(f, f.case.first).called()
    if not all(map(is_identical, first.reread().values(), first.results.values())):
        raise Broken("the next call overwrote the result")


@law(group="state", every=8, largest=20000)
def is_repeatable(f: Trial, *args: Array) -> Iterator[Claim]:
    """A result depends on the arguments alone."""
    for name in f.case.form.inputs if f.case.size < _CACHED else ():
        if f.case.form.named[name].domain.varies and _is_stale(f, name):
            raise Broken(f"the next call, with other values for {name}, gave the same result")
    again = f.of(f.case).called()
    # Parallel sums may add in another order each time, so only the bound is asked for.
    for first, second, expected in zip(f.results, again.results, f.expected, strict=True):
        if not is_identical(first, second) and not all(f.value_claims + again.value_claims):
            yield close(second, first, 2 * expected.allowed, of="a second call's result")


@law(group="values", gate=True)
def is_finite(f: Trial, *args: Array) -> Iterator[Claim]:
    """The result is finite where the dtype can hold the true value."""
    return _where_not_finite(f.value_claims)


@law(group="values")
def matches_reference(f: Trial, *args: Array) -> list[Claim]:
    """The result is within the derived bound of the true value."""
    return f.value_claims + _in_later_repeats(f.outcome, f.outcome.results, f.claims_on)


@law(group="values")
def matches_reference_in_training(f: Trial, *args: Array) -> list[Claim]:
    """It is within that bound too when its arguments require gradients."""
    if not all(f.value_claims):
        raise Inapplicable
    _same_shapes("in training mode, result", [*f.training.results.values()], f.truth.values())
    claims = f.claims_on(f.training)
    return [replace(each, of=f"in training mode, {each.of}") for each in claims if not each.holds]


@law(group="gradients", gate=True)
def gradient_runs(f: Trial, *args: Array) -> None:
    """The backward pass gives gradients shaped like their arguments."""
    _same_shapes("gradient", f.gradients, map(f.case.args.__getitem__, f.backward.gradients))


@law(group="gradients")
def gradient_leaves_inputs_unchanged(f: Trial, *args: Array) -> None:
    """The arguments and the cotangent hold the same values after the backward pass."""
    if f.backward.strayed and not f.outcome.strayed:
        raise Broken(f"it wrote outside {' and '.join(f.backward.strayed)}")
    _nothing_changed(f, f.backward)


@law(group="gradients", gate=True)
def gradient_is_finite(f: Trial, *args: Array) -> Iterator[Claim]:
    """Each gradient is finite where the dtype can hold the true one."""
    return _where_not_finite(f.gradient_claims)


@law(group="gradients")
def gradient_matches_reference(f: Trial, *args: Array) -> list[Claim]:
    """Each component of each gradient is within the derived bound of the true one."""
    return f.gradient_claims + _in_later_repeats(
        f.backward, f.backward.gradients, f.gradient_claims_on
    )


@law(group="gradients", every=60, largest=1000)
def gradient_matches_finite_differences(f: Trial, *args: Array) -> Iterator[Claim]:
    """Along a random direction, each gradient gives the slope of the true function."""
    if max(np.abs(values).max() for values in args) > 30 or not f.is_ordinary:
        raise Inapplicable  # Differences of large or masked values say little.
    for name, claim in zip(f.backward.gradients, f.gradient_claims, strict=True):
        x = widen(f.case.args[name])
        room = f.case.form.named[name].domain.room(x)
        direction = np.random.default_rng(0).uniform(-1, 1, x.shape) * room
        slope, error = _slope(f, name, direction)
        within = np.sum(claim.allowed * np.abs(direction)) + error
        yield close(np.sum(claim.got * direction), slope, within, of=f"slope from the {claim.of}")


@law(group="values", note="tail", largest=20000)
def keeps_relative_accuracy(f: Trial, *args: Array) -> Claim:
    """A result near 0 has as many right digits as any other."""
    return _in_tail(f, f.value_claims[0], f.expected[0].cancelled)


@law(group="gradients", note="tail", largest=20000)
def gradient_keeps_relative_accuracy(f: Trial, x: Array) -> Claim:
    """A gradient near 0 has as many right digits as any other."""
    return _in_tail(f, f.gradient_claims[0], f.expected_gradients[0].cancelled)


_EVERY = (
    runs,
    has_right_shape,
    keeps_precision,
    leaves_inputs_unchanged,
    writes_only_inside_its_arrays,
    ignores_uninitialised_memory,
    ignores_unused_elements,
    leaves_results_unchanged,
    is_repeatable,
    is_finite,
    matches_reference,
    matches_reference_in_training,
    *ACCURACY,
    gradient_runs,
    gradient_leaves_inputs_unchanged,
    gradient_is_finite,
    gradient_matches_reference,
    *GRADIENT_ACCURACY,
    keeps_dtype,
)
EVERY_FUNCTION = (*_EVERY, rounds_evenly, is_as_accurate_as_its_inputs_allow, *UNUSUAL)
EVERY_OP = (*_EVERY, gradient_matches_finite_differences, *UNUSUAL)


def _in_later_repeats(
    outcome: Outcome, names: Collection[str], claims_on: Callable[[Outcome], list[Claim]]
) -> list[Claim]:
    return [
        replace(claim, of=f"repeated at row {each.rows[name][claim.worst().index]:,}, {claim.of}")
        for each in outcome.later[1:]
        for name, claim in zip(names, claims_on(each), strict=True)
        if name in each.rows and not claim.holds
    ]


def _same_shapes(what: str, got: Sequence[Array], expected: Iterable[Array]) -> None:
    for values, model in zip(got, expected, strict=False):
        if values.shape != model.shape:
            raise Broken(f"{what} has shape {values.shape}, expected {model.shape}")


def _nothing_changed(f: Trial, outcome: Outcome) -> None:
    if f.kernel.limits.in_place:
        raise Inapplicable
    if outcome.changed:
        raise Broken(f"it overwrote {' and '.join(outcome.changed)}")


def _on_other_values(f: Trial, name: str) -> Trial:
    """The trial with other valid values, of the same shape, for one argument."""
    moved, domain = np.roll(widen(f.case.args[name]), 1), f.case.form.named[name].domain
    if isinstance(domain, Real) and domain.holds_anything:
        moved = np.random.default_rng(0).standard_normal(moved.shape)
    return f.on(*f.case.with_array(name, moved).wide)


def _is_stale(f: Trial, name: str) -> bool:
    """Whether a right result comes back for other values too, on which a first call is right."""
    other = _on_other_values(f, name).called()
    is_same = all(map(is_identical, other.results, f.results))
    if not (is_same and _is_right(f) and other.is_defined) or all(other.value_claims):
        return False
    # A function that ignores or clips an argument is as wrong in a shape that it has not yet seen.
    longer = other.case
    for dim in longer.form.space.lengths:
        longer = longer.take(dim, np.arange(3 * longer.sizes[dim] + 2) % longer.sizes[dim])
    first = f.on(*longer.wide).called()
    second = _on_other_values(first, name).called()
    is_same = all(map(is_identical, first.results, second.results))
    return is_same and _is_right(first) and second.is_defined and not all(second.value_claims)


def _is_right(f: Trial) -> bool:
    return f.is_defined and f.is_ordinary and all(f.value_claims)


def _where_not_finite(claims: Sequence[Claim]) -> Iterator[Claim]:
    for claim in claims:
        if not claim.holds:
            yield claim.only(~np.isfinite(claim.got))


def _slope(f: Trial, name: str, direction: Array) -> tuple[float, float]:
    """The derivative of cotangent · reference along a direction, and a bound on its error."""
    from scipy.differentiate import derivative  # Slow to import, and needed only with gradients.

    def along(step: float) -> float:
        moved = f.case.with_arrays({name: widen(f.case.args[name]) + step * direction})
        return float(np.sum(f.cotangents[0] * exact(f.kernel.oracle.values(moved))[0]))

    step = 1e-4
    found = derivative(
        np.vectorize(along, otypes=[float]), 0.0, initial_step=step, order=4, maxiter=2
    )
    size = np.sum(np.abs(f.cotangents[0] * f.expected[0].exact))
    rounding = 1e3 * np.finfo(float).eps * (size + np.abs(f.cotangents[0]).sum()) / step
    if not found.error <= rounding:
        raise Inapplicable  # A kink or a pole is within reach of the steps.
    return float(found.df), float(MARGIN * found.error + rounding)


def _in_tail(f: Trial, claim: Claim, cancelled: Array | float) -> Claim:
    """The claim without its allowance for cancellation, where it holds with it."""
    precision = f.given.precision.over(f.n)
    if not claim.holds or f.given.reduction != "none":
        raise Inapplicable
    # The subtraction can lose a tiny result's whole allowance, which is then put back.
    floor = (
        MARGIN * precision.u * np.abs(claim.expected) * (1 + np.abs(np.log(np.abs(claim.expected))))
    )
    relative = np.fmax(
        claim.allowed - MARGIN * precision.u * cancelled, floor + precision.underflow
    )
    return replace(claim, allowed=relative)
