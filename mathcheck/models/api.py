"""The functions that users call. PyTorch is imported only once they have a model."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mathcheck.engine.results import Verdict
from mathcheck.errors import CannotCheck
from mathcheck.frameworks.state import isolated
from mathcheck.progress import showing_stages
from mathcheck.reports.report import Report

if TYPE_CHECKING:
    from mathcheck.models.driver import Progress


def locate(
    model: Any,
    definition: Any = None,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    gradients: bool = False,
) -> Report:
    """Find the modules of a PyTorch model that are wrong by more than rounding.

    Each module is judged on the inputs that it really got, so none is blamed for an earlier one.

    Args:
        model: The model under test, in its own dtype. Under autocast, call this inside the block.
        definition: A plain model with the same weights, best in float32. With None, the model is
            held to itself in float64, which finds overflow and lost precision.
        args: With `kwargs`, what both are called with.
        gradients: Whether to judge the backward pass and the parameters' gradients too.

    Returns:
        A report in which each failure's `module` is the name that `named_modules()` gives.

    Raises:
        CannotCheck: If an argument is bad, a model raises or is random, or too little was judged.
    """
    with showing_stages("Comparing the weights") as progress:
        verdict = verdict_on(model, definition, args, kwargs, gradients, progress)
    return _answered(verdict)


def replay_module(module: Any, definition: Any, saved: Mapping[str, Any]) -> Report:
    """Judge one module on the inputs that `locate` saved, raising AssertionError if it is wrong.

    A failure's reproducer calls this.
    """
    __tracebackhide__ = True
    _refuse_other_models(module, definition)
    if not (isinstance(saved, Mapping) and {"calls", "gradients", "autocast"} <= saved.keys()):
        raise CannotCheck("saved must be what torch.load reads from a file that locate wrote.")
    import torch

    from mathcheck.models.lockstep import Lockstep
    from mathcheck.models.network import Network
    from mathcheck.models.verdict import reach_verdict

    dtype = saved["autocast"]
    with isolated(), torch.autocast(Network(module).device.type, dtype) if dtype else nullcontext():
        lockstep = Lockstep(
            module,
            definition,
            saved["calls"],
            saved["gradients"],
            _silently,
            saved.get("is_whole", False),
        )
        report = _answered(reach_verdict(lockstep, saves=False))
    if not report.ok:
        raise AssertionError(str(report))
    return report


@isolated()
def verdict_on(
    model: Any,
    definition: Any,
    args: Any,
    kwargs: Any,
    gradients: bool,
    progress: "Progress",
    origin: str | None = None,
    folder: Path | None = None,
) -> Verdict:
    """For reproducers, `origin` is source that defines the models, and `folder` takes inputs."""
    _refuse_other_models(model, definition)
    if definition is model:
        raise CannotCheck(
            "The model and the definition are one object. Copy the model before you change it, or "
            "pass definition=None to hold it to itself in float64."
        )
    if not isinstance(args, tuple | list):
        hint = "kwargs=inputs" if isinstance(args, Mapping) else "args=(x,)"
        raise CannotCheck(f"args must be a tuple, not a {type(args).__name__}. Write {hint}.")
    if not isinstance(kwargs, Mapping | None):
        raise CannotCheck(f"kwargs must be a dict, not a {type(kwargs).__name__}.")
    from mathcheck.models.lockstep import Lockstep
    from mathcheck.models.refusals import require_separate_models
    from mathcheck.models.verdict import reach_verdict

    if definition is not None:
        require_separate_models(model, definition)
    calls = [(tuple(args), dict(kwargs or {}))]
    lockstep = Lockstep(model, definition, (calls, calls), bool(gradients), progress)
    return reach_verdict(lockstep, origin, folder)


def _refuse_other_models(model: Any, definition: Any) -> None:
    torch = sys.modules.get("torch")
    for role, given in {
        "model": model,
        "definition": model if definition is None else definition,
    }.items():
        if not (torch and isinstance(given, torch.nn.Module)):
            raise CannotCheck(
                f"The {role} must be a torch.nn.Module, not a {type(given).__name__}. To check a "
                "function, use compare."
            )
        if isinstance(given, torch.jit.ScriptModule):
            raise CannotCheck(f"The {role} is TorchScript. Pass the module that it was made from.")
        if any(each.is_meta or torch.nn.parameter.is_lazy(each) for each in given.parameters()):
            raise CannotCheck(f"The {role} has parameters with no values yet. Load its weights.")


def _answered(verdict: Verdict) -> Report:
    if verdict.status == "not checked":
        raise CannotCheck(f"Could not check {verdict.unchecked[0]}.")
    return Report((verdict,))


def _silently(stage: str, done: float) -> None:
    """Shows no progress."""
