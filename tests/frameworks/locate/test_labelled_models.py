"""Each labelled pair of models: the faulty module alone is blamed, and a sound model passes."""

from contextlib import nullcontext
from dataclasses import replace

import pytest
from corpus.models import SETS

CASES = [case for cases in SETS.values() for case in cases if not case.slow]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_blame_is_as_labelled(case):
    report = case.report
    assert [failure.module for failure in report.failures] == case.blame, report
    assert report.ok == (not case.blame)


@pytest.mark.parametrize(
    ("name", "at_fault"),
    [
        ("llama-smaller_eps", "formula:"),
        ("llama-bfloat16_angles", "precision: the formula is right"),
        ("llama-bfloat16_frequencies", "precision: inv_freq"),
        ("llama-opaque_rms_norm_short_sum", "formula or precision:"),
        ("resnet-flipped_kernel", "formula: its weights"),
        ("resnet-overwrites_its_input", "formula: it works in place"),
    ],
)
def test_the_cause_says_what_is_at_fault(name, at_fault):
    (case,) = (each for each in CASES if str(each).startswith(name))
    assert case.report.failures[0].cause.startswith(at_fault)


@pytest.mark.parametrize(
    "name",
    [
        "qwen2-cache_scaled",
        "decoder-cache_shifted",
        "llama-backward_missing_term",
        "vit-larger_eps-autocast",
        "bart-overflowing_norm",
    ],
)
def test_the_reproducer_fails_until_the_module_is_mended(name):
    (case,) = (each for each in CASES if str(each).startswith(name))
    reproducer = case.report.failures[0].reproducer
    for changes in (True, False):
        model, definition, *_ = replace(
            case, is_changed=case.is_changed if changes else lambda _: False
        ).build()
        with pytest.raises(AssertionError, match="FAIL") if changes else nullcontext():
            exec(reproducer, {"model": model, "definition": definition})
