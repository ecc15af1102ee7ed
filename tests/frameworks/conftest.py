"""These tests need every framework. Without one, a plain `pytest` says that it skips the folder,
and one that names the folder, as tox does, stops."""

import pytest

for name in ("torch", "jax", "optax", "onnx", "onnxruntime", "transformers"):
    pytest.importorskip(name)
