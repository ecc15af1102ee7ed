"""The user's function, bound: it takes a case, and turns whatever happens into an outcome."""

import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from mathcheck.engine.parameters import Parameters
from mathcheck.engine.target import Function, Target
from mathcheck.errors import describe, first_line
from mathcheck.frameworks import Framework, NoBackward, results_in
from mathcheck.properties.inputs.cases import Case
from mathcheck.properties.inputs.forms import Form
from mathcheck.properties.inputs.limits import Limits
from mathcheck.properties.laws.law import Broken, Inapplicable
from mathcheck.properties.laws.trial import Outcome
from mathcheck.properties.oracle import Oracle
from mathcheck.properties.precision import Array, is_real

Arrays = Mapping[str, Any]
"""A framework's own arrays, by name."""


class Raised(Broken):
    """The function raised an ordinary exception, which may be its way to refuse an input."""


@dataclass(eq=False)
class BoundKernel:
    """`bind` fills in the forms that the function takes and, in words, what it does not."""

    target: Target
    framework: Framework
    forms: list[Form] = field(default_factory=list)
    axis: str | None = None
    differentiates: bool = False
    unchecked: list[str] = field(default_factory=list)
    calls: int = 0

    @property
    def oracle(self) -> Oracle:
        return self.target.op.oracle

    @property
    def limits(self) -> Limits:
        return self.target.limits

    @property
    def layouts(self) -> list[str]:
        layouts = ["contiguous"] if self.limits.contiguous else self.framework.layouts
        # Writing in place to a broadcast array has no meaning.
        return [name for name in layouts if not (self.limits.in_place and name == "broadcast")]

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters.of(self.framework.described_by(self.target.fn))

    @cached_property
    def _fn(self) -> Function:
        return self.framework.prepare(self.target.fn, self.target.dtype)

    def raw(self, case: Case) -> Arrays:
        """The very objects that the function returns."""
        return self._guarded(case, self._forward)[0]

    def call(self, case: Case) -> Outcome:
        return self._outcome(case, *self._guarded(case, self._forward))

    def differentiate(self, case: Case) -> Outcome:
        backward = self._given_gradient if self.target.grad else self._autodiff
        return self._outcome(case, *self._guarded(case, backward))

    def _forward(self, case: Case, arrays: Arrays) -> Arrays:
        result = case.form.call(self._fn, arrays)
        in_place = result is None and self.limits.in_place
        return results_in(arrays[case.first] if in_place else result)

    def _autodiff(self, case: Case, arrays: Arrays) -> Arrays:
        return self.framework.vjp(
            lambda args: list(self._forward(case, args).values()),
            {name: arrays[name] for name in case.args},
            case.form.differentiable,
            [arrays[name] for name in case.cotangents],
        )

    def _given_gradient(self, case: Case, arrays: Arrays) -> Arrays:
        assert self.target.grad
        parameters, args = Parameters.of(self.target.grad), list(arrays.values())
        keywords = {}
        if parameters.axis and self.target.op.signature.axes:
            keywords[parameters.axis.name] = case.form.axis
        elif case.form.keywords and not self._is_default_axis(case.form):
            raise Inapplicable
        if parameters.is_keyword_only("cotangent"):
            *args, keywords["cotangent"] = args
        result = self.target.grad(*args, **keywords)
        gradients = result if isinstance(result, tuple) else [result]
        return dict(zip(case.form.differentiable, gradients, strict=False))

    def _is_default_axis(self, form: Form) -> bool:
        """A `grad` without an axis goes with the given axis, or the function's default."""
        parameter, axis = self.parameters.axis, self.target.axis
        if axis is None:
            has_default = parameter and parameter.default is not parameter.empty
            axis = (
                parameter.default if parameter and has_default else self.target.op.signature.axes[0]
            )
        if isinstance(axis, int) and isinstance(form.axis, int):
            return -form.rank <= axis < form.rank and (axis - form.axis) % form.rank == 0
        return bool(axis == form.axis)

    def _guarded(
        self, case: Case, action: Callable[[Case, Arrays], Arrays]
    ) -> tuple[Arrays, Arrays]:
        self.calls += 1
        framework = self.framework
        with self.target.watch((case, framework.name, self.limits)), framework.session(case.form):
            try:
                arrays = {name: framework.from_numpy(case.laid_out(name)) for name in case.arrays}
                return framework.finished(action(case, arrays)), arrays
            except (KeyboardInterrupt, Inapplicable):
                raise
            except (SystemExit, MemoryError) as error:
                raise Broken(f"it raised {describe(error)}") from error
            except NoBackward as error:
                raise Raised(first_line(str(error))) from error
            except Exception as error:
                raise Raised(f"it raised {describe(error)}") from error

    def _outcome(self, case: Case, results: Arrays, arrays: Arrays) -> Outcome:
        def read() -> dict[str, Array]:
            return {name: self._numbers(each) for name, each in results.items()}

        changed = [
            name
            for name, before in case.arrays.items()
            if self.framework.can_mutate
            and before.tobytes() != self.framework.to_numpy(arrays[name]).tobytes()
        ]
        if not results:
            raise Broken("it returned nothing, not an array of numbers")
        return Outcome(read(), tuple(changed), read)

    def _numbers(self, result: Any) -> Array:
        try:
            values = self.framework.to_numpy(result)
            if is_real(values) or values.dtype.kind in "iub":
                return values.copy()
        except (TypeError, ValueError, RuntimeError):
            pass
        raise Broken(f"it returned {reprlib.repr(result)}, not an array of numbers")
