"""The reproducers in docs/libraries.md still give wrong results."""

import re
import warnings
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import finfo

from mathcheck import reference
from mathcheck.frameworks import as_numpy

PAGE = (Path(__file__).parents[2] / "docs" / "libraries.md").read_text(encoding="utf-8")
FAULTS = re.findall(
    r"^([^\n]+), (\w+) ([\d.]+): got (\S+), true (\S+)\.\n\n```python\n(.*?)```", PAGE, re.M | re.S
)


def self_attention(x):
    x = as_numpy(x).reshape(1, 1, -1, x.shape[-1])
    return reference.attention(x, x, x)


def gradient(op, *args, **options):
    return reference.vjp(
        op, *args, cotangent=np.ones_like(getattr(reference, op)(*args)), **options
    )


TRUTHS = {
    "`torch.log_softmax`": reference.log_softmax,
    "`scipy.special.logsumexp`": reference.logsumexp,
    "`jax.nn.softmax`": reference.softmax,
    "Mean `cross_entropy`": lambda x, y: reference.sparse_softmax_cross_entropy(
        x, y, axis=1, reduction="mean"
    ),
    "Smoothed `cross_entropy`": lambda x, y: reference.sparse_softmax_cross_entropy(
        x, y, label_smoothing=0.1
    ),
    "`np.var`": reference.variance,
    "`np.sum`": lambda x: reference.sum(x, 0),
    "The bias gradient of `layer_norm`": lambda x, bias: gradient("layer_norm", x, x[0], bias)[2],
    "The gradient of `torch.logsumexp`": lambda x: gradient("logsumexp", x),
    "Cross-entropy with integer labels": reference.sparse_softmax_cross_entropy,
    "`jax.nn.standardize`": reference.layer_norm,
    "The gradient of `jax.nn.gelu`": lambda x: gradient("gelu", x, approximate="tanh"),
    "The gradient of `binary_cross_entropy`": lambda x, y: gradient("binary_cross_entropy", x, y),
    "`Attention` in float16": self_attention,
    "`softplus`": reference.softplus,
    "`Gelu`": lambda x: reference.gelu(x, approximate="tanh"),
    "`dot_product_attention` in float64": self_attention,
    "`ReduceLogSumExp`": reference.logsumexp,
    "`dot_product_attention` under `jit`": self_attention,
}
"""The reference, on a reproducer's arrays. Its first element is the one that the page gives."""


def test_every_reproducer_on_the_page_is_run():
    assert sorted(fault[0] for fault in FAULTS) == sorted(TRUTHS)
    assert len(FAULTS) == PAGE.count("```python")


@pytest.mark.parametrize(
    ("title", "package", "seen_in", "got", "true", "code"), FAULTS, ids=[each[0] for each in FAULTS]
)
def test_reproducer_is_still_wrong(title, package, seen_in, got, true, code):
    if version(package).partition("+")[0] != seen_in:
        pytest.skip(f"seen in {package} {seen_in}, and this is {version(package)}")
    names = {}
    try:
        with warnings.catch_warnings(action="ignore"):
            exec(code, names)
    except RuntimeError as error:
        names["got"] = type(error).__name__
    arrays = [names[name] for name in ("x", "y", "bias") if name in names]
    exact = np.ravel(TRUTHS[title](*arrays))[0]
    assert exact == pytest.approx(float(true), rel=5e-4)
    if got.endswith("Error"):
        assert names["got"] == got
    else:
        rounding = float(finfo(as_numpy(names["x"]).dtype).eps)
        assert float(names["got"]) != pytest.approx(exact, rel=16 * rounding, abs=0)
