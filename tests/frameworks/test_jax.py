"""`check` on JAX functions as users have them."""

import jax
import numpy as np
import pytest
from expecting import broken
from jax import numpy as jnp

import mathcheck
from mathcheck import reference

FEW_SHAPES = mathcheck.Limits(lengths=[8], ranks=[1])
"""JAX compiles for each shape."""


def check(fn, op, *args, **settings):
    return mathcheck.check(fn, op, *args, limits=FEW_SHAPES, **settings)


def tanh_with_backward(backward):
    tanh = jax.custom_vjp(lambda x: jnp.tanh(x))
    tanh.defvjp(lambda x: (jnp.tanh(x),) * 2, backward)
    return tanh


@pytest.mark.parametrize(
    ("fn", "op"),
    [
        (lambda x: jnp.tanh(x), "tanh"),
        (jax.jit(jnp.tanh), "tanh"),
        (tanh_with_backward(lambda y, g: (g * (1 - y * y),)), "tanh"),
        (jax.nn.softmax, "softmax"),
        (jax.jit(jax.nn.softmax, static_argnames="axis"), "softmax"),
    ],
)
def test_takes_a_callable_as_it_is(fn, op):
    (verdict,) = check(fn, op).verdicts
    assert (verdict.status, verdict.framework) == ("passed", "jax")
    assert "gradient_matches_reference" in verdict.laws


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float64])
def test_the_function_gets_the_dtype_that_was_asked_for(dtype):
    seen = set()

    def tanh(x):
        seen.add(x.dtype)
        return jnp.tanh(x)

    assert check(tanh, "tanh", dtype, framework="jax").ok
    assert seen == {np.dtype(dtype)}
    assert not jax.config.jax_enable_x64


def test_float32_arithmetic_fails_in_float64():
    assert broken(
        check(lambda x: jnp.tanh(x.astype("float32")).astype(x.dtype), "tanh", "float64")
    ) == ["matches_reference"]


@pytest.mark.parametrize(
    "backward",
    [
        lambda y, g: (g * (1 - y),),
        lambda y, g: (g.sum(),),
        lambda y, g: (g, g),
    ],
)
@pytest.mark.parametrize("wrap", [lambda fn: fn, jax.jit], ids=["plain", "jit"])
def test_a_broken_backward_pass_fails(backward, wrap):
    (failure,) = check(wrap(tanh_with_backward(backward)), "tanh").failures
    assert failure.law.startswith("gradient")


def test_a_broken_forward_rule_fails():
    tanh = jax.custom_vjp(lambda x: jnp.tanh(x))
    tanh.defvjp(lambda x: jnp.tanh(x), lambda y, g: (g * (1 - y * y),))  # It saves nothing.
    assert [each.law for each in check(tanh, "tanh").failures] == ["gradient_runs"]


def test_checks_the_gradient_of_every_argument():
    @jax.jit
    def rms_norm(x, weight):
        return x * jax.lax.rsqrt(jnp.mean(x * x) + 1e-6) * jax.lax.stop_gradient(weight)

    (failure,) = check(rms_norm, "rms_norm").failures
    assert "gradient of weight" in failure.detail


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: jnp.asarray(np.tanh(np.asarray(x))),
        lambda x: jax.pure_callback(np.tanh, jax.ShapeDtypeStruct(x.shape, x.dtype), x),
        jax.jit(
            lambda x: jax.lax.while_loop(
                lambda state: state[0] < 1, lambda state: (1, jnp.tanh(state[1])), (0, x)
            )[1]
        ),
    ],
)
def test_no_backward_pass_is_a_note(fn):
    report = check(fn, "tanh", framework="jax")
    assert report.ok, report
    assert any("no backward pass" in note for note in report.notes)


def test_the_slope_of_abs_at_zero_is_a_convention():
    report = check(jax.jit(lambda a, b: jnp.abs(a - b).sum()), "l1_loss")
    assert report.ok, report
    assert any(note.endswith("equals target gives 1") for note in report.notes)


def test_a_donated_argument_is_no_fault():
    assert check(jax.jit(jnp.tanh, donate_argnums=0), "tanh").ok


def test_a_missing_device_cannot_be_checked():
    with pytest.raises(mathcheck.CannotCheck, match="cannot use the device"):
        check(jnp.tanh, "tanh", device="cpu:99")


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_assert_matches_and_the_reference_take_arrays(dtype):
    x = jnp.linspace(-4, 4, 15, dtype=dtype)
    mathcheck.assert_matches(jnp.tanh(x), "tanh", x)
    with pytest.raises(AssertionError, match="outside the bound"):
        mathcheck.assert_matches(jnp.tanh(x / 2), "tanh", x)
    np.testing.assert_array_equal(reference.tanh(x), reference.tanh(x.tolist()))


def test_the_tanh_form_of_gelu_in_float64():
    mathcheck.assert_correct(
        jax.jit(jax.nn.gelu), "gelu", "float64", options={"approximate": "tanh"}
    )
