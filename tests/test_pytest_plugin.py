import pytest

HEADER = """
import numpy as np, mathcheck
calls = []

def tanh(x):
    calls.append(x.tobytes())
    return np.tanh(x)

def naive(x):
    return np.exp(x) / np.exp(x).sum(0)
"""


def suite(pytester, entries, extra=""):
    test = (
        f"@mathcheck.parametrize_with_checks({entries})\ndef test_numerics(check):\n    check()\n"
    )
    pytester.makepyfile(HEADER + test + extra)


def test_one_readable_test_for_each_dtype_and_group(pytester):
    suite(pytester, '[(tanh, "tanh", {"dtype": ["fp16", "fp32"]}), (naive, "softmax")]')
    result = pytester.runpytest("-v")
    result.assert_outcomes(passed=7, failed=1, skipped=4)
    result.stdout.fnmatch_lines(
        [
            "*test_numerics[[]tanh-float16-values[]] PASSED*",
            "*test_numerics[[]tanh-float32-gradients[]] SKIPPED*",
            "*test_numerics[[]naive-softmax-float32-values[]] FAILED*",
            "*cause*overflows*",
        ]
    )


def test_the_search_is_shared_and_takes_the_command_lines_settings(pytester):
    same = """
def test_same_calls():
    seen = calls.copy()
    calls.clear()
    mathcheck.check(tanh, "tanh", seed=5, effort=2, gradients=False)
    assert seen == calls
"""
    suite(pytester, '[(tanh, "tanh", {"gradients": False})]', same)
    pytester.runpytest("--mathcheck-seed=5", "--mathcheck-effort=2").assert_outcomes(passed=4)


def test_a_known_failure_turns_red_when_it_passes(pytester):
    known = '{"xfail": {"values": "overflows"}, "gradients": False}'
    suite(pytester, f'[(naive, "softmax", {known}), (tanh, "tanh", {known})]')
    result = pytester.runpytest()
    result.assert_outcomes(passed=3, skipped=1, xfailed=1, failed=1)
    result.stdout.fnmatch_lines(["*XPASS(strict)*overflows*"])


def test_one_fault_turns_one_test_red(pytester):
    suite(pytester, '[(lambda x: 2 * np.tanh(x), "tanh", {"gradients": False})]')
    pytester.runpytest().assert_outcomes(passed=1, failed=1, skipped=1)


def test_a_function_that_cannot_be_checked_fails_briefly(pytester):
    suite(pytester, '[(lambda x: typo, "tanh", {"xfail": {"values": "no excuse"}})]')
    result = pytester.runpytest()
    result.assert_outcomes(failed=4)
    assert "def check(" not in result.stdout.str()


def test_a_definition_stands_for_an_op_under_xdist(pytester):
    suite(pytester, '[(lambda x: x + x, lambda x: 2 * x, {"inputs": ["n"]}), (tanh, "tanh")]')
    pytester.runpytest_subprocess("-n", "2", "--dist", "loadgroup").assert_outcomes(
        passed=5, skipped=2
    )


def test_an_unrelated_run_imports_nothing_of_mathcheck(pytester):
    pytester.makepyfile("import sys\ndef test(): assert 'mathcheck' not in sys.modules")
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


@pytest.mark.parametrize(
    ("xfail", "message"),
    [({"value": "why"}, "Did you mean 'values'"), ("why", "a reason for each group")],
)
def test_a_bad_known_failure_is_named(xfail, message):
    import mathcheck

    with pytest.raises(mathcheck.CannotCheck, match=message):
        mathcheck.parametrize_with_checks([(abs, "tanh", {"xfail": xfail})])
