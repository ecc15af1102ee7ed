"""Functions that take their process down with them."""

import functools
import json
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

SOUND = "def softplus(x): return np.logaddexp(x, np.float32(0))"
QUICK = ["--effort", "0.1"]


@pytest.mark.parametrize(
    ("body", "detail", "is_minimised"),
    [
        ("import ctypes; ctypes.string_at(0)", "it crashed the process: Segmentation fault", True),
        (
            "import os; print('last words', flush=True); os.abort()",
            "after printing: last words",
            True,
        ),
        ("import os; os._exit(0)", "it exited with status 0", True),
        ("raise SystemExit(0)", "it raised SystemExit: 0", True),
        ("np.empty(2**50)", "MemoryError", True),
        ("print('x' * 2_000_000)", "it flooded its output", True),
        ("[print('x' * 9999) for _ in iter(int, 1)]", "it flooded its output", True),
        ("sum(iter(int, 1))", "it hung: a call took more than 4 s", False),
        ("held = np.ones(6 * 10**7); sum(iter(int, 1))", "it ran out of memory", False),
    ],
)
def test_a_death_is_a_failure_with_its_input_and_spares_the_others(
    cli, monkeypatch, body, detail, is_minimised
):
    monkeypatch.setattr("mathcheck.runner.deaths._MINIMISING_SECONDS", 120)  # For a busy machine.
    source = f"def tanh(x):\n    if (x > 50).any():\n        {body}\n    return np.tanh(x)\n{SOUND}"
    limits = ["--timeout", "4" if "hung" in detail else "60", "--max-memory", "0.4", "--jobs", "1"]
    result = cli("check", "k.py", *limits, *QUICK, "--json", "r.json", files={"k.py": source})
    assert result.exit_code == 1
    assert len(result.output) < 3000
    dead, alive = json.loads(Path("r.json").read_text())["verdicts"]
    assert alive["status"] == "passed"
    (failure,) = dead["failures"]
    assert detail in failure["detail"]
    values = failure["inputs"][0]["values"]
    assert max(values) > 50
    assert (len(values) == 1) == is_minimised


def test_the_users_folder_shadows_nothing(tmp_path):
    for name, source in {"k.py": f"import numpy as np\n{SOUND}", "hypothesis.py": ""}.items():
        (tmp_path / name).write_text(source)
    command = [Path(sys.executable).with_name("mathcheck"), "check", "k.py", "--effort", "0.3"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0


def test_a_crash_in_the_backward_pass(cli):
    source = "import os\ndef tanh(x): return np.tanh(x)\ndef grad(x, g): os.abort()"
    result = cli("check", "k.py:tanh", "--grad", "k.py:grad", files={"k.py": source})
    assert "gradient_runs" in result.output
    assert "cotangent = " in result.output


def test_a_function_that_prints_a_little_passes_quietly(cli):
    result = cli(
        "check", "k.py", files={"k.py": "def tanh(x): print('chatter' * 2000); return np.tanh(x)"}
    )
    assert result.exit_code == 0
    assert "chatter" not in result.output


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_reports_what_finished_and_leaves_no_process(tmp_path, stop):
    fifo = tmp_path / "started"
    subprocess.run(["mkfifo", fifo], check=True)
    hangs = f"""
def tanh(x):
    import subprocess, time
    subprocess.Popen(["sleep", "600"])
    open({str(fifo)!r}, "w").close()
    time.sleep(600)
"""
    (tmp_path / "k.py").write_text(f"import numpy as np\n{SOUND}\n{hangs}")
    command = [sys.executable, "-m", "mathcheck", "check", "k.py", "-j", "1", "--json", "r.json"]
    command += ["--junit", "r.xml", *QUICK]
    # A shell's background job inherits a SIGINT that is ignored.
    heeding = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, preexec_fn=heeding
    ) as run:
        fifo.read_text()
        children = psutil.Process(run.pid).children(recursive=True)
        run.send_signal(stop)
        output = run.communicate(timeout=20)[0]
    assert run.returncode == 130
    assert "PASS softplus" in output
    assert "Interrupted after 1 of 2 checks" in output
    assert json.loads((tmp_path / "r.json").read_text())["interrupted"]
    assert 'errors="1"' in (tmp_path / "r.xml").read_text()
    alive = psutil.wait_procs(children, timeout=3)[1]
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in alive)


@pytest.mark.parametrize(
    ("fatal", "kind", "held"),
    [
        ("x.max() > 1e6", "overflow", "values from"),
        ("np.isnan(x).any()", "nan", "1 NaN among them"),
        pytest.param(
            "x.strides[0] * len(x) > 2**31",
            "overflow",
            "past an offset of 2³¹",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="needs a sparse mapping"),
        ),
    ],
)
def test_a_crash_on_input_that_users_do_not_bring_is_a_note(cli, fatal, kind, held):
    files = {"k.py": f"import os\ndef tanh(x): return os.abort() if {fatal} else np.tanh(x)"}
    assert cli("check", "k.py", "--json", "r.json", files=files).exit_code == 0
    (note,) = json.loads(Path("r.json").read_text())["verdicts"][0]["notes"]
    assert note.startswith(f"{kind}: ")
    assert held in note
    assert "it crashed the process" in note
    assert cli("check", "k.py", "--strict").exit_code == 1


@pytest.mark.parametrize(
    ("death", "detail"), [("os.abort()", "it crashed"), ("time.sleep(600)", "it hung")]
)
def test_a_death_that_needs_a_layout_hides_no_other_fault(cli, death, detail):
    source = f"""
import os, time
def tanh(x):
    if not x.flags.c_contiguous:
        {death}
    return np.where(x.size > 1000, 0, np.tanh(x))
"""
    cli("check", "k.py", "--timeout", "2", *QUICK, "--json", "r.json", files={"k.py": source})
    (verdict,) = json.loads(Path("r.json").read_text())["verdicts"]
    died, wrong = verdict["failures"]
    assert detail in died["detail"]
    assert died["inputs"][0]["layout"] != "contiguous"
    assert wrong["law"] == "matches_reference"
    assert {"runs", "matches_reference"} <= set(verdict["broken"])


def test_an_interrupt_during_the_import_replaces_an_earlier_green_report(tmp_path):
    subprocess.run(["mkfifo", tmp_path / "started"], check=True)
    (tmp_path / "k.py").write_text("import time; open('started', 'w').close(); time.sleep(600)")
    (tmp_path / "r.xml").write_text("green")
    command = [sys.executable, "-m", "mathcheck", "check", "k.py", "--junit", "r.xml"]
    with subprocess.Popen(command, cwd=tmp_path) as run:
        (tmp_path / "started").read_text()
        run.terminate()
    assert run.returncode == 130
    assert 'errors="1"' in (tmp_path / "r.xml").read_text()


def test_a_definition_that_hangs_is_no_failure_of_the_function(cli, monkeypatch):
    monkeypatch.setattr("mathcheck.runner.workers._BETWEEN_CALLS", 1)
    source = f"{SOUND}\ndef plain(x):\n    while np.abs(x).max() > 50: pass\n    return np.tanh(x)"
    given = ["k.py:tanh", "k.py:plain", "--input", "n", "--timeout", "2"]
    result = cli("compare", *given, files={"k.py": f"{source}\ntanh = np.tanh"})
    assert result.exit_code == 2
    assert "perhaps in your definition" in " ".join(result.output.split())
