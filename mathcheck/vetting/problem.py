"""What a problem and a solution offer, whichever benchmark they come from."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from mathcheck.errors import CannotCheck
from mathcheck.vetting.source import Source

Sizes = Mapping[str, int]
"""A value for each size of a problem, by its name."""


class NotBuilt(CannotCheck):
    """A solution's constructor raised, perhaps since it needs the real sizes."""


class Buffer(NamedTuple):
    """An output that the caller allocates."""

    name: str
    shape: tuple[int, ...]
    dtype: Any


class Problem(Protocol):
    """A definition and its inputs, at any sizes. Tensors are made on PyTorch's default device."""

    @property
    def path(self) -> Path: ...

    @property
    def sizes(self) -> Sizes:
        """The real values of the sizes that can be changed."""

    @property
    def constants(self) -> frozenset[str]:
        """The sizes that the problem declares constant, and so invites a solution to rely on."""

    def instantiate(self, sizes: Sizes) -> tuple[Any, Callable[[], tuple[Any, ...]]]:
        """The definition, as a function or module, and a function that draws its arguments."""

    def identity(self, sizes: Sizes) -> str:
        """The same for two workloads that at these sizes ask the same."""


class Solution(Protocol):
    """A solution that has been read, but not yet run."""

    @property
    def path(self) -> Path: ...

    @property
    def sources(self) -> tuple[Source, ...]: ...

    @property
    def following(self) -> frozenset[str]:
        """The problem's sizes that the solution has copied, and that change along with them."""

    def under(self, problem: Any) -> "Solution":
        """The same solution, for another workload of its problem."""

    def instantiate(self, sizes: Sizes) -> tuple[Any, tuple[Buffer, ...]]:
        """The function or module, and the buffers, if any, that it takes after the inputs."""
