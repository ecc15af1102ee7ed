"""Score ways of testing on kernels whose faults are a few eps of a half dtype.

The others get one normal input at the definition's realistic size, and see values and gradients.
"""

import argparse

import torch
from oracle_support import print_table
from verdicts import COLUMNS, print_misses, run, scores

# isort: split
from corpus.labels import Case, cases


def outputs(case, seed):
    """For the result and each gradient: the kernel's, the plain code's in the dtype, and the
    truth."""
    torch.manual_seed(seed)
    shapes = [
        [case.op.sizes.get(dim) or int(dim) for dim in each.split()] for each in case.op.inputs
    ]
    args = [torch.randn(shape).to(getattr(torch, case.dtype)) for shape in shapes]
    cotangent = torch.randn_like(case.op(*args))

    def of(fn, dtype):
        leaves = [each.to(dtype).detach().requires_grad_(case.gradients) for each in args]
        y = fn(*leaves)
        gradients = torch.autograd.grad(y, leaves, cotangent.to(dtype)) if case.gradients else ()
        return [each.detach() for each in (y, *gradients)]

    dtype = args[0].dtype
    return zip(of(case.fn, dtype), of(case.op, dtype), of(case.op, torch.float64), strict=True)


def assert_close(got, plain, exact):
    try:
        torch.testing.assert_close(got, exact.to(got.dtype))
    except AssertionError:
        return False
    return True


RULES = {
    "`torch.testing.assert_close`": assert_close,
    "FlashAttention's rule: at most twice the plain code's largest error": (
        lambda got, plain, exact: (got - exact).abs().max() <= 2 * (plain - exact).abs().max()
    ),
    "flash-linear-attention's rule: relative RMS error under 0.005": (
        lambda got, plain, exact: (got - exact).norm() < 0.005 * exact.norm()
    ),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds = range(parser.parse_args().seeds)
    methods = {"mathcheck": Case.check} | {
        name: lambda case, seed, rule=rule: all(rule(*each) for each in outputs(case, seed))
        for name, rule in RULES.items()
    }
    runs = {
        name: [run(method, case, seed) for seed in seeds for case in cases("low_precision")]
        for name, method in methods.items()
    }
    print_table(
        ["method", *COLUMNS[:4]], ([name, *scores(each)[:4]] for name, each in runs.items())
    )
    print_misses(runs["mathcheck"])
