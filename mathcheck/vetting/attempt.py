"""One comparison of a solution with its problem, at one choice of sizes. It runs in a worker."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from mathcheck import frameworks
from mathcheck.arguments import make_target
from mathcheck.engine.results import Verdict
from mathcheck.engine.target import Settings, Target
from mathcheck.engine.verdict import judge_input
from mathcheck.errors import CannotCheck, describe
from mathcheck.frameworks.state import isolated, seeded
from mathcheck.frameworks.triton.detection import IMPORTS_TRITON, reaches_triton
from mathcheck.frameworks.triton.faults import OutOfBounds
from mathcheck.frameworks.triton.pretend_cuda import pretending_cuda
from mathcheck.marks import unmarked
from mathcheck.properties import trees
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.forms import HELD
from mathcheck.properties.inputs.layouts import LAYOUTS
from mathcheck.properties.inputs.limits import Limits
from mathcheck.properties.inputs.recipes import Recipe
from mathcheck.properties.laws import memory, universal
from mathcheck.properties.laws.universal import runs
from mathcheck.properties.precision import Array, is_real
from mathcheck.runner.workers import watched
from mathcheck.vetting import failures, fairness
from mathcheck.vetting.problem import Problem, Sizes, Solution
from mathcheck.vetting.task import Task
from mathcheck.vetting.witness import Witness

_EXTENSION = re.compile(r"^[^#\n]*\b(load_inline|cpp_extension\.load)\s*\(", re.MULTILINE)

_SLIPS = (NameError, AttributeError, TypeError)

_ON_ONE_INPUT = (
    runs,
    universal.has_right_shape,
    memory.writes_only_inside_its_arrays,
    memory.ignores_uninitialised_memory,
    universal.is_finite,
    universal.matches_reference,
    universal.gradient_runs,
    universal.gradient_is_finite,
    universal.gradient_matches_reference,
)
"""The other laws take more calls, and seldom depend on a size, layout or dtype."""

_TOO_SENSITIVE = "anything: the problem is so sensitive to rounding that any result would pass"


@dataclass(frozen=True)
class Attempt:
    problem: Problem
    solution: Solution
    sizes: Sizes
    dtype: str | None = None
    """In place of the problem's own."""
    settings: Settings = field(default_factory=Settings)
    device: str = "cpu"
    gradients: bool = False
    limits: Limits = field(default_factory=Limits)
    most_accesses: int = 2**13
    """Past this many in one call, the interpreter gives up with `TooSlow`."""

    @property
    def has_triton(self) -> bool:
        return self._mentions(IMPORTS_TRITON)

    @property
    def builds_extension(self) -> bool:
        return self._mentions(_EXTENSION)

    def _mentions(self, pattern: re.Pattern[str]) -> bool:
        return any(pattern.search(source.text) for source in self.solution.sources)


@dataclass(frozen=True)
class Result:
    verdict: Verdict
    case: Case
    """The problem's own input."""
    launches: bool
    """Whether it ran a kernel of its own. On a GPU, whether it has one."""
    refuses: bool = False
    """Its failure is that it raised on that input, without touching memory that is not its own."""
    is_certain: bool = False
    """Its failure is of a kind that no other size would mend."""


def search(attempt: Attempt) -> Result:
    """The whole search, as `compare` runs it."""
    with _running(attempt) as run:
        before, result = Witness.of(run.task), run.rehearsed()
        verdict = result.verdict
        is_intact = before.agrees_with(Witness.of(run.task))
        if is_intact and not verdict.failures:
            verdict = fairness.fair_verdict(run.target, run.own, attempt.settings)
        if not (is_intact and before.agrees_with(Witness.of(run.task))):
            patching = failures.patches_the_problem(result.case)
            verdict = failures.with_failure(replace(verdict, failures=()), patching)
            return replace(result, verdict=verdict, is_certain=True)
        if before.is_constant and not verdict.failures:
            raise CannotCheck(
                "anything: the problem's result does not depend on its input, so it vouches for "
                "nothing"
            )
        unchecked = (*verdict.unchecked, *run.task.unchecked)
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
        verdict = fairness.without_shared_failures(verdict, run.own, attempt.settings)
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
    on_cpu = attempt.device == "cpu"
    if on_cpu and attempt.builds_extension:
        raise CannotCheck("It builds a C++ or CUDA extension, which needs --device cuda.")
    torch.set_num_threads(1)  # Each core has a worker of its own.
    with isolated(), pretending_cuda() if on_cpu else nullcontext():
        with watched():
            task = Task.of(attempt.problem, attempt.sizes, attempt.dtype)
        yield _Run(attempt, task)


@dataclass
class _Run:
    attempt: Attempt
    task: Task

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        """The solution, and the inputs to give it."""
        attempt, task = self.attempt, self.task
        folder = str(attempt.solution.path.resolve().parent)
        sys.path += [folder] * (folder not in sys.path)
        with watched(), isolated(), self._interpreting(attempt.has_triton):
            fn, buffers = attempt.solution.instantiate(attempt.sizes)
            if task.in_eval_mode:
                fn.eval()
        with seeded(attempt.settings.seed):
            return fn, task.inputs(buffers)

    @cached_property
    def _has_triton(self) -> bool:
        return self.attempt.has_triton or reaches_triton(self._loaded[0])

    @cached_property
    def target(self) -> Target:
        is_interpreted = self._has_triton and self.attempt.device == "cpu"
        return replace(
            self._target(*self._loaded, "triton" if is_interpreted else "torch"), watch=watched
        )

    def own(self) -> Target:
        """The problem, as a solution to itself."""
        with seeded(self.attempt.settings.seed):
            return self._target(self.task.definition, self.task.inputs(), "torch")

    def _target(self, fn: Any, inputs: Any, framework: str) -> Target:
        attempt = self.attempt
        target = make_target(
            fn,
            self.task.definition,
            self.task.dtype,
            attempt.settings,
            inputs=inputs,
            gradients=attempt.gradients,
            framework=framework,
            device=attempt.device,
            limits=replace(attempt.limits, contiguous=True),
        )
        return fairness.forgiving_overflow(target)

    def rehearsed(self) -> Result:
        """One call on the problem's own input. To raise on that is a failure, and no refusal."""
        attempt, (fn, inputs) = self.attempt, self._loaded
        given = inputs() if callable(inputs) else inputs
        case, detail, activity = self.task.case(given), "", None
        prepared = frameworks.framework_named("torch", attempt.device).prepare(fn, self.task.dtype)
        args = trees.mapped(lambda _, leaf: _copied(unmarked(leaf), attempt.device), given)
        result = Result(Verdict("", "", self.task.dtype, "torch"), case, launches=True)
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
            return replace(
                result, verdict=failures.with_failure(verdict, runs.failure(case, detail))
            )
        on_gpu = attempt.device != "cpu" and (self._has_triton or attempt.builds_extension)
        return replace(result, launches=on_gpu or bool(activity and activity.launches))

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
