"""The curves, the saturated neuron and its two laws."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from mathcheck.lessons import saturation as lesson
from mathcheck.lessons.curves import activations, softmax_curves

NEURONS = st.lists(st.tuples(st.floats(-700, 700), st.floats(0, 1)), min_size=1, max_size=8)


def test_the_activations_are_sigmoid_and_tanh():
    curves = activations()
    np.testing.assert_allclose(curves.y["sigmoid"], special.expit(curves.x), rtol=1e-14)
    np.testing.assert_allclose(curves.y["tanh"], np.tanh(curves.x), rtol=1e-14)


def test_the_softmax_curves_are_those_of_x_1_and_a_fifth():
    curves = softmax_curves()
    assert (curves.x[0], curves.x[-1]) == (-2, 5.9)
    expected = special.softmax([[x, 1, 0.2] for x in curves.x], axis=1)
    np.testing.assert_allclose(np.column_stack(list(curves.y.values())), expected, rtol=1e-14)


@pytest.mark.parametrize("cost", lesson.LAWS)
@settings(derandomize=True, deadline=None, database=None)
@given(NEURONS)
def test_each_law_holds_for_its_gradient(cost, neurons):
    assert lesson.LAWS[cost](lesson.GRADIENTS[cost], *np.array(neurons).T).holds


def slope_from_the_rounded_output(z, target):
    output = special.expit(z)
    return (output - target) * output * (1 - output)


def clipped_output(z, target):
    return special.expit(z).clip(1e-7, 1 - 1e-7) - target


@pytest.mark.parametrize(
    ("law", "faulty"),
    [
        (lesson.carries_the_slope, lesson.cross_entropy_gradient),
        (lesson.carries_the_slope, slope_from_the_rounded_output),
        (lesson.is_the_error, lesson.quadratic_gradient),
        (lesson.is_the_error, clipped_output),
    ],
)
def test_each_law_rejects_a_faulty_gradient(law, faulty):
    assert not law(faulty, np.array([1.5, 20]), np.zeros(2)).holds


def test_a_worse_mistake_slows_quadratic_cost_and_hastens_cross_entropy():
    descents = {(d.cost, d.start, d.target): d for d in lesson.saturation().descents}
    assert len(descents) == 8
    assert descents["quadratic", 0.98, 0].gradient < descents["quadratic", 0.82, 0].gradient
    for (cost, start, target), descent in descents.items():
        slope = start * (1 - start) if cost == "quadratic" else 1
        assert descent.gradient == pytest.approx((start - target) * slope)
        assert descent.outputs[0] == pytest.approx(start)
        assert (np.diff(abs(descent.outputs - target)) < 0).all()
    slow, quick = (descents[cost, 0.98, 0].steps_to_halve_error for cost in lesson.GRADIENTS)
    assert slow > 10 * quick


def test_the_command_reports_the_laws(run):
    output = run("plot")
    assert "sigmoid 0.0025 0.0180 0.1192 0.5000" in output
    assert "quadratic 0 0.98 0.98 0.0192" in output
    assert "1.20 times the error and 0.16 times the quadratic gradient" in output
    assert "1.20 times the error and 1.20 times the cross_entropy gradient" in output
    for law in lesson.LAWS.values():
        assert f"Holds: {law.__doc__}" in output


def test_a_broken_law_fails_the_command(run, monkeypatch):
    monkeypatch.setitem(lesson.GRADIENTS, "quadratic", lesson.cross_entropy_gradient)
    output = run("plot", "saturation", status=1)
    assert f"FAILS: {lesson.carries_the_slope.__doc__}" in output
    assert "tanh" not in output
