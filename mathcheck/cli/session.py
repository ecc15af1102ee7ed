"""One run of a checking command: its workers, progress, report files and exit status."""

import importlib
import os
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from typing import Any, NoReturn, TypeVar

import click

from mathcheck.arguments import make_settings
from mathcheck.cli.common import INTERRUPTED, Refusal, console, progress, write_file
from mathcheck.engine.results import Verdict
from mathcheck.engine.target import Settings
from mathcheck.errors import CannotCheck
from mathcheck.progress import show_stage
from mathcheck.properties.inputs.limits import Limits
from mathcheck.reports.report import Report
from mathcheck.reports.terminal import render, tally
from mathcheck.reports.wording import printable
from mathcheck.runner import machine
from mathcheck.runner.jobs import Job, verdict_on
from mathcheck.runner.supervisor import BrokenOff, supervised
from mathcheck.runner.workers import Death, Worker, Workers

_T = TypeVar("_T")
_R = TypeVar("_R")

_FORMATS = ("json", "junit", "html")
_POLL_SECONDS = 0.1


@dataclass
class Session:
    """`given` holds the values of the command's options."""

    workers: Workers
    given: Mapping[str, Any]
    interrupted: bool = False
    left_out: list[str] = field(default_factory=list)
    has_reported: bool = False

    @property
    def settings(self) -> Settings:
        return make_settings(**self._named("seed", "effort", "strict", "time_limit"))

    @property
    def keywords(self) -> dict[str, Any]:
        """The arguments of `make_target` that do not depend on the op."""
        declared = self._named(*(field.name for field in fields(Limits)))
        if ranges := self.given.get("values_of"):
            if declared["values"]:
                raise CannotCheck("Give either --values or --values-of.")
            declared["values"] = {name: (low, high) for name, low, high in ranges}
        try:
            limits = Limits(**declared)
        except ValueError as error:
            raise CannotCheck(f"Bad limits: {error}.") from error
        return {"limits": limits, **self._named("framework", "device", "gradients")}

    def ask(self, function: Callable[..., _R], *args: Any, source: str | None = None) -> _R:
        """Call a function that loads the user's code in a worker, and show how far it has got.

        `source` names what it checks, if it does more than load.
        """
        busy: list[Worker] = []

        def task(worker: Worker, _: None) -> _R:
            busy.append(worker)
            return supervised(worker, function, *args)

        (answer,) = self.workers.submit(task, [None])
        with progress() as bar:
            shown = bar.add_task("Loading", total=None)
            while not futures.wait([answer], _POLL_SECONDS).done:
                if busy and (stage := busy[0].stage).done is not None:
                    show_stage(bar, shown, stage.name, stage.done)
        try:
            return answer.result()
        except (Death, BrokenOff) as error:
            if not (death := error if isinstance(error, Death) else error.death):
                raise CannotCheck(f"Could not check {error}") from error
            when = f"check {source}: while {death.stage.lower()}," if source else "load the code:"
            raise CannotCheck(f"Cannot {when} {death.reason}.") from death

    def run(
        self,
        task: Callable[[Worker, _T], _R],
        items: Sequence[_T],
        show: Callable[[_R], None] = lambda result: None,
    ) -> dict[int, _R]:
        """The result of each item that finishes before any Ctrl-C. They are shown in order."""
        pending, shown = self.workers.submit(task, items), 0
        try:
            with progress() as bar:
                counter = bar.add_task("Checking", total=len(pending))
                for _ in futures.as_completed(pending):
                    bar.advance(counter)
                    while shown < len(pending) and pending[shown].done():
                        bar.stop()
                        show(pending[shown].result())
                        shown += 1
                        bar.start()
        except KeyboardInterrupt:
            self.interrupted = True
        finished = {i: each.result() for i, each in enumerate(pending) if each.done()}
        for result in (result for i, result in finished.items() if i >= shown):
            show(result)
        return finished

    def check(self, jobs: Sequence[Job]) -> NoReturn:
        self.finish(list(self.run(verdict_on, jobs, show_verdict).values()), len(jobs))

    def finish(
        self, verdicts: Sequence[Verdict], planned: int, is_survey: bool = False, hints: bool = True
    ) -> NoReturn:
        report = Report(
            tuple(verdicts), self.settings.seed, self.interrupted, is_survey, tuple(self.left_out)
        )
        ending = (
            f"\nInterrupted after {len(verdicts)} of {planned} checks." if self.interrupted else ""
        )
        hint = f"\n{report.hint}" if report.hint and hints else ""
        console().print(tally(verdicts) + ending + hint, soft_wrap=True)
        self.write(report)
        raise click.exceptions.Exit(
            INTERRUPTED if self.interrupted else 1 if report.failures else 0 if report.ok else 2
        )

    def write(self, report: Report) -> None:
        self.has_reported = True
        for name, path in self._named(*_FORMATS).items():
            if path:
                writer = getattr(importlib.import_module(f"mathcheck.reports.{name}"), f"as_{name}")
                write_file(path, writer(report).encode())

    def _named(self, *names: str) -> dict[str, Any]:
        return {name: self.given[name] for name in names if name in self.given}


def show_verdict(verdict: Verdict) -> None:
    # The terminal wraps long lines, so that a reproducer stays whole when it is copied.
    console().print(render(verdict), soft_wrap=True, end="\n\n" if verdict.failures else "\n")


@contextmanager
def session(given: Mapping[str, Any]) -> Iterator[Session]:
    paths = [os.path.realpath(given[name]) for name in _FORMATS if given.get(name)]
    if len(set(paths)) < len(paths):
        raise Refusal("Two reports cannot go to the same file.")
    count = given["jobs"] or machine.worker_count(given.get("device", "cpu"))
    memory = given["max_memory"] * 1e9 if given["max_memory"] else machine.worker_memory()
    run = Session(Workers(count, given["timeout"], memory), given)
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with run.workers:
            yield run
    except CannotCheck as error:
        raise Refusal(printable(str(error))) from error
    except KeyboardInterrupt:
        if not run.has_reported:  # Or else the green report of an earlier run would stay.
            run.write(Report((), given.get("seed", 0), interrupted=True))
        raise
    finally:
        signal.signal(signal.SIGTERM, before)
