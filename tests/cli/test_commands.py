from pathlib import Path

import pytest

from mathcheck.properties.ops import OPS
from mathcheck.runner.jobs import verdict_on

FUSED = """
def plain(x, w): return np.tanh(x) * w
def fused(x, w): return w * np.tanh(x)
def clipped(x, w): return w * x.clip(-1, 1)
"""


@pytest.mark.parametrize(("name", "status"), [("fused", 0), ("clipped", 1)])
def test_compare_writes_every_report(cli, name, status):
    reports = ["--json", "r.json", "--junit", "r.xml", "--html", "r.html"]
    result = cli(
        "compare",
        f"k.py:{name}",
        "k.py:plain",
        "--input",
        "rows n",
        "--input",
        "n",
        *reports,
        files={"k.py": FUSED},
    )
    assert result.exit_code == status
    assert f"{name} as plain" in result.output
    assert all(name in Path(path).read_text(encoding="utf-8") for path in reports[1::2])


def test_ops_lists_each_formula_and_law(cli):
    output = cli("ops").output
    for op in OPS.values():
        assert op.formula in output
        assert all(law.statement in output for law in op.laws)
    assert "exp_sums_to_one" not in cli("ops", "Softmax").output
    assert cli("ops", "sofmax").exit_code == 2


SWEPT = """
def tanh(x): return np.tanh(x)
def clipped(x): return np.tanh(x.clip(-1, 1))
def huge(x): return np.where(x < 2e4, np.tanh(x), np.nan)
def raises(x): assert x.size < 1000; return x
def exits(x): import os; return x if x.size < 1000 else os._exit(3)
"""


@pytest.mark.parametrize(
    ("arguments", "status", "shown"),
    [
        (["k.py", "--plot", "errors.png"], 0, "all 63,488 finite values"),
        (["k.py:clipped", "--dtype", "bf16"], 1, "outside the bound"),
        (["k.py:huge", "--plot", "errors.png"], 0, "from |x| = 20000"),
        (["k.py:huge", "--strict"], 1, "from |x| = 20000"),
        (["k.py:raises"], 1, "it raised AssertionError"),
        (["k.py:exits"], 1, "exited with status 3"),
        (["k.py:tanh", "--dtype", "float64"], 2, "limit"),
    ],
)
def test_sweep(cli, arguments, status, shown):
    result = cli("sweep", *arguments, "--as", "tanh", files={"k.py": SWEPT})
    assert result.exit_code == status, result.output
    assert shown in result.output
    assert Path("errors.png").exists() == ("--plot" in arguments)


def test_audit_prints_a_table_of_op_against_library(cli):
    libraries = ["--library", "numpy", "--library", "scipy"]
    result = cli("audit", *libraries, "--op", "sum", "--op", "sigmoid", "--dtype", "fp16,fp32")
    assert result.exit_code == 1
    rows = [line.split()[:2] for line in result.output.splitlines()]
    start = rows.index(["sum"])
    assert rows[start - 1 : start + 5] == [
        ["numpy", "scipy"],
        ["sum"],
        ["float16", "FAIL"],
        ["float32", "ok"],
        ["sigmoid"],
        ["float16", "ok"],
    ]


@pytest.mark.parametrize(
    "arguments", [["--library", "nunpy"], ["--library", "numpy", "--op", "gelu"]]
)
def test_audit_with_nothing_to_check(cli, arguments):
    result = cli("audit", *arguments)
    assert result.exit_code == 2
    assert "numpy" in result.output


@pytest.mark.parametrize(("dtypes", "status"), [("fp32,fp16", 0), ("fp16", 2)])
def test_audit_lists_a_refused_dtype_but_must_check_something(cli, monkeypatch, dtypes, status):
    def refusing_float16(worker, job):
        return job.unchecked("float16 (no)") if job.dtype == "float16" else verdict_on(worker, job)

    monkeypatch.setattr("mathcheck.runner.jobs.verdict_on", refusing_float16)
    chosen = ["--library", "numpy", "--op", "tanh", "--dtype", dtypes]
    result = cli("audit", *chosen, "--effort", "0.01", "--junit", "r.xml")
    assert result.exit_code == status
    assert ["float16", "–"] in [line.split() for line in result.output.splitlines()]
    assert ("<error" in Path("r.xml").read_text(encoding="utf-8")) == bool(status)
