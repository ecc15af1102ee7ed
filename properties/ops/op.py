"""The record that says what "right" means for one op."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mathcheck.judging.remarks import NoteKind
from mathcheck.properties.causes.evidence import Causes
from mathcheck.properties.inputs.signatures import Signature
from mathcheck.properties.laws.law import Law
from mathcheck.properties.laws.universal import EVERY_OP
from mathcheck.properties.oracle import Oracle


@dataclass(frozen=True)
class Op:
    """`options` lists the values that libraries use for each option, the default first."""

    name: str
    formula: str
    signature: Signature
    oracle: Oracle
    own_laws: tuple[Law, ...] = ()
    causes: Causes = ()
    options: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    aliases: tuple[str, ...] = ()
    common_laws: tuple[Law, ...] = EVERY_OP
    poisons_unused: bool = False
    """Whether NaN in an element that it does not use must stay out of a kernel's result too."""
    excuses: frozenset[NoteKind] = frozenset()
    """The notes that may stand in place of a failure. A tolerance that is measured on a definition
    knows only that one way to compute it."""
    framework: str | None = None
    """The one to try first."""
    needs_torch: bool = False
    """Whether it was made from a definition that NumPy cannot run."""
    held: frozenset[str] = frozenset()
    """The names of the arrays that it holds itself, if it was made from a module."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """The kernel's own names for some of those."""
    as_torch: Callable[[], "Op | None"] | None = None
    """For a definition that was run on NumPy's arrays: the op that it is on tensors, if that is
    another. `x.var(-1)` divides by n in one, and by n − 1 in the other."""

    @property
    def laws(self) -> tuple[Law, ...]:
        return (*self.common_laws, *self.own_laws)

    @property
    def defaults(self) -> dict[str, Any]:
        return {option: values[0] for option, values in self.options.items()}

    def option_called(self, parameter: str) -> str | None:
        """The option that a function's parameter of this name means."""
        names = (name for name in self.options if parameter in (name, *_SPELLINGS.get(name, ())))
        return next(names, None)

    def option_value(self, name: str, spelt: Any) -> Any:
        """The option's value, for a parameter that may be a switch between its first two."""
        return self.options[name][spelt] if isinstance(spelt, bool) else spelt

    def option_spelt(self, name: str, value: Any, default: Any) -> Any:
        """The value for a parameter with this default."""
        return value != self.options[name][0] if isinstance(default, bool) else value


_SPELLINGS = {
    "causal": ("is_causal",),
    "scale": ("sm_scale", "softmax_scale", "scaling"),
    "eps": ("epsilon", "variance_epsilon"),
    "ddof": ("correction", "unbiased"),
    "label_smoothing": ("smoothing",),
}

REDUCTION = {"reduction": ("none", "mean", "sum")}
