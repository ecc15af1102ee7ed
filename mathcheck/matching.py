"""`assert_matches`: the derived bound, for a result that the user already has."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mathcheck import frameworks
from mathcheck.errors import CannotCheck, unknown
from mathcheck.names import op_named
from mathcheck.properties.bounds import Axis, Given
from mathcheck.properties.laws.trial import matching
from mathcheck.properties.ops import Op
from mathcheck.properties.precision import DTYPES, Array, Precision
from mathcheck.reference.arguments import as_array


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
    wide = tuple(
        values if name in ("labels", "mask") else as_array(name, values)
        for name, values in zip(record.signature.names, arrays, strict=False)
    )
    with np.errstate(all="ignore"):
        (expected,) = record.oracle.values(Given(wide, axis, record.defaults | options, precision))
        if result.shape != expected.exact.shape:
            raise AssertionError(
                f"{record.name}: result has shape {result.shape}, expected {expected.exact.shape}"
            )
        claim = matching(as_array("got", result), expected, precision)
    if not claim.holds:
        raise AssertionError(
            f"{record.name} in {precision.name}: {np.count_nonzero(claim.shares > 1):,} of "
            f"{result.size:,} elements are outside the bound. The worst: {claim.worst()}"
        )
    if result.size and not expected.judged.any():
        raise CannotCheck(
            f"{record.name} has no single right answer on this input: libraries differ."
        )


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
