"""What a problem would cost to run at some sizes, found without allocating its tensors."""

import re
import warnings
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry

from mathcheck.frameworks.triton.pretend_cuda import pretending_cuda
from mathcheck.vetting.problem import Problem, Sizes

_FLOPS_PER_ELEMENT = 128
"""A CPU does about this many operations of a matrix product while it writes one element."""

_ELEMENTS_PER_CALL = 256
"""So that a long loop of small steps, as in a recurrent network, has a price."""

_MOST_CALLS = 3000
"""The meta device takes about a second over these. The deepest common networks make 1,500."""

_MOST_REAL_ELEMENTS = 2**26
"""What may be allocated to measure code that needs values, which the meta device lacks."""

_NEEDS_VALUES = re.compile("meta|data.dependent", re.IGNORECASE)

TOO_COSTLY = float("inf")


def cost(problem: Problem, sizes: Sizes) -> float:
    """The elements of the inputs, the weights and every step's result, and the products' work.

    Raises whatever the problem raises at these sizes. `TOO_COSTLY` is too large to measure.
    """
    meter = _Meter()
    try:
        return meter.measure(problem, sizes, "meta")
    except (RuntimeError, TypeError) as error:
        if not _NEEDS_VALUES.search(str(error)):
            raise
    if meter.total > _MOST_REAL_ELEMENTS:
        return TOO_COSTLY
    return _Meter(_MOST_REAL_ELEMENTS).measure(problem, sizes, "cpu")


class _Exhausted(BaseException):
    """Not an `Exception`, so that the measured code does not catch it."""


class _Meter(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, limit: float = TOO_COSTLY) -> None:
        super().__init__()
        self.limit, self.total, self.calls, self.is_building = limit, 0.0, 0, True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing is compiled here, and importing the compiler takes a second."""
        return False

    def measure(self, problem: Problem, sizes: Sizes, device: str) -> float:
        with torch.device(device), torch.no_grad(), torch.random.fork_rng(devices=[]):
            try:
                with warnings.catch_warnings(action="ignore"), pretending_cuda(device), self:
                    definition, draw = problem.instantiate(sizes)
                    self.calls, self.is_building = 0, False
                    definition(*draw())
            except _Exhausted:
                return TOO_COSTLY
        return self.total

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_item = func is torch.ops.aten._local_scalar_dense.default
        if is_item and self.is_building and args[0].is_meta:
            return 0  # Constructors read such things as dropout rates, which change no shape.
        result = func(*args, **(kwargs or {}))
        if not func.is_view and not func._schema.is_mutable:
            tensors = [leaf for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)]
            self.total += _ELEMENTS_PER_CALL + sum(tensor.numel() for tensor in tensors)
            self.calls += any(tensor.is_meta for tensor in tensors)
        if flops := flop_registry.get(func.overloadpacket):
            self.total += flops(*args, **(kwargs or {}), out_val=result) / _FLOPS_PER_ELEMENT
        if self.calls > _MOST_CALLS or self.total > self.limit:
            raise _Exhausted
        return result
