"""SciPy's ops."""

from typing import Any

from scipy import special

from mathcheck.libraries import audited


@audited()
def sigmoid(x: Any) -> Any:
    return special.expit(x)


@audited()
def softplus(x: Any) -> Any:
    return special.softplus(x)


@audited()
def log_sigmoid(x: Any) -> Any:
    return special.log_expit(x)


@audited()
def softmax(x: Any, axis: int) -> Any:
    return special.softmax(x, axis)


@audited()
def log_softmax(x: Any, axis: int) -> Any:
    return special.log_softmax(x, axis)


@audited()
def logsumexp(x: Any, axis: int) -> Any:
    return special.logsumexp(x, axis)
