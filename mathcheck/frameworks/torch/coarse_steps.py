"""Follows which tensors a matrix product, or a step in half precision, has fed."""

from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from mathcheck.frameworks.torch import private
from mathcheck.tolerance import operations


class CoarseSteps(private.DispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self._fed = WeakIdKeyDictionary()
        """By storage, so that a write to a view counts for the whole."""
        self._has_lost_track = False
        """A fed value has become a Python number, which may feed anything."""

    def have_fed(self, result: Any) -> bool:
        """A number, or anything else that cannot be followed, may have been."""
        return not _is_dense(result) or result.untyped_storage() in self._fed

    def start_again_at(self, tensor: Any) -> None:
        """From now on it counts as given."""
        self._fed.pop(tensor.untyped_storage(), None)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func.is_view:
            return result
        name = operations.plain_name(func.overloadpacket.__name__)
        operands = [*filter(_is_dense, private.flatten((args, kwargs))[0])]
        outputs = [*filter(_is_dense, private.flatten(result)[0])]
        if result is None:  # As from a `foreach` operator, which writes to its first list.
            outputs = [*filter(_is_dense, private.flatten(args[:1])[0])]
        is_fed = name not in operations.SHAPED_LIKE and any(map(self.have_fed, operands))
        if func is private.READS_A_NUMBER and operands[0].is_floating_point():
            self._has_lost_track |= is_fed
        dtypes, sizes = [*map(_dtype, operands)], [each.numel() for each in operands]
        for output in outputs:
            is_product = operations.is_product(name, sizes, output.numel())
            is_coarse = is_product or operations.rounds_to_half(name, dtypes, _dtype(output))
            if is_fed or self._has_lost_track or is_coarse:
                self._fed[output.untyped_storage()] = True
        return result


def _is_dense(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.layout == torch.strided


def _dtype(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")
