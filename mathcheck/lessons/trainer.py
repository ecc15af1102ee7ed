"""Multinomial logistic classification by minibatch gradient descent, many models at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import psutil
from numpy.typing import NDArray

from .datasets import Dataset, Examples
from .errors import LessonError
from .gradients import logit_gradients
from .setting import COSTS, Setting, Variant

SCORING_BATCH = 1_000


@dataclass(frozen=True)
class Runs:
    """One variant's accuracy on the test and held-out images, each of shape (seeds, epochs)."""

    variant: Variant
    accuracy: NDArray[np.float64]
    held_out_accuracy: NDArray[np.float64]

    def epoch_reaching(self, threshold: float) -> NDArray[np.float64]:
        """For each seed, the first epoch whose test accuracy reaches `threshold`, or infinity."""
        reached = self.accuracy >= threshold
        return np.where(reached.any(axis=1), reached.argmax(axis=1), np.inf)


def train(
    data: Dataset,
    setting: Setting,
    advance: Callable[[float], None] = lambda share: None,
    variants: Sequence[Variant] = (),
) -> tuple[Runs, ...]:
    """Train a linear model for each seed and variant, by default those of `setting`.

    The models of one seed start from the same random draw and see the same batches. `advance` is
    told, after each step, what share of the whole run that step was.
    """
    variants = variants or setting.variants
    _require_memory(data, setting, len(variants))
    costs = [COSTS[variant.cost] for variant in variants]
    rates = np.array([variant.learning_rate for variant in variants])[:, None, None]
    scales = np.array([variant.init_scale for variant in variants])[:, None]
    generators = [np.random.default_rng(seed) for seed in range(setting.seeds)]
    one_hot = np.eye(data.classes)
    count = len(data.training)

    # A seed's models are stacked into one matrix, so that one product serves them all.
    draws = [rng.standard_normal((data.classes, 1, data.pixels + 1)) for rng in generators]
    weights = np.array([np.vstack(draw * scales) for draw in draws], np.float32)
    scores = np.empty((2, len(variants), setting.seeds, setting.epochs))
    for epoch in range(setting.epochs):
        orders = np.stack([rng.permutation(count) for rng in generators])
        for first in range(0, count, setting.batch_size):
            batch = orders[:, first : first + setting.batch_size]
            features = _features(data.training.images[batch])
            targets = one_hot[:, data.training.labels[batch]]
            gradients = logit_gradients(costs, _logits(weights, features, len(variants)), targets)
            steps = (gradients * (rates / batch.shape[1])).astype(np.float32)
            weights -= steps.reshape(-1, *batch.shape).swapaxes(0, 1) @ features
            advance(batch.shape[1] / (count * setting.epochs))
        for score, examples in zip(scores, (data.test, data.held_out), strict=True):
            score[..., epoch] = _accuracy(weights, examples, len(variants))
    return tuple(map(Runs, variants, *scores))


def _features(images: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Each image as a row of pixels / 255, and then a 1, whose weight is the bias."""
    pixels = images.reshape(*images.shape[:-2], -1)
    features = np.empty((*pixels.shape[:-1], pixels.shape[-1] + 1), np.float32)
    np.divide(pixels, np.float32(255), out=features[..., :-1])
    features[..., -1] = 1
    return features


def _logits(
    weights: NDArray[np.float32], features: NDArray[np.float32], models: int
) -> NDArray[np.float32]:
    """Of shape (classes, models, seeds, images): each column is a sample, as in the reference."""
    by_seed: NDArray[np.float32] = weights @ features.mT
    seeds, _, images = by_seed.shape
    return by_seed.swapaxes(0, 1).reshape(-1, models, seeds, images)


def _accuracy(weights: NDArray[np.float32], examples: Examples, models: int) -> NDArray[np.float64]:
    """The share of `examples` that each model classifies correctly, of shape (models, seeds)."""
    correct = np.zeros((models, len(weights)))
    for first in range(0, len(examples), SCORING_BATCH):
        part = examples[first : first + SCORING_BATCH]
        guesses = _logits(weights, _features(part.images), models).argmax(axis=0)
        correct += (guesses == part.labels).sum(axis=-1)
    return correct / len(examples)


def _require_memory(data: Dataset, setting: Setting, variants: int) -> None:
    batch = min(setting.batch_size, len(data.training))
    # Bytes: the weights and their step; the logits, with the reference's temporaries; the scores.
    per_class = 12 * data.pixels + 128 * batch + 8 * SCORING_BATCH
    per_model = data.classes * per_class + 16 * setting.epochs
    per_seed = variants * per_model + (9 * batch + 8 * data.classes) * data.pixels
    needed = setting.seeds * (per_seed + 24 * len(data.training))
    available = psutil.virtual_memory().available
    if needed > available:
        raise LessonError(
            f"this run needs about {needed / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB "
            "is available: use fewer seeds or a smaller batch"
        )
