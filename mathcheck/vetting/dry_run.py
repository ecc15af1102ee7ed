"""What a solution would do at any sizes. The meta device takes no memory, and no kernel runs."""

from typing import Any, NamedTuple

import torch

from mathcheck.errors import located
from mathcheck.frameworks.triton.activity import Activity
from mathcheck.frameworks.triton.faults import DoesNotCompile, TooSlow
from mathcheck.properties import trees
from mathcheck.vetting.attempt import Attempt
from mathcheck.vetting.task import Task

_MOST_LAUNCHES = 2**10
"""A loop that launches more often than this has shown its kernels."""


class DryRun(NamedTuple):
    kernels: set[str]
    is_misshapen: bool
    """Its results have other shapes than the problem's."""
    fault: str | None
    """Why a kernel does not compile, as when its block is a whole row and that is too long."""
    stopped: str | None
    """Where it ended early, as when the code reads a value. It knows only the kernels so far."""


def dry_run(attempt: Attempt) -> DryRun:
    from mathcheck.frameworks.triton.interpreter import interpreting

    activity, is_misshapen, fault, stopped = Activity(), False, None, None
    try:
        with (
            interpreting(compiling=True, host="meta", most_accesses=_MOST_LAUNCHES) as activity,
            torch.device("meta"),
            torch.no_grad(),
        ):
            is_misshapen = _is_misshapen(attempt)
    except DoesNotCompile as error:
        fault = str(error)
    except TooSlow:
        pass  # It has shown its kernels.
    except Exception as error:
        stopped = f"a step that cannot run without values ({located(error)})"
    return DryRun(activity.kernels, is_misshapen, fault, stopped)


def _is_misshapen(attempt: Attempt) -> bool:
    task = Task.of(attempt.problem, attempt.sizes, attempt.dtype)
    fn, buffers = attempt.solution.instantiate(attempt.sizes)
    if task.in_eval_mode:
        fn.eval()
    empty = (torch.empty(each.shape, dtype=each.dtype) for each in buffers)
    shapes = _shapes(fn(*task.arguments(), *empty))
    return bool(shapes) and shapes != _shapes(task.definition(*task.arguments()))


def _shapes(results: Any) -> list[tuple[int, ...]]:
    return [each.shape for each in trees.leaves(results).values() if torch.is_tensor(each)]
