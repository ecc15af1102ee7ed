"""The laws of the cross-entropies. One statement of each serves all their forms."""

from dataclasses import dataclass

import numpy as np

from mathcheck import reference
from mathcheck.judging import masks
from mathcheck.judging.claims import Claim, at_least, close
from mathcheck.judging.precision import Array, is_real
from mathcheck.properties.inputs.domains import Real
from mathcheck.properties.laws.law import Inapplicable, convention, law, occasional
from mathcheck.properties.laws.shared import remark
from mathcheck.properties.laws.trial import Trial


@dataclass(frozen=True)
class _Classes:
    """Any of the six losses as logits against a distribution of targets, with classes last."""

    logits: Array
    targets: Array

    @classmethod
    def of(cls, f: Trial, scores: Array, targets: Array) -> "_Classes":
        if not isinstance(f.axis, int):  # A binary loss has two classes.
            targets = np.stack([targets, 1 - targets], -1)
            if _on_logits(f):
                return cls(np.stack([scores, np.zeros_like(scores)], -1), targets)
            return cls(np.stack([np.log(scores), np.log1p(-scores)], -1), targets)
        if not is_real(targets):
            targets = reference.one_hot(np.where(f.given.kept, targets, 0), f.n, axis=f.axis)
        smoothing = f.options.get("label_smoothing", 0)
        targets = (1 - smoothing) * targets + smoothing / f.n
        logits = scores if _on_logits(f) else np.log(scores)
        return cls(np.moveaxis(logits, f.axis, -1), np.moveaxis(targets, f.axis, -1))


@occasional
def at_least_entropy(f: Trial, scores: Array, targets: Array) -> Claim:
    """The loss is at least the entropy of the targets."""
    t = _Classes.of(f, scores, targets).targets
    entropy = -np.sum(t * np.log(np.where(t > 0, t, 1)), -1)
    return at_least(f(scores, targets), _reduced(f, entropy), f.allowed)


@occasional
def zero_for_perfect_prediction(f: Trial, scores: Array, targets: Array) -> Claim:
    """A certain prediction of the right class costs 0."""
    if f.options.get("label_smoothing"):
        raise Inapplicable
    if not isinstance(f.axis, int):
        certain = targets = targets.round()
    elif is_real(targets):
        certain = targets = reference.one_hot(targets.argmax(f.axis), f.n, axis=f.axis)
    else:
        certain = reference.one_hot(np.where(f.given.kept, targets, 0), f.n, axis=f.axis)
    scores = 1000 * (2 * certain - 1) if _on_logits(f) else certain
    return close(
        f(scores, targets), 0, f.on(scores, targets).allowed, of="on a perfect prediction, result"
    )


@occasional
def forms_agree(f: Trial, scores: Array, targets: Array) -> Claim:
    """The forms on logits, labels and probabilities give the same loss."""
    classes = _Classes.of(f, scores, targets)
    if not _on_logits(f):
        other = reference.softmax_cross_entropy(classes.logits, classes.targets, axis=-1)
    elif (
        np.ptp(classes.logits, axis=-1) < 600
    ).all():  # Or else float64 cannot hold the probabilities.
        probabilities = reference.softmax(classes.logits, axis=-1)
        other = reference.cross_entropy(probabilities, classes.targets, axis=-1)
    else:
        raise Inapplicable
    return close(f(scores, targets), _reduced(f, other), f.allowed)


@occasional
def is_binary_for_two_classes(f: Trial, probabilities: Array, labels: Array) -> Claim:
    """For two classes, the log-likelihood cost is binary cross-entropy."""
    assert isinstance(f.axis, int)
    p = np.clip(np.round(probabilities.take(0, f.axis) * 128), 1, 127) / 128  # 1 − p is exact.
    pair, labels = np.stack([1 - p, p], f.axis), labels % 2
    binary = reference.binary_cross_entropy(p, labels)
    return close(f(pair, labels), f.given.reduce(binary), f.on(pair, labels).allowed)


@convention
def zero_target_on_masked_logit(f: Trial, logits: Array, targets: Array) -> None:
    """What a dense target of 0 on a logit of −inf gives."""
    first = _first_class(f, logits)
    remark(f.on(np.where(first, 0, -np.inf), first), "a target of 0 on a −inf logit")


@convention
def target_on_lowest_logit(f: Trial, logits: Array, targets: Array) -> None:
    """What weight on a class that is masked with the dtype's minimum gives."""
    if not (is_real(targets) or f.options["label_smoothing"]):
        raise Inapplicable
    lowest = np.where(_first_class(f, logits), -masks.usual(f.dtype), -f.dtype.max)
    remark(f.on(lowest, targets), "target weight on a class masked with the dtype's minimum")


@convention
def every_label_ignored(f: Trial, logits: Array, labels: Array) -> None:
    """What the mean over no labels gives."""
    if f.options["ignore_index"] is None or f.given.reduction != "mean":
        raise Inapplicable
    remark(f.on(logits, np.full_like(labels, f.options["ignore_index"])), "ignoring every label")


@convention
def nan_in_an_ignored_row(f: Trial, logits: Array, labels: Array) -> None:
    """What NaN among the logits of an ignored label gives."""
    if f.options["ignore_index"] is None or labels.size < 2:
        raise Inapplicable
    first = np.arange(labels.size).reshape(labels.shape) == 0
    logits = np.where(f.given.unreduced(first), np.nan, logits)
    remark(f.on(logits, np.where(first, f.options["ignore_index"], 0)), "NaN in an ignored row")


@convention
def certain_and_wrong(f: Trial, probabilities: Array, targets: Array) -> None:
    """What probability 0 for a target of 1 gives."""
    remark(f.on(np.zeros_like(probabilities), np.ones_like(targets)), "p = 0 with target 1")


@law(group="gradients", every=0, note="convention")
def gradient_at_subnormal_probability(f: Trial, probabilities: Array, targets: Array) -> None:
    """What the gradient is at a probability so small that its reciprocal overflows."""
    subnormal = np.full_like(probabilities, f.dtype.subnormal)
    situation = "the gradient at a subnormal p with target 1"
    remark(f.on(subnormal, np.ones_like(targets)), situation, gradient=True)


def _on_logits(f: Trial) -> bool:
    return isinstance(f.case.form.arguments[0].domain, Real)


def _reduced(f: Trial, losses: Array) -> Array:
    return f.given.reduce(np.where(f.given.kept, losses, 0))


def _first_class(f: Trial, logits: Array) -> Array:
    return np.asarray(np.indices(logits.shape)[f.axis] == 0)
