"""`assert_matches`: the derived bound, for a result that the user already has."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mathcheck import frameworks
from mathcheck.errors import CannotCheck, unknown
from mathcheck.names import op_named
from mathcheck.properties.bounds import Axis, Expected, Given
from mathcheck.properties.claims import Claim
from mathcheck.properties.inputs.cases import Case, shape_of
from mathcheck.properties.laws.trial import matching
from mathcheck.properties.ops import Op
from mathcheck.properties.precision import DTYPES, Array, Precision
from mathcheck.reference.arguments import as_array

_PART = 2**18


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
    dtypes = {"float64", *(each.dtype.name for each in (result, *arrays))} & DTYPES.keys()
    precision = max(map(Precision.of, dtypes), key=lambda each: each.eps)
    given = Given(tuple(arrays), axis, record.defaults | options, precision)
    wrong, judged, worst = 0, not result.size, (0.0, "")
    for corner, part, args in _parts(record, given, result):
        claim, expected = _claim(record, part, replace(given, args=args))
        judged |= bool(expected.judged.any())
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
    if not judged:
        raise CannotCheck(
            f"{record.name} has no single right answer on this input: libraries differ."
        )


@np.errstate(all="ignore")
def _claim(op: Op, result: Array, given: Given) -> tuple[Claim, Expected]:
    __tracebackhide__ = True
    wide = tuple(
        values if name in ("labels", "mask") else as_array(name, values)
        for name, values in zip(op.signature.names, given.args, strict=False)
    )
    (expected,) = op.oracle.values(replace(given, args=wide))
    if result.shape != expected.exact.shape:
        raise AssertionError(
            f"{op.name}: result has shape {result.shape}, expected {expected.exact.shape}"
        )
    return matching(as_array("got", result), expected, given.precision), expected


def _parts(
    op: Op, given: Given, result: Array
) -> Iterator[tuple[list[int], Array, tuple[Array, ...]]]:
    """Where each part starts in the result, and its arrays. The bound takes 64 bytes an element."""
    x, axis = given.args[0], given.axis
    is_axis = axis in (None, *range(-x.ndim, x.ndim))
    if x.size > _PART and x.ndim in op.signature.ranks and is_axis:
        form = op.signature.form(x.ndim, axis, len(given.args), given.options)
        case, (dims,) = Case.plain(form, (*given.args, result)), form.outputs
        apart = [dim for dim in dims if form.flat or str(dim).startswith(("batch", "heads"))]
        if apart and case.is_consistent and result.shape == shape_of(dims, case.sizes):
            dim = str(max(apart, key=lambda dim: case.sizes[str(dim)]))
            step = max(1, _PART * case.sizes[dim] // x.size)
            for start in range(0, case.sizes[dim], step):
                *args, part = (
                    values[
                        tuple(
                            slice(start, start + step) if each == dim else slice(None)
                            for each in its
                        )
                    ]
                    for values, its in zip(case.arrays, case.dims, strict=True)
                )
                yield [start * (each == dim) for each in dims], part, tuple(args)
            return
    yield [0] * result.ndim, result, given.args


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
