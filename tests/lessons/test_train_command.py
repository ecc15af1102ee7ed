import json

import pytest

from mathcheck.lessons.datasets import read_folder
from mathcheck.lessons.setting import Setting
from mathcheck.lessons.trainer import train


def test_with_no_data_it_says_that_this_is_not_mnist_and_tells_of_the_bug(run):
    output = run("train", "--epochs", 2, "--seeds", 2)
    assert "not MNIST" in output
    assert "applies softmax again" in output
    assert "Verdict: cross_entropy learns faster than quadratic: it reaches 0.909 at" in output
    assert "against never." in output


def test_the_verdict_follows_the_numbers(run, folder):
    both = ["--data", folder, "--cost", "quadratic", "--cost", "binary_cross_entropy"]
    output = run("train", *both, "--threshold", 0, "--seeds", 1)
    assert "is clearly first to 0" in output
    assert "a lead may be luck" in output
    assert "bug" not in output
    output = run("train", "--threshold", 1, "--epochs", 1)
    assert "nor quadratic reaches 1 with every seed, but cross_entropy ends higher" in output


def test_json_holds_each_seeds_accuracy(run, folder, tmp_path):
    path = tmp_path / "runs.json"
    options = ["--epochs", 3, "--seeds", 2, "--init-scale", 1, "--learning-rate", 0.5]
    run("train", "--data", folder, "--json", path, *options)
    setting = Setting(epochs=3, seeds=2, init_scale=1, learning_rate=0.5)
    expected = [
        {"cost": cost, "learning_rate": 0.5, "init_scale": 1, "seed": seed, "accuracy": accuracy}
        for cost, runs in zip(setting.costs, train(read_folder(folder), setting), strict=True)
        for seed, accuracy in enumerate(runs.accuracy.tolist())
    ]
    assert json.loads(path.read_text()) == {"runs": expected}


def test_the_study_adds_other_rates_and_a_saturated_start(run, folder, tmp_path):
    path = tmp_path / "runs.json"
    output = run("train", "--data", folder, "--study", "--epochs", 2, "--json", path)
    assert "At one learning rate" in output
    assert "From zero weights, each cost at its best rate" in output
    assert "From weights of σ = 3, each cost at its best rate" in output
    assert "at the edge of those tried" in output
    records = json.loads(path.read_text())["runs"]
    rates = sorted({record["learning_rate"] for record in records})
    assert rates == [0.0125, 0.05, 0.2, 0.8, 3.2, 12.8, 51.2, 204.8]
    assert {record["init_scale"] for record in records} == {0, 3}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--seeds 0", "seeds must be between 1 and 1,000, not 0"),
        ("--epochs 1000000000", "epochs must be between 1 and 10,000"),
        ("--batch-size 0", "batch size must be between"),
        ("--learning-rate nan", "learning rate must be between"),
        ("--init-scale -1", "init scale must be between"),
        ("--threshold 90.9", "threshold must be between 0 and 1, not 90.9"),
        ("--data absent", "cannot read the folder absent"),
        ("--mirror anywhere", "--mirror goes with --data mnist"),
        ("--json absent/runs.json", "cannot write"),
    ],
)
def test_a_bad_option_is_refused_before_the_run(run, options, cause):
    output = run("train", *options.split(), status=2)
    assert cause in output
    assert "Batches of" not in output
