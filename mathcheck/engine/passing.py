"""The forms in which to call a function: what it is passed, and under which of its parameters."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from inspect import Parameter
from typing import Any

from mathcheck.engine.parameters import Parameters
from mathcheck.engine.target import Target
from mathcheck.properties.inputs.arguments import Argument
from mathcheck.properties.inputs.forms import Axis, Form, Ref
from mathcheck.properties.inputs.given import Constant, Unwritten

_OTHER_VALUES = 2
"""Of each option that the function takes."""


@dataclass(frozen=True)
class Passing:
    """`meaning` has the parameter for each argument and option, and for `axis` and `out`."""

    target: Target
    parameters: Parameters
    meaning: Mapping[str, Parameter]

    def never_passed(self, form: Form) -> list[str]:
        """The parameters that keep their defaults throughout, but for those that `options`
        settles."""
        taken = {
            *form.keywords,
            *(each.name for each in self.parameters.open[: len(form.positional)]),
        }
        taken |= {each.name for each in self.meaning.values()}
        return [each.name for each in self.parameters.open if each.name not in taken]

    def form(self, rank: int, axis: Axis, **changes: Any) -> Form:
        """`changes` gives an option another value, or says whether to pass an optional array."""
        target, signature, meaning = self.target, self.target.op.signature, self.meaning
        options, values = {**target.op.defaults, **target.options}, {}
        for name in (name for name in options if name in meaning):
            parameter = meaning[name]
            if name in changes:
                options[name] = changes[name]
            elif name not in target.options and parameter.default not in (None, parameter.empty):
                options[name] = target.op.option_value(name, parameter.default)
            if name in changes or parameter.default is parameter.empty:
                values[parameter] = target.op.option_spelt(name, options[name], parameter.default)
        given = [name for name in signature.names if name in meaning and changes.get(name, True)]
        arity = 1 + max(map(list(signature.names).index, given), default=0)
        form = target.limits.narrow(signature.form(rank, axis, arity, options), target.dtype)
        if signature.says_how_to_call:
            return form
        # Only a weight can be missing before another argument.
        arguments = [
            each if each.name in given else replace(each, domain=Constant(1), differentiable=False)
            for each in form.arguments
        ]
        if "out" in meaning and changes.get("out", meaning["out"].default is not None):
            dtype = target.limits.returns
            arguments.append(Argument("out", Unwritten(), form.outputs[0], -1, False, dtype, "out"))
            given.append("out")
        values |= {meaning[name]: Ref(name) for name in given}
        if "axis" in meaning:
            values[meaning["axis"]] = axis
        positional, keywords = self.parameters.passing(values)
        return replace(form, arguments=tuple(arguments), positional=positional, keywords=keywords)

    def variants(self, main: Form) -> Iterator[list[Form]]:
        """The main form with one thing changed. Of each list, the first that runs will do."""
        op, meaning = self.target.op, self.meaning
        optional = [name for name in op.signature.optional if name in meaning]
        absent = dict.fromkeys((name for name in optional if meaning[name].default is None), False)

        def variant(words: str, **changes: Any) -> Form:
            return replace(self.form(main.rank, main.axis, **changes), variant=words)

        if absent:
            yield [variant(", ".join(f"{meaning[name].name}=None" for name in absent), **absent)]
        if "out" in meaning and meaning["out"].default is None:
            yield [variant(f"{meaning['out'].name}=...", out=True)]
        for name in (
            name for name in op.options if name in meaning and name not in self.target.options
        ):
            others = [value for value in op.options[name] if value != main.options[name]]
            for value in others[:_OTHER_VALUES]:
                words = (
                    f"{meaning[name].name}={op.option_spelt(name, value, meaning[name].default)!r}"
                )
                yield [
                    variant(words, **{name: value}, **each)
                    for each in ({}, absent)[: 1 + bool(absent)]
                ]
