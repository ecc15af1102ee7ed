"""Every law holds for the reference, and rejects a faulty function."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from mathcheck import Limits, check, reference
from mathcheck.arguments import make_target
from mathcheck.engine.bind import bind
from mathcheck.frameworks.state import isolated
from mathcheck.properties.inputs.recipes import Recipe
from mathcheck.properties.inputs.regimes import PLAIN, Regime
from mathcheck.properties.laws.trial import Trial
from mathcheck.properties.ops import OPS

REGIMES = (PLAIN, Regime(offset=100), Regime(scale=15), Regime("ties"))
OPTIONS = {
    "every_label_ignored": {"reduction": "mean", "ignore_index": -100},
    "nan_in_an_ignored_row": {"ignore_index": -100},
}


def spoilt(change):
    """A fault in the result: `change(true result, first argument)`."""
    return {"fn": lambda true, x, *rest: change(true(x, *rest), x)}


def spoilt_gradient(change):
    return {"grad": lambda true, x, *rest: change(true(x, *rest)[0], x)}


def raises(*args):
    raise ValueError


def overwrites(true, x, *rest):
    result = true(x, *rest)
    x += 1
    return result


def reuses_buffer(true, x, buffers={}):  # noqa: B006
    buffer = buffers.setdefault(x.shape, np.empty_like(x))
    buffer[...] = true(x)
    return buffer


CALLS = count()
OFF_BY_A_LITTLE = spoilt(lambda y, x: y + 0.01)
BY_POSITION = spoilt(lambda y, x: y + 0.01 * np.arange(y.shape[-1]))
NEGATED = spoilt(lambda y, x: -y)
THE_REFERENCE = {}  # A law on a convention has something to say about any function.

FAULTS = {
    "runs": ("sigmoid", {"fn": raises}),
    "has_right_shape": ("softmax", spoilt(lambda y, x: y.T)),
    "keeps_precision": ("sigmoid", spoilt(lambda y, x: y.astype(np.float32))),
    "keeps_dtype": ("sigmoid", {"fn": lambda true, x: true(x), "dtype": "float32"}),
    "leaves_inputs_unchanged": ("sigmoid", {"fn": overwrites}),
    "leaves_results_unchanged": ("sigmoid", {"fn": reuses_buffer}),
    "is_repeatable": ("sigmoid", spoilt(lambda y, x: y + 1e-6 * next(CALLS))),
    "is_finite": ("sigmoid", spoilt(lambda y, x: y * np.nan)),
    "matches_reference": ("sigmoid", spoilt(lambda y, x: y * (1 + 1e-13))),
    "survives_huge_inputs": ("tanh", spoilt(lambda y, x: y + 0 * (x * x))),
    "keeps_relative_accuracy": ("sigmoid", spoilt(lambda y, x: (y + 1) - 1)),
    "gradient_runs": ("sigmoid", spoilt_gradient(lambda d, x: d.sum())),
    "gradient_leaves_inputs_unchanged": ("sigmoid", {"grad": overwrites}),
    "gradient_is_finite": ("sigmoid", spoilt_gradient(lambda d, x: d * np.inf)),
    "gradient_matches_reference": ("sigmoid", spoilt_gradient(lambda d, x: d + 1e-12)),
    "gradient_matches_finite_differences": ("softmax", spoilt_gradient(lambda d, x: d * 1.001)),
    "gradient_keeps_relative_accuracy": ("sigmoid", spoilt_gradient(lambda d, x: (d + 1) - 1)),
    "gradient_sums_to_cotangent": ("logsumexp", spoilt_gradient(lambda d, x: d * 1.001)),
    "lies_in_unit_interval": ("softmax", spoilt(lambda y, x: y - 0.01)),
    "monotonic": ("sigmoid", spoilt(lambda y, x: y + 0.1 * np.sin(9 * x))),
    "symmetric_about_half": ("sigmoid", OFF_BY_A_LITTLE),
    "is_rescaled_tanh": ("sigmoid", {"fn": lambda true, x: true(2 * x)}),
    "lies_within_one": ("tanh", spoilt(lambda y, x: y * 1.001)),
    "odd": ("tanh", OFF_BY_A_LITTLE),
    "is_rescaled_sigmoid": ("tanh", {"fn": lambda true, x: true(2 * x)}),
    "differs_from_mirror_by_x": ("softplus", spoilt(lambda y, x: y * 1.001)),
    "lies_between_zero_and_x": ("silu", NEGATED),
    "never_negative": ("l2_loss", NEGATED),
    "never_positive": ("log_softmax", OFF_BY_A_LITTLE),
    "sums_to_one": ("softmax", spoilt(lambda y, x: y * (1 + 1e-13))),
    "samples_are_independent": ("softmax", {"fn": lambda true, x: reference.softmax(x, None)}),
    "shift_invariant": (
        "softmax",
        spoilt(lambda y, x: np.exp(x - np.log(np.exp(x).sum(-1))[:, None])),
    ),
    "keeps_order": ("softmax", {"fn": lambda true, x: true(-x)}),
    "follows_permutation": ("softmax", BY_POSITION),
    "ignores_masked_entry": ("softmax", {"fn": lambda true, x: true(x.clip(-20))}),
    "is_sigmoid_of_two_classes": ("softmax", {"fn": lambda true, x: true(2 * x)}),
    "exp_sums_to_one": ("log_softmax", OFF_BY_A_LITTLE),
    "is_log_of_softmax": ("log_softmax", {"fn": lambda true, x: true(2 * x)}),
    "is_near_maximum": ("logsumexp", spoilt(lambda y, x: x.mean(-1))),
    "follows_shift": ("logsumexp", spoilt(lambda y, x: y - x.max(-1))),
    "normalises_softmax": ("logsumexp", spoilt(lambda y, x: x.max(-1))),
    "at_least_entropy": ("cross_entropy", spoilt(lambda y, x: y / 10)),
    "zero_for_perfect_prediction": ("softmax_cross_entropy", OFF_BY_A_LITTLE),
    "forms_agree": (
        "sparse_softmax_cross_entropy",
        {"fn": lambda true, x, y: true(reference.softmax(x, -1), y)},
    ),
    "is_binary_for_two_classes": ("log_likelihood_cost", spoilt(lambda y, x: y / np.log(2))),
    "zero_at_equality": ("l1_loss", OFF_BY_A_LITTLE),
    "symmetric": ("l1_loss", {"fn": lambda true, p, t: true(np.maximum(p, t), t)}),
    "scales_with_inputs": ("l2_loss", spoilt(lambda y, x: np.sqrt(y))),
    "order_changes_nothing": ("sum", {"fn": lambda true, x: true(x[..., 1:])}),
    "does_not_drift": ("sum", spoilt(lambda y, x: np.cumsum(x, -1)[..., -1])),
    "lies_between_extremes": ("mean", spoilt(lambda y, x: x.sum(-1))),
    "ignores_offset": ("variance", spoilt(lambda y, x: np.mean(x * x, -1))),
    "has_zero_mean": ("layer_norm", OFF_BY_A_LITTLE),
    "has_unit_variance": ("layer_norm", spoilt(lambda y, x: y * 1.001)),
    "has_unit_mean_square": ("rms_norm", spoilt(lambda y, x: y * 1.001)),
    "averages_values": ("attention", spoilt(lambda y, x: 3 * y)),
    "ignores_order_of_keys": (
        "attention",
        {"fn": lambda true, q, k, v, m: true(q, k, np.roll(v, 1, -2), m)},
    ),
    "ignores_hidden_keys": ("attention", {"fn": lambda true, q, k, v, m: true(q, k, v, m | True)}),
    "row_of_minus_infinity": ("softmax", THE_REFERENCE),
    "zero_target_on_masked_logit": ("softmax_cross_entropy", THE_REFERENCE),
    "target_on_lowest_logit": ("softmax_cross_entropy", THE_REFERENCE),
    "every_label_ignored": ("sparse_softmax_cross_entropy", THE_REFERENCE),
    "certain_and_wrong": ("binary_cross_entropy", THE_REFERENCE),
    "gradient_at_subnormal_probability": ("binary_cross_entropy", THE_REFERENCE),
    "gradient_at_equality": ("l1_loss", THE_REFERENCE),
    "nan_in_a_masked_key": ("attention", THE_REFERENCE),
    "nan_in_an_ignored_row": ("sparse_softmax_cross_entropy", THE_REFERENCE),
    "fully_masked_row": ("attention", THE_REFERENCE),
}


@isolated()
def judge(name, law, fn=None, grad=None, dtype="float64"):
    """Apply one law to the reference, or to a faulty function made from it."""
    op, options = OPS[name], OPTIONS.get(law.name, {})
    keywords = options | ({"axis": -1} if op.signature.axes else {})

    def true(*args):
        return getattr(reference, name)(*args, **keywords)

    def true_grad(*args):
        return reference.vjp(name, *args[:-1], cotangent=args[-1], **keywords)

    def sound(x, second=None, third=None, mask=None):
        return true(*(each for each in (x, second, third, mask) if each is not None))

    axis = keywords.get("axis")
    target = make_target(sound, name, dtype, axis=axis, options=options, grad=true_grad)
    bound = bind(target)
    faulty = replace(
        target,
        fn=(lambda *args: fn(true, *args)) if fn else sound,
        grad=(lambda *args: grad(true_grad, *args)) if grad else true_grad,
    )
    kernel, form = replace(bound, target=faulty), bound.forms[0]
    cases = (
        Recipe(form, form.space.usual, (each,), revealing=True).build(True) for each in REGIMES
    )
    trials = [Trial(kernel, case).judge([law]) for case in cases]
    assert any(trial.applied for trial in trials), "the law never applied"
    return any(trial.failures for trial in trials)


def test_every_law_has_a_fault():
    assert {*FAULTS, *NEED_A_SEARCH} == {law.name for op in OPS.values() for law in op.laws}


@pytest.mark.parametrize("name", FAULTS)
def test_law_rejects_its_fault_and_accepts_the_reference(name):
    op, fault = FAULTS[name]
    law = next(law for law in OPS[op].laws if law.name == name)
    assert judge(op, law, **fault)
    if fault is not THE_REFERENCE:
        assert not judge(op, law)


def noisy(y, eps):
    return y * (1 + eps * 2.0**-10 * np.random.default_rng(0).choice([-1, 1], y.shape))


def in_one_lane(y):
    return y * np.where(np.arange(y.shape[-1]) % 32 == 7, 1.003, 1)


def with_room(x):
    """A view of the array and the element after it."""
    return np.lib.stride_tricks.as_strided(x, (x.size + 1,), (x.itemsize,))


def truncated(y):
    return (y.astype(np.float32).view(np.uint32) & ~np.uint32(0x1FFF)).view(np.float32)


def is_far(x):
    return x.ndim > 1 and x.strides[0] > 2**28


NEED_A_SEARCH = {
    "is_unbiased": ("tanh", spoilt(lambda y, x: y * 1.001)),
    "is_no_noisier_than_plain_code": ("tanh", spoilt(lambda y, x: noisy(y, 2))),
    "is_accurate_in_every_place": ("tanh", spoilt(lambda y, x: in_one_lane(y))),
    "gradient_is_unbiased": ("tanh", spoilt_gradient(lambda d, x: d * 1.001)),
    "gradient_is_no_noisier_than_plain_code": ("tanh", spoilt_gradient(lambda d, x: noisy(d, 2))),
    "gradient_is_accurate_in_every_place": ("tanh", spoilt_gradient(lambda d, x: in_one_lane(d))),
    "rounds_to_nearest": ("tanh", spoilt(lambda y, x: truncated(y))),
    "is_as_quiet_as_plain_code": (
        "silu",
        spoilt(lambda y, x: noisy(y, 14 * 2.0**-13)) | {"dtype": "float32"},
    ),
    "is_not_the_other_gelu": (
        "gelu",
        spoilt(lambda y, x: reference.gelu(x, approximate="tanh")) | {"dtype": "bfloat16"},
    ),
    "writes_only_inside_its_arrays": ("tanh", spoilt(lambda y, x: with_room(x).put(-1, 1) or y)),
    "ignores_uninitialised_memory": ("tanh", spoilt(lambda y, x: y + 0 * np.empty(1))),
    "survives_huge_offsets": ("tanh", spoilt(lambda y, x: y * (not is_far(x)))),
    "survives_infinities": ("tanh", spoilt(lambda y, x: y + 0 * x)),
    "passes_nan_on": ("tanh", spoilt(lambda y, x: np.nan_to_num(y))),
    # tests/frameworks has the faults for these, which need a definition or a training mode.
    "ignores_unused_elements": None,
    "matches_reference_in_training": None,
}


@pytest.mark.parametrize("name", [name for name, fault in NEED_A_SEARCH.items() if fault])
def test_the_search_finds_the_fault_of_a_law(name):
    op, fault = NEED_A_SEARCH[name]
    law, true = next(law for law in OPS[op].laws if law.name == name), getattr(reference, op)

    def fn(x):
        return fault.get("fn", lambda true, x: true(x))(true, x).astype(x.dtype)

    def grad(x, cotangent):
        return fault["grad"](lambda x, g: reference.vjp(op, x, cotangent=g), x, cotangent).astype(
            x.dtype
        )

    def found(fn, grad):
        limits = Limits(ranks=[2], max_length=40_000, contiguous="inside" in name)
        report = check(fn, op, fault.get("dtype", "float16"), grad=grad, limits=limits)
        if law.note:
            return any(note.startswith(law.note) for note in report.notes) and report.ok
        return name in [each.law for each in report.failures]

    assert found(fn, grad if "grad" in fault else None)
    assert not found(lambda x: true(x).astype(x.dtype), None)


def test_every_law_states_itself_in_one_line():
    for law in (law for op in OPS.values() for law in op.laws):
        assert law.check.__doc__.strip() == law.statement
