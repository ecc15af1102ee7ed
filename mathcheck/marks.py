"""Marks on the values that a user hands to `compare`."""

from typing import Any, Literal


class Mark:
    def __init__(self, kind: Literal["fixed", "out"], value: Any) -> None:
        self.kind, self.value = kind, value


def fixed(value: Any) -> Any:
    """Keep an example array or a constant as it is. Around a module, vary none of its tensors."""
    return Mark("fixed", value)


def out(buffer: Any) -> Any:
    """An example of a buffer that only the kernel gets. What it holds afterwards is a result."""
    return Mark("out", buffer)


def unmarked(value: Any) -> Any:
    return value.value if isinstance(value, Mark) else value
