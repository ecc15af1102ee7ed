"""The labelled implementations that need PyTorch or JAX, on one seed."""

import pytest
from corpus.expectations import assert_judged_as_labelled
from corpus.labels import cases


@pytest.mark.parametrize(
    "case", cases("torch_ops", "torch_fused", "jax_ops", "low_precision", "reported"), ids=str
)
def test_case_is_judged_as_labelled(case):
    assert_judged_as_labelled(case)
