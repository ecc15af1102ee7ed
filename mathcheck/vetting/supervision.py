"""Runs the attempts on one solution in a worker, where a crash or a hang is one more failure."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import Any, TypeVar

from mathcheck.engine.results import Verdict
from mathcheck.errors import CannotCheck, describe
from mathcheck.frameworks.state import isolated
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.laws.universal import gradient_runs, runs
from mathcheck.runner.workers import Death, Worker, watched
from mathcheck.vetting.attempt import Attempt, Result, search, spot_check
from mathcheck.vetting.failures import with_failure
from mathcheck.vetting.problem import Sizes

_R = TypeVar("_R")


@dataclass
class Supervisor:
    worker: Worker
    tried: list[Sizes] = field(default_factory=list)

    def search(self, attempt: Attempt) -> Result:
        self.worker.stop()  # It must see the problem's answers before any solution has run.
        return self._result(search, attempt)

    def spot_check(
        self, attempt: Attempt, like: Case | None = None, layouts: Sequence[str] = ()
    ) -> Result:
        return self._result(spot_check, attempt, like, layouts)

    def ask(self, function: Callable[..., _R], *args: Any) -> _R:
        """Call something else that runs the user's code, such as a choice of sizes."""
        try:
            answer: _R = self._run(_watched, function, *args)
        except Death as death:
            raise CannotCheck(f"anything, since {death.outside_a_call}") from death
        return answer

    def _result(self, action: Callable[..., Result], attempt: Attempt, *args: Any) -> Result:
        try:
            result = self._run(action, attempt, *args)
        except Death as death:
            if death.last_call is None:
                raise CannotCheck(f"anything, since {death.outside_a_call}") from death
            case = death.last_call[0]
            failure = (gradient_runs if case.cotangents else runs).failure(case, death.reason)
            verdict = with_failure(Verdict("", "", case.form.dtype.name, "torch"), failure)
            # Other sizes would only hang again.
            result = Result(verdict, case, launches=True, is_certain=death.slow)
        if result.verdict.failures and attempt.device != "cpu":
            self.worker.stop()  # After an error on a GPU, every later call fails too.
        self.tried += [attempt.sizes] * (attempt.sizes not in self.tried)
        return result

    def _run(self, function: Callable[..., _R], *args: Any) -> _R:
        try:
            return self.worker.run(function, *args)
        except (CannotCheck, CancelledError, Death):
            raise
        except Exception as error:
            reason = f"anything, since the check itself raised {describe(error)}"
            raise CannotCheck(reason) from error


def _watched(function: Callable[..., _R], *args: Any) -> _R:
    with watched(), isolated():
        return function(*args)
