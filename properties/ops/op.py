"""The record that says what "right" means for one op."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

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

    @property
    def laws(self) -> tuple[Law, ...]:
        return (*self.common_laws, *self.own_laws)

    @property
    def defaults(self) -> dict[str, Any]:
        return {option: values[0] for option, values in self.options.items()}


REDUCTION = {"reduction": ("none", "mean", "sum")}
