"""Distances, cosines and entropy."""

import numpy as np

from corpus.labels import faulty, sound, takes


@takes("m d", "n d")
def pairwise_distance(a, b):
    """Definition: the distance from every row of a to every row of b."""
    return np.sqrt(((a[:, None, :] - b[None, :, :]) ** 2).sum(-1))


@faulty(pairwise_distance, cause="cancels")
def pairwise_distance_expanded(a, b):
    """Expand the square, which cancels for points far from the origin."""
    squared = (a * a).sum(1)[:, None] + (b * b).sum(1)[None, :] - 2 * a @ b.T
    return np.sqrt(np.maximum(squared, 0))


@faulty(pairwise_distance, cause="17, one past")
def pairwise_distance_skips_last_tile(a, b):
    """Round the number of 16-column output tiles down instead of up."""
    out = np.zeros((len(a), len(b)), a.dtype)
    for tile in range(max(1, len(b) // 16)):
        cols = slice(16 * tile, 16 * tile + 16)
        out[:, cols] = np.linalg.norm(a[:, None] - b[None, cols], axis=-1)
    return out


@sound(pairwise_distance)
def pairwise_distance_streamed(a, b):
    """Accumulate one feature at a time, with no three-dimensional temporary."""
    acc = np.zeros((len(a), len(b)), a.dtype)
    for k in range(a.shape[1]):
        acc += np.square(a[:, k, None] - b[None, :, k])
    return np.sqrt(acc)


@takes("rows n", "rows n")
def cosine(a, b):
    """Definition: the cosine between rows, with each norm at least 1e-8."""
    left, right = (np.maximum(np.sqrt((t * t).sum(-1)), 1e-8) for t in (a, b))
    return (a * b).sum(-1) / (left * right)


@faulty(cosine, blind=True)
def cosine_clamps_product(a, b):
    """Clamp the product of the norms, which shrinks the cosine of small vectors."""
    return (a * b).sum(-1) / np.maximum(np.sqrt((a * a).sum(-1) * (b * b).sum(-1)), 1e-8)


@sound(cosine, blind=True)
def cosine_normalise_first(a, b):
    """Scale both rows to unit length before the dot product."""
    a, b = (t / np.maximum(np.linalg.norm(t, axis=-1, keepdims=True), 1e-8) for t in (a, b))
    return np.einsum("ij,ij->i", a, b)


@takes("rows n")
def entropy(logits):
    """Definition: the entropy of the softmax, with no protection from overflow."""
    p = np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)
    return -(p * np.log(p)).sum(-1)


def _online_entropy(logits, rescale_moment):
    top = logits[:, 0]
    total = moment = np.zeros_like(top)
    for start in range(0, logits.shape[1], 64):
        block = logits[:, start : start + 64]
        new_top = np.maximum(top, block.max(-1))
        shift = top - new_top
        z = block - new_top[:, None]
        if rescale_moment:
            moment = np.exp(shift) * (moment + shift * total)
        moment = moment + (np.exp(z) * z).sum(-1)
        total = np.exp(shift) * total + np.exp(z).sum(-1)
        top = new_top
    return np.log(total) - moment / total


@faulty(entropy, cause="65, one past")
def entropy_online_stale_moment(logits):
    """Forget to rescale one accumulator when the running maximum rises."""
    return _online_entropy(logits, rescale_moment=False)


@faulty(entropy, cause="intermediate value overflows")
def entropy_unshifted(logits):
    """Exponentiate without subtracting the maximum."""
    e = np.exp(logits)
    total = e.sum(-1)
    return np.log(total) - (e * logits).sum(-1) / total


@sound(entropy)
def entropy_shifted(logits):
    """Subtract the mean shifted logit from the log of the partition function."""
    z = logits - logits.max(-1, keepdims=True)
    e = np.exp(z)
    total = e.sum(-1)
    return np.log(total) - (e * z).sum(-1) / total


@sound(entropy)
def entropy_online(logits):
    """Make one pass in blocks of 64 with a running maximum."""
    return _online_entropy(logits, rescale_moment=True)
