"""The functions that users call."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from mathcheck import frameworks
from mathcheck.arguments import dtypes_to_check, make_settings, make_target
from mathcheck.engine.sweep import Sweep, bind_for_sweep, parts, sweep_part, total
from mathcheck.engine.target import Function
from mathcheck.engine.verdict import Input, judge_inputs, reach_verdict
from mathcheck.errors import CannotCheck
from mathcheck.judging.precision import first_dtype
from mathcheck.marks import unmarked
from mathcheck.names import dtype_named
from mathcheck.progress import counting_calls
from mathcheck.properties.inputs.forms import Axis
from mathcheck.properties.inputs.limits import Limits
from mathcheck.properties.laws.law import Law
from mathcheck.reports.report import Report


def check(
    fn: Function,
    op: str | Function,
    dtype: Any = None,
    axis: Axis = None,
    options: Mapping[str, Any] | None = None,
    grad: Function | None = None,
    framework: str | None = None,
    laws: Iterable[Law | Function] = (),
    seed: int = 0,
    *,
    limits: Limits | None = None,
    gradients: bool | None = None,
    device: str = "cpu",
    effort: float = 1,
    strict: bool = False,
    inputs: Any = None,
    time_limit: float | None = None,
) -> Report:
    """Check a function against the laws of an op, and return the report.

    Args:
        fn: The function: of NumPy arrays, or PyTorch or JAX tensors.
        op: The op's name, or a definition whose arguments `inputs` describes.
        dtype: The dtype of the arguments, or several. By default float32, or that of the examples.
        axis: The axis to pass if `fn` has an `axis` or `dim` parameter, or else the one built in.
            By default every axis is checked, or the one built in is found.
        options: What is built into `fn`, such as `{"eps": 1e-6}`. They are not passed to it.
        grad: `grad(*args, cotangent)`, the vector-Jacobian product. Autodiff needs none.
        framework: `"numpy"`, `"torch"` or `"jax"`. By default it is found.
        laws: Your own laws, to add to the op's.
        seed: The same seed gives the same report.
        limits: What the function does not promise.
        gradients: By default they are checked if there is a backward pass. With True there must
            be one, and with False only values are checked.
        device: Where to put the tensors, such as `"cuda"`.
        effort: How many times the usual search to run, from 0.01 to 1,000.
        strict: Whether the notes overflow, tail, nan, fragile, domain and size are failures.
        time_limit: The seconds after which each dtype's search ends, with the verdict so far.

    Raises:
        CannotCheck: If an argument is bad, or a dtype could not be checked.

    >>> import numpy as np
    >>> check(np.tanh, "tanh").ok
    True
    """
    described = partial(
        make_target,
        inputs=inputs,
        axis=axis,
        options=options,
        grad=grad,
        gradients=gradients,
        framework=framework,
        device=device,
        laws=laws,
        limits=limits,
    )
    settings = make_settings(seed, effort, strict, time_limit)
    targets = [described(fn, op, each, settings) for each in dtypes_to_check(dtype, op, inputs)]
    with counting_calls(targets[0].name) as watch:
        verdicts = [reach_verdict(replace(target, watch=watch), settings) for target in targets]
    report = Report(tuple(verdicts), seed)
    if report.unanswered and not report.failures:
        reasons = "; ".join(
            f"not checked: {what}" for each in report.unanswered for what in each.unchecked
        )
        raise CannotCheck(f"Could not check {targets[0].name}; {reasons}. {report.hint}".rstrip())
    return report


def compare(
    fn: Function,
    definition: Function,
    inputs: Any,
    dtype: Any = None,
    framework: str | None = None,
    gradients: bool | None = None,
    **settings: Any,
) -> Report:
    """Check a function against your own plain definition, with a bound derived from that.

    `inputs` gives each argument's shape (`"rows n"`), its shape and domain (`"n: positive"`), or
    an example array, in a list or a dict. Or it is a function that builds the arguments, or a
    Hypothesis strategy. The other arguments are those of `check`.

    >>> import numpy as np
    >>> compare(lambda a, b: np.hypot(a, b), lambda a, b: np.sqrt(a * a + b * b), ["n", "n"]).ok
    True
    """
    if not callable(unmarked(definition)):
        raise CannotCheck(f"definition must be a function, not {definition!r}.")
    return check(
        fn, definition, dtype, framework=framework, gradients=gradients, inputs=inputs, **settings
    )


def sweep(fn: Function, op: str, dtype: Any = "float16", **settings: Any) -> Sweep:
    """Try a one-argument op on every finite value of float16, bfloat16 or float32.

    The other arguments are those of `check`. The command line sweeps float32 on all cores.

    >>> import numpy as np
    >>> sweep(np.tanh, "tanh").worst.measure < 1
    True
    """
    pieces = parts(dtype_named(dtype))
    kernel = bind_for_sweep(make_target(fn, op, dtype_named(dtype), **settings))
    return total(sweep_part(kernel, each) for each in pieces)


def assert_correct(fn: Function, op: str | Function, *args: Any, **settings: Any) -> Report:
    """`check`, raising AssertionError with the report if a law is broken."""
    __tracebackhide__ = True
    return _passed(check(fn, op, *args, **settings))


def replay(
    fn: Function,
    op: str | Function,
    *args: Any,
    cotangent: Any = None,
    parameters: Mapping[str, Any] | None = None,
    dtype: Any = None,
    strict: bool = False,
    hard: bool = False,
    **settings: Any,
) -> Report:
    """Apply every law to one input, raising AssertionError if one is broken.

    A failure's reproducer calls this. The dtype and memory layout are the arrays' own, and the
    other arguments are those of `check`. With no `args`, the examples in `inputs` are the input.
    `parameters` replaces those of a module. `hard` says that a search chose the input to be hard,
    so that rounding which it alone brings out is the note `fragile`.
    """
    __tracebackhide__ = True
    cotangents = (
        () if cotangent is None else cotangent if isinstance(cotangent, tuple) else (cotangent,)
    )
    arrays, inputs = [frameworks.as_numpy(each) for each in args], settings.get("inputs")
    if not (dtype or first_dtype(arrays) or (inputs is not None and not args)):
        raise CannotCheck("replay needs the input arrays, in a floating-point dtype.")
    if not all(each.size for each in arrays):
        raise CannotCheck("replay cannot check an empty array.")
    (dtype,) = dtypes_to_check(dtype or first_dtype(arrays), op, inputs)
    given = Input(
        arrays,
        [frameworks.as_numpy(each) for each in cotangents],
        {name: frameworks.as_numpy(each) for name, each in (parameters or {}).items()},
        hard,
    )
    no_search = replace(make_settings(strict=strict), effort=0)
    verdict = judge_inputs(make_target(fn, op, dtype, no_search, **settings), no_search, given)
    if not verdict.laws:
        raise CannotCheck("The definition raises on this input, so nothing can be checked.")
    if verdict.status == "not checked":
        raise CannotCheck(f"Could not check {verdict.unchecked[0]}.")
    return _passed(Report((verdict,)))


def _passed(report: Report) -> Report:
    __tracebackhide__ = True
    if not report.ok:
        raise AssertionError(str(report))
    return report
