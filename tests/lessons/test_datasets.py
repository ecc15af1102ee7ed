import gzip

import numpy as np
import pytest

from mathcheck.lessons.datasets import read_folder
from mathcheck.lessons.errors import LessonError
from mathcheck.lessons.idx import read_idx
from mathcheck.lessons.patterns import built_in

IMAGES, LABELS = "train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"


@pytest.mark.parametrize(
    "spell",
    [
        lambda name: name,
        lambda name: name + ".gz",
        lambda name: name.replace("-idx", ".idx"),
        lambda name: name.replace("-idx", ".idx") + ".gz",
        lambda name: "emnist-letters-" + name.replace("t10k", "test") + ".gz",
    ],
)
def test_every_usual_name_gives_the_same_set(tmp_path, arrays, write_idx, spell):
    for name, array in arrays.items():
        write_idx(tmp_path / spell(name), array)
    data = read_folder(tmp_path)
    images, labels, test_images, test_labels = arrays.values()
    assert (data.classes, data.pixels) == (3, 6)
    for part, rows in (data.held_out, np.s_[:5]), (data.training, np.s_[5:]):
        assert np.array_equal(part.images, images[rows])
        assert np.array_equal(part.labels, labels[rows])
    assert np.array_equal(data.test.images, test_images)
    assert np.array_equal(data.test.labels, test_labels)


def test_what_unpacking_leaves_behind_does_no_harm(folder):
    unpacked = gzip.decompress((folder / IMAGES).read_bytes())
    (folder / "train-images.idx3-ubyte").write_bytes(unpacked)
    (folder / "train-images-idx3-ubyte").mkdir()
    (folder / f"._{IMAGES}").write_bytes(b"macOS metadata")
    (folder / LABELS).write_bytes(gzip.decompress((folder / LABELS).read_bytes()))
    assert len(read_folder(folder).training) == 55


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda raw: raw[:-1], "truncated: its header promises 360 bytes of data, and it has 359"),
        (lambda raw: raw[:9], "truncated: 9 bytes"),
        (lambda raw: raw + b"\n", "too long"),
        (lambda raw: b"<html>Not found</html>", "not an idx3-ubyte file"),
        (lambda raw: raw[:4] + bytes(12), "holds no data"),
        (lambda raw: gzip.compress(raw)[:-20], "truncated or damaged"),
        (lambda raw: gzip.compress(raw)[:-8] + bytes(8), "truncated or damaged"),
        (lambda raw: gzip.compress(raw)[:10] + b"\xff" * 30, "truncated or damaged"),
    ],
)
def test_a_damaged_file_is_named(folder, damage, cause):
    path = folder / IMAGES
    path.write_bytes(damage(gzip.decompress(path.read_bytes())))
    with pytest.raises(LessonError, match=f"{IMAGES} .*{cause}"):
        read_folder(folder)


@pytest.mark.parametrize(
    ("name", "array", "cause"),
    [
        (LABELS, np.arange(59), f"{IMAGES} has 60 images, but .*{LABELS} 59 labels"),
        (LABELS, np.ones(60), f"{IMAGES} all have one label"),
        (LABELS, np.ones((60, 2, 3)), f"{LABELS} is not an idx1-ubyte file"),
        (IMAGES, np.ones((60, 3, 2)), rf"{IMAGES} has images of shape \(3, 2\), but .*t10k-images"),
        (f"other-{IMAGES}", np.ones((60, 2, 3)), f"several sets .other-{IMAGES}, {IMAGES}"),
    ],
)
def test_files_that_do_not_belong_together_are_named(folder, write_idx, name, array, cause):
    write_idx(folder / name, array)
    with pytest.raises(LessonError, match=cause):
        read_folder(folder)


def test_what_is_missing_is_named(folder):
    (folder / LABELS).unlink()
    with pytest.raises(LessonError, match="has no train-labels-idx1-ubyte"):
        read_folder(folder)
    with pytest.raises(LessonError, match=f"cannot read .*{LABELS}"):
        read_idx(folder / LABELS, rank=1)
    with pytest.raises(LessonError, match=r"cannot read the folder .*absent"):
        read_folder(folder / "absent")


def test_the_built_in_set_is_the_same_every_time():
    assert np.array_equal(built_in().test.images, built_in().test.images)
