"""Holds one recorded tensor to the truth, by the rule of bias, noise and place."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from mathcheck.models.findings import Measure
from mathcheck.models.tensors import MASKED, Tensor, dtype_name, is_inexact, is_same
from mathcheck.properties.oracle import Baseline
from mathcheck.properties.precision import FLOAT32, Array, Precision
from mathcheck.properties.residuals import WELL_CONDITIONED, Pool, Residual

_PART = 2**18
"""A tensor with more elements is judged in parts, which bounds the memory that it takes."""

_SAMPLE = 2**13
"""Elements. They give the figure for the report, where the verdict is known already."""

_HOPELESS = 0.25
"""A baseline with this relative error has no digit left, and excuses nothing."""

_EVENED = 0.25
"""The share of the variance that is spread over all elements. Among thousands of slices, one draw
of the baseline is far too small in some, and sound code need not cancel where plain code does."""

_EXPLAINS = 1.5
"""A formula explains a result that is at most this much further from it than from the truth."""


@dataclass(frozen=True)
class Versions:
    """One tensor, as each run made it."""

    got: Tensor
    exact: Tensor
    """By the definition in float64."""
    plain: Tensor
    """By the definition in the model's dtype."""
    wide: Tensor | None
    """By the model in float64."""
    tabled: Tensor | None
    """As `wide`, with the tables that the model has rounded."""
    unknown: Tensor | None
    """True where it has no right answer."""

    def mapped(self, change: Callable[[Tensor], Tensor]) -> "Versions":
        return Versions(*(x if x is None else change(x) for x in vars(self).values()))


def measure(
    versions: Versions, dtype: torch.dtype, capped: bool, is_gradient: bool
) -> Measure | None:
    """The worst of its parts. There is none if no element has a right answer."""
    if not is_inexact(versions.got):
        return _exactly(versions)
    precision = Precision.of(dtype_name(dtype))
    if versions.got.is_complex():
        versions = versions.mapped(_as_pairs)
    measures = []
    if not capped and _is_plain_code(versions, precision):
        versions = versions.mapped(_sample)
    for where, part in _parts(versions):
        if found := _part(part, precision, capped, is_gradient):
            measures.append(replace(found, words=found.words + where))
    return max(measures, key=lambda each: (bool(each.kind), each.share), default=None)


def _is_plain_code(versions: Versions, precision: Precision) -> bool:
    """Whether it equals the baseline bit for bit, as most tensors do, and so is bound to pass."""
    got, exact = versions.got, versions.exact
    if versions.plain is not got or versions.unknown is not None or got.numel() <= _SAMPLE:
        return False
    return all(x is None or is_same(x, exact) for x in (versions.wide, versions.tabled)) and bool(
        torch.dist(got.to(exact.dtype), exact) < WELL_CONDITIONED * precision.eps * exact.norm()
    )


def _as_pairs(tensor: Tensor) -> Tensor:
    return torch.stack([tensor.real, tensor.imag] if tensor.is_complex() else [tensor] * 2, -1)


