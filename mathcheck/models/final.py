"""Judges what the whole model returns: that all of it is there, and how far off it is in the end.

Judging each module alone cannot see a fault in what it had to leave out.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import torch

from mathcheck.engine.results import FinalError
from mathcheck.judging import masks
from mathcheck.judging.judge import is_far_off
from mathcheck.judging.precision import Precision
from mathcheck.judging.remarks import Gap
from mathcheck.judging.thresholds import THRESHOLDS
from mathcheck.models.findings import Finding, Measure
from mathcheck.models.lockstep import Lockstep
from mathcheck.models.runs import Key
from mathcheck.models.tensors import Tensor, dtype_name, is_comparable, is_inexact, is_real


def mismatches(lockstep: Lockstep) -> Iterator[Finding]:
    """Each result of the definition that the model lacks, or returns in another shape."""
    ours, theirs = lockstep.recording, lockstep.census
    foreign = _in_other_classes(lockstep)
    for key, expected in theirs.results().items():
        words = _difference(ours.values.get(key), expected)
        if words and theirs.extras.holder_of(key.path) not in foreign:
            yield Finding("", key.turn, key, False, Measure(math.inf, "result", words), False)
    for path, text in theirs.extras.texts.items():
        if (own := ours.extras.texts.get(path)) != text:
            measure = Measure(math.inf, "result", f"is {own!r:.60}, not {text!r:.60}")
            yield Finding("", 0, ours.calls["", 0].key("result", path), False, measure, False)


def gaps(lockstep: Lockstep) -> Iterator[Gap]:
    """The results of the definition that cannot be lined up with the model's."""
    for path, (own, other) in _in_other_classes(lockstep).items():
        yield Gap(
            f"the result{path}, a {own.__name__} that is not laid out as the definition's "
            f"{other.__name__}",
            prevents_pass=True,
        )
    for path in lockstep.census.extras.unreadable:
        yield Gap(f"the result{path}, which is no tensor, number or text")


def final_error(lockstep: Lockstep) -> FinalError | None:
    """Of the result that is furthest off beside plain code's, among those with a right answer."""
    got, plain = lockstep.recording.results(), lockstep.census.results()
    runs, extras = lockstep.end_to_end(), lockstep.census.extras
    exact, contrary = (each.results() for each in runs) if runs else (plain, plain)
    precision, errors = Precision.of(dtype_name(lockstep.working)), []
    for key in (key for key in plain if not extras.holder_of(key.path)):
        versions = [each.get(key) for each in (got, plain, exact, contrary)]
        if any(each is None or each.shape != plain[key].shape for each in versions):
            continue
        if error := _error(key, lockstep.padding.rows_of(key, plain[key]), *versions):
            has_plain = bool(runs) and not lockstep.is_alone
            if runs:
                is_far = has_plain and is_far_off(error.rms, error.plain_rms or 0, precision)
            else:
                is_far = not error.rms <= THRESHOLDS.piled_up
            errors.append(
                replace(
                    error,
                    plain_rms=error.plain_rms if has_plain else None,
                    has_truth=bool(runs),
                    is_far_off=is_far and is_inexact(plain[key]),
                )
            )
    return max(errors, key=lambda each: (each.is_far_off, each.rms), default=None)


def unexplained(error: FinalError) -> Finding:
    """For a result that is far off, though no module is."""
    measure = Measure(math.inf, "drift", f"is far off in the end: it has {error}")
    return Finding("", 0, Key("", 0, "result", error.path), False, measure, False)


def _error(
    key: Key, padding: Tensor, got: Tensor, plain: Tensor, exact: Tensor, contrary: Tensor
) -> FinalError | None:
    is_known = (exact == contrary) & ~padding.to(exact.device)
    if is_real(exact):
        is_known &= (exact > masks.MILDEST) & (exact < math.inf)
    if not is_known.any():
        return None
    wide = torch.complex128 if exact.is_complex() else torch.float64
    truth = exact.detach().to(wide)[is_known]

    def rms(values: Tensor) -> float:
        error = float((values.detach().to(exact.device, wide)[is_known] - truth).norm())
        size = float(truth.norm())
        return math.inf if math.isnan(error) or (error and not size) else error and error / size

    return FinalError(key.path, rms(got), rms(plain))


def _difference(got: Tensor | None, expected: Tensor) -> str | None:
    if got is None:
        return f"is missing: the definition returns one of shape {tuple(expected.shape)}"
    if got.shape != expected.shape:
        return f"has shape {tuple(got.shape)}, not {tuple(expected.shape)}"
    is_one_number = not got.ndim and got.item() == expected.item()  # Such as 0 for a loss of 0.0.
    if not (is_comparable(got, expected) or is_one_number):
        return f"is {dtype_name(got.dtype)}, not {dtype_name(expected.dtype)}"
    return None


def _in_other_classes(lockstep: Lockstep) -> dict[str, tuple[type, type]]:
    """Where the two return caches of different classes, which lay their tensors out differently."""
    ours, theirs = lockstep.recording, lockstep.census
    unlike = {
        theirs.extras.holder_of(key.path)
        for key, expected in theirs.results().items()
        if _difference(ours.values.get(key), expected)
    }
    return {
        path: (ours.extras.holders[path], kind)
        for path, kind in theirs.extras.holders.items()
        if path in unlike and ours.extras.holders.get(path, kind) is not kind
    }
