"""How many workers fit on this machine, or in this container, and how large each may grow."""

from contextlib import suppress
from pathlib import Path

import psutil

_MEMORY_LIMITS = (
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
)
"""Where a container finds its own limit, under cgroups 2 and 1. psutil gives the host's memory."""

_WORKER_BYTES = 10**9
"""Checking attention in PyTorch peaks at 0.36 GB. Too little, and a sound function is blamed."""

_SHARE = 1 / 4
"""Of the memory, for one worker: a few may run away at once before the system must kill any."""


def worker_count(device: str) -> int:
    """One for each core that there is memory for. Workers on a GPU would share its memory."""
    if not device.lower().startswith("cpu"):
        return 1
    import joblib  # Slow to import, and `--jobs` needs none of it.

    return max(1, min(int(joblib.cpu_count()), memory() // _WORKER_BYTES))


def worker_memory() -> float:
    return max(_SHARE * memory(), _WORKER_BYTES)


def memory() -> int:
    limits = [psutil.virtual_memory().total]
    for path in _MEMORY_LIMITS:
        with suppress(OSError, ValueError):  # With no limit it is missing, or holds "max".
            limits.append(int(path.read_text()))
    return min(limits)
