"""Stops a run before it hands a widened tensor to a kernel that is written in something else.

Such a kernel was compiled for one dtype. Given another, it could crash the process.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy as np
import torch
import torch.utils.dlpack

from mathcheck.frameworks.torch import private

_RAW_MEMORY = (torch.Tensor.data_ptr, torch.Tensor.__dlpack__)

_TAKES_ANY_DTYPE = sys.stdlib_module_names | {"torch", "numpy", "scipy", "ml_dtypes", "optree"}
"""The packages whose compiled functions look at the dtype that they are given."""


class ForeignKernel(BaseException):
    """Not an `Exception`, or else the user's code might catch it and take another path."""


def is_foreign(func: Any) -> bool:
    """For a function that a function mode sees: whether it is a custom op, or bares an address."""
    is_custom_op = private.is_operator(func) and not str(func).startswith(
        ("aten.", "prims.", "profiler.")
    )
    return is_custom_op or func in _RAW_MEMORY


@contextmanager
def stopping_extensions() -> Iterator[None]:
    """A C++ extension takes its tensors past every mode, so only a profiler sees it called."""
    before: Any = sys.getprofile()
    resume_stopping()
    try:
        yield
    finally:
        sys.setprofile(before if callable(before) else None)
        if before and not callable(before):
            before.enable()  # It is cProfile's.


def resume_stopping() -> None:
    """Python removes a profiler once it has raised."""
    sys.setprofile(_stop_extensions)


def _stop_extensions(frame: FrameType, event: str, called: Any) -> None:
    if event == "c_call" and (home := called.__module__):
        if home.partition(".")[0] not in _TAKES_ANY_DTYPE or called is _TO_DLPACK:
            raise ForeignKernel
    elif event == "call" and frame.f_code is _TO_CTYPES:
        raise ForeignKernel


_TO_DLPACK = torch.utils.dlpack.to_dlpack
_TO_CTYPES = type(np.empty(0).ctypes).__init__.__code__
