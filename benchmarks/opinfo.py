"""Look for false alarms in code that was written elsewhere: PyTorch's own ops.

Each op of PyTorch's OpInfo suite is compared with itself in float64, and with its decomposition in
`torch._decomp` if it has one, on the largest of its first sample inputs. Every failure is printed,
since each is either a false alarm or a fault in PyTorch. It needs the package `expecttest`.
"""

import argparse
import time
import warnings
from collections import Counter

import torch
from oracle_support import print_table
from torch._decomp import decomposition_table
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode

import mathcheck

SAMPLES, LARGEST = 8, 20_000
# These read uninitialised or neighbouring memory, or draw random numbers, as their docs say.
NO_ANSWER = (
    "empty",
    "as_strided",
    "resize",
    "rand",
    "dropout",
    "jiterator",
    "cauchy",
    "exponential",
    "geometric",
    "uniform",
    "bernoulli",
    "multinomial",
    "rrelu",
)
RANDOM = ("normal", "log_normal")


class Decomposing(TorchDispatchMode):
    used = False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func in decomposition_table and not func.is_view and not func._schema.is_mutable:
            result = decomposition_table[func](*args, **(kwargs or {}))
            if result is not NotImplemented:
                self.used = True
                return result
        return func(*args, **(kwargs or {}))


def sample_of(op, dtype):
    torch.manual_seed(0)
    samples = [
        each for each, _ in zip(op.sample_inputs("cpu", dtype), range(SAMPLES), strict=False)
    ]
    sized = [
        each for each in samples if torch.is_tensor(each.input) and each.input.numel() < LARGEST
    ]
    return max(sized, key=lambda each: each.input.numel(), default=None)


def verdicts(op, dtype, effort):
    """Against itself, and against its decomposition."""
    if (sample := sample_of(op, dtype)) is None:
        return

    def itself(args, keywords):
        return op(*args, **keywords)

    def decomposed(args, keywords):
        with mode:
            return op(*args, **keywords)

    def inputs():
        return (sample.input, *sample.args), sample.kwargs

    mode = Decomposing()
    for name, definition in (("itself", itself), ("its decomposition", decomposed)):
        try:
            definition(*inputs())
        except Exception:
            continue
        if definition is itself or mode.used:
            gradients = op.supports_autograd and definition is itself
            try:
                yield (
                    name,
                    mathcheck.compare(
                        itself, definition, inputs, None, "torch", gradients, effort=effort
                    ),
                )
            except mathcheck.CannotCheck as error:
                yield name, error


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these ops")
    parser.add_argument("--dtypes", nargs="+", default=["float32", "bfloat16"])
    parser.add_argument("--effort", type=float, default=0.3)
    warnings.simplefilter("ignore")
    given, counts = parser.parse_args(), {}
    for op in op_db:
        wanted = op.full_name in given.names or not (
            given.names or op.name in RANDOM or any(map(op.name.count, NO_ANSWER))
        )
        for dtype in (
            each
            for each in given.dtypes
            if wanted and op.supports_dtype(getattr(torch, each), "cpu")
        ):
            start = time.process_time()
            for against, report in verdicts(op, getattr(torch, dtype), given.effort):
                status = (
                    "could not check"
                    if isinstance(report, Exception)
                    else report.verdicts[0].status
                )
                counts.setdefault((dtype, against), Counter())[status] += 1
                if status != "passed":
                    said = (
                        report
                        if isinstance(report, Exception) or given.names
                        else report.failures[0]
                    )
                    words = f"{said.law}: {said.detail}" if hasattr(said, "law") else said
                    print(
                        f"{op.full_name}, {dtype}, {against}, {status}, "
                        f"{time.process_time() - start:.1f} s: {words}",
                        flush=True,
                    )
    columns = ["passed", "failed", "could not check"]
    print_table(
        ["dtype", "against", *columns],
        ([*key, *(each[name] for name in columns)] for key, each in counts.items()),
    )
