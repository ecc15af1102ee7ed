"""These tests need every framework. Without one, a plain `pytest` leaves the folder out."""

from importlib.util import find_spec

NEEDED = ["torch", "jax", "optax", "onnx", "onnxruntime", "transformers", "triton"]

if not all(map(find_spec, NEEDED)):
    collect_ignore_glob = ["*"]
