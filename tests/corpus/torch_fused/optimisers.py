"""Lion's step, which is discontinuous, and Adam's update at step 10."""

import torch

from corpus.labels import faulty, sound, takes

FIRST_BIAS, SECOND_BIAS = 1 - 0.9**10, 1 - 0.999**10


@takes("n", "n", "n")
def lion_step(param, grad, momentum):
    """Definition: decay the weights and step by the sign of the blended gradient."""
    return param - 0.01 * (torch.sign(0.9 * momentum + 0.1 * grad) + 0.1 * param)


@faulty(lion_step)
def lion_step_wrong_beta(param, grad, momentum):
    """Blend with the momentum's own decay rate, 0.99, instead of 0.9."""
    return param * 0.999 - 0.01 * torch.sign(torch.lerp(momentum, grad, 0.01))


@sound(lion_step)
def lion_step_lerp(param, grad, momentum):
    """Blend with lerp and fold the weight decay into one factor."""
    return param * 0.999 - 0.01 * torch.sign(torch.lerp(momentum, grad, 0.1))


@takes("n", "n", "n")
def adam_update(grad, mean, root):
    """Definition: the bias-corrected update, given the root of the second moment."""
    m = (0.9 * mean + 0.1 * grad) / FIRST_BIAS
    v = (0.999 * root * root + 0.001 * grad * grad) / SECOND_BIAS
    return -1e-3 * m / (torch.sqrt(v) + 1e-8)


def _adam_folded(grad, mean, root, eps):
    rate = -1e-3 * SECOND_BIAS**0.5 / FIRST_BIAS
    size = torch.hypot(0.999**0.5 * root, 0.001**0.5 * grad)
    return rate * (0.9 * mean + 0.1 * grad) / (size + eps)


@faulty(adam_update, blind=True)
def adam_update_uncorrected_eps(grad, mean, root):
    """Fold the bias corrections into the rate but not into epsilon."""
    return _adam_folded(grad, mean, root, 1e-8)


@sound(adam_update, blind=True)
def adam_update_folded(grad, mean, root):
    """Fold the bias corrections into the rate and into epsilon, and use hypot."""
    return _adam_folded(grad, mean, root, 1e-8 * SECOND_BIAS**0.5)
