"""Wrong formulas for the cross-entropies."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mathcheck import reference
from mathcheck.judging.precision import Array, is_real
from mathcheck.properties.bounds import Given
from mathcheck.properties.causes.activations import sigmoid
from mathcheck.properties.causes.evidence import (
    SMALL_CONSTANTS,
    Cause,
    Causes,
    Evidence,
    inside,
    mistake,
)
from mathcheck.properties.causes.softmax import LOG_PROBABILITIES, log_softmax
from mathcheck.properties.causes.sums import SUM, Step
from mathcheck.properties.laws.trial import Trial

_SKIP_ZEROS = "Use xlogy, or select the terms whose target is not 0."
_FROM_LOGITS = "Use max(x, 0) − x·t + log1p(exp(−|x|))."


def _dense(given: Given, scores: Array, targets: Array) -> Array:
    """Targets or labels as smoothed distributions."""
    n, smoothing = scores.shape[-1], given.options.get("label_smoothing", 0)
    if not is_real(targets):
        targets = (targets[..., None] == np.arange(n)).astype(scores.dtype)
    return np.asarray((1 - smoothing) * targets + smoothing / n)


def _terms(targets: Array, logs: Array) -> Array:
    return np.asarray(-targets * np.where(targets > 0, logs, 0))


def _weighted(given: Given, logarithm: Step, scores: Array, targets: Array) -> Array:
    return np.asarray(_terms(_dense(given, scores, targets), logarithm(scores)).sum(-1))


def _logs(given: Given, scores: Array) -> Array:
    return log_softmax(scores) if "label_smoothing" in given.options else np.log(scores)


@mistake(_SKIP_ZEROS)
def _zero_times_log_zero(given: Given, scores: Array, targets: Array) -> Array:
    """It multiplies a target of 0 by the logarithm of probability 0, which is NaN."""
    return np.asarray(-(_dense(given, scores, targets) * _logs(given, scores)).sum(-1))


@mistake("Weight every class by its target.")
def _largest_target_only(given: Given, scores: Array, targets: Array) -> Array:
    """It treats soft targets as one-hot, and keeps only the largest."""
    labels = targets.argmax(-1) if is_real(targets) else targets
    return _weighted(given, lambda x: _logs(given, x), scores, labels)


@mistake("Keep labels in 32 or 64 bits.", kind=("uint8", "int8", "int16", "uint16", "float16"))
def _narrow_labels(given: Given, scores: Array, labels: Array, kind: str) -> Array:
    """It stores labels in {kind}, which cannot hold the large ones."""
    if not is_real(labels):
        labels = labels.astype(kind).astype(np.int64) % scores.shape[-1]
    return _weighted(given, lambda x: _logs(given, x), scores, labels)


@mistake(_SKIP_ZEROS + " Then drop the guard.", eps=SMALL_CONSTANTS, guard=(np.add, np.maximum))
def _guarded_log(given: Given, probabilities: Array, eps: float, guard: np.ufunc) -> Array:
    """It keeps probabilities above {eps:g} before the logarithm, which caps the loss."""
    return np.asarray(np.log(guard(probabilities, eps)))


@mistake(
    "If that is meant, check it as softmax_cross_entropy, or with labels as "
    "sparse_softmax_cross_entropy."
)
def _probabilities_as_logits(given: Given, probabilities: Array) -> Array:
    """It applies softmax to its first argument, so it takes logits and not probabilities."""
    return log_softmax(probabilities)


@mistake("Put smoothing / n on every class, the label included.")
def _smoothing_over_others(given: Given, logits: Array, targets: Array) -> Array:
    """It spreads the smoothing over the n − 1 other classes."""
    n, smoothing = logits.shape[-1], given.options["label_smoothing"]
    hard = targets if is_real(targets) else targets[..., None] == np.arange(n)
    smoothed = (1 - smoothing) * hard + smoothing * (1 - hard) / max(n - 1, 1)
    return np.asarray(_terms(smoothed, log_softmax(logits)).sum(-1))


def mishandled_ignored_rows(evidence: Evidence) -> Iterator[Cause]:
    if evidence.smallest.options["ignore_index"] is None:
        return

    def over_all_rows(trial: Trial) -> Array:
        return np.asarray(evidence.claims(trial)[0].expected * np.mean(trial.given.kept))

    yield from evidence.cause(
        over_all_rows, "Its mean counts the ignored rows.", "Divide by the number of rows kept."
    )
    case, kept = evidence.smallest.case, evidence.smallest.given.kept
    counting = case.with_array("labels", np.where(kept, case.args["labels"], 0))
    if not np.all(kept) and not evidence.fails(counting):
        fix = "Mask every term of an ignored row, its smoothing and its gradient included."
        yield Cause("It is wrong only when a label is ignored.", fix, fit=0.9)


def _binary(targets: Array, p: Array) -> Array:
    return np.asarray(-(targets * np.log(p) + (1 - targets) * np.log1p(-p)))


@mistake("Use xlogy and xlog1py, or select the terms whose weight is not 0.", eps=(0, 1e-30))
def _log_of_certainty(given: Given, p: Array, targets: Array, eps: float) -> Array:
    """It multiplies a weight of 0 by log 0 at a certain prediction, which is NaN."""
    return _binary(targets, p.clip(eps, 1 - eps))


@mistake("Drop the clip, and skip the terms whose weight is 0.", eps=SMALL_CONSTANTS)
def _clipped_probabilities(given: Given, p: Array, targets: Array, eps: float) -> Array:
    """It clips probabilities to [{eps:g}, 1 − {eps:g}], which caps the loss."""
    return _binary(targets, p.clip(eps, 1 - eps))


@mistake("Drop the guard, and skip the terms whose weight is 0.", eps=SMALL_CONSTANTS)
def _eps_in_both_logs(given: Given, p: Array, targets: Array, eps: float) -> Array:
    """It adds {eps:g} inside the logarithms, which caps the loss."""
    return np.asarray(-(targets * np.log(p + eps) + (1 - targets) * np.log(1 - p + eps)))


@mistake(_FROM_LOGITS, in_dtype=True)
def _through_probabilities(given: Given, logits: Array, targets: Array) -> Array:
    """It takes logarithms of a sigmoid, which rounds to 0 or 1."""
    return _binary(targets, sigmoid(logits))


@mistake("Weight both terms by the target.")
def _hard_targets(given: Given, logits: Array, targets: Array) -> Array:
    """It treats soft targets as 0 or 1."""
    return np.asarray(reference.sigmoid_cross_entropy(logits, targets.round()))


def _summed_by(given: Given, total: Step, scores: Array, targets: Array) -> Array:
    return total(_terms(_dense(given, scores, targets), _logs(given, scores)))


_OF_TARGETS = (_zero_times_log_zero, _largest_target_only, _narrow_labels)
_GUARDS = (_clipped_probabilities, _eps_in_both_logs)

ON_PROBABILITIES = (
    *_OF_TARGETS,
    *inside(_weighted, (_guarded_log, _probabilities_as_logits)),
    *inside(_summed_by, SUM),
)
ON_LOGITS = (
    *_OF_TARGETS,
    *inside(_weighted, LOG_PROBABILITIES),
    _smoothing_over_others,
)
ON_LABELS: Causes = (*ON_LOGITS, mishandled_ignored_rows)
BINARY = (_log_of_certainty, *_GUARDS)
SIGMOID = (
    _through_probabilities,
    _hard_targets,
    *(
        replace(each, fix=_FROM_LOGITS)
        for each in inside(lambda given, loss, x, t: loss(sigmoid(x), t), _GUARDS)
    ),
)
