"""What interfaces.py checks: ten functions named after their ops, and three that are not."""

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def tanh(x):
    return np.tanh(x)


def softplus(x):
    return np.logaddexp(0, x)


def silu(x):
    return x * sigmoid(x)


def log_softmax(x):
    shifted = x - x.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def softmax(x):
    return overflowing(x - x.max(-1, keepdims=True))


def variance(x):
    return x.var(-1)


def rms_norm(x):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6)


def layer_norm(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def l2_loss(prediction, target):
    return np.square(prediction - target).sum(-1)


def overflowing(x):
    e = np.exp(x)
    return e / e.sum(-1, keepdims=True)


def cosine(a, b):
    return (a * b).sum(-1) / np.sqrt(((a * a).sum(-1) + 1e-6) * ((b * b).sum(-1) + 1e-6))


def cosine_fused(a, b):
    ab, aa, bb = (np.einsum("ij,ij->i", *pair) for pair in ((a, b), (a, a), (b, b)))
    return ab / np.sqrt(aa + 1e-6) / np.sqrt(bb + 1e-6)
