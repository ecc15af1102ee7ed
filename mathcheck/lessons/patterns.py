"""A small set that needs no download: ten random patterns of dots, each blurred into the others."""

import numpy as np

from .datasets import Dataset, Examples

CLASSES, SIDE = 10, 12
TRAINING_IMAGES, TEST_IMAGES = 6_000, 2_000
# Chosen to behave like MNIST: most pixels are dark, and a linear model tops out near 0.93.
INK = 0.1
CONFUSION = 0.3
NOISE = 0.1


def built_in() -> Dataset:
    """The same generated images on every call. They are not MNIST."""
    rng = np.random.default_rng(0)
    count = TRAINING_IMAGES + TEST_IMAGES
    patterns = rng.random((CLASSES, SIDE, SIDE)) < INK
    labels = rng.integers(CLASSES, size=count, dtype=np.uint8)
    mixtures = rng.normal(np.eye(CLASSES)[labels], CONFUSION)
    brightness = rng.normal(np.tensordot(mixtures, patterns, axes=1), NOISE)
    examples = Examples((255 * brightness.clip(0, 1)).astype(np.uint8), labels)
    training, test = examples[:TRAINING_IMAGES], examples[TRAINING_IMAGES:]
    return Dataset.split("built-in patterns", training, test)
