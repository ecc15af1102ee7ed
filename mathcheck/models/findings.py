"""What the judge says of one tensor."""

from dataclasses import dataclass
from typing import Literal

from mathcheck.models.runs import Key

Kind = Literal["overflow", "formula", "precision", "choice", "write", "result", "drift"]


@dataclass(frozen=True)
class Measure:
    """`share` is the error over its allowance. If that is a fault, `kind` and `words` say which."""

    share: float
    kind: Kind | None = None
    words: str = ""
    rms: float = 0.0
    """Relative to the result."""
    is_ill_conditioned: bool = False


@dataclass(frozen=True)
class Finding:
    """A measure of a tensor, and the call whose own code made it."""

    module: str
    turn: int
    key: Key
    is_gradient: bool
    measure: Measure
    has_formula: bool
    """Whether the module's code ran in float64."""
