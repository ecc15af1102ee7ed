"""Bounds and records of the cross-entropies."""

import numpy as np

from mathcheck import reference
from mathcheck.judging.precision import MARGIN, Array, is_real
from mathcheck.properties.bounds import Derived, Given, Terms
from mathcheck.properties.causes import cross_entropy as causes
from mathcheck.properties.inputs import domains
from mathcheck.properties.inputs.forms import Options
from mathcheck.properties.inputs.signatures import Rows, Slot, axes_from
from mathcheck.properties.laws import cross_entropy as laws
from mathcheck.properties.laws.shared import never_negative
from mathcheck.properties.laws.softmax import shift_invariant
from mathcheck.properties.laws.universal import keeps_relative_accuracy
from mathcheck.properties.ops.op import REDUCTION, Op
from mathcheck.properties.ops.softmax import log_moves, log_size, normaliser_moves, rough_softmax

_LAWS = (never_negative, laws.at_least_entropy, laws.zero_for_perfect_prediction, laws.forms_agree)
_SMOOTHING = {"label_smoothing": (0.0, 0.1, 0.05, 0.2)}
_FINITE_MASKS = domains.Logits(fills=("large",))

_CAPPED_BELOW = 1e-12
"""Libraries cap the gradient of binary cross-entropy at a probability this near 0 or 1."""


def _judged(finite: Array) -> Array:
    """A term of 0, or of infinity where the loss is infinite and libraries differ."""
    return np.where(finite, 0.0, np.inf)


def _on_probabilities(given: Given, y: Array, probabilities: Array, targets: Array) -> Terms:
    return Terms(_judged(np.isfinite(y)), 1)


def _on_probabilities_gradient(given: Given, g: Array, p: Array, targets: Array) -> Terms:
    assert isinstance(given.axis, int)
    if not is_real(targets):
        targets = reference.one_hot(targets, p.shape[given.axis], axis=given.axis)
    g, tiny = given.unreduced(g), given.precision.tiny
    usable = (p >= tiny) | (p == 0) & (targets == 0)
    return Terms(_judged(usable), g + (g * (targets + tiny) + tiny) / np.where(p > 0, p, np.inf))


def _on_logits(given: Given, y: Array, logits: Array, targets: Array) -> Terms:
    # Σ t·|x| is at most |max| + loss, and the bound already has the loss.
    moved = 2 * normaliser_moves(given, logits).reshape(y.shape)
    return Terms(
        moved + _judged(np.isfinite(y) & _defined(given, logits, targets).reshape(y.shape)), 1
    )


def _on_logits_gradient(given: Given, g: Array, logits: Array, targets: Array) -> Terms:
    g = given.unreduced(g)
    p = g * rough_softmax(given, logits)
    moved, rounded = p * log_moves(given, logits), p * log_size(given)
    return Terms(moved + _judged(_defined(given, logits, targets)), g, rounded=rounded)


def _defined(given: Given, logits: Array, targets: Array) -> Array:
    """Which samples have no weight, not even 0, that multiplies −inf or the dtype's minimum."""
    if is_real(targets) or given.options["label_smoothing"]:
        return np.asarray(logits.min(given.axis, keepdims=True) > -given.precision.max / 2)
    labels = given.unreduced(np.where(given.kept, targets, 0))
    return np.asarray(np.take_along_axis(logits, labels, given.axis) > -given.precision.max / 2)  # type: ignore[arg-type]


def _binary(given: Given, y: Array, p: Array, targets: Array) -> Terms:
    odds = (1 - targets) * p / np.where(p < 1, 1 - p, 1)
    soft = np.where((targets < 1) & (p < 1), -targets * np.log1p(-p), 0)
    return Terms(given.precision.eps * (odds + soft) + _judged(np.isfinite(y)), 1)


def _binary_gradient(given: Given, g: Array, p: Array, targets: Array) -> Terms:
    tiny = given.precision.tiny
    inside = p * (1 - p) >= max(_CAPPED_BELOW, tiny)
    size = (g * targets + tiny) / p + (g * (1 - targets) + tiny) / (1 - p) ** 2
    # At a certain and right prediction, any slope from the one-sided one to 0 will do.
    at_the_ends = np.where(p == targets, g / MARGIN, np.inf)
    return Terms(np.where(inside, 0, at_the_ends), np.where(inside, g + size, 0))