def _sample(tensor: Tensor) -> Tensor:
    rows = tensor.reshape(-1, tensor.shape[-1])
    return rows[:: tensor.numel() // _SAMPLE]


def _exactly(versions: Versions) -> Measure | None:
    got, exact = versions.got, versions.exact
    if got.is_floating_point():  # A rounding before a cast to float8 may tip it either way.
        return None
    known = torch.ones_like(got, dtype=torch.bool)
    if versions.unknown is not None:
        known = ~versions.unknown
    # Where the plain formula differs too, a rounding decides.
    wrong = (got != exact) & known & (versions.plain == exact)
    if not wrong.any():
        return Measure(0.0) if known.any() else None
    index = tuple(wrong.nonzero()[0].tolist())
    words = (
        f"differs in {int(wrong.sum()):,} of {wrong.numel():,} elements: at {list(index)} it is "
        f"{got[index].item()}, not {exact[index].item()}"
    )
    return Measure(math.inf, "choice", words)


def _parts(versions: Versions) -> Iterator[tuple[str, list[Array | None]]]:
    """Each part in float64, after the words that say where it lies."""
    tensors, shape = vars(versions).values(), versions.got.shape
    count = math.ceil(versions.got.numel() / _PART)
    if count <= 1:
        yield from [("", list(map(_array, tensors)))] * count
        return
    axis = int(np.argmax(shape[:-1] or shape))
    step = math.ceil(shape[axis] / count)
    for start in range(0, shape[axis], step):
        length = min(step, shape[axis] - start)
        part = [x if x is None else x.narrow(axis, start, length) for x in tensors]
        yield f" (in the {length} from {start} on axis {axis})", list(map(_array, part))


def _array(tensor: Tensor | None) -> Array | None:
    if tensor is None:
        return None
    return np.atleast_1d(
        tensor.cpu().to(torch.float64, memory_format=torch.contiguous_format).numpy()
    )


def _part(
    arrays: list[Any], precision: Precision, capped: bool, is_gradient: bool
) -> Measure | None:
    got, exact, plain, wide, tabled, unknown = arrays
    if unknown is not None or not (exact.min() > MASKED and np.isfinite(got.sum() + exact.sum())):
        # Each dtype has its own lowest number to mask with.
        is_masked = (exact < MASKED) & (got < MASKED) & (not is_gradient)
        known = np.isfinite(exact) & ~is_masked
        # NaN does not stay in a row of padding: the next attention multiplies it by 0.
        if (lost := known & ~np.isfinite(got)).any():
            return _overflow(got, exact, lost)
        known &= True if unknown is None else unknown == 0
        if not (known | is_masked).any():
            return None
        got, exact, plain, wide, tabled = (
            x if x is None else np.where(known, x, 0) for x in arrays[:-1]
        )
    loss = plain - exact
    if not np.isfinite(loss.sum()):
        loss[~np.isfinite(loss)] = 0
    found = _judged(got, exact, loss, precision, capped, is_gradient)
    if wide is None:
        return found
    return (
        _wrong_formula(got, exact, wide, loss, precision, is_gradient)
        or (None if tabled is None else _amplified(tabled, wide, loss, precision))
        or found
    )


def _wrong_formula(
    got: Array, exact: Array, wide: Array, loss: Array, precision: Precision, is_gradient: bool
) -> Measure | None:
    if _length(wide - exact) <= FLOAT32.eps / wide.size * _length(exact):
        return None
    # Code may take another path in float64, and that path is not on trial.
    if not _length(got - wide) <= _EXPLAINS * _length(got - exact):
        return None
    # Tables and constants are float32 at best, so that is as near as two formulas can be.
    loss = loss * min(1, FLOAT32.eps / precision.eps)
    found = _judged(wide, exact, loss, FLOAT32, False, is_gradient)
    words = f"is wrong even in float64: {_furthest(wide, exact)}"
    return replace(found, kind="formula", words=words) if found.kind else None


def _amplified(tabled: Array, wide: Array, loss: Array, precision: Precision) -> Measure | None:
    """A rounded table may cost what two roundings do. Rotary frequencies cost far more."""
    allowed = max(precision.eps * np.abs(wide).max(), 2 * np.abs(loss).max())
    if not (worst := np.abs(tabled - wide).max()) > allowed:
        return None
    words = f"is off through a rounded buffer alone: {_furthest(tabled, wide)}"
    return Measure(worst / allowed, "precision", words, _length(tabled - wide) / _length(wide))


def _judged(
    got: Array, exact: Array, loss: Array, precision: Precision, capped: bool, is_gradient: bool
) -> Measure:
    weights = _row_weights(exact)
    got, exact, loss = got * weights, exact * weights, loss * weights
    capped |= not is_gradient and _length(loss) > _HOPELESS * _length(exact)
    residual = Residual.of(got, exact, Baseline(loss), precision, capped=capped)
    residual = replace(
        residual,
        variance=(1 - _EVENED) * residual.variance + _EVENED * residual.variance.mean(),
        # Rounded constants bias plain code too.
        bias_limit=residual.bias_limit + (0 if capped else abs(residual.plain_bias)),
    )
    pool, rows = Pool([residual]), got.size // got.shape[-1]
    share, words = pool.share_alone(rows), pool.alone(rows) or pool.noisy_among_few()
    # A rounding may tip one element of a gradient over a kink, as that of a ReLU.
    if not is_gradient:
        words = words or pool.outlying()
    rms, is_rough = residual.rms * residual.eps, residual.is_ill_conditioned
    if words:
        return Measure(max(share, 1), "precision", words, rms, is_rough)
    return Measure(min(share, 1), None, "", rms, is_rough)


def _row_weights(exact: Array) -> Array:
    """They shrink large rows, or else a few tokens with huge activations would hide the rest."""
    sizes = np.sqrt(np.einsum("...i,...i->...", exact, exact))[..., None]
    usual = np.median(sizes[sizes > 0]) if sizes.any() else 1.0
    return np.asarray(usual / np.maximum(sizes, usual))


def _overflow(got: Array, exact: Array, lost: Array) -> Measure:
    words = f"is not finite in {lost.sum():,} of {lost.size:,} elements"
    return Measure(math.inf, "overflow", f"{words}: {_at(lost.argmax(), got, exact)}")


def _furthest(got: Array, exact: Array) -> str:
    return _at(np.abs(got - exact).argmax(), got, exact)


def _at(position: np.intp, got: Array, exact: Array) -> str:
    index = np.unravel_index(position, got.shape)
    return f"at {list(map(int, index))} it is {got[index]:.7g}, not {exact[index]:.7g}"


def _length(values: Array) -> float:
    return math.sqrt(np.vdot(values, values))
