"""What a failure and a pass say."""

import functools
import itertools
import random
import subprocess
import sys

import numpy as np
import pytest
from samples import naive_softmax, rms_norm, row_softmax, row_softmax_grad, sigmoid, softmax

import mathcheck
from mathcheck import check
from mathcheck.engine.literals import array_source
from mathcheck.judging.precision import DTYPES, Precision


def test_an_overflow_is_shown_on_one_element_with_its_boundary():
    (failure,) = check(naive_softmax, "softmax").failures
    assert failure.inputs[0].tolist() == [100]
    assert failure.boundary == "from x > 88.7"
    assert "maximum" in failure.cause
    assert np.isnan(failure.miss.got)
    assert failure.miss.expected == 1


def test_a_long_input_has_its_exact_length_and_a_short_reproducer():
    def truncated(x):
        return x[..., :4096].sum(-1)

    (failure,) = check(truncated, "sum").failures
    assert failure.inputs[0].shape == (4097,)
    assert failure.boundary == "from length 4,097"
    assert len(failure.reproducer) < 300
    with pytest.raises(AssertionError):
        exec(failure.reproducer, {"truncated": truncated})
    exec(failure.reproducer, {"truncated": lambda x: x.sum(-1)})


def test_an_input_that_cannot_be_written_is_reproduced_by_its_seed():
    def wrong_on_variety(x):
        return np.tanh(x) * (np.unique(x).size < 200)

    (failure,) = check(wrong_on_variety, "tanh", seed=3).failures
    assert "assert_correct(wrong_on_variety, 'tanh', dtype='float32', seed=3)" in failure.reproducer
    with pytest.raises(AssertionError):
        exec(failure.reproducer, {"wrong_on_variety": wrong_on_variety})


