"""Runs the attempts on one solution in a worker, where a crash or a hang is one more failure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from mathcheck.engine.results import Verdict
from mathcheck.frameworks.state import isolated
from mathcheck.properties.laws.failure import Failure
from mathcheck.runner import companion
from mathcheck.runner.deaths import death_on, with_failure
from mathcheck.runner.supervisor import supervised
from mathcheck.runner.workers import Death, Worker, watched
from mathcheck.vetting import comparing
from mathcheck.vetting.attempt import Attempt, Result
from mathcheck.vetting.dry_run import DryRun, dry_run
from mathcheck.vetting.problem import Sizes

_R = TypeVar("_R")


@dataclass
class Attempts:
    worker: Worker
    tried: list[Sizes] = field(default_factory=list)

    def search(self, attempt: Attempt) -> Result:
        return self._result(comparing.search, attempt)

    def spot_check(
        self,
        attempt: Attempt,
        like: Failure | None = None,
        layouts: Sequence[str] = (),
        varied: bool = False,
    ) -> Result:
        return self._result(comparing.spot_check, attempt, like, layouts, varied)

    def blaming_weights(self, attempt: Attempt, result: Result) -> Result:
        return self._result(comparing.blaming_weights, attempt, result)

    def dry_run(self, attempt: Attempt, sizes: Sizes) -> DryRun:
        found: DryRun = self._run(_watched, dry_run, replace(attempt, sizes=sizes))
        return found

    def ask(self, function: Callable[..., _R], *args: Any) -> _R:
        """Call something that runs only the problem's code, such as a choice of sizes."""
        answer: _R = self._run(companion.call, _watched, function, *args)
        return answer

    def _result(self, action: Callable[..., Result], attempt: Attempt, *args: Any) -> Result:
        try:
            result: Result = self._run(action, attempt, *args)
        except Death as death:
            case = death.last_call[0]
            verdict = Verdict("", "", case.form.dtype.name, "torch")
            verdict = with_failure(verdict, death_on(case, death.reason))
            # Other sizes would only hang again.
            result = Result(verdict, case, launches=True, is_certain=death.slow)
        if result.verdict.failures and attempt.device != "cpu":
            self.worker.stop()  # After an error on a GPU, every later call fails too.
        self.tried += [attempt.sizes] * (attempt.sizes not in self.tried)
        return result

    def _run(self, function: Callable[..., Any], *args: Any) -> Any:
        return supervised(self.worker, _accompanied, function, *args)


def _accompanied(function: Callable[..., _R], *args: Any) -> _R:
    companion.start()  # In a new worker, this comes before any solution.
    return function(*args)


def _watched(function: Callable[..., _R], *args: Any) -> _R:
    with watched(), isolated():
        return function(*args)
