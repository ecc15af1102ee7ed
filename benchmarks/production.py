"""The cost of a verdict at one production size, in runs of the float64 definition."""

import resource
import sys
import time

import torch
import torch.nn.functional as F
from oracle_support import print_table

import mathcheck


def attention(q, k, v):
    return (q @ k.mT / 8).softmax(-1) @ v


def rms_norm(x, weight):
    return x / (x.square().mean(-1, keepdim=True) + 1e-6).sqrt() * weight


OPS = {
    "matmul": (torch.matmul, torch.matmul, ["2048 2048"] * 2),
    "attention": (F.scaled_dot_product_attention, attention, ["1 8 1024 64"] * 3),
    "rms_norm": (lambda x, w: F.rms_norm(x, w.shape, w, 1e-6), rms_norm, ["16384 4096", "4096"]),
}


def seconds(call):
    start = time.process_time()
    result = call()
    return time.process_time() - start, result


def row(name, fn, definition, inputs):
    args = [torch.randn(*map(int, each.split()), dtype=torch.float64) for each in inputs]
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
