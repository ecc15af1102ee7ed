"""These tests need every framework. Without one, a plain `pytest` leaves the folder out."""

from importlib.util import find_spec

if not all(map(find_spec, ["torch", "jax", "optax", "onnx", "onnxruntime", "transformers"])):
    collect_ignore_glob = ["*"]
