"""The tensors that a workload asks for: drawn at random, or stored in a file."""

import re
from pathlib import Path
from typing import Any

import safetensors
import torch

from mathcheck.errors import CannotCheck, describe
from mathcheck.vetting.trace_schema import StoredInput

_INTEGER_REACH = 1024
"""Both benchmarks draw integers below this magnitude, or across int8."""

_DOMAINS = {
    r"(.*_)?(r?std|var|variance)\d*": lambda x: x.abs() + 0.1,
    r"(rope_)?(cos|sin)(_cached)?": torch.cos,
    r"probs|(attn|attention|routing)_weights": lambda x: x.softmax(-1),
    r"A_cumsum": lambda x: -0.1 * x.sigmoid().cumsum(-1),
    r"A_log|g": lambda x: -1 - 4 * x.sigmoid(),
    r"(x|text|aspect_ratio|drop)_mask": lambda x: (x > 0).to(x.dtype),
    r"(.*_)?(weights?|projs?|weight_matrix)\d*": lambda x: x / x.shape[-1] ** (0.5 * (x.ndim > 1)),
}
"""SOL-ExecBench's "random" depends on the input's name, and its definitions count on that."""


def dtype_named(name: str, where: Path) -> Any:
    dtype = getattr(torch, name, None)
    if not isinstance(dtype, torch.dtype) or name.startswith("float4"):
        raise CannotCheck(f"{where} has a tensor of dtype {name!r}, which cannot be checked.")
    return dtype


def random_tensor(name: str, shape: tuple[int, ...], dtype: Any) -> Any:
    if dtype is torch.bool:
        return torch.rand(shape) < 0.5
    if not dtype.is_floating_point:
        limits = torch.iinfo(dtype)
        low, high = max(limits.min, -_INTEGER_REACH), min(limits.max + 1, _INTEGER_REACH)
        return torch.randint(low, high, shape, dtype=dtype)
    values = torch.randn(shape)
    into_domain = next((f for names, f in _DOMAINS.items() if re.fullmatch(names, name)), None)
    return (into_domain(values) if into_domain and shape else values).to(dtype)


def stored_tensor(stored: StoredInput, workloads: Path) -> Any:
    """A relative path starts at the data set's root, which is some folder above the workloads."""
    places = (folder / stored.path for folder in workloads.resolve().parents)
    file = next(filter(Path.is_file, places), None)
    if file is None:
        raise CannotCheck(f"{workloads} needs {stored.path}, which is in no folder above it.")
    try:
        with safetensors.safe_open(file, framework="pt") as tensors:
            return tensors.get_tensor(stored.tensor_key)
    except (OSError, safetensors.SafetensorError) as error:
        raise CannotCheck(
            f"Cannot read {stored.tensor_key} in {file}: {describe(error)}"
        ) from error
