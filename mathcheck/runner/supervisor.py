"""The one supervisor. Of each way in which work in a worker can end, it decides whose fault it is.

| the work | the supervisor |
| --- | --- |
| returns, or raises on purpose | passes that on |
| dies in a call of the function under test | raises `Death`, which is a failure of the function |
| dies elsewhere, or raises anything else | raises `BrokenOff`, which says nothing of the function |
"""

from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any, TypeVar

from mathcheck.errors import CannotCheck, describe
from mathcheck.properties.laws.law import Broken, Inapplicable
from mathcheck.runner.workers import Death, Worker

_R = TypeVar("_R")

_ANSWERS = (CannotCheck, Broken, Inapplicable)
"""The exceptions that mathcheck raises on purpose."""


class BrokenOff(CannotCheck):
    """The check itself raised or died."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"anything, since {self.reason}"

    @property
    def death(self) -> Death | None:
        return self.__cause__ if isinstance(self.__cause__, Death) else None


def supervised(worker: Worker, function: Callable[..., _R], *args: Any) -> _R:
    """Call a module-level function in the worker."""
    try:
        result: _R = worker.run(_guarded, function, *args)
    except Death as death:
        if death.last_call is not None:
            raise
        if death.was_watched:
            raise BrokenOff(f"while it was loaded {death.reason}") from death
        where = "outside any call of the function"
        raise BrokenOff(f"the check itself died, {where}: {death.reason}") from death
    except (*_ANSWERS, CancelledError):
        raise
    except Exception as error:  # Its arguments or its result could not travel.
        raise broken_off_by(error) from error
    return result


def broken_off_by(error: Exception) -> BrokenOff:
    where = " ".join(getattr(error, "__notes__", ()))
    return BrokenOff(f"the check itself raised {describe(error)}. {where}".strip())


def _guarded(function: Callable[..., _R], *args: Any) -> _R:
    try:
        return function(*args)
    except _ANSWERS:
        raise
    except Exception as error:  # One that the user's code raised may not pickle.
        raise broken_off_by(error) from None
