"""Runs the laws on the fixed probes, and then on what Hypothesis draws."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mathcheck.engine.binding import Binding
from mathcheck.engine.results import Sample
from mathcheck.engine.target import Settings
from mathcheck.properties.causes.evidence import LONG
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.probes import probes
from mathcheck.properties.inputs.recipes import Recipe
from mathcheck.properties.laws.law import Law, Violation
from mathcheck.properties.laws.trial import Trial
from mathcheck.properties.laws.universal import gradient_is_finite, has_right_shape, is_finite, runs

_DRAWS = 16
_ELEMENTS = 40_000_000
"""Past this many elements for each unit of effort, a kernel built for one large size is done."""

Lead = tuple[Trial, Violation]


@dataclass
class Findings:
    """What a search leaves for the diagnosis and the report."""

    leads: dict[Law, Lead] = field(default_factory=dict)
    """For each law that was the first broken on some input, the clearest and smallest of those."""
    is_cut_short: bool = False
    first_lead: Lead | None = None
    failing: dict[Law, list[Trial]] = field(default_factory=lambda: defaultdict(list))
    notes: dict[Law, Lead] = field(default_factory=dict)
    applied: set[Law] = field(default_factory=set)
    broken: set[Law] = field(default_factory=set)
    passing: list[Trial] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    judged: list[float] = field(default_factory=list)
    """For each input, the share of its result that had a right answer."""


def search(
    binding: Binding, laws: Sequence[Law], settings: Settings, apart: Sequence[Law] = ()
) -> Findings:
    """`apart` are laws that are reported in their own right, whatever else is broken."""
    findings, subject, spent = Findings(), binding.subject, 0
    for turn, recipe in enumerate(_recipes(binding, settings)):
        # A function that gets shapes wrong may broadcast a long input to the square of its size.
        if findings.broken & {runs, has_right_shape} and recipe.form.elements(recipe.sizes) > 2000:
            continue
        case = recipe.build(subject.precision, cotangents=bool(subject.differentiate))
        trial = Trial(subject, case)
        if turn == 0:
            first = trial
        due = [law for law in laws if _is_due(law, turn, case)]
        if binding.framework.compiles_each_shape and case.form is not binding.forms[0]:
            due = [law for law in due if law.every == 1]  # The occasional ones try new shapes.
        applied = _apply(findings, trial, due, apart)
        if is_finite in applied:
            _measure(findings, trial, with_gradients=gradient_is_finite in applied)
        findings.judged.append(_judged(trial) if is_finite in applied else float(bool(applied)))
        spent += case.size
        if spent > _ELEMENTS * settings.effort and turn > 12:
            findings.is_cut_short = True
            break
    # These laws try input that users do not bring. It may kill the function, so it comes last.
    if not findings.broken and settings.unusual:
        first = Trial(subject, replace(first.case, unusual=True))
        _apply(findings, first, [law for law in laws if not law.every], apart)
    return findings


def _apply(
    findings: Findings, trial: Trial, laws: Sequence[Law], apart: Sequence[Law]
) -> list[Law]:
    applied, violations = trial.judge(law for law in laws if law not in findings.notes)
    findings.applied.update(applied)
    findings.notes |= {each.law: (trial, each) for each in violations if each.law.note}
    if applied:
        _record(findings, trial, [each for each in violations if not each.law.note], apart)
    return applied


def _recipes(binding: Binding, settings: Settings) -> Iterator[Recipe]:
    from mathcheck.properties.inputs.draws import drawn  # Only a worker needs Hypothesis.

    sparing, limits = binding.framework.compiles_each_shape, binding.subject.limits
    fixed = probes(binding.forms, binding.layouts, sparing)
    recipes = [
        replace(recipe, variant=recipe.variant + again)
        for again in range(settings.effort)
        for recipe in fixed
    ]
    random = drawn(binding.forms, binding.layouts, _DRAWS * settings.effort, settings.seed)
    if sparing:  # New values on the shapes that are compiled already.
        known = [recipe for recipe in fixed if recipe.form.elements(recipe.sizes) < 20000]
        shapes = np.random.default_rng(settings.seed).integers(len(known), size=len(random))
        random = [
            replace(each, form=known[i].form, sizes=known[i].sizes)
            for each, i in zip(random, shapes, strict=True)
        ]
    for turn, recipe in enumerate(recipes + random):
        yield replace(
            recipe,
            sizes=limits.afford(recipe.form, recipe.sizes),
            seed=(settings.seed << 32) + turn,
        )


def _is_due(law: Law, turn: int, case: Case) -> bool:
    return law.every > 0 and turn % law.every == 0 and (turn == 0 or case.size <= law.largest)


def _record(
    findings: Findings, trial: Trial, violations: list[Violation], apart: Sequence[Law]
) -> None:
    findings.broken.update(each.law for each in violations)
    for violation in violations:
        # A side effect is a fault of its own, beside any wrong result. But writing to a broadcast
        # array spoils the result as well.
        harmless = "state" if "broadcast" not in trial.case.layouts else None
        earlier = (each.law for each in violations[: violations.index(violation)])
        if violation.law in apart or all(law.group == harmless for law in earlier):
            findings.first_lead = findings.first_lead or (trial, violation)
            best = findings.leads.setdefault(violation.law, (trial, violation))
            if (violation.clarity, -trial.case.size) > (best[1].clarity, -best[0].case.size):
                findings.leads[violation.law] = trial, violation
            _keep(trial, findings.failing[violation.law], most_short=12)
    if not violations:
        _keep(trial, findings.passing, most_short=70)


def _keep(trial: Trial, evidence: list[Trial], most_short: int) -> None:
    """Keep the first short trials as evidence, and each that is twice as long in some dimension."""
    case = trial.case
    longest = {
        dim: max((each.case.sizes.get(dim, 1) for each in evidence), default=1)
        for dim in case.sizes
    }
    is_longer = any(size > 1.9 * longest[dim] for dim, size in case.sizes.items())
    wanted = (len(evidence) < most_short and case.size < LONG) or (
        is_longer and case.size < 150_000
    )
    if wanted:
        evidence.append(trial)


def _measure(findings: Findings, trial: Trial, with_gradients: bool) -> None:
    precision, ulp = trial.given.precision, 0.0
    for claim, expected in zip(trial.value_claims, trial.expected, strict=True):
        # An error is counted at the largest term: where terms cancel, none is small beside the
        # result.
        size = np.maximum(np.abs(claim.expected), expected.cancelled)
        errors = np.abs(claim.got - claim.expected) / np.maximum(
            precision.spacing(size), precision.underflow
        )
        judged = errors if trial.is_ordinary else np.where(np.isfinite(claim.allowed), errors, 0)
        ulp = max(ulp, float(np.fmax.reduce(judged, axis=None, initial=0)))
    claims = trial.value_claims + (trial.gradient_claims if with_gradients else [])
    first = np.abs(trial.args[0])
    magnitude = float(first.max(where=first < np.inf, initial=0))
    findings.samples.append(
        Sample(trial.case.size, magnitude, ulp, max(claim.share for claim in claims))
    )


def _judged(trial: Trial) -> float:
    return (
        1.0
        if trial.is_ordinary
        else float(np.mean([each.judged.mean() for each in trial.expected]))
    )
