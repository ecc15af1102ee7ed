"""The audit's search finds the libraries' known faults, and accepts their known imprecision."""

from dataclasses import replace
from importlib.metadata import version

import pytest

from mathcheck import Limits, libraries
from mathcheck.engine.bind import bind
from mathcheck.engine.target import Settings
from mathcheck.engine.verdict import reach_verdict
from mathcheck.properties.inputs.recipes import Recipe
from mathcheck.properties.laws.trial import Trial

ENTRIES = {each.name: each for name in libraries.NEEDS for each in libraries.entries(name)}
SEEN_IN = {"numpy": "2.4.", "scipy": "1.17.", "torch": "2.13.", "jax": "0.10."}


def audit(name, dtype, **changes):
    return reach_verdict(replace(ENTRIES[name].target(dtype), **changes), Settings())


def skip_other_versions(name):
    library = ENTRIES[name].library
    if not version(library).startswith(SEEN_IN[library]):
        pytest.skip(f"seen in {library} {SEEN_IN[library]}x, and this is {version(library)}")


@pytest.mark.parametrize("name", ENTRIES)
def test_an_entry_is_the_op_that_it_claims_to_be(name):
    kernel = bind(replace(ENTRIES[name].target("float32"), gradients=False))
    form = kernel.forms[0]
    trial = Trial(kernel, Recipe(form, form.space.usual).build())
    assert all(claim.holds for claim in trial.value_claims)


@pytest.mark.parametrize(
    ("name", "dtype", "law"),
    [
        ("torch:log_softmax", "float16", "is_finite"),
        ("torch:binary_cross_entropy", "float16", "gradient_is_finite"),
        ("torch:logsumexp", "bfloat16", "gradient_sums_to_cotangent"),
        ("torch:logsumexp", "float32", "gradient_sums_to_cotangent"),
        ("torch:softplus", "float64", "matches_reference"),
        ("jax:sparse_softmax_cross_entropy", "bfloat16", "shift_invariant"),
        ("jax:layer_norm", "float32", "matches_reference"),
        ("scipy:logsumexp", "float16", "is_finite"),
        ("numpy:variance", "float16", "is_finite"),
    ],
)
def test_finds_a_known_fault(name, dtype, law):
    skip_other_versions(name)
    assert law in [failure.law for failure in audit(name, dtype).failures]


@pytest.mark.parametrize(
    ("name", "most_classes", "axis", "past"),
    [("torch:cross_entropy_mean", 100, 0, 60000), ("torch:cross_entropy_smoothed", 60000, 1, 4096)],
)
def test_finds_a_fault_that_another_hides(name, most_classes, axis, past):
    """A report shows the smallest example, so large logits and the longest rows are left out."""
    skip_other_versions(name)
    limits = Limits(values=(-1, 1), max_length=most_classes)
    failures = audit(name, "float16", limits=limits, gradients=False).failures
    assert any(failure.inputs[0].shape[axis] > past for failure in failures)


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("onnxruntime:sigmoid", "tail"),
        ("onnxruntime:gelu", "tail"),
        ("onnxruntime:rms_norm", "overflow"),
        ("torch:gelu", "tail"),
        ("torch:sigmoid", "tail"),
        ("torch:tanh", "tail"),
        ("torch:softmax", "all −inf gives nan"),
        ("torch:log_softmax", "all −inf gives nan"),
        ("torch:rms_norm", "overflow"),
        ("torch:binary_cross_entropy", "gives 100"),
        ("torch:cross_entropy_mean", "ignoring every label gives nan"),
        ("torch:l1_loss", "equals target gives 0"),
        ("jax:sigmoid", "tail"),
        ("jax:logsumexp", "all −inf gives -inf"),
    ],
)
def test_accepts_known_imprecision_and_conventions(name, note):
    verdict = audit(name, "float32")
    assert verdict.status == "passed", verdict.failures
    assert note in "\n".join(verdict.notes)


def test_accepts_a_tanh_that_rounds_to_above_one():
    assert audit("onnxruntime:tanh", "float32").status == "passed"
