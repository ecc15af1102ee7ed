"""Calls the user's function on a case, and turns whatever happens into an outcome."""

import reprlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mathcheck.engine.parameters import Parameters
from mathcheck.engine.target import Call, Function, Target
from mathcheck.errors import describe, first_line
from mathcheck.frameworks import NoBackward, NumPy, leaves
from mathcheck.properties.bounds import Axis
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.layouts import LAYOUTS
from mathcheck.properties.laws.law import Broken, Inapplicable
from mathcheck.properties.laws.trial import Outcome
from mathcheck.properties.precision import Array, Precision, is_real


class Raised(Broken):
    """The function raised an ordinary exception, which may be its way to refuse an input."""


@dataclass(frozen=True)
class Caller:
    """One way to call a function: in a framework, and with the axis under a keyword or built in."""

    target: Target
    framework: NumPy
    precision: Precision
    axis_keyword: str | None

    @cached_property
    def fn(self) -> Function:
        return self.framework.prepare(self.target.fn, self.precision)

    def raw(self, case: Case) -> Any:
        """The very object that the function returns."""
        return self._guarded(case, lambda args: self._forward(case, args))[0]

    def call(self, case: Case) -> Outcome:
        result, args = self._guarded(case, lambda args: self._forward(case, args))
        return self._outcome(case, args, result if len(case.form.outputs) > 1 else [result])

    def differentiate(self, case: Case) -> Outcome:
        backward = self._given_gradient if self.target.grad else self._autodiff
        gradients, args = self._guarded(case, lambda args: backward(case, args))
        return self._outcome(case, args, gradients)

    def _forward(self, case: Case, args: Sequence[Any]) -> Any:
        result = self.fn(*args, **_axis(self.axis_keyword, case.form.axis))
        if result is None and self.target.limits.in_place:
            return args[0]
        if self.target.op.definition is None:
            return result
        parts = leaves(result)
        return parts if len(case.form.outputs) > 1 else parts[0] if len(parts) == 1 else result

    def _autodiff(self, case: Case, arrays: Sequence[Any]) -> Sequence[Any]:
        args, cotangents = arrays[: len(case.args)], arrays[len(case.args) :]
        return self.framework.vjp(
            lambda *args: self._forward(case, args), args, case.form.differentiable, cotangents
        )

    def _given_gradient(self, case: Case, arrays: Sequence[Any]) -> Sequence[Any]:
        assert self.target.grad
        parameters = self._grad_parameters
        keywords = _axis(
            parameters.axis.name if parameters.axis and self.target.op.signature.axes else None,
            case.form.axis,
        )
        if self.axis_keyword and not keywords and not self._is_default_axis(case):
            raise Inapplicable
        if parameters.is_keyword_only("cotangent"):
            *arrays, keywords["cotangent"] = arrays
        result = self.target.grad(*arrays, **keywords)
        return (
            list(result[: len(case.form.differentiable)]) if isinstance(result, tuple) else [result]
        )

    @cached_property
    def _grad_parameters(self) -> Parameters:
        assert self.target.grad
        return Parameters.of(self.target.grad)

    def _is_default_axis(self, case: Case) -> bool:
        """A `grad` without an axis goes with the given axis, or the function's default."""
        parameter, axis = Parameters.of(self.target.fn).axis, self.target.axis
        if axis is None:
            has_default = parameter and parameter.default is not parameter.empty
            axis = (
                parameter.default if parameter and has_default else self.target.op.signature.axes[0]
            )
        if isinstance(axis, int) and isinstance(case.form.axis, int):
            return (
                -case.form.rank <= axis < case.form.rank
                and (axis - case.form.axis) % case.form.rank == 0
            )
        return bool(axis == case.form.axis)

    def _guarded(self, case: Case, action: Callable[[Sequence[Any]], Any]) -> tuple[Any, list[Any]]:
        call = Call(case, self.framework.name, self.axis_keyword, self.target.limits)
        with self.target.watch(call), self.framework.session(self.precision):
            try:
                # Fresh copies each time: the function may write to them.
                laid_out = (
                    LAYOUTS[name](values)
                    for name, values in zip(case.layouts, case.arrays, strict=True)
                )
                args = [self.framework.from_numpy(values) for values in laid_out]
                return self.framework.finished(action(args)), args
            except (KeyboardInterrupt, Inapplicable):
                raise
            except (SystemExit, MemoryError) as error:
                raise Broken(f"it raised {describe(error)}") from error
            except NoBackward as error:
                raise Raised(first_line(str(error))) from error
            except Exception as error:
                raise Raised(f"it raised {describe(error)}") from error

    def _outcome(self, case: Case, args: Sequence[Any], results: Sequence[Any]) -> Outcome:
        def read() -> tuple[Array, ...]:
            return tuple(map(self._numbers, results))

        changed = [
            name
            for name, before, after in zip(case.names, case.arrays, args, strict=True)
            if self.framework.can_mutate
            and before.tobytes() != self.framework.to_numpy(after).tobytes()
        ]
        return Outcome(read(), tuple(changed), read)

    def _numbers(self, result: Any) -> Array:
        try:
            values = self.framework.to_numpy(result)
            if (is_real(values) or values.dtype.kind in "iub") and not isinstance(result, tuple):
                return values.copy()
        except (TypeError, ValueError, RuntimeError):
            pass
        raise Broken(f"it returned {reprlib.repr(result)}, not an array of numbers")


def _axis(keyword: str | None, axis: Axis) -> dict[str, Any]:
    return {keyword: axis} if keyword else {}
