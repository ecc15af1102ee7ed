"""Monte Carlo arithmetic: running a definition with a rounding error on every arithmetic result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mathcheck.properties.precision import Array


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# NumPy's and PyTorch's names for operations. Any other is taken to round, and perhaps to jump.
_EXACT = _names("""
    abs absolute alias amax amin arange as_strided atleast_1d atleast_2d broadcast_arrays
    broadcast_to cat clamp clamp_max clamp_min clip clone column_stack concatenate constant_pad_nd
    copy cummax detach diag diagonal embedding empty empty_like expand expand_dims eye fabs fill
    flip fmax fmin full full_like gather hstack index index_put index_select lift_fresh masked_fill
    max maximum min minimum moveaxis ndim neg negative new_empty new_full new_ones new_zeros ones
    ones_like pad permute positive ravel relu repeat reshape roll scalar_tensor scatter select shape
    size slice split squeeze stack swapaxes take take_along_axis tile to_copy transpose tril triu
    unsafe_view vstack where zeros zeros_like
""")
_JUMPING = _names("""
    all any argmax argmin argsort around bitwise_and bitwise_not bitwise_or ceil copysign eq equal
    floor ge greater greater_equal gt heaviside invert isfinite isinf isnan le less less_equal
    logical_and logical_not logical_or lt ne not_equal rint round sgn sign sort threshold topk trunc
""")
_SMOOTH = _names("""
    add addcdiv addcmul addmm average baddbmm bmm convolution cos cosh cumprod cumsum diff div
    divide dot einsum elu erf erfc exp exp2 expit expm1 gelu hypot leaky_relu lerp
    linalg_vector_norm log log1p log2 log_sigmoid_forward log_softmax logaddexp logcumsumexp
    logsumexp matmul mean mm mul multiply mv native_batch_norm native_group_norm native_layer_norm
    norm outer pow power prod reciprocal rsqrt rsub sigmoid silu sin sinh softmax softplus sqrt
    square std sub subtract sum tanh true_divide var var_mean
""")
# The term that a library call cancels inside, where a kernel that spells it out loses digits.
_CANCELLED: dict[str, Callable[[Sequence[Any]], Any]] = {
    **dict.fromkeys(_names("log_softmax logsumexp logcumsumexp logaddexp"), lambda operands: 1.0),
    **dict.fromkeys(_names("gelu silu"), lambda operands: np.abs(operands[0]) if operands else 0.0),
}
_FLOAT64_SUBNORMAL = float(np.finfo(np.float64).smallest_subnormal)


@dataclass
class Noise:
    """The errors of one run, and what the run showed about the definition.

    Two runs with the same seed and opposite `delta` make mirrored errors.
    """

    rng: np.random.Generator
    delta: float
    subnormal: float = _FLOAT64_SUBNORMAL
    """The spacing near 0, where rounding errors stop shrinking."""
    operations: int = 0
    largest: int = 0
    jumps: bool = False
    """Whether a small error may change the result by a lot, as a comparison's does."""
    opaque: bool = False
    """Whether it used an operation whose cost and kind are not known."""

    def rounds(self, operation: str) -> bool:
        """Record an operation, and say whether it has a rounding error."""
        name = operation.strip("_").removesuffix("_data").removesuffix("_backward")
        self.operations += 1
        self.opaque |= name not in _EXACT | _JUMPING | _SMOOTH
        self.jumps |= self.opaque or name in _JUMPING
        return name not in _EXACT and name not in _JUMPING

    def disturbed(self, values: Array, operation: str = "", operands: Sequence[Any] = ()) -> Array:
        """The values, each off by a random share of a rounding. What has just overflowed is NaN."""
        self.largest = max(self.largest, values.size)
        size = np.abs(values)
        if operation.startswith("exp"):  # What underflows to 0 is not known to be 0.
            values = size = np.maximum(size, _FLOAT64_SUBNORMAL) if operation != "expm1" else values
        relative: Any = self.delta
        if not size.min(initial=np.inf) * abs(self.delta) > self.subnormal:
            relative = np.copysign(
                np.fmin(abs(self.delta) + self.subnormal / np.abs(size), 0.99), self.delta
            )
        result: Array = np.asarray(values * (1 + relative * self.rng.uniform(-1, 1, values.shape)))
        if cancelled := _CANCELLED.get(operation.strip("_")):
            result = np.asarray(
                result + cancelled(operands) * self.delta * self.rng.uniform(-1, 1, values.shape)
            )
        overflowed = np.isinf(values)
        if operation and overflowed.any() and not any(np.isinf(each).any() for each in operands):
            result[overflowed] = np.nan
        return result.astype(values.dtype, copy=False)


class NoisyArray(np.ndarray[Any, Any]):
    """A NumPy array on which every operation goes through a `Noise`."""

    noise: Noise

    @classmethod
    def of(cls, values: Any, noise: Noise) -> Any:
        if isinstance(values, tuple | list):
            parts = [cls.of(each, noise) for each in values]
            return type(values)(*parts) if hasattr(values, "_fields") else type(values)(parts)
        if not isinstance(values, np.ndarray | np.floating):
            return values
        array = np.asarray(values).view(cls)
        array.noise = noise
        return array

    def __array_finalize__(self, source: Any) -> None:
        self.noise = getattr(source, "noise", None)  # type: ignore[assignment]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **keywords: Any) -> Any:
        return self._apply(ufunc.__name__, getattr(ufunc, method), args, keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        return self._apply(function.__name__, function, args, keywords)

    def _apply(self, name: str, function: Any, args: Any, keywords: Any) -> Any:
        args = _plain(args)
        result = function(*args, **{key: _plain(value) for key, value in keywords.items()})
        if (
            self.noise.rounds(name)
            and isinstance(result, np.ndarray | np.floating)
            and result.dtype.kind == "f"
        ):
            operands = [each for each in args if isinstance(each, np.ndarray | float)]
            disturbed = self.noise.disturbed(np.asarray(result), name, operands)
            if keywords.get("out") is None:
                result = disturbed
            else:
                result[...] = disturbed  # type: ignore[index]
        return self.of(result, self.noise)


def _plain(values: Any) -> Any:
    if isinstance(values, tuple | list):
        return type(values)(map(_plain, values))
    return values.view(np.ndarray) if isinstance(values, NoisyArray) else values
