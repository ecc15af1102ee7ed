"""The cost of a verdict at one production size, in runs of the float64 definition."""

import resource
import sys
import time
from functools import partial

import torch
import torch.nn.functional as F
from oracle_support import print_table

import mathcheck


def attention(q, k, v):
    return (q @ k.mT / 8).softmax(-1) @ v


def rms_norm(x, weight):
    return x / (x.square().mean(-1, keepdim=True) + 1e-6).sqrt() * weight


def causal(q, k, v):
    future = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool).triu(1)
    return (q @ k.mT / 8).masked_fill(future, -torch.inf).softmax(-1) @ v


def mean_loss(logits, labels):
    return (logits.logsumexp(-1) - logits.gather(1, labels[:, None])[:, 0]).mean()


HEADS = ["1 8 1024 64"] * 3
OPS = {
    "matmul": (torch.matmul, torch.matmul, ["2048 2048"] * 2),
    "attention": (F.scaled_dot_product_attention, attention, HEADS),
    "causal attention": (partial(F.scaled_dot_product_attention, is_causal=True), causal, HEADS),
    "mean cross-entropy": (F.cross_entropy, mean_loss, ["512 32000", "512: labels 32000"]),
    "rms_norm": (lambda x, w: F.rms_norm(x, w.shape, w, 1e-6), rms_norm, ["16384 4096", "4096"]),
}


def example(description):
    shape, _, classes = description.partition(": labels ")
    shape = [*map(int, shape.split())]
    return torch.randint(int(classes), shape) if classes else torch.randn(shape).double()


def seconds(call):
    start = time.process_time()
    result = call()
    return time.process_time() - start, result


def row(name, fn, definition, inputs):
    args = [*map(example, inputs)]
    once = min(seconds(lambda: definition(*args))[0] for _ in range(2))
    del args[:]
    cells = [name, " × ".join(inputs[0].split()), f"{once:.2f}"]
    for kernel, ok in ((fn, True), (lambda *args: fn(*args) * 1.001, False)):
        spent, report = seconds(
            lambda kernel=kernel: mathcheck.compare(
                kernel, definition, inputs, None, "torch", False
            )
        )
        assert report.ok == ok, report
        cells.append(f"{spent / once:.0f}")
    return [*cells, f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f}"]


if __name__ == "__main__":
    columns = [
        "op",
        "first input",
        "one run, s",
        "passing, runs",
        "failing, runs",
        "peak so far, GB",
    ]
    print_table(columns, (row(name, *OPS[name]) for name in sys.argv[1:] or OPS))
