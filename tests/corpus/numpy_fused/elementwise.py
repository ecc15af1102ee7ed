"""Soft-capping and fake quantisation."""

import numpy as np

from corpus.labels import faulty, sound, takes


@takes("rows n")
def softcap(x):
    """Definition: squash logits smoothly into (-30, 30)."""
    return 30 * np.tanh(x / 30)


@faulty(softcap, cause="intermediate value overflows")
def softcap_exp_overflow(x):
    """Build tanh from a growing exponential, which gives inf / inf."""
    e = np.expm1(x / 15)
    return 30 * (e / (e + 2))


@faulty(softcap, cause=("clips", "keeps its result"))
def softcap_hard_clip(x):
    """Clip instead of squashing, which looks the same on small logits."""
    return np.clip(x, -30, 30)


@sound(softcap)
def softcap_expm1(x):
    """Build tanh from expm1 of a non-positive argument."""
    e = np.expm1(np.abs(x) * (-1 / 15))
    return np.copysign(30 * e / (e + 2), x)


@takes("rows n")
def fake_quantise(x):
    """Definition: round to the nearest step and saturate at the int8 limits."""
    return np.minimum(np.maximum(np.rint(x * 16), -128), 127) / 16


@faulty(fake_quantise, blind=True)
def fake_quantise_through_int16(x):
    """Convert to int16 before saturating, which wraps from 2048."""
    steps = np.rint(x * 16).astype(np.int32).astype(np.int16)
    return np.clip(steps, -128, 127).astype(x.dtype) / 16


@faulty(fake_quantise, blind=True, cause="above -7.938")
def fake_quantise_symmetric(x):
    """Saturate at -127 instead of -128."""
    return np.clip(np.rint(x * 16), -127, 127) / 16


@sound(fake_quantise, blind=True)
def fake_quantise_magic_number(x):
    """Clamp first, then round by adding and subtracting 1.5 * 2**19."""
    return (np.clip(x, -8, 7.9375) + 786432.0) - 786432.0
