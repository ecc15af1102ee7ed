"""Lines up what a function returned and wrote with the results that its op has."""

from mathcheck.frameworks.base import Arrays
from mathcheck.properties.inputs.forms import Form
from mathcheck.properties.laws.law import Broken


def in_order(form: Form, returned: Arrays, arrays: Arrays, can_mutate: bool) -> Arrays:
    """The outputs, and then the state. If the count is wrong, a law says so."""
    wanted, state = form.returned, {name: arrays[name] for name in form.state}
    if state and not can_mutate:  # It returns its new state instead, after any other outputs.
        names = [*(name for name in wanted if name not in form.aliases), *state]
        if len(returned) != len(names):
            raise Broken(f"it cannot write in place, so it must return {', '.join(names)}")
        new = dict(zip(names, returned.values(), strict=True))
        return {name: new[form.aliases.get(name, name)] for name in (*wanted, *state)}
    buffers = [arrays[name] for name in form.buffers]
    values = list(returned.values())
    if len(values) != len(wanted) or not all(_is_among(each, values) for each in buffers):
        values = _with_written(form, values, buffers, state)
    elif set(returned) == set(wanted):
        values = [returned[name] for name in wanted]
    elif all("[" in name for name in (*returned, *wanted)):
        raise Broken(f"it returned {', '.join(returned)}, expected {', '.join(wanted)}")
    if len(values) != len(wanted):
        return {f"result {i + 1}": each for i, each in enumerate(values)} | state
    return dict(zip(wanted, values, strict=True)) | state


def _with_written(
    form: Form, values: list[object], buffers: list[object], state: Arrays
) -> list[object]:
    """A function need not return what it writes in place, and may do so all the same."""
    written = [*buffers, *state.values()]
    rest = buffers + [each for each in values if not _is_among(each, written)]
    own = len(form.returned) - len(form.aliases)
    if len(rest) < own or (len(rest) > own and not written):
        return rest
    # Beside what it writes, it may return a view of that, or a status.
    return [
        state[form.aliases[name]] if name in form.aliases else rest.pop(0) for name in form.returned
    ]


def _is_among(array: object, others: list[object]) -> bool:
    return any(array is each for each in others)
