"""What a solution would do at any sizes. The meta device takes no memory, and no kernel runs."""

from contextlib import suppress
from typing import Any, NamedTuple

import torch

from mathcheck.frameworks.triton.faults import DoesNotCompile
from mathcheck.properties import trees
from mathcheck.vetting.attempt import Attempt
from mathcheck.vetting.task import Task

_MOST_LAUNCHES = 2**10
"""A loop that launches more often than this has shown its kernels."""


class DryRun(NamedTuple):
    """It ends early where the code reads a value, and then knows only the kernels so far."""

    kernels: set[str]
    is_misshapen: bool
    """Its results have other shapes than the problem's."""
    fault: str | None
    """Why a kernel does not compile, as when its block is a whole row and that is too long."""


def dry_run(attempt: Attempt) -> DryRun:
    from mathcheck.frameworks.triton.interpreter import interpreting

    is_misshapen = False
    with (
        suppress(Exception),
        interpreting(compiling=True, host="meta", most_accesses=_MOST_LAUNCHES) as activity,
        torch.device("meta"),
        torch.no_grad(),
    ):
        task = Task.of(attempt.problem, attempt.sizes, attempt.dtype)
        fn, buffers = attempt.solution.instantiate(attempt.sizes)
        if task.in_eval_mode:
            fn.eval()
        empty = (torch.empty(each.shape, dtype=each.dtype) for each in buffers)
        shapes = _shapes(fn(*task.arguments(), *empty))
        is_misshapen = bool(shapes) and shapes != _shapes(task.definition(*task.arguments()))
    fault = str(activity.error) if isinstance(activity.error, DoesNotCompile) else None
    return DryRun(activity.kernels, is_misshapen, fault)


def _shapes(results: Any) -> list[tuple[int, ...]]:
    return [each.shape for each in trees.leaves(results).values() if torch.is_tensor(each)]
