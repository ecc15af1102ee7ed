"""Labelled images, split as the tutorial splits MNIST, and how a folder of IDX files gives them."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .errors import LessonError
from .idx import read_idx

HELD_OUT_ONE_IN = 12  # 5,000 of MNIST's 60,000


@dataclass(frozen=True)
class Examples:
    """Images of shape (count, height, width) with pixels from 0 to 255, and their classes."""

    images: NDArray[np.uint8]
    labels: NDArray[np.uint8]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, part: slice) -> "Examples":
        return Examples(self.images[part], self.labels[part])


@dataclass(frozen=True)
class Dataset:
    """Models learn from `training`, rates are chosen on `held_out`, and `test` is reported."""

    name: str
    training: Examples
    held_out: Examples
    test: Examples

    @classmethod
    def split(cls, name: str, training: Examples, test: Examples) -> Self:
        """Hold out the first twelfth of the training images."""
        held_out = max(1, len(training) // HELD_OUT_ONE_IN)
        return cls(name, training[held_out:], training[:held_out], test)

    @property
    def classes(self) -> int:
        return 1 + max(int(part.labels.max()) for part in (self.training, self.held_out, self.test))

    @property
    def pixels(self) -> int:
        return int(self.test.images[0].size)


def read_folder(folder: str | Path) -> Dataset:
    """The set whose four IDX files lie in `folder` under the names that MNIST's have."""
    folder = Path(folder)
    try:
        files = sorted(path for path in folder.iterdir() if path.is_file())
    except OSError as error:
        raise LessonError(f"cannot read the folder {folder}: {error.strerror}") from error

    def find(part: str, kind: str, rank: int) -> Path:
        spellings = "(?:t10k|test)" if part == "t10k" else part
        pattern = re.compile(rf"([\w-]*){spellings}-{kind}[-.]idx{rank}-ubyte(?:\.gz)?")
        # EMNIST puts the set's name in front. Files that differ only after it are copies.
        by_set = {match[1]: path for path in files if (match := pattern.fullmatch(path.name))}
        if not by_set:
            raise LessonError(f"{folder} has no {part}-{kind}-idx{rank}-ubyte, gzipped or not")
        if len(by_set) > 1:
            names = ", ".join(path.name for path in by_set.values())
            raise LessonError(f"{folder} holds several sets ({names}): give each its own folder")
        return by_set.popitem()[1]

    training_images, test_images = find("train", "images", 3), find("t10k", "images", 3)
    training = _read_examples(training_images, find("train", "labels", 1))
    test = _read_examples(test_images, find("t10k", "labels", 1))
    if training.images.shape[1:] != test.images.shape[1:]:
        raise LessonError(
            f"{training_images} has images of shape {training.images.shape[1:]}, "
            f"but {test_images} of shape {test.images.shape[1:]}"
        )
    if training.labels.min() == training.labels.max():
        raise LessonError(f"the images of {training_images} all have one label: nothing to learn")
    return Dataset.split(str(folder), training, test)


def _read_examples(images_file: Path, labels_file: Path) -> Examples:
    images, labels = read_idx(images_file, rank=3), read_idx(labels_file, rank=1)
    if len(images) != len(labels):
        raise LessonError(
            f"{images_file} has {len(images):,} images, but {labels_file} {len(labels):,} labels"
        )
    return Examples(images, labels)
