"""Pairs of models that cannot be compared, though both run."""

from collections.abc import Mapping
from typing import Any

import torch

from mathcheck.errors import CannotCheck, listed
from mathcheck.judging.thresholds import THRESHOLDS
from mathcheck.models.driver import Driver
from mathcheck.models.recording import Census
from mathcheck.models.runs import Run
from mathcheck.models.tensors import Tensor, is_comparable, is_real, is_same
from mathcheck.models.weights import Tensors, Weights


def require_separate_models(model: Any, definition: Any) -> None:
    """After `copy.copy`, a change to one model's layers is a change to both."""
    is_shared = not set(model.modules()).isdisjoint(definition.modules())
    if is_shared and _is_same_code(model, definition):
        raise CannotCheck(
            "The model and the definition hold the very same layers, so a change to one is a "
            "change to both. Make the model with copy.deepcopy before you change it, or pass "
            "definition=None to hold it to itself in float64."
        )


def _is_same_code(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, torch.nn.Module):
        return _is_same_code(*({**vars(each), "training": None} for each in (a, b)))
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(_is_same_code(a[key], b[key]) for key in a)
    return isinstance(a, int | float | str | set) and a == b


def require_shared_weights(weights: Weights, model: Run, definition: Run) -> None:
    """Weights may all be folded past recognition, but then the results still agree."""
    theirs = definition.results()
    pairs = ((x, theirs[key]) for key, x in model.results().items() if key in theirs)
    if weights.has_nothing_in_common() and not any(_is_near(*each) for each in pairs):
        raise CannotCheck(
            "The model and the definition have no weights in common. Give both the same ones, as "
            "with model.load_state_dict(definition.state_dict())."
        )


def refuse_randomness(
    driver: Driver, watched: Mapping[str, list[str]], role: str, run: Run, tensors: Tensors
) -> None:
    """Some models draw random numbers and ignore them, so only a second run can tell."""
    if not run.drew_random_numbers:
        return
    again = Census(run.network, watched)
    driver.run(f"the {role}", again, tensors, seed=1)
    if not all(is_same(x, again.values[key]) for key, x in run.results().items()):
        active = [name or f"the {role}" for name, x in run.network.modules.items() if x.training]
        advice = f"Call {role}.eval(). In training mode: {listed(active)}."
        raise CannotCheck(
            f"The {role} gives other results on each call, as it does with active dropout. "
            + (advice if active else "Pass its random numbers in as arguments.")
        )


def _is_near(a: Tensor, b: Tensor) -> bool:
    if not (is_real(a) and is_comparable(a, b)):
        return False
    return bool(
        torch.dist(a.double(), b.double().reshape(a.shape))
        <= THRESHOLDS.piled_up * b.double().norm()
    )
