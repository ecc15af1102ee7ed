"""The solution's side of a comparison. It runs in a worker."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from mathcheck import frameworks
from mathcheck.engine.results import Verdict
from mathcheck.engine.target import Target
from mathcheck.engine.verdict import judge_input
from mathcheck.errors import CannotCheck, describe
from mathcheck.frameworks.state import isolated
from mathcheck.frameworks.triton.detection import reaches_triton
from mathcheck.frameworks.triton.faults import OutOfBounds
from mathcheck.properties import trees
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.forms import HELD
from mathcheck.properties.inputs.layouts import LAYOUTS
from mathcheck.properties.inputs.recipes import Recipe
from mathcheck.properties.laws import memory, universal
from mathcheck.properties.laws.universal import runs
from mathcheck.properties.precision import Array, is_real
from mathcheck.runner.deaths import with_failure
from mathcheck.runner.workers import watched
from mathcheck.vetting import fairness
from mathcheck.vetting.attempt import Attempt, Result, running_on
from mathcheck.vetting.referee import Referee, Remote, held_by
from mathcheck.vetting.task import Task

_SLIPS = (NameError, AttributeError, TypeError)

_ON_ONE_INPUT = (
    runs,
    universal.has_right_shape,
    universal.leaves_inputs_unchanged,
    memory.writes_only_inside_its_arrays,
    memory.ignores_uninitialised_memory,
    universal.is_finite,
    universal.matches_reference,
    universal.gradient_runs,
    universal.gradient_is_finite,
    universal.gradient_matches_reference,
)
"""The other laws take more calls, and seldom depend on a size, layout or dtype."""

_LARGE_EFFORT = 0.3
"""The share of the effort that a large problem gets: the least that leaves no other law out."""

_TOO_SENSITIVE = "anything: the problem is so sensitive to rounding that any result would pass"
_CONSTANT = "anything: the problem's result does not depend on its input, so it vouches for nothing"
_SMALL_ERRORS = "small errors, which take too many runs of so large a problem"


def search(attempt: Attempt) -> Result:
    """The whole search, as `compare` runs it."""
    with _running(attempt) as run:
        result, settings, left_out = run.rehearsed(), attempt.settings, run.unchecked
        verdict = result.verdict
        if not verdict.failures:
            target = run.target
            if attempt.is_large:
                target, left_out = fairness.without_statistics(target), [*left_out, _SMALL_ERRORS]
                settings = replace(settings, effort=_LARGE_EFFORT * settings.effort)
            verdict = fairness.fair_verdict(target, run.referee, settings)
        if not verdict.failures and run.referee.ask(Referee.is_constant):
            raise CannotCheck(_CONSTANT)
        unchecked = (*verdict.unchecked, *left_out)
        if verdict.status == "not checked" and verdict.samples:
            unchecked = (_TOO_SENSITIVE, *unchecked)
        return replace(result, verdict=replace(verdict, unchecked=unchecked))


def spot_check(attempt: Attempt, like: Case | None = None, layouts: Sequence[str] = ()) -> Result:
    """One input: the problem's own, or values `like` another's. It is tried in each layout."""
    with _running(attempt) as run:
        result = run.rehearsed()
        if result.verdict.failures:
            return result
        target = replace(run.target, op=replace(run.target.op, common_laws=_ON_ONE_INPUT))
        form = target.op.signature.form(target.ranks[0], None, 0, {})
        case = Recipe(form, form.usual, source="given").build(attempt.gradients)
        arrays = _tiled(like, case) if like else case.arrays
        passed = [arrays[name] for name in case.args if not name.startswith(HELD)]
        cotangents = [arrays[name] for name in case.cotangents]
        refused: list[str] = []
        for layout in layouts or ["contiguous"]:
            args = [LAYOUTS[layout](each) for each in passed]
            verdict = judge_input(target, attempt.settings, args, cotangents, form.held(arrays))
            refused += verdict.unchecked
            if verdict.failures:
                break
        verdict = fairness.without_shared_failures(verdict, run.referee)
        return replace(result, verdict=replace(verdict, unchecked=tuple(dict.fromkeys(refused))))


def would_launch(attempt: Attempt) -> bool:
    """Whether it reaches a kernel at the real sizes. The meta device takes no memory for them."""
    from mathcheck.frameworks.triton.interpreter import interpreting

    real = attempt.problem.sizes
    # A launch raises here, since a kernel needs values.
    with suppress(Exception), interpreting(host="meta") as activity, torch.device("meta"):
        fn, buffers = attempt.solution.instantiate(real)
        empty = (torch.empty(each.shape, dtype=each.dtype) for each in buffers)
        fn(*Task.of(attempt.problem, real, attempt.dtype).arguments(), *empty)
    return bool(activity.launches)


@contextmanager
def _running(attempt: Attempt) -> Iterator["_Run"]:
    if attempt.device == "cpu" and attempt.builds_extension:
        raise CannotCheck("It builds a C++ or CUDA extension, which needs --device cuda.")
    with running_on(attempt.device):
        yield _Run(attempt)


class _Run:
    """A solution, loaded, and the referee of its problem."""

    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt
        with watched():
            self.referee = Remote(attempt)
            self.dtype, in_eval_mode, self.unchecked = self.referee.ask(Referee.terms)
        folder = str(attempt.solution.path.resolve().parent)
        sys.path += [folder] * (folder not in sys.path)
        with watched(), isolated(), self._interpreting(attempt.has_triton):
            self.fn, self.buffers = attempt.solution.instantiate(attempt.sizes)
            if in_eval_mode:
                self.fn.eval()
        self._has_triton = attempt.has_triton or reaches_triton(self.fn)

    @cached_property
    def target(self) -> Target:
        held = held_by(self.fn, self.dtype, self.attempt)
        target = replace(self.referee.target(self.fn, held, self.buffers), watch=watched)
        is_interpreted = self._has_triton and self.attempt.device == "cpu"
        return replace(target, framework="triton") if is_interpreted else target

    def rehearsed(self) -> Result:
        """One call on the problem's own input. To raise on that is a failure, and no refusal."""
        attempt, (case, given) = self.attempt, self.referee.ask(Referee.example, self.buffers)
        prepared = frameworks.framework_named("torch", attempt.device).prepare(self.fn, self.dtype)
        args = trees.mapped(lambda _, leaf: _copied(leaf, attempt.device), given)
        result = Result(Verdict("", "", self.dtype, "torch"), case, launches=True)
        detail, activity = "", None
        try:
            with (
                watched((case,)),
                self._interpreting(self._has_triton) as activity,
                torch.no_grad(),
                prepared.holding({}),
            ):
                prepared.fn(*args)
        except CannotCheck:
            raise
        except ImportError as error:
            raise CannotCheck(f"It needs what is not installed: {describe(error)}") from error
        except OutOfBounds as fault:
            detail = fault.with_source
        except (Exception, SystemExit) as error:
            detail = f"it raised {describe(error)}"
            result = replace(result, refuses=True, is_certain=isinstance(error, _SLIPS))
        verdict = replace(result.verdict, conditions=activity.conditions if activity else {})
        if detail:
            return replace(result, verdict=with_failure(verdict, runs.failure(case, detail)))
        if activity:
            return replace(result, launches=bool(activity.launches), uses_tf32=activity.uses_tf32)
        on_gpu = attempt.device != "cpu"
        return replace(result, launches=on_gpu and (self._has_triton or attempt.builds_extension))

    def _interpreting(self, has_triton: bool) -> AbstractContextManager[Any]:
        if not has_triton or self.attempt.device != "cpu":
            return nullcontext()
        from mathcheck.frameworks.triton.interpreter import interpreting

        return interpreting(compiling=True, most_accesses=self.attempt.most_accesses)


def _copied(leaf: Any, device: str) -> Any:
    return leaf.to(device, copy=True) if torch.is_tensor(leaf) else leaf


def _tiled(like: Case, case: Case) -> dict[str, Array]:
    """The arrays of a case, with the real values that vary repeated from another's."""
    arrays = case.arrays
    for name in arrays.keys() & like.arrays.keys():
        values, shape = like.arrays[name], arrays[name].shape
        varies = is_real(values) and case.form.named[name].domain.varies
        if varies and values.size and values.ndim == len(shape) > 0:
            places = (np.arange(n) % old for n, old in zip(shape, values.shape, strict=True))
            arrays[name] = values[np.ix_(*places)]
    return arrays
