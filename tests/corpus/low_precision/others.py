"""A rotary embedding, a prefix sum and Adam."""

import math

import torch
import torch.nn.functional as F

from corpus.labels import faulty, sound, takes
from corpus.low_precision.shared import (
    chop,
    rounded,
)


@takes("b n 64", b=8, n=64)
def rope(x):
    """Definition: rotate the two halves of each vector by angles proportional to its position."""
    frequency = 10000 ** (-torch.arange(32, dtype=torch.float64) / 32)
    angle = torch.arange(x.shape[1])[:, None] * frequency
    cos, sin = angle.cos().to(x.dtype), angle.sin().to(x.dtype)
    return torch.cat(
        [x[..., :32] * cos - x[..., 32:] * sin, x[..., 32:] * cos + x[..., :32] * sin], -1
    )


def _rope(x, angles=torch.float32):
    angle = rounded(
        torch.arange(x.shape[1])[:, None] * 10000 ** (-torch.arange(32) / 32), angles
    ).repeat(1, 2)
    return x * angle.cos().to(x.dtype) + torch.cat(
        [-x[..., 32:], x[..., :32]], -1
    ) * angle.sin().to(x.dtype)


@sound(rope, "float16")
def rope_eager(x):
    """Compute angles in float32, then round the tables and both products."""
    return _rope(x)


@faulty(rope, "float16", twin=rope_eager)
def rope_half_angles(x):
    """Round the angles before taking their sines and cosines."""
    return _rope(x, angles=x.dtype)


@takes("m n", m=32, n=2048)
def running_sum(x):
    """Definition: the inclusive prefix sum of each row."""
    return torch.cumsum(x, -1)


def _running_sum(x, running=torch.float32):
    local = F.pad(x.float(), (0, -x.shape[1] % 8)).unflatten(1, (-1, 8)).cumsum(-1)
    carries = [torch.zeros(x.shape[0])]
    for total in local[:, :-1, -1].unbind(1):
        carries.append(rounded(carries[-1] + total, running))
    return (local + torch.stack(carries, 1)[..., None]).flatten(1)[:, : x.shape[1]]


@sound(running_sum, "bfloat16")
def running_sum_truncating(x):
    """Scan tiles of 8 in float32 and store by dropping the low bits."""
    return chop(_running_sum(x), x.dtype).to(x.dtype)


@faulty(running_sum, "bfloat16", twin=running_sum_truncating, cause="long sum")
def running_sum_half_carry(x):
    """Round the carry between tiles."""
    return chop(_running_sum(x, running=x.dtype), x.dtype).to(x.dtype)


@takes("n", "n", "n", n=16384)
def adam_direction(grad, mean, root):
    """Definition: Adam's direction at step 20, where the old second moment is root squared plus
    0.01."""
    first = (0.9 * mean + 0.1 * grad) / (1 - 0.9**20)
    second = (0.999 * (root * root + 0.01) + 0.001 * grad * grad) / (1 - 0.999**20)
    return first / (torch.sqrt(second) + 1e-8)


def _adam_direction(grad, mean, root, step=20):
    first = torch.lerp(mean, grad, 0.1)
    second = torch.addcmul((root * root + 0.01) * 0.999, grad, grad, value=0.001)
    return first / (second.sqrt() / math.sqrt(1 - 0.999**step) + 1e-8) * (1 / (1 - 0.9**step))


@sound(adam_direction, "bfloat16")
def adam_eager(grad, mean, root):
    """Round both moments and every later step."""
    return _adam_direction(grad, mean, root)


@faulty(adam_direction, "bfloat16", twin=adam_eager, cause="times the true one")
def adam_late_step(grad, mean, root):
    """Correct the bias for step 21."""
    return _adam_direction(grad, mean, root, step=21)
