"""`assert_matches`: the derived bound, for a result that the user already has."""

from typing import Any

import numpy as np

from mathcheck import frameworks
from mathcheck.errors import CannotCheck, unknown
from mathcheck.names import op_named
from mathcheck.properties.bounds import Given
from mathcheck.properties.laws.trial import matching
from mathcheck.properties.precision import DTYPES, Array, Precision


def assert_matches(got: Any, op: str, *args: Any, **options: Any) -> None:
    """Raise AssertionError unless `got` is within the bound of the op's true value on `args`.

    The bound is that of the narrowest dtype among the result and the arguments. `options` are the
    reference's, `axis` included. Past rank 1, an op along an axis needs `axis`.

    >>> x = np.float32([[1, 2, 3], [0, 0, 80]])
    >>> assert_matches(np.exp(x) / np.exp(x).sum(-1, keepdims=True), "softmax", x, axis=-1)
    """
    __tracebackhide__ = True
    record = op_named(op)
    signature = record.signature
    if not len(signature.names) - len(signature.optional) <= len(args) <= len(signature.names):
        raise CannotCheck(
            f"{record.name} takes {', '.join(signature.names)}; {len(args)} were given."
        )
    keywords = [options.pop(name, None) for name in signature.names[len(args) :]]
    result = frameworks.as_numpy(got)
    arrays = [None if each is None else frameworks.as_numpy(each) for each in (*args, *keywords)]
    for name in set(options) - {*record.options, *["axis"] * bool(signature.axes)}:
        raise unknown(f"option of {record.name}:", name, record.options)
    if signature.axes and "axis" not in options and np.ndim(arrays[0]) > 1:
        raise CannotCheck(
            f"{record.name} of an array of rank {np.ndim(arrays[0])} needs axis=, such as axis=-1."
        )
    axis = options.pop("axis", signature.axes[0] if signature.axes else None)
    precision = _narrowest([result, *arrays])
    given = Given(
        _complete(arrays, signature.names), axis, {**record.defaults, **options}, precision
    )
    with np.errstate(all="ignore"):
        (expected,) = record.oracle.values(given)
        if result.shape != expected.exact.shape:
            raise AssertionError(
                f"{record.name}: result has shape {result.shape}, expected {expected.exact.shape}"
            )
        claim = matching(result.astype(np.float64), expected, precision)
    if not claim.holds:
        wrong = np.count_nonzero(claim.shares > 1)
        raise AssertionError(
            f"{record.name} in {precision.name}: {wrong:,} of {result.size:,} elements are outside "
            f"the bound. The worst: {claim.worst()}"
        )
    if result.size and not expected.judged.any():
        raise CannotCheck(
            f"{record.name} has no single right answer on this input: libraries differ."
        )


def _narrowest(arrays: list[Array | None]) -> Precision:
    names = [values.dtype.name for values in arrays if values is not None]
    return max(
        (Precision.of(name) for name in ("float64", *names) if name in DTYPES),
        key=lambda each: each.eps,
    )


def _complete(arrays: list[Array | None], names: Any) -> tuple[Array, ...]:
    """The arguments in float64, with those that are left out dropped or made neutral."""
    while arrays[-1] is None:
        arrays = arrays[:-1]
    filled = [np.ones_like(arrays[-1]) if values is None else values for values in arrays]
    return tuple(
        values if name in ("labels", "mask") else values.astype(np.float64, copy=False)
        for name, values in zip(names, filled, strict=False)
    )
