"""Small sound functions that the tests check, and spoil."""

import numpy as np


def softmax(x, axis=-1):
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def row_softmax(x):
    return softmax(x)


def row_softmax_grad(x, cotangent):
    y = softmax(x)
    return y * (cotangent - (cotangent * y).sum(-1, keepdims=True))


def naive_softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def rms_norm(x, weight=None, eps=1e-6):
    y = x / np.sqrt(np.mean(x * x, -1, keepdims=True) + eps)
    return y if weight is None else y * weight
