"""Answers what host code asks of Triton's driver, for the GPU that `pretend_cuda` describes."""

from types import SimpleNamespace
from typing import Any, NoReturn

from mathcheck.errors import CannotCheck
from mathcheck.frameworks.triton.pretend_cuda import DEVICE, PROPERTIES


class OnlyOnGpu(SimpleNamespace):
    """Has the attributes that it is given. Any other would take a real GPU."""

    def __init__(self, what: str, **attributes: Any) -> None:
        super().__init__(_what=what, **attributes)

    def __getattr__(self, name: Any) -> NoReturn:
        raise CannotCheck(f"The code uses {name!r} of {self._what}, which needs a real GPU.")

    __getitem__ = __getattr__


def driver_for(target: Any) -> OnlyOnGpu:
    properties = {
        "max_num_regs": PROPERTIES.regs_per_multiprocessor,
        "max_shared_mem": PROPERTIES.shared_memory_per_block_optin,
        "multiprocessor_count": PROPERTIES.multi_processor_count,
        "warpSize": PROPERTIES.warp_size,
    }
    return OnlyOnGpu(
        "Triton's driver",
        get_active_torch_device=lambda: DEVICE,
        get_current_device=lambda: DEVICE.index,
        get_current_stream=lambda device=None: 0,
        get_current_target=lambda: target,
        utils=OnlyOnGpu("Triton's driver", get_device_properties=lambda device: dict(properties)),
    )
