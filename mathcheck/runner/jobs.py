"""A verdict reached in a worker, where a crash of the function is one more way to fail."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from mathcheck import frameworks
from mathcheck.engine.budget import Budget
from mathcheck.engine.kernel import BoundKernel
from mathcheck.engine.minimise import Minimiser
from mathcheck.engine.reproducer import with_reproducer
from mathcheck.engine.results import Verdict
from mathcheck.engine.sweep import Sweep, bind_for_sweep, sweep_part
from mathcheck.engine.target import Call, Settings, Target
from mathcheck.engine.verdict import reach_verdict
from mathcheck.errors import CannotCheck, describe
from mathcheck.frameworks.state import isolated
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.laws.law import Broken, Inapplicable
from mathcheck.properties.laws.universal import gradient_runs, runs
from mathcheck.runner.workers import Death, Worker, watched

_MINIMISING_SECONDS = 6
"""Each crash costs a new process and a new import of the user's code."""


@dataclass(frozen=True)
class Job:
    """`make` loads the target for a dtype in the worker, so it must be something that pickles."""

    make: Callable[[str], Target]
    function: str
    op: str
    dtype: str
    settings: Settings

    def target(self) -> Target:
        with watched():
            return replace(self.make(self.dtype), name=self.function, watch=watched)

    def unchecked(self, reason: str) -> Verdict:
        return Verdict(self.function, self.op, self.dtype, unchecked=(reason,))


def supervise(worker: Worker, job: Job) -> Verdict:
    try:
        verdict = worker.run(_verdict, job)
    except Death as death:
        if death.last_call is None:
            return job.unchecked(f"anything, since while it was loaded {death.reason}")
        if death.last_call[0].unusual and not job.settings.strict:
            verdict = supervise(worker, replace(job, settings=replace(job.settings, unusual=False)))
            x = death.last_call[0].wide[0]
            note = f"overflow: on {x.size:,} values from {x.min():g} to {x.max():g}, {death.reason}"
            return replace(verdict, notes=(*verdict.notes, note))
        return _after_death(worker, job, death)
    if any(failure.law in (runs.name, gradient_runs.name) for failure in verdict.failures):
        worker.stop()  # After an error on a GPU, every later call in the process fails too.
    return verdict


def sweep_in_worker(job: Job, patterns: range) -> Sweep:
    return sweep_part(bind_for_sweep(job.target()), patterns)


def _verdict(job: Job) -> Verdict:
    try:
        return reach_verdict(job.target(), job.settings)
    except CannotCheck as error:
        return job.unchecked(str(error))
    except Exception as error:  # From one of the user's laws, say. The other verdicts still stand.
        where = " ".join(getattr(error, "__notes__", ()))
        return job.unchecked(
            f"anything, since the check itself raised {describe(error)}. {where}".strip()
        )


def _after_death(worker: Worker, job: Job, death: Death) -> Verdict:
    (case, framework, limits), reason, budget = death.last_call, death.reason, Budget(0)
    deadline = time.monotonic() + _MINIMISING_SECONDS

    def dies(case: Case) -> bool:
        nonlocal reason
        budget.spend(case)
        try:
            if time.monotonic() < deadline:
                worker.run(_call, job, (case, framework, limits))
        except Death as again:
            if not again.slow:
                reason = again.reason
                return True
        return False

    if not death.slow:
        case = Minimiser(case, dies, limits, budget).run(())
    try:
        return worker.run(_verdict_on_death, job, (case, framework, limits), reason)
    except Death:
        return job.unchecked(f"anything: {reason}")


@isolated()
def _call(job: Job, call: Call) -> None:
    target, (case, framework, _) = job.target(), call
    kernel = BoundKernel(target, frameworks.framework_named(framework, target.device))
    with suppress(Broken, Inapplicable):
        (kernel.differentiate if case.cotangents else kernel.call)(case)


def _verdict_on_death(job: Job, call: Call, reason: str) -> Verdict:
    case, framework, _ = call
    law = gradient_runs if case.cotangents else runs
    failure = with_reproducer(law.failure(case, reason), job.target(), job.settings)
    laws = {law.name: law.group}
    return Verdict(
        job.function, job.op, job.dtype, framework, None, (failure,), laws=laws, broken=(*laws,)
    )
