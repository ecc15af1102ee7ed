"""Finds the elements that an op never uses, such as free slots of a cache, and puts NaN there."""

from collections import deque

import numpy as np

from mathcheck.engine.budget import Budget
from mathcheck.judging.precision import Array, is_real, widen
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.laws.law import Inapplicable
from mathcheck.properties.oracle import Oracle

_SEARCH = 150
"""The budget for each argument. The large unused blocks are found first."""

_FAR = 100
"""`where(x > 0, x, 0)` drops a NaN too, so an element is unused only if these change nothing
either."""


def poisoned(oracle: Oracle, case: Case, budget: Budget) -> Case | None:
    """Only an index or a mask leaves elements unused. A module's parameters are always in use."""
    case, inputs = case.without_cotangents(), case.form.inputs
    reals = [name for name in inputs if is_real(case.args[name])]
    if len(reals) == len(inputs):
        return None
    truth, found = _results(oracle, case, Budget(0)), case
    # A masked logit is no stale memory, and adding −inf is a sound way to mask it.
    masked = [y.shape for y in truth.values() if (y == -np.inf).any()]
    reals = [name for name in reals if case.args[name].shape not in masked]
    for name in reals if truth and budget else ():
        own = Budget(_SEARCH)
        found = _in_one(oracle, found, name, truth, own)
        budget.pay(_SEARCH - own.left)
    return None if found is case else found


def _in_one(oracle: Oracle, case: Case, name: str, truth: dict[str, Array], budget: Budget) -> Case:
    """Halve the rows of an array until a stretch of them makes no difference."""
    x = case.args[name]
    rows = x.reshape(-1, x.shape[-1]) if x.ndim > 2 else x.reshape(-1, 1)

    def filled(where: Array, value: float) -> Case:
        values = np.where(where[:, None], value, widen(rows)).astype(x.dtype)
        return case.with_arrays({name: values.reshape(x.shape)})

    def is_unused(where: Array, value: float) -> bool:
        changed = filled(where, value)
        results = _results(oracle, changed, budget)
        for state in results.keys() & changed.args.keys():  # It keeps whatever it held there.
            kept = np.isnan(widen(filled(where, np.nan).args[state]) + 0.0)
            results[state] = np.where(kept, truth[state], results[state])
        same = (np.array_equal(results[key], true, equal_nan=True) for key, true in truth.items())
        return bool(results) and all(same)

    unused, stretches = np.zeros(len(rows), bool), deque([(0, len(rows))])
    while stretches and budget and x.size:
        start, stop = stretches.popleft()
        where = unused.copy()
        where[start:stop] = True
        if all(is_unused(where, value) for value in (np.nan, _FAR, -_FAR)):
            unused = where
        elif stop - start > 1:
            stretches += [((start + stop) // 2, stop), (start, (start + stop) // 2)]
    return filled(unused, np.nan) if unused.any() else case


def _results(oracle: Oracle, case: Case, budget: Budget) -> dict[str, Array]:
    try:
        estimate = next(oracle.values(case))
    except Inapplicable:
        budget.spend(case)
        return {}
    budget.spend(case, estimate.work / 3)
    return {name: each.exact for name, each in estimate.expected.items()}
