"""PyTorch's ops, on the CPU in eager mode."""

import torch
from torch import Tensor
from torch.nn import functional

from mathcheck.libraries import audited


@audited()
def sigmoid(x: Tensor) -> Tensor:
    return torch.sigmoid(x)


@audited()
def tanh(x: Tensor) -> Tensor:
    return torch.tanh(x)


@audited()
def softplus(x: Tensor) -> Tensor:
    return functional.softplus(x)


@audited()
def log_sigmoid(x: Tensor) -> Tensor:
    return functional.logsigmoid(x)


@audited()
def silu(x: Tensor) -> Tensor:
    return functional.silu(x)


@audited()
def gelu(x: Tensor) -> Tensor:
    return functional.gelu(x)


@audited("gelu", "tanh", approximate="tanh")
def gelu_tanh(x: Tensor) -> Tensor:
    return functional.gelu(x, approximate="tanh")


@audited()
def softmax(x: Tensor, axis: int) -> Tensor:
    return torch.softmax(x, axis)


@audited()
def log_softmax(x: Tensor, axis: int) -> Tensor:
    return torch.log_softmax(x, axis)


@audited()
def logsumexp(x: Tensor, axis: int) -> Tensor:
    return torch.logsumexp(x, axis)


@audited(axis=1)
def softmax_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy(logits, targets, reduction="none")


@audited("sparse_softmax_cross_entropy", axis=1)
def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(logits, labels, reduction="none")


@audited("sparse_softmax_cross_entropy", "mean", axis=1, reduction="mean", ignore_index=-100)
def cross_entropy_mean(logits: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(logits, labels)


@audited("sparse_softmax_cross_entropy", "smoothed", axis=1, label_smoothing=0.1)
def cross_entropy_smoothed(logits: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(logits, labels, reduction="none", label_smoothing=0.1)


@audited()
def binary_cross_entropy(probabilities: Tensor, targets: Tensor) -> Tensor:
    return functional.binary_cross_entropy(probabilities, targets, reduction="none")


@audited()
def sigmoid_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")


@audited(axis=(), reduction="mean")
def l1_loss(prediction: Tensor, target: Tensor) -> Tensor:
    return functional.l1_loss(prediction, target)


@audited(axis=(), reduction="mean")
def l2_loss(prediction: Tensor, target: Tensor) -> Tensor:
    return functional.mse_loss(prediction, target)


@audited()
def sum(x: Tensor, axis: int) -> Tensor:
    return torch.sum(x, axis)


@audited()
def mean(x: Tensor, axis: int) -> Tensor:
    return torch.mean(x, axis)


@audited(ddof=1)
def variance(x: Tensor, axis: int) -> Tensor:
    return torch.var(x, axis)


@audited(axis=-1)
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:], weight, bias)


@audited(axis=-1)
def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return functional.rms_norm(x, x.shape[-1:], weight, 1e-6)


@audited()
def attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(q, k, v, mask)


@audited("attention", "causal", causal=True)
def causal_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(q, k, v, is_causal=True)