def _sigmoid(given: Given, y: Array, logits: Array, targets: Array) -> Terms:
    return Terms(cancelled=np.maximum(1, np.abs(logits)))


def _sigmoid_gradient(given: Given, g: Array, logits: Array, targets: Array) -> Terms:
    return Terms(cancelled=g)


def _sparse_logits(options: Options) -> domains.Logits:
    """Smoothing puts weight on every class, so none may be −inf."""
    return _FINITE_MASKS if options["label_smoothing"] else domains.Logits()


def _labels(of_probabilities: bool) -> Slot:
    return Slot(
        "labels",
        lambda options: domains.ClassLabels(
            "length", of_probabilities, options.get("ignore_index")
        ),
        per="sample",
    )


def _along_classes(*slots: Slot) -> Rows:
    return Rows(slots, axes_from(0), reduces=True)


_PROBABILITIES = Slot("probabilities", domains.Distribution())

OPS = (
    Op(
        "cross_entropy",
        "−Σ targets · log(probabilities)",
        _along_classes(_PROBABILITIES, Slot("targets", domains.Targets(of_probabilities=True))),
        Derived(reference.cross_entropy, _on_probabilities, _on_probabilities_gradient),
        _LAWS,
        causes.ON_PROBABILITIES,
        REDUCTION,
    ),
    Op(
        "log_likelihood_cost",
        "−log(probabilities[label])",
        _along_classes(_PROBABILITIES, _labels(of_probabilities=True)),
        Derived(reference.log_likelihood_cost, _on_probabilities, _on_probabilities_gradient),
        (*_LAWS, laws.is_binary_for_two_classes),
        causes.ON_PROBABILITIES,
        REDUCTION,
    ),
    Op(
        "softmax_cross_entropy",
        "−Σ targets · log_softmax(logits)",
        _along_classes(
            Slot("logits", _FINITE_MASKS), Slot("targets", domains.Targets(of_probabilities=False))
        ),
        Derived(reference.softmax_cross_entropy, _on_logits, _on_logits_gradient),
        (
            *_LAWS,
            shift_invariant,
            laws.zero_target_on_masked_logit,
            laws.target_on_lowest_logit,
            keeps_relative_accuracy,
        ),
        causes.ON_LOGITS,
        REDUCTION | _SMOOTHING,
        aliases=("softmax_cross_entropy_with_logits",),
    ),
    Op(
        "sparse_softmax_cross_entropy",
        "−log_softmax(logits)[label]",
        _along_classes(Slot("logits", _sparse_logits), _labels(of_probabilities=False)),
        Derived(reference.sparse_softmax_cross_entropy, _on_logits, _on_logits_gradient),
        (
            *_LAWS,
            shift_invariant,
            laws.every_label_ignored,
            laws.nan_in_an_ignored_row,
            laws.target_on_lowest_logit,
            keeps_relative_accuracy,
        ),
        causes.ON_LABELS,
        {**REDUCTION, **_SMOOTHING, "ignore_index": (None, -100, -1)},
        aliases=("sparse_cross_entropy", "softmax_cross_entropy_with_integer_labels"),
    ),
    Op(
        "binary_cross_entropy",
        "−t · log(p) − (1 − t) · log(1 − p)",
        Rows(
            (
                Slot("probabilities", domains.Probability()),
                Slot("targets", domains.BinaryTargets(of_probabilities=True)),
            )
        ),
        Derived(reference.binary_cross_entropy, _binary, _binary_gradient, along_axis=False),
        (
            *_LAWS,
            laws.certain_and_wrong,
            laws.gradient_at_subnormal_probability,
            keeps_relative_accuracy,
        ),
        causes.BINARY,
        REDUCTION,
        aliases=("bce",),
    ),
    Op(
        "sigmoid_cross_entropy",
        "softplus(x) − t · x",
        Rows(
            (
                Slot("logits", domains.Real()),
                Slot("targets", domains.BinaryTargets(of_probabilities=False)),
            )
        ),
        Derived(reference.sigmoid_cross_entropy, _sigmoid, _sigmoid_gradient, along_axis=False),
        (*_LAWS, keeps_relative_accuracy),
        causes.SIGMOID,
        REDUCTION,
        aliases=(
            "binary_cross_entropy_with_logits",
            "bce_with_logits",
            "sigmoid_binary_cross_entropy",
        ),
    ),
)
