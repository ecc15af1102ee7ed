"""How far the values of an example may vary: as far as the definition still has an answer."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from mathcheck.definitions.notation import SMALLEST
from mathcheck.judging.precision import widen
from mathcheck.properties.inputs.arguments import Argument, Domain
from mathcheck.properties.inputs.domains import Parameter
from mathcheck.properties.inputs.forms import Form
from mathcheck.properties.inputs.given import Example, Fixed
from mathcheck.properties.inputs.regimes import Regime

_REGIMES = (Regime(scale=3), Regime(offset=-50), Regime(offset=50))
"""Both signs, large enough for a sum of logarithms of decay to overflow if they have the wrong
one."""

Narrowing = Mapping[str, int]
"""For each argument by its root name, how many of its wider domains to pass over."""


def needed(form: Form, answers: Callable[[Form, Regime], bool]) -> Narrowing:
    """`answers` says whether the definition is finite on values of a regime."""
    roots = list(dict.fromkeys(each.root for each in form.arguments if list(_domains(each))[1:]))

    def holds(narrowing: Narrowing) -> bool:
        return all(answers(narrowed(form, narrowing), regime) for regime in _REGIMES)

    if not roots or holds({}):
        return {}
    narrowing = dict.fromkeys(roots, _AS_IT_IS)
    for root in roots:
        steps = (step for step in range(_AS_IT_IS) if holds({**narrowing, root: step}))
        narrowing[root] = next(steps, _AS_IT_IS)
    return narrowing


def narrowed(form: Form, narrowing: Narrowing) -> Form:
    def each(argument: Argument) -> Argument:
        if not narrowing.get(argument.root) or getattr(argument.domain, "is_drawn", False):
            return argument
        domains = list(_domains(argument))
        return replace(argument, domain=domains[min(narrowing[argument.root], len(domains) - 1)])

    return replace(form, arguments=tuple(map(each, form.arguments)))


_AS_IT_IS = 3


def _domains(argument: Argument) -> Iterator[Domain]:
    """Any value, its sign, its range, and the values as they are."""
    domain = argument.domain
    yield domain
    if isinstance(domain, Parameter) and domain.given is not None:
        yield from [replace(domain, keeps_sign=True)] * 2
        yield Fixed(domain.given)
    elif isinstance(domain, Example):
        values, fixed = widen(domain.values)[~domain.kept], Fixed(domain.values, domain.layout)
        low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
        if low >= 0:
            yield replace(domain, low=min(low, SMALLEST))
        else:
            yield replace(domain, high=max(high, -SMALLEST) if high <= 0 else math.inf)
        yield replace(domain, low=low, high=high) if low < high else fixed
        yield fixed
