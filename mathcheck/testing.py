"""`parametrize_with_checks`: one pytest test for each function, dtype and group of laws."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pytest

from mathcheck.api import check
from mathcheck.arguments import dtypes_to_check
from mathcheck.engine.results import Verdict
from mathcheck.engine.target import Function, name_of
from mathcheck.errors import CannotCheck, unknown
from mathcheck.judging.remarks import Topic
from mathcheck.names import op_named
from mathcheck.properties.laws.law import GROUPS, Law
from mathcheck.properties.laws.universal import EVERY_FUNCTION
from mathcheck.reports.report import Report


@dataclass
class _Search:
    """The search that the tests of one function and dtype share."""

    fn: Function
    op: str | Function
    settings: dict[str, Any]

    @cached_property
    def verdict(self) -> Verdict:
        return check(self.fn, self.op, **self.settings).verdicts[0]


@dataclass(frozen=True)
class Check:
    """Call it to fail the test if a law of its group is broken."""

    search: _Search
    group: str

    def __call__(self) -> None:
        __tracebackhide__ = True
        try:
            verdict = self.search.verdict
        except CannotCheck as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        broken = tuple(law for law in verdict.broken if verdict.laws[law] == self.group)
        own = tuple(failure for failure in verdict.failures if failure.group == self.group)
        if own:
            raise AssertionError(str(Report((replace(verdict, failures=own, broken=broken),))))
        if broken:  # One fault turns one test red.
            pytest.skip(
                f"{', '.join(broken)}: put down to the failure of {verdict.failures[0].group}"
            )
        if self.group not in verdict.laws.values():
            gaps = (gap for gap in verdict.gaps if gap.topic is Topic.GRADIENTS)
            reason = next(gaps, None) if self.group == "gradients" else None
            pytest.skip(f"not checked: {reason or 'an earlier law is broken on every input'}")


def parametrize_with_checks(entries: Iterable[tuple[Any, ...]]) -> pytest.MarkDecorator:
    """Parametrise a test's argument `check` with one callable for each dtype and group of laws.

    An entry is `(fn, op)` or `(fn, op, settings)`. The settings are the arguments of
    `mathcheck.check`, and `xfail`: a reason for each group that is known to fail. Such a test
    turns red when it starts to pass.
    """
    parameters = [parameter for entry in entries for parameter in _parameters(*entry)]
    return pytest.mark.parametrize("check", parameters)


def _parameters(
    fn: Function, op: str | Function, settings: Mapping[str, Any] | None = None
) -> Iterator[Any]:
    settings = dict(settings or {})
    record = op_named(op) if isinstance(op, str) else None
    laws = [*(record.laws if record else EVERY_FUNCTION), *settings.get("laws", ())]
    groups = [
        group
        for group in GROUPS
        if any(group == (law.group if isinstance(law, Law) else "identities") for law in laws)
    ]
    if settings.get("gradients") is False:
        groups.remove("gradients")
    known = settings.pop("xfail", {})
    if not isinstance(known, Mapping):
        raise CannotCheck(
            'xfail gives a reason for each group that fails: {"values": "overflows"}.'
        )
    for group in set(known) - set(groups):
        raise unknown("group of laws", group, groups)
    for dtype in dtypes_to_check(settings.pop("dtype", None), op, settings.get("inputs")):
        search = _Search(fn, op, {**settings, "dtype": dtype})
        name = "-".join(dict.fromkeys([name_of(fn), record.name if record else name_of(op), dtype]))
        for group in groups:
            marks = [pytest.mark.xdist_group(name)]
            if group in known:
                marks.append(
                    pytest.mark.xfail(reason=known[group], raises=AssertionError, strict=True)
                )
            yield pytest.param(Check(search, group), id=f"{name}-{group}", marks=marks)
