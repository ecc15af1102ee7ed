"""The C function in softmax.c, called through ctypes.

`mathcheck check examples/c_function.py` runs it in a worker, where a segfault is one more failure.
"""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import mathcheck

with tempfile.TemporaryDirectory() as folder:
    source, built = Path(__file__).with_name("softmax.c"), Path(folder, "softmax.so")
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", built, "-lm"], check=True)
    library = ctypes.CDLL(str(built))

floats = np.ctypeslib.ndpointer(np.float32, flags="C_CONTIGUOUS")
library.softmax.argtypes = [floats, floats, ctypes.c_size_t, ctypes.c_size_t]
library.softmax.restype = None


def softmax(x: NDArray[np.float32]) -> NDArray[np.float32]:
    x = np.ascontiguousarray(x)  # The C code knows nothing of strides.
    y = np.empty_like(x)
    library.softmax(x, y, x.size // x.shape[-1], x.shape[-1])
    return y


if __name__ == "__main__":
    print(mathcheck.assert_correct(softmax, "softmax", axis=-1))
