"""NumPy's ops."""

from typing import Any

import numpy as np

from mathcheck.libraries import audited


@audited()
def tanh(x: Any) -> Any:
    return np.tanh(x)


@audited()
def softplus(x: Any) -> Any:
    return np.logaddexp(np.zeros_like(x), x)


@audited()
def sum(x: Any, axis: int) -> Any:
    return np.sum(x, axis)


@audited()
def mean(x: Any, axis: int) -> Any:
    return np.mean(x, axis)


@audited()
def variance(x: Any, axis: int) -> Any:
    return np.var(x, axis)
