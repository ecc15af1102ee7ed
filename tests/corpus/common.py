"""What the cases of every framework share."""

import math

INF = math.inf
IGNORE = -100
GELU_C = math.sqrt(2 / math.pi)
SPARSE = "sparse_softmax_cross_entropy"


def default_scale(q):
    return q.shape[-1] ** -0.5


def as_rows(x):
    return x.reshape(-1, x.shape[-1])
