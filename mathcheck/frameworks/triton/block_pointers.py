"""Block pointers, which Triton has removed, and which many kernels still use."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import triton.language as tl


@dataclass(frozen=True)
class BlockPointer:
    """A window of `block_shape` at `offsets` into a tensor, as `make_block_ptr` describes it."""

    base: Any
    shape: Any
    strides: Any
    offsets: Any
    block_shape: Any
    order: Any

    @property
    def dtype(self) -> Any:
        return self.base.dtype

    type = dtype

    def advance(self, offsets: Any) -> "BlockPointer":
        return replace(self, offsets=[a + b for a, b in zip(self.offsets, offsets, strict=True)])

    def addresses(self, boundary_check: Any) -> tuple[Any, Any]:
        """A pointer to each element, and a mask of those inside the axes that are checked."""
        checked = [boundary_check] if isinstance(boundary_check, int) else list(boundary_check)
        pointers, mask = self.base, tl.full(self.block_shape, True, tl.int1)
        for axis, size in enumerate(self.block_shape):
            along = [size if other == axis else 1 for other in range(len(self.block_shape))]
            index = tl.reshape(tl.arange(0, size).to(tl.int64) + self.offsets[axis], along)
            pointers = pointers + index * self.strides[axis]
            if axis in checked:
                mask = mask & (index >= 0) & (index < self.shape[axis])
        return pointers, mask


def stand_ins(load: Callable[..., Any], store: Callable[..., Any]) -> dict[str, Any]:
    """Functions of `triton.language` by name, given those that take ordinary pointers."""

    def load_any(
        pointer: Any, *args: Any, boundary_check: Any = (), padding_option: str = "", **kwargs: Any
    ) -> Any:
        if not isinstance(pointer, BlockPointer):
            return load(pointer, *args, **kwargs)
        padding = float("nan") if padding_option == "nan" else None
        return load(*pointer.addresses(boundary_check), padding)

    def store_any(
        pointer: Any, value: Any, *args: Any, boundary_check: Any = (), **kwargs: Any
    ) -> Any:
        if not isinstance(pointer, BlockPointer):
            return store(pointer, value, *args, **kwargs)
        pointers, mask = pointer.addresses(boundary_check)
        return store(pointers, value, mask)

    return {
        "make_block_ptr": BlockPointer,
        "advance": lambda base, offsets: base.advance(offsets),
        "load": load_any,
        "store": store_any,
    }
