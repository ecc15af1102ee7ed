"""The true value and gradient of every op, in float64. Values but attention's are within 1 ULP.

For the classification ops each column is a sample, unless `axis` says otherwise.

>>> softmax([1.0, 2.0, 3.0])
array([0.09003057, 0.24472847, 0.66524096])
"""

from .activations import gelu, log_sigmoid, sigmoid, silu, softplus, tanh
from .binary_losses import binary_cross_entropy, sigmoid_cross_entropy
from .class_losses import (
    cross_entropy,
    log_likelihood_cost,
    one_hot,
    softmax_cross_entropy,
    sparse_softmax_cross_entropy,
)
from .distances import l1_loss, l2_loss, quadratic_cost
from .dot_product_attention import attention
from .gradients import vjp
from .logits import log_softmax, logsumexp, softmax
from .moments import mean, sum, variance
from .norms import layer_norm, rms_norm

__all__ = [
    "attention",
    "binary_cross_entropy",
    "cross_entropy",
    "gelu",
    "l1_loss",
    "l2_loss",
    "layer_norm",
    "log_likelihood_cost",
    "log_sigmoid",
    "log_softmax",
    "logsumexp",
    "mean",
    "one_hot",
    "quadratic_cost",
    "rms_norm",
    "sigmoid",
    "sigmoid_cross_entropy",
    "silu",
    "softmax",
    "softmax_cross_entropy",
    "softplus",
    "sparse_softmax_cross_entropy",
    "sum",
    "tanh",
    "variance",
    "vjp",
]
