"""Each example, run as a script."""

import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("script", "verdicts", "has_gradients"),
    [
        ("torch_backward.py", 2, True),
        ("jax_function.py", 1, True),
        ("onnx_session.py", 1, False),
        ("float8_matmul.py", 1, True),
        ("fused_adam.py", 1, False),
        ("paged_attention.py", 1, True),
        ("triton_softmax.py", 1, False),
    ],
)
def test_example_passes(script, verdicts, has_gradients, capsys, monkeypatch):
    if script.startswith("triton"):
        pytest.importorskip("triton", minversion="3.8")
    path = EXAMPLES / script
    monkeypatch.setattr(sys, "path", [str(path.parent), *sys.path])
    runpy.run_path(str(path), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed.count("PASS") == verdicts
    assert ("not checked gradients" not in printed) == has_gradients
