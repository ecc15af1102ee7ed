"""The JUnit report: one test case for each function and dtype."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from mathcheck.reports.report import Report
from mathcheck.reports.terminal import render
from mathcheck.reports.wording import printable


def as_junit(report: Report) -> str:
    root, counts = Element("testsuites"), Counter[str]()
    suite = SubElement(root, "testsuite", name="mathcheck", tests=str(len(report.verdicts)))
    unanswered = report.unanswered
    for verdict in report.verdicts:
        name, op = printable(f"{verdict.function}[{verdict.dtype}]"), printable(verdict.op)
        case = SubElement(suite, "testcase", name=name, classname=f"mathcheck.{op}")
        if verdict.failures:
            first = verdict.failures[0]
            result = SubElement(
                case, "failure", type=printable(first.law), message=printable(first.detail)
            )
        elif verdict.status == "not checked":  # A function that was not checked at all is no pass.
            tag = "error" if verdict in unanswered else "skipped"
            result = SubElement(case, tag, message=printable("; ".join(verdict.unchecked)))
        else:
            result = SubElement(case, "system-out")
        result.text = render(verdict).plain
        counts[result.tag] += 1
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(counts[tag]))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'
