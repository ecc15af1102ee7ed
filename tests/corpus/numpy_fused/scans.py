"""Prefix sums, pooling and a gated recurrence."""

import numpy as np

from corpus.labels import faulty, sound, takes


@takes("rows n")
def running_sum(x):
    """Definition: the inclusive prefix sum of each row."""
    return np.cumsum(x, axis=-1)


@faulty(running_sum, cause="first fails at n = 513")
def running_sum_short_carry(x):
    """Carry only the previous block's total, which is wrong from the third block."""
    out, carry = np.empty_like(x), 0
    for start in range(0, x.shape[-1], 256):
        block = np.cumsum(x[:, start : start + 256], -1)
        out[:, start : start + 256], carry = block + carry, block[:, -1:]
    return out


@sound(running_sum)
def running_sum_doubling(x):
    """Scan in log2(n) parallel steps."""
    out, step = x.copy(), 1
    while step < x.shape[-1]:
        out[:, step:] = out[:, step:] + out[:, :-step]
        step *= 2
    return out


@sound(running_sum, "float16")
def running_sum_blocked(x):
    """Scan blocks of 256 in float32 and carry the total between them."""
    wide = x.astype(np.promote_types(x.dtype, np.float32))
    out, carry = np.empty_like(x), 0
    for start in range(0, x.shape[-1], 256):
        block = np.cumsum(wide[:, start : start + 256], -1) + carry
        out[:, start : start + 256], carry = block, block[:, -1:]
    return out


@takes("rows n")
def average_pool(x):
    """Definition: the mean of each sample and its two neighbours, with zeros past the ends."""
    zero = x[:, :1] * 0
    padded = np.concatenate([zero, x, zero], 1)
    return (padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]) / 3


@faulty(average_pool, blind=True, cause="cancels")
def average_pool_prefix_sums(x):
    """Subtract prefix sums, which cancel on long rows with an offset."""
    totals = np.cumsum(np.pad(x, ((0, 0), (2, 1))), 1)
    return (totals[:, 3:] - totals[:, :-3]) / 3


@sound(average_pool, blind=True)
def average_pool_scatter(x):
    """Scatter a third of each sample to its neighbours."""
    third = x * (1 / 3)
    out = third.copy()
    out[:, :-1] += third[:, 1:]
    out[:, 1:] += third[:, :-1]
    return out


@takes("rows 32", "rows 32")
def gated_scan(gate, x):
    """Definition: h = sigmoid(gate) * h + x along each row, from h = 0."""
    decay, states = 1 / (1 + np.exp(-gate)), [x[:, 0]]
    for t in range(1, x.shape[1]):
        states.append(decay[:, t] * states[-1] + x[:, t])
    return np.stack(states, 1)


@faulty(gated_scan, blind=True, cause="overflows or underflows")
def gated_scan_divides_by_decay(gate, x):
    """Divide by the cumulative decay, which underflows when the gates close."""
    decay = np.cumprod(1 / (1 + np.exp(-gate)), 1)
    return decay * np.cumsum(x / decay, 1)


@sound(gated_scan, blind=True)
def gated_scan_associative(gate, x):
    """Compose the affine steps in five doubling rounds."""
    decay, h = 1 / (1 + np.exp(-gate)), x.copy()
    for step in (1, 2, 4, 8, 16):
        h[:, step:] = h[:, step:] + decay[:, step:] * h[:, :-step]
        decay[:, step:] = decay[:, step:] * decay[:, :-step]
    return h
