"""`assert_matches`: the derived bound, for a result that the user already has."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mathcheck import frameworks
from mathcheck.errors import CannotCheck, unknown
from mathcheck.judging import dtypes
from mathcheck.judging.claims import Claim
from mathcheck.judging.judge import judge, needs_baseline
from mathcheck.judging.precision import DTYPES, FLOAT64, Array, is_real, widen
from mathcheck.names import op_named
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.domains import Real
from mathcheck.properties.inputs.forms import Axis, Form, Options
from mathcheck.properties.inputs.shapes import shape_of
from mathcheck.properties.ops import Op
from mathcheck.properties.oracle import Expected
from mathcheck.reference.arguments import as_array

_SPREAD, _PEAK = (1e-2, 4), 7
"""The standard deviation of ordinary input, and its peak in those. Ten million normals reach
5.5."""

_PART = 2**18
"""Elements to judge at a time. The bound takes 64 bytes for each."""


def assert_matches(got: Any, op: str, *args: Any, **options: Any) -> None:
    """Raise AssertionError unless `got` is within the bound of the op's true value on `args`.

    The bound is that of the narrowest dtype among the result and the arguments. `options` are the
    reference's, `axis` included. Past rank 1, an op along an axis needs `axis`.

    >>> x = np.float32([[1, 2, 3], [0, 0, 80]])
    >>> assert_matches(np.exp(x) / np.exp(x).sum(-1, keepdims=True), "softmax", x, axis=-1)
    """
    __tracebackhide__ = True
    record = op_named(op)
    result, arrays = frameworks.as_numpy(got), _arguments(record, args, options)
    axis = _axis(record, arrays[0], options)
    for name in options.keys() - record.options.keys():
        raise unknown(f"option of {record.name}:", name, record.options)
    working = dtypes.coarsest(each.dtype.name for each in arrays) or FLOAT64
    precision = dtypes.held_to(working, result.dtype.name)
    form = _form(record, arrays, axis, record.defaults | options)
    wrong, judged, worst, finding = 0, not result.size, (0.0, ""), ""
    for corner, part, case in _parts(
        Case.of(replace(form, precision=precision), [*arrays, result])
    ):
        expected = _expected(record, part, case)
        claim = expected.claim(as_array("got", part), precision.dtype, case.without_cotangents())
        judged |= bool(np.isfinite(expected.allowed).any())
        finding = finding or (claim.holds and _imprecision(record, case, claim, part)) or ""
        if not claim.holds:
            miss = claim.worst()
            index = tuple(i + start for i, start in zip(miss.index, corner, strict=True))
            wrong += int(np.count_nonzero(claim.shares > 1))
            worst = max(worst, (claim.share, str(replace(miss, index=index))))
    if wrong:
        raise AssertionError(
            f"{record.name} in {precision.name}: {wrong:,} of {result.size:,} elements are "
            f"outside the bound. The worst: {worst[1]}"
        )
    if finding:
        raise AssertionError(f"{record.name} in {precision.name}: the result {finding}")
    if not judged:
        raise CannotCheck(
            f"{record.name} has no single right answer on this input: libraries differ."
        )


def _form(op: Op, arrays: Sequence[Array], axis: Axis, options: Options) -> Form:
    """The op's form for these arrays, or for a rank or axis that it has none for, the nearest."""
    rank, signature = arrays[0].ndim, op.signature
    if rank in signature.ranks and axis in (None, *range(-rank, rank)):
        return signature.form(rank, axis, len(arrays), options)
    form = signature.form(signature.ranks[0], None, len(arrays), options)
    return replace(form, axis=axis).with_space(independent=(), flat=False)


@np.errstate(all="ignore")
def _expected(op: Op, result: Array, case: Case) -> Expected:
    __tracebackhide__ = True
    form = case.form
    reals = (each.name for each in form.arguments if form.dtype_of(each) in DTYPES)
    wide = case.with_arrays({name: as_array(name, case.args[name]) for name in reals})
    (expected,) = next(op.oracle.values(wide)).expected.values()
    if result.shape != expected.exact.shape:
        raise AssertionError(
            f"{op.name}: result has shape {result.shape}, expected {expected.exact.shape}"
        )
    return expected


@np.errstate(all="ignore")
def _imprecision(op: Op, case: Case, claim: Claim, result: Array) -> str | None:
    """What the laws of bias, noise and place find, if the input is ordinary enough for them."""
    case, precision = case.without_cotangents(), case.form.precision
    pairs = zip(case.form.arguments, case.args.values(), strict=True)
    free = [x for argument, x in pairs if isinstance(argument.domain, Real)]
    exact, terms = claim.expected, max(1, free[0].size // max(claim.got.size, 1)) if free else 0
    if not (free and is_real(result) and exact.size):
        return None
    # The plain formula's error costs a second run, so first see whether it could matter.
    if not (needs_baseline(claim.got, exact, terms, precision) and all(map(_is_ordinary, free))):
        return None
    (baseline,) = op.oracle.baselines(case, {"result": exact}, jumps=False).values()
    rows = exact.size // baseline.terms if exact.size == free[0].size else exact.size
    independent = max(1, min(rows, np.unique(claim.got).size))
    return judge(
        claim.got, exact, baseline, precision, independent=independent, is_bounded=True
    ).violation


def _is_ordinary(values: Array) -> bool:
    """Much as a normal sample is: no offset, no outlier, and of a size that a network has."""
    x = widen(values)
    return bool(_SPREAD[0] < x.std() < _SPREAD[1] and np.abs(x).max() < _PEAK * x.std())


def _parts(case: Case) -> Iterator[tuple[list[int], Array, Case]]:
    """Where each part starts in the result, which is in the cotangent's place, and its arrays."""
    form, (result,), (dims,) = case.form, case.cotangents.values(), case.form.outputs
    apart = [dim for dim in dims if form.space.flat or dim in form.space.independent]
    is_large = case.size > _PART and apart and case.is_consistent
    if not (is_large and result.shape == shape_of(dims, case.sizes)):
        yield [0] * result.ndim, result, case
        return
    dim = str(max(apart, key=lambda dim: case.sizes[str(dim)]))
    step = max(1, _PART * case.sizes[dim] // case.size)
    for start in range(0, case.sizes[dim], step):
        cut = {dim: slice(start, start + step)}
        arrays = [
            values[tuple(cut.get(str(each), slice(None)) for each in form.named[name].dims)]
            for name, values in case.arrays.items()
        ]
        yield [start * (each == dim) for each in dims], arrays[-1], Case.of(form, arrays)


def _arguments(op: Op, args: Sequence[Any], options: dict[str, Any]) -> list[Array]:
    """The op's arrays, in their own dtypes. Those that were given by name leave `options`."""
    names, required = op.signature.names, len(op.signature.names) - len(op.signature.optional)
    given = [*args, *(options.pop(name, None) for name in names[len(args) :])]
    if len(given) > len(names) or any(each is None for each in given[:required]):
        raise CannotCheck(f"After the result, {op.name} takes {', '.join(names)}.")
    while given[-1] is None:
        given.pop()
    last = frameworks.as_numpy(given[-1])  # Only a weight can be missing before another argument.
    return [np.ones_like(last) if each is None else frameworks.as_numpy(each) for each in given]


def _axis(op: Op, x: Array, options: dict[str, Any]) -> Axis:
    if not op.signature.axes:
        return None
    if "axis" not in options and x.ndim > 1:
        raise CannotCheck(f"{op.name} of an array of rank {x.ndim} needs an axis, such as axis=-1.")
    axis: Axis = options.pop("axis", op.signature.axes[0])
    return axis
