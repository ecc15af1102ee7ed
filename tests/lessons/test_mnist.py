"""The tutorial's experiment on the real MNIST, where the data is at hand."""

import os
from pathlib import Path

import numpy as np
import pytest

from mathcheck.lessons.datasets import read_folder
from mathcheck.lessons.setting import Setting
from mathcheck.lessons.trainer import train
from mathcheck.lessons.verdicts import Standing, verdicts

FOLDER = os.environ.get("MATHCHECK_MNIST")


@pytest.mark.skipif(
    not FOLDER,
    reason="MNIST is not in the repository: set MATHCHECK_MNIST to a folder of its IDX files, "
    "with tutorial-accuracy.csv beside that folder",
)
def test_the_default_run_follows_the_tutorial_and_cross_entropy_beats_it():
    folder = Path(FOLDER).resolve()
    tutorial = np.genfromtxt(folder.parent / "tutorial-accuracy.csv", delimiter=",", names=True)
    data, setting = read_folder(folder), Setting()
    assert (len(data.training), len(data.held_out), len(data.test)) == (55_000, 5_000, 10_000)

    all_runs = train(data, setting)
    for runs in all_runs[:2]:
        assert np.abs(runs.accuracy - tutorial[runs.variant.cost])[:, 1:].max() <= 0.004
    epochs = [Standing.of(runs, setting.threshold).epoch.median for runs in all_runs]
    assert epochs == pytest.approx([6, 2, 0], abs=1)
    for verdict in verdicts(all_runs, setting.threshold):
        assert verdict.leader.cost == "cross_entropy"
        assert verdict.learns_faster
