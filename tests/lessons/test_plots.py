import sys

import numpy as np
import pytest

from mathcheck.lessons.drift import drift
from mathcheck.lessons.plots import plot_drift, plot_training
from mathcheck.lessons.setting import Variant
from mathcheck.lessons.trainer import Runs


@pytest.mark.parametrize(
    ("command", "labels"),
    [
        ("drift --count 100", ["Adding 1e-06 to 1e+09 in float64", "compensated: "]),
        ("drift --count 100 --start 0 --step 1", ["naive: 100.0"]),
        ("plot", ["Sigmoid and tanh", "score 0.2", "learns to output 1", "quadratic from 0.98"]),
        ("train --epochs 1 --seeds 1", ["double_softmax, rate 0.2", "threshold 0.909"]),
        ("train --epochs 1 --seeds 1 --batch-size 999 --study", ["σ = 3, at the best rates"]),
    ],
)
def test_each_command_draws_its_result(run, tmp_path, command, labels):
    run(*command.split(), "--plot", tmp_path / "picture.svg")
    picture = (tmp_path / "picture.svg").read_text(encoding="utf-8")
    assert [label for label in labels if label not in picture] == []


def test_the_suffix_chooses_the_format(run, tmp_path):
    run("plot", "softmax", "--plot", tmp_path / "picture.PNG")
    assert (tmp_path / "picture.PNG").read_bytes().startswith(b"\x89PNG")
    assert "must end in one of .png" in run("plot", "--plot", tmp_path / "picture", status=2)


def test_the_lines_are_the_results():
    accuracy = np.array([[0.25, 0.5], [0.75, 1.0]])
    figure = plot_training([Runs(Variant("quadratic", 1, 0), accuracy, 0 * accuracy)], 0.9, "")
    assert figure.axes[0].lines[0].get_xydata().tolist() == [[0, 0.5], [1, 0.75]]
    result = drift(count=10)
    last = plot_drift([result]).axes[0].lines[0].get_xydata()[-1]
    assert last.tolist() == [10, abs(result.result.error("naive"))]


@pytest.mark.parametrize("command", ["drift", "plot", "train"])
def test_without_matplotlib_a_plot_is_refused_before_the_run(run, tmp_path, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    output = run(command, "--plot", tmp_path / "picture.png", status=2)
    assert output == "Error: --plot needs matplotlib: pip install matplotlib"
