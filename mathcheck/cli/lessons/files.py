"""The JSON file that the trainer writes."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mathcheck.cli.common import write_file

if TYPE_CHECKING:
    from mathcheck.lessons.trainer import Runs


def write_runs(path: Path, all_runs: Sequence["Runs"]) -> None:
    records = [
        {**vars(runs.variant), "seed": seed, "accuracy": accuracy}
        for runs in all_runs
        for seed, accuracy in enumerate(runs.accuracy.tolist())
    ]
    write_file(path, json.dumps({"runs": records}).encode() + b"\n")
