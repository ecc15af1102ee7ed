"""ONNX Runtime's ops on the CPU, each as a model of one node."""

from functools import cache
from typing import Any

import numpy as np
import onnxruntime
from onnx import helper

from mathcheck.libraries import audited

_OPSET, _IR_VERSION = 23, 11
_EPS = float(np.float32(1e-5))  # ONNX stores a float attribute in single precision.


def _run(node: str, *arrays: Any, **attributes: Any) -> Any:
    session = _session(node, tuple(each.dtype for each in arrays), **attributes)
    return session.run(None, {f"x{i}": each for i, each in enumerate(arrays)})[0]


def _reduce(node: str, x: Any, axis: int | None) -> Any:
    return _run(node, x, np.array([] if axis is None else [axis], np.int64), keepdims=0)


@cache
def _session(node: str, dtypes: tuple[np.dtype[Any], ...], **attributes: Any) -> Any:
    types = [helper.np_dtype_to_tensor_dtype(dtype) for dtype in dtypes]
    inputs = [helper.make_tensor_value_info(f"x{i}", kind, None) for i, kind in enumerate(types)]
    nodes = [helper.make_node(node, [each.name for each in inputs], ["y"], **attributes)]
    graph = helper.make_graph(
        nodes, node, inputs, [helper.make_tensor_value_info("y", types[0], None)]
    )
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION
    )
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = (
        1  # Idle threads spin, and the audit has a worker on every core.
    )
    return onnxruntime.InferenceSession(
        model.SerializeToString(), settings, ["CPUExecutionProvider"]
    )


@audited()
def sigmoid(x: Any) -> Any:
    return _run("Sigmoid", x)


@audited()
def tanh(x: Any) -> Any:
    return _run("Tanh", x)


@audited()
def softplus(x: Any) -> Any:
    return _run("Softplus", x)


@audited()
def gelu(x: Any) -> Any:
    return _run("Gelu", x)


@audited("gelu", "tanh", approximate="tanh")
def gelu_tanh(x: Any) -> Any:
    return _run("Gelu", x, approximate="tanh")


@audited()
def softmax(x: Any, axis: int) -> Any:
    return _run("Softmax", x, axis=axis)


@audited()
def log_softmax(x: Any, axis: int) -> Any:
    return _run("LogSoftmax", x, axis=axis)


@audited()
def logsumexp(x: Any, axis: int) -> Any:
    return _reduce("ReduceLogSumExp", x, axis)


@audited(axis=1)
def sparse_softmax_cross_entropy(logits: Any, labels: Any) -> Any:
    return _run("SoftmaxCrossEntropyLoss", logits, labels, reduction="none")


@audited()
def sum(x: Any, axis: int) -> Any:
    return _reduce("ReduceSum", x, axis)


@audited()
def mean(x: Any, axis: int) -> Any:
    return _reduce("ReduceMean", x, axis)


@audited(axis=-1, eps=_EPS)
def layer_norm(x: Any, weight: Any, bias: Any) -> Any:
    return _run("LayerNormalization", x, weight, bias)


@audited(axis=-1, eps=_EPS)
def rms_norm(x: Any, weight: Any) -> Any:
    return _run("RMSNormalization", x, weight)


@audited()
def attention(q: Any, k: Any, v: Any, mask: Any) -> Any:
    return _run("Attention", q, k, v, mask)
