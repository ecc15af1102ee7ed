"""The verdict on a whole model."""

from collections.abc import Collection, Sequence
from itertools import count
from pathlib import Path

from mathcheck.engine.results import ModuleShare, Verdict
from mathcheck.errors import CannotCheck, listed
from mathcheck.frameworks.torch.private import uncompiled
from mathcheck.judging.remarks import Gap
from mathcheck.models import final, pairing, remarks
from mathcheck.models.failures import failure_of, law_name
from mathcheck.models.findings import Finding, Kind
from mathcheck.models.judging import Judge
from mathcheck.models.lockstep import Lockstep, Replays
from mathcheck.models.reproducer import with_reproducers
from mathcheck.models.tensors import dtype_name

_MOST_ROUNDS = 4
"""Each round runs both models again. Folding needs two, or three with an activation in between."""

_TELLING: Sequence[Kind] = (
    "result",
    "overflow",
    "write",
    "formula",
    "choice",
    "precision",
    "drift",
)
"""Where one module has several faults, the first of these is shown."""


def reach_verdict(
    lockstep: Lockstep, origin: str | None = None, folder: Path | None = None, saves: bool = True
) -> Verdict:
    """With `saves`, the inputs of each faulty module are saved in `folder` for its reproducer."""
    paired, replays, findings = _settled(lockstep)
    error, unmatched = None, []
    if lockstep.is_whole:
        error, unmatched = final.final_error(lockstep), [*final.gaps(lockstep)]
        findings += final.mismatches(lockstep)
    if error and error.is_far_off and not _faults(findings):
        findings.append(final.unexplained(error))
    differing, faults = lockstep.weights.differing_by_owner(paired), _faults(findings)
    failures = [
        failure_of(each, lockstep, replays, differing.get(name, ()))
        for name, each in faults.items()
    ]
    if saves:
        turns = {name: each.turn for name, each in faults.items()}
        failures = with_reproducers(failures, turns, lockstep, origin, folder)
    unanswered = remarks.unanswered(lockstep, replays, findings)
    unjudged = remarks.unjudged(lockstep, paired, replays, findings)
    return Verdict(
        type(uncompiled(lockstep.model.root)).__name__,
        "itself in float64" if lockstep.is_alone else "its definition",
        dtype_name(lockstep.autocast or lockstep.dtype),
        "torch",
        failures=tuple(failures),
        noted=tuple(remarks.notes(lockstep, paired, differing, findings)),
        gaps=(*unanswered, *unmatched, *map(Gap, unjudged)),
        laws=_laws(findings) | {each.law: each.group for each in failures},
        broken=tuple(dict.fromkeys(each.law for each in failures)),
        calls=1,
        modules=_shares(findings, faults),
        final_error=error,
    )


def _settled(lockstep: Lockstep) -> tuple[set[str], Replays, list[Finding]]:
    """Judge the smallest units first, and larger ones where work has moved between them."""
    paired = pairing.called_alike(lockstep.recording, lockstep.census)
    if "" not in paired:
        ours, theirs = (
            listed([f"{key.path} {tuple(x.shape)}" for key, x in run.results().items()])
            or "no tensor"
            for run in (lockstep.recording, lockstep.census)
        )
        raise CannotCheck(
            f"The model returns {ours}, and the definition {theirs}. Both must return tensors of "
            "the same shapes, in the same places."
        )
    rounds = count(1)
    while True:
        replays = lockstep.replay(paired)
        findings = Judge(lockstep, paired, replays).findings()
        wrong = [each for each in findings if each.measure.kind]
        differing = lockstep.weights.differing_by_owner(paired)
        moved = pairing.folded(wrong, paired, differing, lockstep.model, lockstep.definition)
        if not moved or next(rounds) == _MOST_ROUNDS:
            return paired, replays, findings
        paired -= moved
        del replays  # Or else two sets of tensors would be held at once.


def _faults(findings: Sequence[Finding]) -> dict[str, Finding]:
    """The most telling fault of each module, in the order of execution."""
    wrong: dict[str, list[Finding]] = {}
    for each in findings:
        if each.measure.kind:
            wrong.setdefault(each.module, []).append(each)
    return {
        name: min(its, key=lambda each: (each.is_gradient, _TELLING.index(each.measure.kind)))
        for name, its in wrong.items()
    }


def _laws(findings: Sequence[Finding]) -> dict[str, str]:
    laws = {}
    for is_gradient, has_formula in sorted(
        {(each.is_gradient, each.has_formula) for each in findings}
    ):
        kinds: list[Kind] = ["overflow", "precision", "formula"]
        for kind in kinds[: 2 + has_formula]:
            laws[law_name(kind, is_gradient)] = "gradients" if is_gradient else "values"
    return laws


def _shares(findings: Sequence[Finding], faults: Collection[str]) -> tuple[ModuleShare, ...]:
    """In the order in which the modules return."""
    worst: dict[str, tuple[float, float]] = {}
    for each in findings:
        worst[each.module] = max(
            worst.get(each.module, (0, 0)), (each.measure.share, each.measure.rms)
        )
    returns = (
        each.module for each in findings if each.key.role == "result" and not each.is_gradient
    )
    order = dict.fromkeys([*returns, *worst])
    return tuple(
        ModuleShare(name, worst[name][0], name in faults, worst[name][1]) for name in order
    )
