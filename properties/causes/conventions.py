"""The cause that is no fault: the function follows another axis or option than was declared."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain, product
from typing import Any

import numpy as np

from mathcheck.properties.causes.evidence import Cause, Evidence
from mathcheck.properties.laws.trial import Trial


def other_convention(evidence: Evidence) -> Iterator[Cause]:
    """Another axis, or other options, under which every result is right."""
    smallest, right_under = evidence.smallest, partial(_right_under, evidence.of_gradient)
    trials = [smallest, *evidence.failing, *evidence.neighbours, *evidence.passing]
    settings = dict(evidence.options)
    if evidence.axes and not evidence.of_gradient:
        settings = {"axis": list(dict.fromkeys([*evidence.axes, None])), **settings}
    choices = [[(), *(((name, value),) for value in values)] for name, values in settings.items()]
    changes = sorted((dict(chain(*parts)) for parts in product(*choices)), key=len)
    if len(changes) == 1 or right_under(smallest, {}):
        return
    for change in changes[1:]:
        # Another convention may rule an input out, as causal attention does unequal lengths.
        if all(right_under(trial, change) is not False for trial in trials):
            shown = sum(bool(right_under(trial, change)) for trial in [smallest, *evidence.failing])
            if shown > 1:
                yield _convention(change, evidence)


def _right_under(of_gradient: bool, trial: Trial, change: Mapping[str, Any]) -> bool | None:
    options = {name: change.get(name, value) for name, value in trial.options.items()}
    form = replace(trial.case.form, axis=change.get("axis", trial.axis), options=options)
    case, oracle = trial.with_cotangents if of_gradient else trial.case, trial.kernel.oracle
    try:
        estimates = (oracle.gradients if of_gradient else oracle.values)(replace(case, form=form))
        expected = next(estimates).expected.values()
    except (ValueError, TypeError):
        return None if "axis" not in change else False
    return all(
        got.shape == each.exact.shape
        and (claim := each.claim(got, got.dtype, case)).holds
        and (_is_loose(trial) or (claim.judged | ~np.isfinite(got)).all())
        for got, each in zip(
            trial.gradients if of_gradient else trial.results, expected, strict=False
        )
    )


def _is_loose(trial: Trial) -> bool:
    """Whether the declared convention, too, leaves some elements without a right answer."""
    return trial.results[0].shape == trial.truth["result"].shape and not trial.is_ordinary


def _convention(change: dict[str, Any], evidence: Evidence) -> Cause:
    if change == {"axis": None} and None not in evidence.axes:
        return Cause(
            "It works on the whole array at once, which mixes the samples.",
            "Take every maximum and sum along the axis, with keepdims=True.",
        )
    settings = ", ".join(f"{name}={value!r}" for name, value in change.items())
    if evidence.of_gradient:
        fix = "Differentiate the same formula that the forward pass uses."
        return Cause(f"The gradient is that of {settings}, but the result is not.", fix, vague=True)
    if (variant := evidence.smallest.case.form.variant) and "axis" not in change:
        return Cause(
            f"Given {variant}, it computes {settings}.", "Use the parameter, or refuse it."
        )
    options = {name: value for name, value in change.items() if name != "axis"}
    keywords = [f"options={options!r}"] if options else []
    flags = [f"--option {name}={value}" for name, value in options.items()]
    if "axis" in change:
        keywords.insert(0, f"axis={change['axis']!r}")
        flags.insert(0, f"--axis {shlex.quote(str(change['axis']))}")
    return Cause(
        f"It matches {settings}.",
        f"If that is meant, say so with {', '.join(keywords)}, or {' '.join(flags)}.",
    )