def test_a_reproducer_runs_as_pasted_in_another_process(tmp_path):
    report = check(functools.partial(softmax, axis=0), "softmax", "bf16", axis=-1)
    run = subprocess.run(
        [sys.executable, "-c", report.failures[0].reproducer],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert "AssertionError" in run.stderr
    assert report.failures[0].law in run.stderr


def test_the_inputs_keep_the_layout_that_fails():
    def storage_order(x):
        return np.tanh(x.ravel(order="K")).reshape(x.shape)

    (failure,) = check(storage_order, "tanh").failures
    (x,) = failure.inputs
    assert not np.allclose(storage_order(x), np.tanh(x))


def test_a_gradient_failure_has_its_cotangent():
    (failure,) = check(
        row_softmax, "softmax", grad=lambda x, g: 2 * row_softmax_grad(x, g)
    ).failures
    assert failure.cause == "The gradient of x is 2 times the true one."
    assert failure.cotangent.shape == failure.inputs[0].shape


def test_two_faults_are_two_failures():
    def both(x):
        result = naive_softmax(x)
        x[...] = 0
        return result

    assert {each.law for each in check(both, "softmax").failures} == {
        "leaves_inputs_unchanged",
        "is_finite",
    }


def test_state_that_builds_up_is_named_and_reproduced_by_the_search():
    def make():
        largest = [0.0]

        def fn(x):
            largest[0] = max(largest[0], x.size)
            return np.tanh(x) * (largest[0] < 100_000)

        return fn

    (failure,) = check(make(), "tanh").failures
    assert "keeps state" in failure.cause
    with pytest.raises(AssertionError):
        exec(failure.reproducer, {"fn": make()})


def test_rounding_that_varies_from_call_to_call_is_no_failure():
    rng = np.random.default_rng(0)
    assert check(lambda x: rng.permuted(x, axis=-1).sum(-1), "sum").ok


def test_the_option_that_would_pass_is_named():
    fn = functools.partial(rms_norm, eps=1e-5)
    (failure,) = check(fn, "rms_norm").failures
    assert failure.cause == "It matches eps=1e-05."
    assert check(fn, "rms_norm", options={"eps": 1e-5}).ok


def test_the_same_seed_gives_the_same_report_and_effort_a_longer_search():
    first, again, other = (
        check(row_softmax, "softmax", seed=seed).verdicts[0] for seed in (1, 1, 2)
    )
    assert first == again
    assert first.samples != other.samples
    assert len(check(row_softmax, "softmax", effort=2).verdicts[0].samples) > 1.9 * len(
        first.samples
    )


def test_a_pass_has_its_error_and_headroom():
    (verdict,) = check(lambda x: np.tanh(x.astype(float)).astype(np.float32), "tanh").verdicts
    assert 0.49 < verdict.worst_ulp <= 0.5
    assert 0.02 < verdict.share <= 0.5 / 16


@pytest.mark.parametrize(
    ("fn", "op", "note", "law"),
    [
        (rms_norm, "rms_norm", "overflow: overflows from |x| ≈ 1.", "survives_huge_inputs"),
        (lambda x: 0.5 + np.tanh(x / 2) / 2, "sigmoid", "tail: loses", "keeps_relative_accuracy"),
    ],
)
def test_strict_turns_a_note_into_a_failure(fn, op, note, law):
    report = check(fn, op)
    assert report.ok
    assert any(each.startswith(note) for each in report.notes)
    (failure,) = check(fn, op, strict=True).failures
    assert failure.law == law
    with pytest.raises(AssertionError, match=law):
        exec(failure.reproducer, {"fn": fn})


@pytest.mark.parametrize(("dtype", "start"), [("float64", "1e+09"), ("float32", "1")])
def test_a_drifting_sum_gets_a_note_with_the_amount(dtype, start):
    report = check(lambda x: np.cumsum(x, -1)[..., -1], "sum", dtype, strict=True)
    (note,) = (each for each in report.notes if each.startswith("drift"))
    assert note.startswith(f"drift: {start} plus")
    assert note.endswith("drifts by -0.0463")


def is_below_half(f, x):
    """The result is below one half."""
    return mathcheck.at_most(f(x), 0.5)


def asserts_it(f, x):
    assert (f(x) <= 0.5).all(), "above one half"


@pytest.mark.parametrize(
    "law",
    [is_below_half, asserts_it, lambda f, x: f(x) <= 0.5, mathcheck.law(every=2)(is_below_half)],
)
def test_a_users_own_law(law):
    (failure,) = check(sigmoid, "sigmoid", laws=[law]).failures
    assert failure.inputs[0].tolist() == [1]
    assert failure.cause is None
    with pytest.raises(AssertionError):
        exec(failure.reproducer, {"law": law, "is_below_half": is_below_half})


def test_a_law_that_never_applies_is_not_checked():
    def never(f, x):
        raise mathcheck.Inapplicable

    assert (
        "not checked: your law never, which applied to no input"
        in check(sigmoid, "sigmoid", laws=[never]).notes
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "values",
    [
        0.1,
        [[0.1, -np.inf], [-0.0, np.nan]],
        np.full((3, 50), 1e-7),
        np.repeat([1 / 3, 2], 500).reshape(2, 500),
        np.tile(np.arange(9.0), (40, 1)),
    ],
)
def test_an_array_is_written_exactly(dtype, values):
    import ml_dtypes

    array = Precision.of(dtype).round(values)
    again = eval(array_source(array), {"np": np, "ml_dtypes": ml_dtypes})
    assert (again.dtype, again.shape, again.tobytes()) == (
        array.dtype,
        array.shape,
        array.tobytes(),
    )


def test_an_error_that_breaks_the_device_is_shown_on_the_input_that_did_it():
    broken = []

    def fn(x):
        if broken or x.shape[-1] > 2000:
            broken.append(x)
            raise RuntimeError("illegal access")
        return np.tanh(x)

    (failure,) = check(fn, "tanh").failures
    assert np.array_equal(failure.inputs[0], broken[0])


def test_a_boundary_at_a_great_length_is_exact():
    def fn(x):
        top = x.max(-1, keepdims=True)
        return top[..., 0] + np.log(np.exp(x - top).sum(-1, dtype=np.float32).astype(x.dtype))

    assert check(fn, "logsumexp", "float16").failures[0].boundary == "from length 65,520"


def overwrites(prediction, target):
    prediction -= target
    return np.square(prediction).sum(-1)


def lost_axis(x):
    weights = np.exp(x - x.max(-1))
    return weights / weights.sum(-1)


@pytest.mark.parametrize(
    ("fn", "op", "dtype", "cause"),
    [
        (lambda x: softmax(x.clip(-50, 50)), "softmax", "float32", "clips its input"),
        (lambda x: np.maximum(row_softmax(x), 1e-5), "softmax", "float32", "result above 1e-05"),
        (overwrites, "l2_loss", "float32", "writes into the caller's arrays"),
        (lost_axis, "softmax", "float32", "lost its axis"),
        (softmax, "softmax", "float16", "keeps a long sum, or a count, in float16"),
        (lambda x: x.sum(0, keepdims=True), "sum", "float32", "keeps the reduced axis"),
        (lambda x: x.sum(0).squeeze(), "sum", "float32", "drops axes of length 1"),
        (
            lambda q, k, v: mathcheck.reference.attention(
                q, k, v, np.tri(q.shape[2], k.shape[2], dtype=bool)
            ),
            "attention",
            "float32",
            "causal=True",
        ),
    ],
)
def test_one_cause_is_named(fn, op, dtype, cause):
    (failure,) = check(fn, op, dtype).failures
    assert cause in failure.cause


def test_a_function_that_gets_shapes_wrong_is_given_no_long_input():
    sizes = []
    check(lambda x: sizes.append(x.size) or lost_axis(x), "softmax", axis=-1, framework="numpy")
    assert max(sizes) < 10_000


def test_a_wrong_option_is_not_also_blamed_on_the_gradient():
    def grad(x, cotangent):
        return mathcheck.reference.vjp("variance", x, cotangent=cotangent, axis=-1, ddof=1)

    (failure,) = check(lambda x: x.var(-1, ddof=1), "variance", grad=grad).failures
    assert failure.cause == "It matches ddof=1."


def test_a_gradient_may_overflow_where_the_cotangent_times_the_input_does():
    def silu(x):
        return x * sigmoid(x)

    def grad(x, g):
        return g * sigmoid(x) + g * x * (sigmoid(x) * (1 - sigmoid(x)))

    assert check(silu, "silu", "float16", grad=grad).ok


def test_an_error_in_a_law_names_it():
    with pytest.raises(ZeroDivisionError, match="in the law <lambda>"):
        check(sigmoid, "sigmoid", laws=lambda f, x: 1 / 0)


def test_a_softmax_gradient_may_centre_its_cotangent():
    def grad(x, g):
        return row_softmax_grad(x, g - g[..., -1:])

    x = np.zeros(4000, np.float32)
    cotangent = np.float32([0] * 3999 + [1])
    mathcheck.replay(row_softmax, "softmax", x, cotangent=cotangent, grad=grad)


@pytest.mark.parametrize(
    ("law", "message"),
    [
        (lambda f, x: 0.0, "returned 0.0, which is no claim"),
        (lambda f, x: "fine", "returned 'fine'"),
        (lambda f, x: {"ok": True}, "no claim"),
        (lambda f, x: [mathcheck.close(f(x), 5), True][1], "drops it"),
    ],
)
def test_a_law_that_could_never_fail_is_an_error(law, message):
    with pytest.raises(mathcheck.CannotCheck, match=message):
        check(sigmoid, "sigmoid", laws=[law])


def test_a_law_that_judges_no_element_is_not_counted():
    def is_vacuous(f, x):
        return mathcheck.close(f(x), 5, within=np.inf)

    (verdict,) = check(sigmoid, "sigmoid", laws=[is_vacuous], effort=0.1).verdicts
    assert "is_vacuous" not in verdict.laws


@pytest.mark.parametrize(
    ("spoil", "kind", "place"),
    [
        (lambda y, x: y * 1.02, "about 1.02 times", None),
        (lambda y, x: y + 0.01, "an offset of about +0.01", None),
        (lambda y, x: y * np.where(x < 0, 1.02, 1), "a scale", "only where x is from -"),
        (
            lambda y, x: y * (np.arange(y.shape[-1]) % 32 != 31),
            "all 0",
            "31 of every 32 along axis 1",
        ),
    ],
)
def test_a_failure_has_measured_facts(spoil, kind, place):
    failure = check(lambda x: spoil(np.tanh(x), x).astype(x.dtype), "tanh", effort=0.3).failures[0]
    assert kind in failure.facts.kind
    assert place is None or place in failure.facts.place
    assert max(map(max, failure.facts.map)) > 1


def test_a_guessed_axis_is_not_pinned_by_a_reproducer():
    def both_ways(x):
        return softmax(x, 0) * 1.01

    (failure,) = check(both_ways, "softmax").failures
    assert "axis" not in failure.reproducer
    exec(failure.reproducer, {"both_ways": row_softmax})


def test_a_wrong_constant_gets_no_boundary_of_length():
    def kernel(x):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * np.float32(1.00001)

    report = mathcheck.compare(kernel, rms_norm, ["rows n"])
    assert report.failures
    assert not any("n =" in f"{each.boundary} {each.cause}" for each in report.failures)


def test_a_negative_variance_is_not_taken_for_an_overflow():
    def kernel(x):
        return np.sqrt((x * x).mean(-1) - x.mean(-1) ** 2)

    causes = [
        each.cause for each in mathcheck.compare(kernel, lambda x: x.std(-1), ["rows n"]).failures
    ]
    assert causes
    assert not any("overflows" in str(cause) for cause in causes)


def test_a_second_fault_is_shown_and_the_plainer_comes_first():
    def kernel(x):
        overflows = np.expm1(2 * x) / (np.expm1(2 * x) + 2)
        return np.where(np.abs(x) < 0.1, x, overflows)

    assert [each.law for each in check(kernel, "tanh").failures] == [
        "is_finite",
        "matches_reference",
    ]


def test_a_low_effort_makes_few_calls():
    (verdict,) = check(row_softmax, "softmax", effort=0.1).verdicts
    assert verdict.calls <= 50
    assert any("laws that cost extra calls" in each for each in verdict.unchecked)


def test_a_pass_says_how_accurate_it_is_and_how_far_it_was_tried():
    (verdict,) = check(
        lambda x: np.tanh(x.astype(float)).astype(x.dtype), "tanh", "float16"
    ).verdicts
    accuracy = verdict.accuracy["result"]
    assert (round(accuracy.rms, 1), round(accuracy.bias, 1), round(accuracy.detects, 1)) == (
        0.2,
        0,
        0.7,
    )
    assert verdict.extent["length"] == 131_075


def test_a_long_call_shows_progress_on_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr("mathcheck.progress._PATIENCE", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    check(sigmoid, "sigmoid", effort=0.1)
    assert "Checking sigmoid: " in capsys.readouterr().err


def test_a_check_leaves_no_files_and_the_random_states_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = random.getstate(), np.random.get_state()[1].tobytes()  # noqa: NPY002
    check(lambda x: sigmoid(x) + 0 * random.random(), "sigmoid", effort=0.3)
    assert (random.getstate(), np.random.get_state()[1].tobytes()) == before  # noqa: NPY002
    assert not list(tmp_path.iterdir())


def test_a_cancellation_gets_no_boundary_where_it_happens_to_show():
    def layer_norm(x, weight, bias):
        mean = x.mean(-1, keepdims=True)
        variance = (x * x).mean(-1, keepdims=True) - mean * mean
        return (x - mean) / np.sqrt(variance + np.float32(1e-5)) * weight + bias

    failures = check(layer_norm, "layer_norm").failures
    assert [each.boundary for each in failures if each.law == "is_finite"] in ([], [None])


def test_a_dropped_tail_is_not_blamed_on_the_mask_that_it_uncovers():
    def logsumexp(x):
        x = x[..., : max(128, x.shape[-1] // 128 * 128)]
        peak = x.max(-1)
        return peak + np.log(np.exp(x - peak[..., None]).sum(-1))

    first, *_ = failures = check(logsumexp, "logsumexp").failures
    assert "129" in first.boundary
    assert not any("−inf" in str(each.cause) for each in failures)


def test_a_result_that_changes_from_call_to_call_is_not_blamed_on_empty_memory():
    calls = itertools.count()
    report = check(lambda x: np.tanh(x) + (next(calls) % 2), "tanh", framework="numpy")
    assert report.failures
    assert "ignores_uninitialised_memory" not in report.verdicts[0].broken
