"""Puts a finding into words."""

import math
from collections.abc import Mapping, Sequence

from mathcheck.errors import listed, percent
from mathcheck.frameworks import as_numpy
from mathcheck.judging.precision import Precision
from mathcheck.models.findings import Finding, Kind
from mathcheck.models.lockstep import Lockstep, Replays
from mathcheck.models.network import described, enclosing, is_inside
from mathcheck.models.tensors import dtype_name
from mathcheck.properties.inputs.arguments import Argument, Domain
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.forms import Form
from mathcheck.properties.laws.failure import Failure, Fault

LAWS: Mapping[Kind, tuple[str, str]] = {
    "overflow": ("is_finite", "{} is finite wherever the true one is."),
    "formula": ("has_the_right_formula", "In float64, {} is the definition's."),
    "precision": (
        "is_as_accurate_as_plain_code",
        "On the inputs that it got, {} has no more bias or noise than plain code has in the dtype.",
    ),
    "choice": (
        "makes_the_same_choices",
        "Indices, masks and other settings are the definition's, but for ties.",
    ),
    "write": (
        "keeps_its_arguments",
        "A module overwrites no argument that its caller still needs.",
    ),
    "result": (
        "returns_what_the_definition_does",
        "The model returns each result of the definition, in its shape.",
    ),
    "drift": (
        "is_accurate_in_the_end",
        "From start to end, the model's error stays near that of plain code in the dtype.",
    ),
}


def law_name(kind: Kind, is_gradient: bool) -> str:
    return "gradient_" * is_gradient + LAWS[kind][0]


def failure_of(
    finding: Finding, lockstep: Lockstep, replays: Replays, differing: Sequence[str]
) -> Failure:
    """`differing` names the module's weights that are not the definition's."""
    measure, name = finding.measure, finding.module
    assert measure.kind
    statement = LAWS[measure.kind][1].format(
        "a module's " + ("gradient" if finding.is_gradient else "result")
    )
    calls = lockstep.recording.counts[name]
    turn = f"in call {finding.turn + 1} of {calls}, " * (calls > 1)
    size = f"; its RMS error is {percent(measure.rms)}" if 0 < measure.rms < math.inf else ""
    cause, fix = _cause(finding, lockstep, replays, differing)
    return Failure(
        law_name(measure.kind, finding.is_gradient),
        statement[0].upper() + statement[1:],
        "gradients" if finding.is_gradient else "values",
        _case(finding, lockstep),
        f"{turn}{_subject(finding, lockstep)} {measure.words}{size}",
        share=measure.share,
        cause=cause,
        fix=fix,
        module=name,
        fault=_fault(finding, replays),
        source=described(lockstep.model.modules[name]),
    )


def _fault(finding: Finding, replays: Replays) -> Fault | None:
    kind = finding.measure.kind
    if kind in ("formula", "choice", "write", "result"):
        return "formula"
    is_right_when_wide = finding.has_formula or not replays.formula
    return "precision" if kind != "drift" and is_right_when_wide else None


def _subject(finding: Finding, lockstep: Lockstep) -> str:
    key = finding.key
    path = "" if key.path == "[0]" else key.path
    other = _relative(key.module, finding.module)
    if key.role == "weight":
        what = _relative(key.path, finding.module)
    elif key in lockstep.recording.writers and finding.module:
        what = f"what it writes to the model's result{path}"
    elif key.module == finding.module:
        what = f"the result{path}" if key.role == "result" else f"the argument {path}"
    elif key.role == "argument":
        what = f"the argument {path} that it passes to {other}"
    else:
        what = f"the result{path} of {other}"
    return f"the gradient of {what}" if finding.is_gradient else what


def _cause(
    finding: Finding, lockstep: Lockstep, replays: Replays, differing: Sequence[str]
) -> tuple[str, str]:
    """It starts with what is at fault. The second part is the fix."""
    name, kind = finding.module, finding.measure.kind
    rounded = [each for each in lockstep.weights.rounded_tables if next(enclosing(each)) == name]
    if kind == "write":
        return "formula: it works in place, and its definition does not", "Write to a new tensor."
    if kind == "result":
        return "formula: it returns something else", "Return what the definition does."
    if kind == "drift":
        return (
            "formula or precision: no one module is past its limits",
            "Look at what was not checked, and at the modules that are nearest to their limits.",
        )
    if kind == "overflow":
        return (
            "precision: a step overflows, or is undefined, in the dtype",
            "Do the step in float32, or scale its operands first.",
        )
    if differing:
        names = listed([_relative(each, name) for each in differing])
        return (
            f"formula: its weights are not the definition's ({names}), and nor is its result",
            "Check how the weights were loaded, fused or folded, and the code that uses them.",
        )
    if kind in ("formula", "choice"):
        return (
            "formula: more digits do not mend it",
            "Compare its constants, masks and steps with the definition's.",
        )
    if rounded:
        return (
            f"precision: {listed([_relative(each, name) for each in rounded])} has been rounded",
            "Keep that buffer in float32. Module.to(dtype) casts buffers along with the weights.",
        )
    if finding.has_formula or not replays.formula:
        return (
            "precision: "
            + ("the formula is right, but " * finding.has_formula)
            + "it loses digits",
            "Do its sums, and other steps with large intermediate values, in float32.",
        )
    why = replays.formula.refused.get(name, "a module around it cannot")
    return (
        f"formula or precision: it cannot run in float64 to tell which, since {why}",
        "Search it with the compare call below.",
    )


def _case(finding: Finding, lockstep: Lockstep) -> Case:
    recording = lockstep.recording
    keys = recording.calls[finding.module, finding.turn].keys
    arrays = {key.path: as_numpy(recording.values[key]) for key in keys if key.role == "argument"}
    arguments = tuple(Argument(name, Domain(), x.shape) for name, x in arrays.items())
    precision = Precision.of(dtype_name(lockstep.dtype))
    return Case(Form(arguments, dtype=precision, precision=precision), arrays)


def _relative(name: str, outer: str) -> str:
    return name.removeprefix(f"{outer}.") if is_inside(name, outer) else name
