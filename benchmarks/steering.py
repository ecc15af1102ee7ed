"""What Hypothesis adds to the fixed probes, and what steering it with `target` adds to that.

Each function is wrong only in a random corner: a band of lengths crossed with a band of
values. Rounding in it grows as the corner comes near, as it does in a kernel with a weak spot.
"""

import argparse
import contextlib
from unittest import mock

import numpy as np
from oracle_support import print_table

import mathcheck
from mathcheck.properties.inputs import draws


def weak_spot(length, size):
    def softplus(x):
        wide = x.astype(float)
        peak = np.abs(wide, where=np.abs(wide) < 1e5, out=np.zeros_like(wide)).max() + 1e-9
        distance = np.hypot(np.log2(x.shape[-1] / length) / 0.5, np.log2(peak / size))
        # The bound allows 32 eps. Small values stay right, or the law of bias would see it
        # anywhere.
        error = 2.0**-23 * 64 / (1 + distance) * (wide > 30)
        return (np.logaddexp(0, wide) * (1 + error)).astype(x.dtype)

    return softplus


def without(what):
    steered = draws.steered
    replacements = {
        "Hypothesis": lambda *args: iter(()),
        "`target`": lambda strategy, count, seed, score: steered(strategy, count, seed),
    }
    return (
        mock.patch.object(draws, "steered", replacements[what])
        if what
        else contextlib.nullcontext()
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--functions", type=int, default=20)
    parser.add_argument("--efforts", type=int, nargs="+", default=[1, 5])
    given, rng = parser.parse_args(), np.random.default_rng(0)
    corners = [(2 ** rng.uniform(3, 10), 2 ** rng.uniform(6, 13)) for _ in range(given.functions)]
    limits, rows = mathcheck.Limits(ranks=[2], max_length={"length": 2048, "batch": 64}), []
    for effort in given.efforts:
        rows.append([effort])
        for what in ("Hypothesis", "`target`", None):
            with without(what):
                reports = (
                    mathcheck.check(weak_spot(*each), "softplus", effort=effort, limits=limits)
                    for each in corners
                )
                rows[-1].append(f"{sum(not report.ok for report in reports)} of {len(corners)}")
    print_table(["effort", "probes alone", "with Hypothesis", "and with `target`"], rows)
