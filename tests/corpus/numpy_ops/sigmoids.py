"""Sigmoid, tanh and log-sigmoid."""

import math

import numpy as np
from scipy import special

from corpus.labels import faulty, sound
from corpus.numpy_ops.shared import BF16, LOG2_E, sigmoid, softplus, widen


@faulty("sigmoid", cause="exp(x) / (1 + exp(x))")
def sigmoid_exp_over_one_plus_exp(x):
    """Computes inf/inf for large positive inputs."""
    e = np.exp(x)
    return e / (1 + e)


@faulty("sigmoid", cause="clips its input")
def sigmoid_clipped_input(x):
    """Clips the input to [-10, 10], so the output never falls below 4.5e-5."""
    return sigmoid(np.clip(x, -10, 10))


def sigmoid_quotient_rule_grad(x, cotangent):
    """Computes inf/inf for large negative inputs."""
    e = np.exp(-x)
    return cotangent * (e / (1 + e) ** 2)


@faulty("sigmoid", grad=sigmoid_quotient_rule_grad, cause="backward pass overflows")
def sigmoid_quotient_rule(x):
    """Right forward pass; the gradient above is faulty."""
    return sigmoid(x)


@faulty("sigmoid", "float16", blind=True, cause="takes x to be contiguous")
def sigmoid_writes_to_a_copy(x):
    """Stores through out.reshape(-1), which is a copy when the input is transposed."""
    out = np.zeros_like(x)
    out.reshape(-1)[:] = special.expit(widen(x)).reshape(-1)
    return out


def sigmoid_plain_grad(x, cotangent):
    """Uses y * (1 - y), as the major frameworks do."""
    y = sigmoid_plain(x)
    return cotangent * y * (1 - y)


@sound("sigmoid", grad=sigmoid_plain_grad)
def sigmoid_plain(x):
    """Uses 1 / (1 + exp(-x)); overflow in exp gives the right limit, 0."""
    return 1 / (1 + np.exp(-x))


@sound("sigmoid")
def sigmoid_polynomial_exp(x):
    """Uses range reduction and a degree-6 polynomial good to about 3 ULP."""
    z = np.maximum(-np.abs(x), -110)
    k = np.rint(z * LOG2_E)
    r = (z - k * 0.693359375) + k * 2.12194440e-4
    p = np.zeros_like(r)
    for degree in range(6, -1, -1):
        p = p * r + 1 / math.factorial(degree)
    e = np.ldexp(p, k.astype(np.int32))
    return np.where(x >= 0, 1, e) / (1 + e)


@sound("sigmoid", "float16", blind=True)
def sigmoid_pure_half(x):
    """Stays in float16, exponentiating only non-positive arguments."""
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x)))


def sigmoid_from_log_domain_grad(x, cotangent):
    """Uses 1 / (2 + 2 cosh x); overflow gives the right limit, 0."""
    return cotangent / (2 + 2 * np.cosh(x))


@sound("sigmoid", "float64", grad=sigmoid_from_log_domain_grad, blind=True)
def sigmoid_from_log_domain(x):
    """Exponentiates the log-sigmoid."""
    return np.exp(-np.logaddexp(0, -x))


@faulty("tanh", cause="ratio of exponentials")
def tanh_from_exponentials(x):
    """Uses the textbook ratio of exponentials, which becomes inf/inf."""
    up, down = np.exp(x), np.exp(-x)
    return (up - down) / (up + down)


@faulty("tanh", cause="subtracts nearly equal numbers")
def tanh_from_sigmoid(x):
    """Uses 2*sigmoid(2x) - 1, which loses every digit near zero."""
    return 2 * sigmoid(2 * x) - 1


@faulty("tanh", blind=True)
def tanh_gap_between_branches(x):
    """Ends one branch at 0.6 and starts the next at 0.625, returning x in between."""
    size = np.abs(x)
    outer = np.copysign(1 - 2 / (np.exp(2 * size) + 1), x)
    return np.where(size < 0.6, np.tanh(x), np.where(size >= 0.625, outer, x))


def tanh_from_expm1_grad(x, cotangent):
    """Uses 1 - y^2, as the major frameworks do."""
    return cotangent * (1 - tanh_from_expm1(x) ** 2)


@sound("tanh", "float64", grad=tanh_from_expm1_grad)
def tanh_from_expm1(x):
    """Uses expm1, which stays accurate near zero."""
    e = np.expm1(-2 * np.abs(x))
    return np.copysign(-e / (2 + e), x)


@sound("tanh", blind=True)
def tanh_continued_fraction(x):
    """Uses Lambert's continued fraction below 1 and an exponential above."""
    small = np.clip(x, -1, 1)
    fraction = np.full_like(x, 15)
    for odd in range(13, 0, -2):
        fraction = odd + small * small / fraction
    outer = np.copysign(1 - 2 / (np.exp(2 * np.abs(x)) + 1), x)
    return np.where(np.abs(x) < 1, small / fraction, outer)


@faulty("log_sigmoid", cause="logarithm of a sigmoid")
def log_sigmoid_as_log_of_sigmoid(x):
    """Returns -inf once the sigmoid underflows."""
    return np.log(sigmoid(x))


def log_sigmoid_kink_at_zero_grad(x, cotangent):
    """Differentiates min and abs separately, giving 0 instead of 1/2 at zero."""
    e = np.exp(-np.abs(x))
    return cotangent * ((x < 0) + np.sign(x) * e / (1 + e))


@faulty("log_sigmoid", grad=log_sigmoid_kink_at_zero_grad, cause="wrong at exactly 0")
def log_sigmoid_kink_at_zero(x):
    """Right forward pass; the gradient above is faulty."""
    return -softplus(-x)


def log_sigmoid_clamped_backward_grad(x, cotangent):
    """Zeroes the gradient outside exp's safe range, though it tends to 1 on the left."""
    return np.where(np.abs(x) < 700, cotangent * special.expit(-x), 0)


@faulty("log_sigmoid", "float64", grad=log_sigmoid_clamped_backward_grad, blind=True)
def log_sigmoid_clamped_backward(x):
    """Right forward pass; the gradient above is faulty."""
    return special.log_expit(x)


@sound("log_sigmoid", "float64")
def log_sigmoid_from_logaddexp(x):
    """Uses -logaddexp(0, -x)."""
    return -np.logaddexp(0, -x)


@sound("log_sigmoid", "bfloat16", blind=True)
def log_sigmoid_pure_bfloat16(x):
    """Rounds every step to bfloat16; the two terms share a sign, so nothing cancels."""
    return np.minimum(x, BF16(0)) - np.log1p(np.exp(-np.abs(x)))
