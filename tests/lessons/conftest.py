import gzip
import struct

import numpy as np
import pytest
from click.testing import CliRunner

from mathcheck.cli import lessons


def idx_bytes(array):
    header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
    return header + array.astype(np.uint8).tobytes()


@pytest.fixture
def write_idx():
    def write(path, array):
        content = idx_bytes(array)
        path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)

    return write


@pytest.fixture
def arrays():
    """Three classes of 2×3 images: the class says which column is bright."""
    rng = np.random.default_rng(0)
    named = {}
    for part, count in ("train", 60), ("t10k", 20):
        labels = np.arange(count) % 3
        noise = rng.integers(120, size=(count, 2, 3))
        named[f"{part}-images-idx3-ubyte"] = noise + 135 * np.eye(3, dtype=int)[labels][:, None]
        named[f"{part}-labels-idx1-ubyte"] = labels
    return named


@pytest.fixture
def folder(tmp_path, arrays, write_idx):
    path = tmp_path / "set"
    path.mkdir()
    for name, array in arrays.items():
        write_idx(path / f"{name}.gz", array)
    return path


@pytest.fixture
def run():
    """Run a command, check its exit status, and return what it printed, on one line."""

    def invoke(name, *arguments, status=0):
        command = getattr(lessons, name)
        result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return " ".join(result.output.split())

    return invoke
