"""Faults of the kinds that people report, which only some inputs provoke."""

import numpy as np
import pytest
import torch
from expecting import fails, noted, passes

import mathcheck


def compare(fn, definition, inputs, dtype="float32", **settings):
    return mathcheck.compare(fn, definition, inputs, dtype, gradients=False, **settings)


def weighted_cache(weights, cache, last):
    return torch.stack(
        [weights[b, : n + 1] @ cache[b, : n + 1] for b, n in enumerate(last.tolist())]
    )


def used(weights, last):
    return torch.arange(weights.shape[1]) <= last[:, None]


CACHE = ["b t", "b t 8", "b: labels t"]


@fails("ignores_unused_elements")
def test_stale_nan_in_unused_cache_slots():
    """After Dao-AILab/flash-attention#2374: a weight of 0 does not cancel NaN."""

    def kernel(w, cache, last):
        return torch.einsum("bt,btd->bd", torch.where(used(w, last), w, 0), cache)

    return compare(kernel, weighted_cache, CACHE)


@passes
def test_unused_cache_slots_are_never_read():
    def kernel(w, cache, last):
        return torch.where(used(w, last)[..., None], w[..., None] * cache, 0).sum(1)

    return compare(kernel, weighted_cache, CACHE)


@noted("nan")
def test_maximum_that_swallows_nan(**settings):
    """After pytorch/pytorch#7645."""
    return compare(
        lambda x: torch.fmax(x[:, 0], x[:, 1]), lambda x: x.amax(-1), ["rows 2"], **settings
    )


@fails("matches_reference")
def test_special_path_at_one_usual_size():
    """After MetaX-MACA/vLLM-metax#270."""
    return compare(
        lambda x: x.softmax(-1) if x.shape[1] == 128 else x.sigmoid(), torch.sigmoid, ["t experts"]
    )


def window_sums(x, window):
    gap = torch.arange(len(x))[:, None] - torch.arange(len(x))
    return ((gap >= 0) & (gap < window)).to(x.dtype) @ x


@fails("matches_reference")
def test_window_one_too_wide_past_the_longest_length_tried():
    """After openvinotoolkit/openvino#30714."""
    return compare(lambda x: window_sums(x, 3001), lambda x: window_sums(x, 3000), ["t 2"])


@fails("is_finite")
def test_single_column_read_as_dense():
    """After ml-explore/mlx#1163."""

    def kernel(a, b):
        if b.shape[1] == 1 and b.strides[0] > b.itemsize:
            b = np.lib.stride_tricks.as_strided(b, strides=(b.itemsize, b.itemsize))
        return a @ b

    return compare(kernel, lambda a, b: a @ b, ["m k", "k n"])


@fails("writes_only_inside_its_arrays")
def test_store_past_the_end_of_the_output():
    """A store of whole blocks of 8, with no mask."""

    def kernel(x, out):
        whole = np.lib.stride_tricks.as_strided(out, (-(-len(x) // 8) * 8,))
        whole[:] = np.pad(np.tanh(x), (0, len(whole) - len(x)))

    return compare(kernel, np.tanh, ["n", "n: out"], limits=mathcheck.Limits(contiguous=True))


@fails("ignores_uninitialised_memory")
def test_scratch_memory_assumed_to_be_zero():
    """Right whenever the allocator happens to return zeros, as it does for a large fresh block."""
    return compare(lambda x: x + torch.empty(2**24)[2**23], torch.clone, ["8"])


@noted("overflow")
def test_offsets_in_32_bits(**settings):
    """After thu-ml/SageAttention#386. A wrapped offset reads 0 here."""

    def kernel(x):
        offsets = np.arange(len(x)) * (x.strides[0] // x.itemsize)
        return np.where(offsets == offsets.astype(np.int32), np.abs(x).max(-1), 0).astype(x.dtype)

    return compare(kernel, lambda x: np.abs(x).max(-1), ["t 128"], "float16", **settings)


@noted("overflow")
def test_squares_overflow_past_the_usual_range(**settings):
    return compare(lambda a, b: np.sqrt(a * a + b * b), np.hypot, ["n", "n"], **settings)


@pytest.mark.parametrize("rows", [None, -1], ids=["sound", "last row dropped"])
def test_a_weights_gradient_is_checked_at_a_production_size(rows):
    def kernel(x, weight):
        return torch.cat([x[:rows] * weight, x[len(x[:rows]) :] * weight.detach()])

    report = mathcheck.compare(
        kernel, torch.mul, ["500 1024", "1024"], framework="torch", effort=0.1
    )
    assert [each.law for each in report.failures] == ["gradient_matches_reference"] * bool(rows)


def test_a_mean_loss_is_judged_in_parts_with_its_gradient():
    def doubled(x, labels):
        return torch.nn.functional.cross_entropy(2 * x - x.detach(), labels)

    loss, inputs = torch.nn.functional.cross_entropy, ["512 9000", "512: labels 9000"]
    assert mathcheck.compare(lambda x, labels: loss(x, labels), loss, inputs, effort=0.03).ok
    assert mathcheck.compare(doubled, loss, inputs, effort=0.03).failures[0].group == "gradients"


def test_a_kernel_that_calls_pytorch_only_on_long_input_is_not_taken_for_numpy():
    def kernel(x):
        return x.sum(-1) if x.shape[-1] < 100 else torch.sum(x, -1)

    (verdict,) = compare(kernel, lambda x: x.sum(-1), ["m n"]).verdicts
    assert (verdict.status, verdict.framework) == ("passed", "torch")


def test_nan_that_needs_no_unused_slot_is_not_blamed_on_one():
    def kernel(w, cache, last):
        y = torch.where(used(w, last)[..., None], w[..., None] * cache, 0).sum(1)
        return torch.where(last[:, None] == 0, torch.nan, y)

    assert [each.law for each in compare(kernel, weighted_cache, CACHE).failures] == ["is_finite"]


def test_a_tie_excuses_no_index_that_is_picked_twice():
    def by_equality(x):
        return (x[:, None] == x.topk(2).values[..., None]).int().argmax(-1)

    (failure,) = compare(by_equality, lambda x: x.topk(2).indices, ["rows 8"]).failures
    assert "picked twice" in failure.detail
