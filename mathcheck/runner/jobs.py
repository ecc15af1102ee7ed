"""A verdict reached in a worker, where a crash of the function is one more way to fail."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from mathcheck import frameworks
from mathcheck.engine.caller import Caller
from mathcheck.engine.explain import as_failure
from mathcheck.engine.inquiry import Fault
from mathcheck.engine.minimise import Costs, Minimiser
from mathcheck.engine.results import Verdict
from mathcheck.engine.sweep import Sweep, bind_for_sweep, sweep_part
from mathcheck.engine.target import Call, Settings, Target
from mathcheck.engine.verdict import quiet, reach_verdict
from mathcheck.errors import CannotCheck, describe
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.laws.law import Broken, Inapplicable, Violation
from mathcheck.properties.laws.universal import gradient_runs, runs
from mathcheck.properties.precision import Precision
from mathcheck.runner.workers import Death, Worker, watched

_MINIMISING_SECONDS = 6
"""Each crash costs a new process and a new import of the user's code."""


@dataclass(frozen=True)
class Job:
    """`make` loads the target in the worker, so it must be something that pickles."""

    make: Callable[[], Target]
    function: str
    op: str
    dtype: str
    settings: Settings

    def target(self) -> Target:
        with watched():
            return replace(self.make(), name=self.function, watch=watched)

    def unchecked(self, reason: str) -> Verdict:
        return Verdict(self.function, self.op, self.dtype, unchecked=(reason,))


def supervise(worker: Worker, job: Job) -> Verdict:
    try:
        verdict = worker.run(_verdict, job)
    except Death as death:
        if death.last_call is None:
            return job.unchecked(f"anything, since while it was loaded {death.reason}")
        if death.last_call.case.unusual and not job.settings.strict:
            verdict = supervise(worker, replace(job, settings=replace(job.settings, unusual=False)))
            x = death.last_call.case.args[0]
            note = f"overflow: on {x.size:,} values from {x.min():g} to {x.max():g}, {death.reason}"
            return replace(verdict, notes=(*verdict.notes, note))
        return _after_death(worker, job, death)
    if any(failure.law in (runs.name, gradient_runs.name) for failure in verdict.failures):
        worker.stop()  # After an error on a GPU, every later call in the process fails too.
    return verdict


def sweep_in_worker(job: Job, patterns: range) -> Sweep:
    return sweep_part(bind_for_sweep(job.target(), job.dtype), patterns)


def _verdict(job: Job) -> Verdict:
    try:
        return reach_verdict(job.target(), job.dtype, job.settings)
    except CannotCheck as error:
        return job.unchecked(str(error))
    except Exception as error:  # From one of the user's laws, say. The other verdicts still stand.
        where = " ".join(getattr(error, "__notes__", ()))
        return job.unchecked(
            f"anything, since the check itself raised {describe(error)}. {where}".strip()
        )


def _after_death(worker: Worker, job: Job, death: Death) -> Verdict:
    call: Call = death.last_call
    reason, deadline = death.reason, time.monotonic() + _MINIMISING_SECONDS

    def dies(case: Case) -> bool:
        nonlocal reason
        try:
            if time.monotonic() < deadline:
                worker.run(_call, job, replace(call, case=case))
        except Death as again:
            if not again.slow:
                reason = again.reason
                return True
        return False

    case = call.case if death.slow else Minimiser(call.case, dies, call.limits, Costs()).run(())
    try:
        return worker.run(_verdict_on_death, job, replace(call, case=case), reason)
    except Death:
        return job.unchecked(f"anything: {reason}")


@quiet()
def _call(job: Job, call: Call) -> None:
    target = job.target()
    framework = frameworks.framework_named(call.framework, target.device)
    caller = Caller(target, framework, Precision.of(job.dtype), call.axis_keyword)
    with suppress(Broken, Inapplicable):
        (caller.differentiate if call.case.cotangents else caller.call)(call.case)


def _verdict_on_death(job: Job, call: Call, reason: str) -> Verdict:
    law = gradient_runs if call.case.cotangents else runs
    failure = as_failure(
        Fault(Violation(law, reason), call.case), job.target(), job.settings, job.dtype
    )
    return Verdict(
        job.function,
        job.op,
        job.dtype,
        call.framework,
        None,
        (failure,),
        laws={law.name: law.group},
        broken=(law.name,),
    )
