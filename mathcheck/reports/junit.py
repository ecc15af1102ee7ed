"""The JUnit report: one test case for each function and dtype, and for what did not run."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from mathcheck.engine.results import Verdict
from mathcheck.reports.report import Report
from mathcheck.reports.terminal import render
from mathcheck.reports.wording import printable


def as_junit(report: Report) -> str:
    root, unanswered = Element("testsuites"), report.unanswered
    suite = SubElement(root, "testsuite", name="mathcheck")
    for verdict in report.verdicts:
        case = _case(suite, f"{verdict.function}[{verdict.dtype}]", verdict.op)
        _result(case, verdict, verdict in unanswered).text = render(verdict).plain
    for name, _, reason in (each.rpartition(": ") for each in report.left_out):
        SubElement(_case(suite, name, "left_out"), "skipped", message=printable(reason))
    if report.interrupted:  # The checks that finished may all be green.
        message = "The run was interrupted before every check had finished."
        SubElement(_case(suite, "finished", "run"), "error", message=message)
    suite.set("tests", str(len(suite)))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _case(suite: Element, name: str, group: str) -> Element:
    return SubElement(
        suite, "testcase", name=printable(name), classname=f"mathcheck.{printable(group)}"
    )


def _result(case: Element, verdict: Verdict, is_unanswered: bool) -> Element:
    if verdict.failures:
        first = verdict.failures[0]
        return SubElement(
            case, "failure", type=printable(first.law), message=printable(first.detail)
        )
    if verdict.status == "not checked":
        tag = "error" if is_unanswered else "skipped"
        return SubElement(case, tag, message=printable("; ".join(verdict.unchecked)))
    return SubElement(case, "system-out")
