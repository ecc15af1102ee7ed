"""What a GPU kernel itself can be blamed for, as opposed to the interpreter that runs it."""

import linecache

from mathcheck.errors import CannotCheck


class KernelFault(Exception):
    """A fault at a line of a kernel's source."""

    def __init__(self, what: str, file: str, line: int) -> None:
        super().__init__(what, file, line)
        self.what, self.file, self.line = what, file, line

    @property
    def source(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    @property
    def with_source(self) -> str:
        return f"{self}, in: {self.source}"

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.what}"


class OutOfBounds(KernelFault):
    """A load, store or atomic operation that reaches outside its tensor."""


class DoesNotCompile(KernelFault):
    """Triton's compiler rejects the kernel with these arguments, so no GPU would run it."""


class TooSlow(CannotCheck):
    """A call would take the interpreter too long, which is no fault of the kernel."""
