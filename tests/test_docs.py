"""The manual's examples run, and what it shows of the product's output is true."""

import doctest
import re
import shlex
from pathlib import Path

import pytest

import mathcheck.api
import mathcheck.matching

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


# The reproducers of the libraries' faults are run where those libraries are installed.
RUNNABLE = [page for page in PAGES if blocks(page, "python") and page.name != "libraries.md"]


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_the_python_of_a_page_runs_and_its_tests_pass(page, pytester):
    source = "\n".join(blocks(page, "python"))
    pytester.makepyfile(test_page=f"{source}\ndef test_page_ran(): pass")
    assert pytester.runpytest().ret == 0


def test_the_readme_shows_the_real_report(cli):
    (shown,) = (each for each in blocks(ROOT / "README.md", "console") if "FAIL" in each)
    source, command, report = re.fullmatch(
        r"\$ cat kernels.py\n(.*?)\$ mathcheck (.*?)\n(.*)", shown, re.S
    ).groups()
    output = cli(
        *shlex.split(command), files={"kernels.py": source.removeprefix("import numpy as np\n")}
    ).output
    assert output.replace(str(Path.cwd()), "/project") == report


def test_the_page_of_ops_is_made_from_the_records(cli):
    assert (ROOT / "docs" / "ops.md").read_text(encoding="utf-8") == cli("ops", "--markdown").output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / link).exists(), link


@pytest.mark.parametrize("module", [mathcheck.api, mathcheck.matching])
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(module)
    assert attempted
    assert not failed
