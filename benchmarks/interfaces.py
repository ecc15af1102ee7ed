"""Time each command and public function on a usual input and on one about ten times the size.

Each row is a new process. Memory is the peak of the resident sizes summed over its process tree,
so pages that workers share count once for each. A Python function is timed on its second call,
which leaves out the imports. Set OMP_NUM_THREADS=1.
"""

import argparse
import contextlib
import sys
import tempfile
import time
from pathlib import Path

import psutil
from oracle_support import print_table

KERNELS = str(Path(__file__).with_name("interface_kernels.py"))
SOFTMAX, TANH, NAIVE = (f"{KERNELS}:{name}" for name in ("softmax", "tanh", "overflowing"))
COMPARE = ["compare", f"{KERNELS}:cosine_fused", f"{KERNELS}:cosine", *["--input", "rows n"] * 2]
EFFORT = ["--effort", "10"]

# The arguments, and the exit status that they must give.
COMMANDS = {
    "`ops`": (["ops"], 0),
    "`check`, one function that passes": (["check", SOFTMAX], 0),
    "`check`, one that fails": (["check", NAIVE, "--as", "softmax"], 1),
    "`check`, a file of ten": (["check", KERNELS], 0),
    "`check --effort 10`": (["check", SOFTMAX, *EFFORT], 0),
    "`compare`": (COMPARE, 0),
    "`compare --effort 10`": ([*COMPARE, *EFFORT], 0),
    "`sweep`, float16": (["sweep", TANH], 0),
}
FLOAT32_SWEEP = {"`sweep`, float32": (["sweep", TANH, "--dtype", "float32"], 0)}

COMPARING = "assert compare(cosine_fused, cosine, ['rows n'] * 2, effort={})"
MATCHING = "assert_matches(y, 'softmax', x, axis=-1)"
# The statement, and the rows of the array x that it may use.
CALLS = {
    "`check`": ("assert check(softmax, 'softmax')", 0),
    "`check`, failing": ("assert not check(overflowing, 'softmax')", 0),
    "`check`, `effort=10`": ("assert check(softmax, 'softmax', effort=10)", 0),
    "`compare`": (COMPARING.format(1), 0),
    "`compare`, `effort=10`": (COMPARING.format(10), 0),
    **{f"`assert_matches`, {rows:,} × 1,000": (MATCHING, rows) for rows in (10, 1000, 10_000)},
    "`sweep`, float16": ("sweep(tanh, 'tanh')", 0),
}
PROGRAM = """
import time
import numpy as np
from interface_kernels import *
from mathcheck import assert_matches, check, compare, sweep
x = np.random.default_rng(0).standard_normal(({rows}, 1000), np.float32)
y = softmax(x)
for _ in range(2):
    wall, cpu = time.perf_counter(), time.process_time()
    {call}
print(time.perf_counter() - wall, time.process_time() - cpu)
"""


def watch(process, cpu):
    """The bytes that a process tree holds now. Each member's CPU time goes into `cpu`."""
    held = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            held += member.memory_info().rss
            cpu[member.pid] = sum(member.cpu_times()[:2])
    return held


def run(arguments, status=0):
    """Run Python: its output, wall and CPU seconds, and peak bytes, sampled every 20 ms."""
    peak, cpu, start = 0, {}, time.perf_counter()
    with tempfile.TemporaryFile("w+", encoding="utf-8") as file:
        process = psutil.Popen(
            [sys.executable, *arguments], stdout=file, stderr=file, cwd=Path(KERNELS).parent
        )
        while process.poll() is None:
            peak = max(peak, watch(process, cpu))
            time.sleep(0.02)
        wall = time.perf_counter() - start
        file.seek(0)
        output = file.read()
    if process.returncode != status:
        sys.exit(f"{arguments} gave status {process.returncode}, not {status}:\n{output}")
    return output, wall, sum(cpu.values()), peak


def cells(wall, cpu, peak):
    return f"{wall:.3f}", f"{cpu:.3f}", f"{peak / 1e6:.0f}"


def command(arguments, status):
    return cells(*run(["-m", "mathcheck", *arguments], status)[1:])


def function(call, rows):
    output, *_, peak = run(["-c", PROGRAM.format(call=call, rows=rows)])
    return cells(*map(float, output.split()[-2:]), peak)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--float32", action="store_true", help="also sweep float32, for minutes")
    commands = COMMANDS | (FLOAT32_SWEEP if parser.parse_args().float32 else {})
    columns = ["wall, s", "CPU, s", "peak, MB"]
    print_table(
        ["command, from process start", *columns],
        ([name, *command(*given)] for name, given in commands.items()),
    )
    print_table(
        ["Python function", *columns],
        ([name, *function(*given)] for name, given in CALLS.items()),
    )
