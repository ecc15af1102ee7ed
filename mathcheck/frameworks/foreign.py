"""Stops a run before it hands an array to a kernel that is written in something else.

Such a kernel was compiled for one dtype and may trust its sizes. Given others, it could crash the
process. Nor can its steps be followed.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType
from typing import Any

import numpy as np

_TAKES_ANY_ARRAY = sys.stdlib_module_names | {
    *("numpy", "scipy", "ml_dtypes", "torch", "optree", "jax", "jaxlib"),
}
"""The packages whose compiled functions look at the dtype and the shape that they are given."""

_BARES_MEMORY = {"data_ptr", "_to_dlpack", "numpy"}
"""PyTorch's own functions through which a tensor gets to other code."""

_TO_CTYPES = type(np.empty(0).ctypes).__init__.__code__


class ForeignKernel(BaseException):
    """Not an `Exception`, or else the user's code might catch it and take another path."""


@contextmanager
def stopping_foreign_calls(but_for_numpy: bool = False) -> Iterator[Callable[[], None]]:
    """A C++ extension takes its tensors past every mode, so only a profiler sees it called.

    Python removes a profiler once it has raised, so this yields a way to go on.
    """
    before: Any = sys.getprofile()
    stop = partial(_stop, _BARES_MEMORY - {"numpy"} if but_for_numpy else _BARES_MEMORY)
    sys.setprofile(stop)
    try:
        yield partial(sys.setprofile, stop)
    finally:
        sys.setprofile(before if callable(before) else None)
        if before and not callable(before):
            before.enable()  # It is cProfile's.


@contextmanager
def not_stopping() -> Iterator[None]:
    stop = sys.getprofile()
    sys.setprofile(None)
    try:
        yield
    finally:
        sys.setprofile(stop)


def _stop(exits: set[str], frame: FrameType, event: str, called: Any) -> None:
    if event == "c_call":
        home = called.__module__
        if home and home.partition(".")[0] not in _TAKES_ANY_ARRAY:
            raise ForeignKernel
        if called.__name__ in exits and not _is_ours(frame) and _has_reals(called.__self__):
            raise ForeignKernel
    elif event == "call" and frame.f_code is _TO_CTYPES and not _is_ours(frame.f_back):
        raise ForeignKernel


def _is_ours(frame: FrameType | None) -> bool:
    return bool(frame and str(frame.f_globals.get("__name__")).startswith("mathcheck."))


def _has_reals(owner: Any) -> bool:
    """Lengths and indices often go through NumPy."""
    return bool(getattr(getattr(owner, "dtype", None), "is_floating_point", True))
