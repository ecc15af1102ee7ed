"""Each function in a file is checked, or is listed with the reason why not."""

import json
from pathlib import Path

import pytest

WRONG = "def sigmoid(x): return x"
FALLBACK = "try:\n    from {} import expit as sigmoid\nexcept ImportError:\n    " + WRONG


def checked(cli, source, *options):
    source = f"def tanh(x): return np.tanh(x)\n{source}"
    result = cli(
        "check", "k.py", "--effort", "0.01", "--json", "r.json", *options, files={"k.py": source}
    )
    return result, json.loads(Path("r.json").read_text())


@pytest.mark.parametrize(
    "source",
    [
        FALLBACK.format("no_such_extension"),
        f"from scipy.special import expit as sigmoid\n{WRONG}",
        f"{WRONG}\ndef other():\n    from scipy.special import expit as sigmoid",
        f"@np.vectorize\n{WRONG}",
        "from string import *\nsigmoid = np.vectorize(abs)",
        "from string import *\nsigmoid = np.frompyfunc(abs, 1, 1)",
        "globals()['sigmoid'] = np.abs",
    ],
)
def test_a_function_is_found_however_it_is_defined(cli, source):
    _, report = checked(cli, source)
    statuses = {each["function"]: each["status"] for each in report["verdicts"]}
    assert statuses.keys() == {"tanh", "sigmoid"}
    assert statuses["sigmoid"] != "passed"


def test_what_is_left_out_reaches_every_report(cli):
    source = f"""
from scipy.special import softmax, gamma
{FALLBACK.format("scipy.special")}
def hard_sigmoid(x): return x
def kernel(x): return x
def _softplus(x): return x
def _helper(x): return x
def holds(f, x): return f(x) == f(x)
class _Ops:
    def gelu(self, x): return x
if __name__ == "__main__":
    def silu(x): return x
"""
    options = ["--law", "k.py:holds", "--junit", "r.xml", "--html", "r.html"]
    result, report = checked(cli, source, *options)
    assert result.exit_code == 0, result.output
    assert [each["function"] for each in report["verdicts"]] == ["tanh", "sigmoid"]
    reasons = dict(each.split(" in k.py: ") for each in report["left_out"])
    assert reasons == {
        "softmax": "imported from elsewhere",
        "another sigmoid": "not the definition that is in force after the import",
        "hard_sigmoid": "named in a way that may mean other things",
        "kernel": "not named after an op",
        "_softplus": "private",
        "_Ops.gelu": "inside a class",
        "silu": "no function once the file is imported",
    }
    for text in (result.output, Path("r.xml").read_text(), Path("r.html").read_text()):
        assert all(name in text and why in text for name, why in reasons.items())


def test_a_module_offers_what_it_loads_on_demand(cli):
    source = """
__all__ = ["tanh"]
def __getattr__(name): return getattr(np, name.replace("__", "?"))
"""
    result = cli("check", "lazy", "--effort", "0.01", files={"lazy.py": source})
    assert "PASS tanh" in result.output
