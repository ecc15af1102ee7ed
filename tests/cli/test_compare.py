"""`compare` with real argument lists, from the command line to a reproducer that is pasted."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

KERNELS = """
import os
import mathcheck
from hypothesis import strategies

def product(a, b): return a.astype(np.float32) @ b.astype(np.float32)
def short_product(a, b): return product(a[:, :8], b[:8])
def half_product(a, b): return product(a, b).astype(np.float16)
def rounding_product(a, b): return product(a.astype(np.float16), b.astype(np.float16))
def plain_product(a, b): return a @ b

def plain_scale(x, *, gain): return x * gain
def scale(x, *, gain): return gain * x
def unscaled(x, *, gain): return x + 0

def plain_double(x): return 2 * x
def double(x, out): out[...] = x + x
def short_double(x, out): out[:, :8] = 2 * x[:, :8]

class Config:
    factor = 3.0

def plain_times(x, config): return x * config.factor
def times(x, config): return config.factor * x
def short_times(x, config): return np.where(np.arange(x.size) < 4, times(x, config), 0)
def dying_times(x, config): return os.abort() if x.size > 4 and config.factor else times(x, config)
def build(n=40): return np.random.randn(n).astype(np.float32), Config()
examples = [np.linspace(-1, 1, 9, dtype=np.float32), Config()]
drawn = strategies.integers(1, 30).map(build)
"""

TORCH = """
import os, torch
def plain(x, dtype): return 2 * x
def wrong(x, dtype): return x.to(dtype)
def dying(x, dtype): return os.abort() if x.to(dtype).numel() > 4 else x + x
def build(n=40): return torch.randn(n), torch.float32
"""

FLOAT8 = ["--input", "m k: float8_e4m3fn", "--input", "k n: float8_e4m3fn"]
MATRICES = ["--input", "m k: 1..2", "--input", "k n: 1..2"]
GAIN = ["--input", "m n", "--input", "gain=n"]
BUFFER = ["--input", "m n", "--input", "m n: out"]
SOURCES = ["build", "examples", "drawn"]


def compare(cli, function, definition, options, source=KERNELS):
    """The failures, once the status and the three reports agree on them."""
    reports = ["--json", "r.json", "--junit", "r.xml", "--html", "r.html"]
    specs = [f"k.py:{function}", f"k.py:{definition}"]
    result = cli("compare", *specs, *options, *reports, "--effort", "0.2", files={"k.py": source})
    assert result.exit_code in (0, 1), result.output
    (verdict,) = json.loads(Path("r.json").read_text())["verdicts"]
    assert result.exit_code == bool(verdict["failures"])
    assert f'failures="{result.exit_code}"' in Path("r.xml").read_text(encoding="utf-8")
    assert verdict["status"] in Path("r.html").read_text(encoding="utf-8")
    return verdict["failures"]


def pasted(failure):
    command = [sys.executable, "-c", failure["reproducer"]]
    return subprocess.run(command, capture_output=True, text=True, timeout=100)


@pytest.mark.parametrize(
    ("sound", "faulty", "definition", "options"),
    [
        ("product", "short_product", "plain_product", FLOAT8),
        ("scale", "unscaled", "plain_scale", GAIN),
        ("double", "short_double", "plain_double", BUFFER),
        *(("times", "short_times", "plain_times", ["--inputs", f"k.py:{n}"]) for n in SOURCES),
    ],
)
def test_argument_lists(cli, sound, faulty, definition, options):
    assert not compare(cli, sound, definition, options)
    failure, *_ = compare(cli, faulty, definition, options)
    assert "AssertionError: FAIL" in pasted(failure).stderr


@pytest.mark.parametrize(
    ("function", "option"), [("half_product", "--returns"), ("rounding_product", "--operands")]
)
def test_a_declared_precision(cli, function, option):
    assert compare(cli, function, "plain_product", MATRICES)
    assert not compare(cli, function, "plain_product", [*MATRICES, option, "float16"])


@pytest.mark.parametrize("source", SOURCES)
def test_a_crash_with_the_users_own_object_among_the_arguments(cli, source):
    (failure,) = compare(cli, "dying_times", "plain_times", ["--inputs", f"k.py:{source}"])
    assert "it crashed" in failure["detail"]
    assert source != "build" or failure["inputs"][0]["shape"][0] < 10
    assert pasted(failure).returncode == -signal.SIGABRT


@pytest.mark.parametrize(("function", "status"), [("wrong", 1), ("dying", -signal.SIGABRT)])
def test_a_builder_that_returns_a_torch_dtype(cli, function, status):
    pytest.importorskip("torch")
    failure, *_ = compare(cli, function, "plain", ["--inputs", "k.py:build"], TORCH)
    ran = pasted(failure)
    assert ran.returncode == status
    assert status != 1 or "AssertionError: FAIL" in ran.stderr
