import json
import os
import stat
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from samples import naive_softmax, sigmoid

from mathcheck import Report, Verdict, check
from mathcheck.judging.remarks import Gap
from mathcheck.reports.files import write_whole
from mathcheck.reports.html import as_html
from mathcheck.reports.json import as_json
from mathcheck.reports.junit import as_junit

HOSTILE = '<script>[bold]\x1b[2J\x00]]>&"\ud800'


def hostile(x):
    if x.max() > 100:
        raise ValueError(HOSTILE)
    return np.tanh(x)


def nan_on_masks(x):
    return naive_softmax(x - x.max(-1, keepdims=True)) + 0 * x


@pytest.fixture(scope="module")
def report():
    hostile.__name__ = HOSTILE
    checks = (check(sigmoid, "sigmoid"), check(nan_on_masks, "softmax"), check(hostile, "tanh"))
    refused = (
        Verdict(name, "sigmoid", "float16", gaps=(Gap("float16 (no)"),))
        for name in ("sigmoid", "other")
    )
    return Report((*(each.verdicts[0] for each in checks), *refused), seed=7)


def test_json_is_strict_and_keeps_the_input_exactly(report):
    document = json.loads(as_json(report), parse_constant=pytest.fail)
    assert (document["version"], document["ok"], document["seed"]) == (1, False, 7)
    assert [each["status"] for each in document["verdicts"][:4]] == [
        "passed",
        "failed",
        "failed",
        "not checked",
    ]
    (failure,) = document["verdicts"][1]["failures"]
    (x,) = failure["inputs"]
    restored = np.array([float(each) for each in x["values"]], x["dtype"]).reshape(x["shape"])
    assert np.isinf(restored).any()
    assert restored.tobytes() == report.failures[0].inputs[0].tobytes()
    assert failure["worst"]["got"] == "NaN"
    assert document["verdicts"][2]["function"] == HOSTILE


def test_junit_names_its_cases_by_function(report):
    suite = ElementTree.fromstring(as_junit(report).encode()).find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == [
        "5",
        "2",
        "2",
        "0",
    ]
    assert [case[0].tag for case in suite] == [
        "system-out",
        "failure",
        "failure",
        "error",
        "error",
    ]
    assert suite[1].get("name") == "nan_on_masks[float32]"
    assert suite[2].get("name").startswith("<script>[bold]\\x1b")


PASSED = Verdict("f", "tanh", "float32", laws={"runs": "values"})
REFUSED = Verdict("f", "tanh", "float16", gaps=(Gap("float16 (no)"),))


def junit_results(report):
    suite = ElementTree.fromstring(as_junit(report).encode()).find("testsuite")
    tags = [case[0].tag for case in suite]
    assert (suite.get("tests"), suite.get("errors")) == (str(len(tags)), str(tags.count("error")))
    return tags


@pytest.mark.parametrize(
    ("report", "results"),
    [
        (Report((PASSED, REFUSED)), ["system-out", "error"]),
        (Report((PASSED, REFUSED), is_survey=True), ["system-out", "skipped"]),
        (Report((REFUSED,), is_survey=True), ["error"]),
        (
            Report((PASSED, replace(REFUSED, is_broken_off=True)), is_survey=True),
            ["system-out", "error"],
        ),
        (Report((PASSED,), interrupted=True), ["system-out", "error"]),
        (Report((), interrupted=True), ["error"]),
        (Report((PASSED,), left_out=("g in k.py: private",)), ["system-out", "skipped"]),
    ],
)
def test_junit_is_green_only_if_the_report_is_ok(report, results):
    assert junit_results(report) == results
    assert report.ok == ("error" not in results)


def test_html_is_one_page_in_which_users_text_stays_text(report):
    page = as_html(report).encode().decode()
    assert "<script" not in page
    assert "&lt;script&gt;[bold]\\x1b" in page
    assert "http" not in page
    assert page.count('aria-label="Error over allowance against') == 6
    assert report.failures[0].cause in page


def test_the_terminal_shows_control_characters_and_markup_as_text(report):
    text = str(report)
    assert "[bold]\\x1b[2J\\x00" in text
    assert text.replace("\n", "").isprintable()


def test_a_file_is_written_whole_or_not_at_all(tmp_path):
    path = tmp_path / "report"
    write_whole(path, b"old")
    with pytest.raises(TypeError):
        write_whole(path, "not bytes")
    assert [(each.name, each.read_bytes()) for each in tmp_path.iterdir()] == [("report", b"old")]


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_is_written_through(tmp_path, link):
    (tmp_path / "real").write_bytes(b"old and longer")
    link(tmp_path / "real", tmp_path / "link")
    write_whole(tmp_path / "link", b"new")
    assert (tmp_path / "real").read_bytes() == b"new"
    assert (tmp_path / "link").samefile(tmp_path / "real")


def test_a_private_file_with_the_longest_name_stays_private(tmp_path):
    path = tmp_path / ("r" * 255)
    path.touch(0o600)
    write_whole(path, b"new")
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"new", 0o600)
