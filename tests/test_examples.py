"""The example that needs no framework. tests/frameworks runs the others."""

import runpy
import shutil
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler, cc")
def test_c_function(capsys):
    runpy.run_path(str(EXAMPLES / "c_function.py"), run_name="__main__")
    assert "PASS softmax, float32" in capsys.readouterr().out
