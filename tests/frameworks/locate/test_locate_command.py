"""`mathcheck locate`: its two kinds of source, its exit status and its report files."""

import json
from pathlib import Path

import pytest

MODELS = """
import copy, torch
torch.manual_seed(0)
definition = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.GELU())
model, args = copy.deepcopy(definition).bfloat16(), (torch.randn(32, 64).bfloat16(),)

def faulty():
    wrong = copy.deepcopy(model)
    wrong[1].approximate = "tanh"
    return wrong, definition, args, {}
"""


def test_a_sound_model_exits_with_0(cli):
    result = cli("locate", "pair.py", "--gradients", files={"pair.py": MODELS})
    assert (result.exit_code, result.output[:4]) == (0, "PASS")


def test_a_fault_exits_with_1_and_is_in_every_report(cli):
    reports = ["--json", "r.json", "--junit", "r.xml", "--html", "r.html", "--save-inputs", "."]
    result = cli("locate", "two_models.py:faulty", *reports, files={"two_models.py": MODELS})
    assert result.exit_code == 1
    (failure,) = json.loads(Path("r.json").read_text())["verdicts"][0]["failures"]
    assert failure["module"] == "1"
    assert all(failure["law"] in Path(name).read_text() for name in ("r.xml", "r.html"))
    assert Path("inputs-1.pt").exists()
    with pytest.raises(AssertionError, match=failure["law"]):
        exec(failure["reproducer"], {})


def test_saved_inputs_get_their_folder_and_overwrite_nothing(cli):
    command = ["locate", "m.py:faulty", "--save-inputs", "new/deep"]
    cli(*command, files={"m.py": MODELS})
    (first := Path("new/deep/inputs-1.pt")).write_text("an earlier run's")
    assert "inputs-2.pt" in cli(*command).output
    assert first.read_text() == "an earlier run's"
    refusal = cli("locate", "m.py", "--save-inputs", "m.py/inputs")
    assert (refusal.exit_code, "cannot write to" in refusal.output) == (2, True)


@pytest.mark.parametrize(
    ("target", "source", "message"),
    [
        ("m.py", "model = defintion = 1", "does not define definition"),
        ("m.py", "model = definition = 1", "must be a torch.nn.Module"),
        ("m.py:build", "def build(): return 1", "returns (model, definition, args, kwargs)"),
        ("m.py:build", "def build(): 1 / 0", "raised ZeroDivisionError"),
        ("m.py", "import os; os._exit(3)", "while loading, it exited with status 3"),
        (
            "m.py",
            f"{MODELS}import os; model.forward = lambda x: os._exit(3)",
            "while running the model, it exited with status 3",
        ),
    ],
)
def test_what_cannot_be_checked_exits_with_2(cli, target, source, message):
    result = cli("locate", target, files={"m.py": source})
    assert result.exit_code == 2
    assert message in result.output
