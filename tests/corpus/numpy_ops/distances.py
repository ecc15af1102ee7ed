"""L1, L2 and the quadratic cost."""

import numpy as np

from corpus.labels import faulty, sound
from corpus.numpy_ops.shared import widen


@faulty("l1_loss", axis=-1, cause="divided by the length")
def l1_loss_mean_instead_of_sum(prediction, target):
    """Averages over the axis instead of summing."""
    return np.abs(prediction - target).mean(-1)


def l1_loss_sign_by_division_grad(prediction, target, cotangent):
    """Takes the sign as d / (|d| + 1e-8), which fades for tiny differences."""
    d = prediction - target
    return d / (np.abs(d) + 1e-8) * cotangent[..., None]


@faulty("l1_loss", axis=-1, grad=l1_loss_sign_by_division_grad, blind=True)
def l1_loss_sign_by_division(prediction, target):
    """Right forward pass; the gradient above is faulty."""
    return np.abs(prediction - target).sum(-1)


def l1_loss_plain_grad(prediction, target, cotangent):
    """Uses the subgradient 0 at ties."""
    return np.sign(prediction - target) * cotangent[..., None]


@sound("l1_loss", axis=-1, grad=l1_loss_plain_grad)
def l1_loss_plain(prediction, target):
    """Sums absolute differences."""
    return np.abs(prediction - target).sum(-1)


def l1_loss_max_minus_min_grad(prediction, target, cotangent):
    """Uses the subgradient 1 at ties."""
    return np.where(prediction >= target, cotangent[..., None], -cotangent[..., None])


@sound("l1_loss", "bfloat16", axis=-1, grad=l1_loss_max_minus_min_grad, blind=True)
def l1_loss_max_minus_min(prediction, target):
    """Takes the larger minus the smaller in bfloat16 and sums in float32."""
    gaps = np.maximum(prediction, target) - np.minimum(prediction, target)
    return widen(gaps).sum(-1).astype(prediction.dtype)


def l2_loss_half_gradient_grad(prediction, target, cotangent):
    """Leaves out the factor 2."""
    return (prediction - target) * cotangent[..., None]


@faulty("l2_loss", axis=-1, grad=l2_loss_half_gradient_grad, cause="0.5 times the true one")
def l2_loss_half_gradient(prediction, target):
    """Right forward pass; the gradient above is faulty."""
    return np.square(prediction - target).sum(-1)


@sound("l2_loss", axis=-1)
def l2_loss_as_dot_product(prediction, target):
    """Takes the dot product of the difference with itself."""
    d = prediction - target
    return np.einsum("...i,...i->...", d, d)


@sound("l2_loss", axis=-1, options={"reduction": "mean"}, blind=True)
def l2_loss_from_norm(prediction, target):
    """Squares the Euclidean norm, then averages over the samples."""
    return np.square(np.linalg.norm(prediction - target, axis=-1)).mean()


@faulty("quadratic_cost", axis=0, blind=True, cause="p² − 2pt + t²")
def quadratic_cost_expanded_when_long(prediction, target):
    """From 128 features, uses three dot products, which cancel for close, large vectors."""
    if len(prediction) < 128:
        return 0.5 * np.square(prediction - target).sum(0)
    squares = (prediction * prediction).sum(0) + (target * target).sum(0)
    return np.maximum(0.5 * squares - (prediction * target).sum(0), 0)


@sound("quadratic_cost", "float64", axis=0, blind=True)
def quadratic_cost_sorted(prediction, target):
    """Adds the halved squares from smallest to largest."""
    d = prediction - target
    return np.sort(0.5 * d * d, axis=0).cumsum(0)[-1]
