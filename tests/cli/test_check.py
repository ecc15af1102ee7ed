import json

import pytest

NAIVE = "def softmax(x): return np.exp(x) / np.sum(np.exp(x), axis=0)"
STABLE = "def softmax(x): e = np.exp(x - x.max(0)); return e / e.sum(0)"
ROWS = (
    "def softmax(x): e = np.exp(x - x.max(-1, keepdims=True)); return e / e.sum(-1, keepdims=True)"
)
WHOLE = "def softmax(x): e = np.exp(x - x.max()); return e / e.sum()"


def test_the_reference_passes_every_law(cli):
    from mathcheck.properties.ops import OPS

    files = {"reference.py": "raise SystemExit"}
    result = cli("check", "--effort", "0.5", "--json", "report.json", files=files)
    assert result.exit_code == 0, result.output
    with open("report.json") as file:
        verdicts = json.load(file)["verdicts"]
    for op in OPS.values():
        applied = {law for each in verdicts if each["op"] == op.name for law in each["laws"]}
        with_itself = {law.name for law in op.laws if law.ordinary or "_reference" in law.name}
        due = {law.name for law in op.laws if not law.note} - with_itself
        assert due - applied == {"ignores_unused_elements"}, op.name  # Only definitions have any.


@pytest.mark.parametrize(
    ("source", "options", "status", "shown"),
    [
        (NAIVE, [], 1, "x = [100]"),
        (STABLE, [], 0, "axis 0 (found)"),
        (WHOLE, [], 1, "mixes the samples"),
        (ROWS, ["--axis", "0"], 1, "It matches axis=-1"),
        (ROWS, ["--axis", "-1", "--dtype", "fp32,torch.float64"], 0, "2 passed"),
        (
            NAIVE,
            ["--values", "-20", "20", "--max-length", "batch=64", "--ranks", "1,2"],
            0,
            "outside Limits(",
        ),
        (NAIVE.replace("softmax", "f"), ["--as", "Softmax", "--lengths", "3,9"], 1, "f as softmax"),
    ],
)
def test_verdicts(cli, source, options, status, shown):
    result = cli("check", "my kernels.py", *options, files={"my kernels.py": source})
    assert result.exit_code == status, result.output
    assert shown in result.output


def test_scipy(cli):
    result = cli("check", *(f"scipy.special:{name}" for name in ("softmax", "expit", "logsumexp")))
    assert result.exit_code == 0, result.output
    assert "3 passed" in result.output


def test_a_file_of_several_functions_that_imports_its_neighbour(cli):
    source = """
from scipy.special import softmax
from reference import EPS
import functools
def fused_rms_norm(x): return x / np.sqrt((x * x).mean(-1, keepdims=True) + EPS)
def hard_sigmoid(x): return x
def _tanh(x): return x
class Tanh:
    def __call__(self, x): return np.tanh(x)
mean = functools.partial(np.mean, axis=-1)
"""
    files = {"src/kernels.py": source, "src/reference.py": "EPS = 1e-5"}
    result = cli("check", "src/kernels.py", "--option", "eps=1e-5", "--axis", "-1", files=files)
    assert result.exit_code == 0, result.output
    assert "3 passed" in result.output
    assert "may mean other things: hard_sigmoid" in result.output


def test_a_file_inside_a_package_with_a_gradient_and_a_law(cli):
    files = {
        "pkg/__init__.py": "",
        "pkg/base.py": "tanh = np.tanh",
        "pkg/ops.py": """
from .base import tanh
class Ops:
    f = staticmethod(tanh)
def grad(x, g): return g * (1 - tanh(x))
def is_small(f, x): return f(x) < 0.5
""",
    }
    options = ["--as", "tanh", "--grad", "pkg.ops:grad", "--law", "pkg/ops.py:is_small"]
    result = cli("check", "pkg/ops.py:Ops.f", *options, "--json", "r.json", files=files)
    assert result.exit_code == 1
    with open("r.json") as file:
        failures = json.load(file)["verdicts"][0]["failures"]
    assert {each["law"] for each in failures} == {"gradient_matches_reference", "is_small"}


def test_two_files_of_one_name_stay_apart(cli):
    result = cli("check", "a/k.py", "b/k.py", "-j", "1", files={"a/k.py": STABLE, "b/k.py": NAIVE})
    assert "PASS a/k.py:softmax" in result.output
    assert "FAIL b/k.py:softmax" in result.output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["kernel.py"], "Did you mean 'kernels.py'"),
        (["kernels.py:sofmax"], "Did you mean 'softmax'"),
        (["kernels.py", "--as", "sofmax"], "Did you mean 'softmax'"),
        (["kernels.py:f"], "Add --as OP"),
        (["kernels.py:np", "--as", "tanh"], "is no function"),
        (["kernels.py:C", "--as", "tanh"], "name an instance"),
        (["kernels.py:f", "--as", "tanh"], "it raised KeyError"),
        (["kernels.py:softmax", "--law", "kernels.py:f"], "raised in the law f"),
        (["kernels.py", "kernels.py", "--grad", "kernels.py:f"], "--grad goes with one function"),
        (["kernels.py", "--option", "eps=1"], "Unknown option 'eps'"),
        (["kernels.py", "--option", "eps"], "NAME=VALUE"),
        (["kernels.py", "--axis", "last"], "axis must be"),
        (["kernels.py", "--max-length", "1", "--max-length", "2"], "give it once"),
        (["kernels.py", "--multiple-of", "0"], "Bad limits"),
        (["kernels.py", "--timeout", "nan"], "above 0"),
        (["kernels.py", "--json", "missing/r.json"], "cannot write"),
        (["kernels.py", "--json", "r", "--html", "r"], "the same file"),
        (["--json", "kernels.py"], "would be overwritten"),
        (["scipy.special.softmax"], "Did you mean scipy.special:softmax"),
        (["broken.py"], "Cannot import broken.py: ModuleNotFoundError: No module named 'nowhere'"),
        (["exits.py"], "Cannot import exits.py: SystemExit"),
        (["parses.py"], "It reads the command line with argparse as it is imported"),
        (["work.ipynb"], "work.ipynb is a notebook"),
        (["notes/work.ipynb:tanh"], "notes/work.ipynb is a notebook"),
        (["exits_later.py"], "Your code raised SystemExit"),
        (["aborts.py"], "Cannot load the code: it crashed"),
        (["empty.py"], "No function in empty.py is named after an op"),
        (["nowhere:f", "--as", "tanh"], "No module named 'nowhere'"),
    ],
)
def test_what_cannot_be_checked_exits_2(cli, arguments, message):
    files = {
        "kernels.py": f"{STABLE}\ndef f(*args): raise KeyError\nclass C:\n    def "
        "__init__(self, n): pass",
        "broken.py": "import nowhere",
        "exits.py": "raise SystemExit(0)",
        "parses.py": "import argparse; p = argparse.ArgumentParser(); p.add_argument('--n', "
        "required=True); p.parse_args()",
        "exits_later.py": "class Tanh:\n    def __init__(self): raise SystemExit(0)",
        "aborts.py": "import os; os.abort()",
        "empty.py": "",
    }
    result = cli("check", *arguments, files=files)
    assert result.exit_code == 2
    assert message in result.output
