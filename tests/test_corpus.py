"""The labelled implementations that need only NumPy, on one seed."""

import pytest
from corpus.expectations import assert_judged_as_labelled
from corpus.labels import cases


@pytest.mark.parametrize("case", cases("numpy_ops", "numpy_fused"), ids=str)
def test_case_is_judged_as_labelled(case):
    assert_judged_as_labelled(case)
