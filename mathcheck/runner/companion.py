"""A second process for a worker, which nothing that the worker loads afterwards can change.

It is a copy of the worker as that was at `start`, and it ends when the worker does.
"""

import copyreg
import io
import multiprocessing
import pickle
import threading
import weakref
from collections.abc import Callable
from dataclasses import fields, replace
from functools import cache, partial
from itertools import count
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from mathcheck.errors import CannotCheck, describe
from mathcheck.properties.inputs.forms import Form
from mathcheck.runner.workers import follow_parent, report_companion

_R = TypeVar("_R")

_kept: dict[int, Any] = {}
"""In the companion: the object behind each `Kept`."""

_keys = count()
_released: list[int] = []
"""In the worker. A finaliser may run in mid-message, so it leaves its key for the next one."""


class Kept:
    """The result of a call, which stays in the companion. As an argument, it stands for that."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self._key = next(_keys)
        weakref.finalize(self, _released.append, self._key)
        call(_keep, self._key, function, *args)

    def __reduce__(self) -> tuple[Any, ...]:
        return _find, (self._key,)


def call(function: Callable[..., _R], *args: Any) -> _R:
    """Call a module-level function in the companion. What it raises is raised here."""
    released = [_released.pop() for _ in range(len(_released))]
    error, result = pickle.loads(_exchange(_dumps((released, function, args))))
    if error:
        raise error
    return result  # type: ignore[no-any-return]


@cache
def start() -> Connection:
    """Call it before loading any code that the companion must not have."""
    can_fork = "fork" in multiprocessing.get_all_start_methods()
    context: Any = multiprocessing.get_context("fork" if can_fork else "spawn")
    ours, theirs = multiprocessing.Pipe()
    with theirs:
        (process := context.Process(target=_serve, args=(theirs,), daemon=True)).start()
    report_companion(process.pid)
    return ours


def _exchange(message: bytes) -> bytes:
    try:
        start().send_bytes(message)
        return start().recv_bytes()
    except (EOFError, OSError) as error:
        raise CannotCheck("anything, since the process that runs the definition died") from error


def _serve(connection: Connection) -> None:
    threading.Thread(target=follow_parent, daemon=True).start()
    while True:
        connection.send_bytes(_answer(connection.recv_bytes()))


def _answer(message: bytes) -> bytes:
    try:
        released, function, args = pickle.loads(message)
        for key in released:
            _kept.pop(key, None)
        return _dumps((None, function(*args)))
    except SystemExit as error:
        return _dumps((CannotCheck(f"The definition raised {describe(error)}."), None))
    except Exception as error:
        try:
            return _dumps((error, None))
        except Exception:
            return _dumps((RuntimeError(describe(error)), None))


def _keep(key: int, function: Callable[..., Any], *args: Any) -> None:
    _kept[key] = function(*args)


def _find(key: int) -> Any:
    return _kept[key]


def _dumps(value: Any) -> bytes:
    pickler = pickle.Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {**copyreg.dispatch_table, Form: _with_constants}
    pickler.dump(value)
    return file.getvalue()


def _with_constants(form: Form) -> tuple[Callable[[], Form], tuple[()]]:
    """A form pickles its constants as text. Both sides make calls, and so need the objects."""
    state = {each.name: getattr(form, each.name) for each in fields(form)}
    state["space"] = replace(form.space, builder=None)
    return partial(Form, **state), ()
