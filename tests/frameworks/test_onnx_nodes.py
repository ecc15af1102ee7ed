"""The reference against ONNX's own node tests, which the installed package supplies."""

import warnings
from collections import Counter

import numpy as np
from onnx import helper
from onnx.backend.test.loader import load_model_tests

from mathcheck import reference


class DoesNotFit(Exception):
    """The case uses something that the reference's signature lacks."""


def require(condition):
    if not condition:
        raise DoesNotFit


def along_axis(op):
    return lambda x, axis=-1: op(x, axis)


def reduction(op):
    def reduce(x, axes=(), keepdims=1, noop_with_empty_axes=0):
        axes = tuple(map(int, axes)) or (() if noop_with_empty_axes else tuple(range(x.ndim)))
        result = op(x, axis=axes)
        return np.expand_dims(result, axes) if keepdims else result

    return reduce


def from_origin(distance):
    return reduction(lambda x, axis: distance(x, np.zeros_like(x), axis))


def norm(op):
    def normalise(x, *affine, axis=-1, epsilon=1e-5):
        # ONNX normalises over all the axes from `axis` on.
        rows = x.reshape(*x.shape[:axis], -1)
        return op(rows, *map(np.ravel, affine), eps=epsilon).reshape(x.shape)

    return normalise


def swish(x, alpha=1.0):
    require(alpha == 1)
    return reference.silu(x)


def cross_entropy(logits, labels, weights=None, reduction="mean", ignore_index=None):
    require(weights is None)
    return reference.sparse_softmax_cross_entropy(
        logits, labels, axis=1, ignore_index=ignore_index, reduction=reduction
    )


def attention(q, k, v, mask=None, *cache, is_causal=0, scale=None, **others):
    require(not cache and not others and q.shape[:2] == k.shape[:2])
    require(mask is None or (mask.dtype == bool and mask.ndim == 2 and mask.any(-1).all()))
    require(not is_causal or q.shape[2] == k.shape[2])
    return reference.attention(q, k, v, mask, bool(is_causal), scale)


NODES = {
    "Sigmoid": reference.sigmoid,
    "Tanh": reference.tanh,
    "Softplus": reference.softplus,
    "Swish": swish,
    "Gelu": reference.gelu,
    "Softmax": along_axis(reference.softmax),
    "LogSoftmax": along_axis(reference.log_softmax),
    "ReduceLogSumExp": reduction(reference.logsumexp),
    "ReduceSum": reduction(reference.sum),
    "ReduceMean": reduction(reference.mean),
    "ReduceL1": from_origin(reference.l1_loss),
    "ReduceSumSquare": from_origin(reference.l2_loss),
    "LayerNormalization": norm(reference.layer_norm),
    "RMSNormalization": norm(reference.rms_norm),
    "SoftmaxCrossEntropyLoss": cross_entropy,
    "Attention": attention,
}


def single_nodes():
    with warnings.catch_warnings(action="ignore"):  # Making the cases for casts overflows.
        cases = load_model_tests(kind="node")
    for case in cases:
        node, *others = case.model.graph.node
        if node.op_type in NODES and not others:
            yield case, node


def evaluate(node, inputs):
    require(all(node.input) and inputs[0].size)
    values = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    options = {name: v.decode() if isinstance(v, bytes) else v for name, v in values.items()}
    return NODES[node.op_type](*inputs, **options)


def test_reference_agrees_with_every_case_that_fits():
    ran = Counter()
    for case, node in single_nodes():
        ((inputs, (expected, *_)),) = case.data_sets
        try:
            result = evaluate(node, inputs)
        except DoesNotFit:
            continue
        with np.errstate(over="ignore"):
            rounded = result.astype(expected.dtype)
        np.testing.assert_allclose(
            rounded, expected, case.rtol, case.atol, err_msg=case.name, strict=True
        )
        ran[node.op_type] += 1
    assert set(ran) == set(NODES)
    assert ran.total() >= 80, ran
