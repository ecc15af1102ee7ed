"""Print the accuracy table of docs/reference.md: the worst error of every op against mpmath."""

import argparse

import numpy as np
from oracle_support import print_table

# isort: split
from oracle_cases import OPS, cases
from oracle_errors import gradient_error, value_error

SHAPES = [(1, 4), (2, 8), (3, 8), (10, 4), (150, 1)]


def measure(op: str, rounds: int, seed: int) -> tuple[str, ...]:
    rng = np.random.default_rng(seed)
    values = [
        value_error(op, args, options)
        for shape in SHAPES * rounds
        # Attention ignores the regime, and its cost grows with the square of the length.
        if op != "attention" or shape[0] <= 10
        for _, args, options in cases(op, rng, shape)
    ]
    gradients = [
        gradient_error(op, args, options, rng)
        for _ in range(rounds)
        for _, args, options in cases(op, rng, (3, 2), ordinary=True)
    ]
    return f"`{op}`", f"{max(values):.2f}", f"{max(gradients):.2f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", default=OPS)
    parser.add_argument("--rounds", type=int, default=10, help="passes over every regime and shape")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    print_table(
        ["op", "value", "gradient"], (measure(op, given.rounds, given.seed) for op in given.ops)
    )
