"""Runs Triton kernels on a CPU, unedited. Only this module reaches into Triton's internals.

Triton's interpreter supplies the operations on blocks. This module launches the programs, mends
the operations that differ from a GPU's, and watches every access to memory. It patches Triton
for the length of a `with` block, so one thread at a time may use it.
"""

import inspect
import itertools
import math
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, lru_cache, partial, reduce
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from mathcheck.errors import CannotCheck, describe, first_line
from mathcheck.frameworks.triton import arithmetic, libdevice, syntax
from mathcheck.frameworks.triton.activity import Activity
from mathcheck.frameworks.triton.faults import DoesNotCompile, KernelFault, OutOfBounds, TooSlow
from mathcheck.frameworks.triton.memory import Region
from mathcheck.frameworks.triton.patching import Patch, patched
from mathcheck.judging.precision import is_real

try:
    import triton
    import triton.compiler.code_generator  # Imported later, it could keep patched functions.
    import triton.language as tl
    from triton._C.libtriton import ir
    from triton.backends.compiler import GPUTarget
    from triton.backends.nvidia.compiler import CUDAOptions
    from triton.compiler import ASTSource, CompilationError, make_backend
    from triton.compiler.errors import CompileTimeAssertionFailure
    from triton.language.extra import libdevice as libdevice_stubs
    from triton.language.extra.cuda import libdevice as cuda_libdevice
    from triton.runtime import Autotuner, JITFunction, driver, interpreter
    from triton.runtime.interpreter import InterpretedFunction, InterpreterBuilder, TensorHandle
    from triton.runtime.jit import create_function_from_signature

    from mathcheck.frameworks.triton import block_pointers, pretend_cuda, self_test
    from mathcheck.frameworks.triton.pretend_driver import OnlyOnGpu, driver_for

    _SEMANTIC = interpreter.interpreter_semantic
except (ImportError, AttributeError) as missing:
    raise CannotCheck(
        f"Triton's interpreter cannot be loaded: {describe(missing)}. Install mathcheck[triton]."
    ) from missing

_GPU = pretend_cuda.PROPERTIES
_TARGET = GPUTarget("cuda", 10 * _GPU.major + _GPU.minor, _GPU.warp_size)
_DRIVER = driver_for(_TARGET)

_COMPILER = "_mathcheck_compiler"
"""The attribute under which a kernel keeps what it was compiled for, as it would on a GPU."""


@contextmanager
def interpreting(
    configuration: int = 0,
    *,
    compiling: bool = False,
    tuning: bool = False,
    most_accesses: float = math.inf,
    host: str = "cpu",
) -> Iterator[Activity]:
    """Inside, kernels run on the CPU, whenever they were decorated, and PyTorch feigns a GPU.

    Hold it around the import of the user's code, and around each call, backward pass included.
    Each autotuned kernel takes the `configuration` of that number, modulo how many it has.

    With `compiling`, each kernel first passes through the compiler's front end. With `tuning`, an
    autotuned one runs an extra time, as on its first call, which shows a missing `restore_value`.

    A `KernelFault` blames the kernel. `CannotCheck` means that the interpreter fell short, or
    that the kernels passed `most_accesses`. Both are raised even if the user's code catches them.
    """
    _test_self()
    with _interpreting(configuration, compiling, tuning, most_accesses, host) as activity:
        yield activity


@contextmanager
def _interpreting(
    configuration: int,
    compiling: bool = False,
    tuning: bool = False,
    most_accesses: float = math.inf,
    host: str = "cpu",
) -> Iterator[Activity]:
    activity = Activity(most_accesses)

    def run(kernel: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        try:
            if compiling:
                _require_compiles(kernel, args, kwargs, activity)
            if host == "meta":
                activity.kernels.add(kernel.fn.__name__)
                activity.access(0)
            elif not warmup:
                _launch(kernel, grid, args, kwargs, _Builder(activity))
        except (KernelFault, CannotCheck) as error:
            activity.error = activity.error or error
            raise
        return OnlyOnGpu("a compiled kernel")

    def run_tuned(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        return _run_tuned(tuner, args, kwargs, configuration, tuning, activity)

    patches = [
        (JITFunction, "run", run),
        (InterpretedFunction, "run", run),
        (Autotuner, "run", run_tuned),
    ]
    try:
        with patched(patches), feigning_gpu(host):
            yield activity
    except Exception:
        if activity.error is None:
            raise
    if activity.error:
        raise activity.error


@contextmanager
def feigning_gpu(host: str = "cpu") -> Iterator[None]:
    """PyTorch and Triton's driver answer as if there were a GPU."""
    with patched([(driver, "_active", _DRIVER)]), pretend_cuda.pretending_cuda(host):
        yield


@cache
def _test_self() -> None:
    try:
        self_test.run(_interpreting)
    except Exception as error:
        raise CannotCheck(
            f"Kernels cannot run without a GPU under Triton {triton.__version__}: "
            f"the interpreter failed its self-test with {describe(error)}"
        ) from error


# Launching


def _run_tuned(
    tuner: Any, args: Any, kwargs: Any, number: int, tuning: bool, activity: Activity
) -> Any:
    """`Autotuner.run` with the choice made for it, and its cache left alone."""
    named = dict(zip(tuner.arg_names, args, strict=False))
    with patched([(tuner, "nargs", named)]):
        configs = list(tuner.prune_configs(kwargs) if len(tuner.configs) > 1 else tuner.configs)
    activity.configurations = max(activity.configurations, len(configs))

    def run_with(config: Any) -> Any:
        everything = {**named, **kwargs, **config.all_kwargs()}
        prepare = config.pre_hook or (lambda arguments: None)
        launch = partial(tuner.fn.run, *args, **kwargs, **config.all_kwargs())
        if tuning and len(configs) > 1:
            prepare(everything)
            tuner.pre_hook(everything)
            launch()
            tuner.post_hook(everything, exception=None)
            tuner.pre_hook(everything, reset_only=True)
        tuner.best_config = config
        activity.chosen[tuner.base_fn.__name__] = ", ".join(
            f"{name}={value}" for name, value in config.kwargs.items()
        )
        prepare(everything)
        return launch()

    start = number % len(configs)
    *preferred, last = configs[start:] + configs[:start]
    for config in preferred:
        earlier_error = activity.error
        try:
            return run_with(config)
        except DoesNotCompile as fault:
            # The autotuner passes over a configuration that a `static_assert` rules out.
            if not isinstance(fault.__cause__, CompileTimeAssertionFailure):
                raise
            activity.error = earlier_error
    return run_with(last)


def _launch(kernel: Any, grid: Any, args: Any, kwargs: Any, builder: "_Builder") -> None:
    declared = _declaration(kernel.fn)
    bound = declared.signature.bind(*args, **_own_arguments(kernel, kwargs))
    bound.apply_defaults()
    for hook in kernel.pre_run_hooks:
        hook(*args, **kwargs)
    sizes = [range(size) for size in (*(grid(bound.arguments) if callable(grid) else grid), 1, 1)]
    builder.set_grid_dim(*map(len, sizes[:3]))
    builder.activity.launches += 1
    try:
        with patched([*_language(), (_SEMANTIC, "builder", builder)]), np.errstate(all="ignore"):
            values = {
                p.name: _argument(p, bound.arguments[p.name], builder) for p in declared.params
            }
            _run_grid(partial(_as_python(kernel.fn), **values), sizes[:3], builder)
    except (OutOfBounds, TooSlow):
        raise
    except Exception as error:
        file, line = syntax.place(traceback.walk_tb(error.__traceback__), kernel.fn)
        if isinstance(error, CannotCheck):
            raise CannotCheck(f"{file}:{line}: {error}.") from error
        # The interpreter raises the same errors for its own gaps as for a kernel's mistakes.
        _require_compiles(kernel, args, kwargs, builder.activity)
        raise CannotCheck(
            f"{file}:{line}: Triton's interpreter cannot run this: {describe(error)}"
        ) from error


def _run_grid(program: Callable[[], object], sizes: list[range], builder: "_Builder") -> None:
    activity, count = builder.activity, math.prod(map(len, sizes))
    before = activity.accesses
    for done, builder.grid_idx in enumerate(itertools.product(*sizes), 1):
        program()
        # The others will be like the first, so there is no need to wait for them.
        if (
            done == 1
            and before + count * max(1, activity.accesses - before) > activity.most_accesses
        ):
            builder.grid_idx = tuple(size[-1] for size in sizes)
            program()  # If any leaves its tensor, the last most likely does.
            raise activity.too_slow()


def _require_compiles(kernel: Any, args: Any, kwargs: Any, activity: Activity) -> None:
    """Raise `DoesNotCompile` if the compiler's front end, which needs no GPU, objects."""
    name = kernel.fn.__name__
    if isinstance(tl.sum, InterpretedFunction) or isinstance(kernel, InterpretedFunction):
        activity.uncompiled[name] = "TRITON_INTERPRET was set when it was defined"
        return
    try:
        backend, bind, compiled = vars(kernel).get(_COMPILER) or _compiler(kernel)
        bound = bind(*args, **kwargs)
        if (key := repr(bound[1:])) in compiled:
            return
        with warnings.catch_warnings(action="ignore"):
            options, *specialisation = kernel._pack_args(backend, kwargs, *bound)
        context = ir.context()
        ir.load_dialects(context)
        backend.load_dialects(context)
        generators, modules = backend.get_codegen_implementation(options), backend.get_module_map()
        ASTSource(kernel, *specialisation).make_ir(_TARGET, options, generators, modules, context)
        compiled.add(key)
    except CompilationError as error:
        cause: Any = error
        while cause.__cause__:
            cause = cause.__cause__
        is_worded = isinstance(cause, CompilationError)
        reason = (
            first_line(cause.error_message or "a false assertion") if is_worded else describe(cause)
        )
        # Block pointers are gone from this Triton, which is no fault of a kernel for another.
        if "Block pointers" not in reason:
            what = f"Triton {triton.__version__} cannot compile this: {reason}"
            line = kernel.def_file_line_number + getattr(error.node, "lineno", 1) - 1
            raise DoesNotCompile(what, kernel.file_name, line) from cause
        activity.uncompiled[name] = f"Triton {triton.__version__} has no block pointers"
    except Exception as error:
        # Arguments that do not fit raise here as they would on a GPU: the launch is at fault.
        _declaration(kernel.fn).signature.bind(*args, **_own_arguments(kernel, kwargs))
        raise CannotCheck(
            f"Cannot tell whether {name} compiles: Triton {triton.__version__} raised "
            f"{describe(error)}"
        ) from error


def _own_arguments(kernel: Any, kwargs: Any) -> dict[str, Any]:
    """Those of a launch's keywords that are no options of the compiler, as `num_warps` is."""
    options = CUDAOptions.__dataclass_fields__.keys() - _declaration(kernel.fn).arg_names
    return {key: value for key, value in kwargs.items() if key not in options}


def _compiler(kernel: Any) -> tuple[Any, Any, set[str]]:
    """A backend, what specialises the kernel to its arguments, and the results that compiled."""
    backend = make_backend(_TARGET)
    bind = create_function_from_signature(kernel.signature, kernel.params, backend)
    vars(kernel)[_COMPILER] = backend, bind, set()
    return vars(kernel)[_COMPILER]  # type: ignore[no-any-return]


def _argument(parameter: Any, value: Any, builder: "_Builder") -> Any:
    """What a program sees of an argument. A pointer's type carries the tensor that it is for."""
    if parameter.is_constexpr:
        return value
    if isinstance(value, tuple):
        return interpreter._tuple_create(value, [_argument(parameter, v, builder) for v in value])
    if isinstance(value, int | float):
        named = parameter.annotation_type or ("fp32" if isinstance(value, float) else None)
        return tl.full((), value, tl.str_to_ty(named, None)) if named else _as_tensor(value)
    converted = interpreter._implicit_cvt(value)
    tensor = getattr(value, "base", value)  # A descriptor, or `triton.reinterpret`, wraps one.
    if hasattr(tensor, "data_ptr"):
        if not tensor.is_cpu:
            raise CannotCheck(f"{parameter.name} is not on the CPU, where the interpreter runs")
        pointer = getattr(converted.handle, "base", converted.handle)
        builder.regions.append(Region.of(parameter.name, tensor))
        pointer.dtype = _Pointer(pointer.dtype.element_ty, builder.regions[-1])
    return converted


# Operations on blocks

_ADDRESS = np.dtype(np.uint64)


def _numpy_dtype(kind: Any) -> Any:
    return _ADDRESS if kind.scalar.is_ptr() else arithmetic.DTYPES[kind.scalar.name]


class _Pointer(tl.pointer_type):  # type: ignore[misc]
    """The interpreter hands a pointer's type on through all arithmetic, and so its region too."""

    def __init__(self, element: Any, region: Region | None) -> None:
        super().__init__(element)
        self.region = region


class _Builder(InterpreterBuilder):  # type: ignore[misc]
    """Carries out the operations of one launch."""

    def __init__(self, activity: Activity) -> None:
        super().__init__()
        # Only debug mode reports overflow, yet looking for it takes ten operations for each one.
        self.options: Any = replace(self.options, sanitize_overflow=False)
        self.activity = activity
        self.regions: list[Region] = []

    def _watch(self, verb: str, pointers: Any, mask: Any = None) -> None:
        self.activity.access(pointers.data.size)
        self.activity.stored_others |= verb == "updates"
        addresses = pointers.data if mask is None else pointers.data[mask.data.astype(bool)]
        if not addresses.size:
            return
        width, writes = _numpy_dtype(pointers.get_element_ty()).itemsize, verb != "loads"
        if region := getattr(pointers.dtype, "region", None):
            if where := region.trespass(addresses, width, writes):
                frames = reversed(list(traceback.walk_stack(sys._getframe())))
                raise OutOfBounds(f"program {self.grid_idx} {verb} {where}", *syntax.place(frames))
        elif not np.any([region.spans(addresses, width) for region in self.regions], 0).all():
            raise CannotCheck("this address cannot be traced to one of the kernel's arguments")

    def create_masked_load(self, ptrs: Any, mask: Any, other: Any, *_: Any, **__: Any) -> Any:
        self._watch("loads", ptrs, mask)
        kind = ptrs.get_element_ty()
        dtype = _numpy_dtype(kind)
        # The interpreter's native code knows only NumPy's own dtypes.
        fill = arithmetic.bits(np.zeros(ptrs.data.shape, dtype) if other is None else other.data)
        loaded = interpreter._interpreter.load(ptrs.data, mask.data, fill, fill.dtype)
        return TensorHandle(loaded.view(dtype), kind)

    def create_masked_store(self, ptrs: Any, value: Any, mask: Any, *_: Any) -> None:
        self._watch("stores to", ptrs, mask)
        data = value.data.astype(_numpy_dtype(ptrs.get_element_ty()), copy=False)
        if not is_real(data):
            self.activity.stored_others = True
        elif self.activity.stores_nan:
            data = np.full_like(data, np.nan)
        interpreter._interpreter.store(ptrs.data, arithmetic.bits(data), mask.data)

    def create_atomic_cas(self, ptr: Any, *rest: Any) -> Any:
        self._watch("updates", ptr)
        return super().create_atomic_cas(ptr, *rest)

    def create_atomic_rmw(self, op: Any, ptr: Any, value: Any, mask: Any, *rest: Any) -> Any:
        self._watch("updates", ptr, mask)
        if op != ir.ATOMIC_OP.FADD or value.data.itemsize > 2:
            return super().create_atomic_rmw(op, ptr, value, mask, *rest)

        def load(addresses: Any) -> Any:
            return self.create_load(TensorHandle(addresses, ptr.dtype), None, False).data

        def store(addresses: Any, total: Any) -> None:
            pointers = TensorHandle(addresses, ptr.dtype)
            self.create_store(pointers, TensorHandle(total, value.dtype), None)

        before = arithmetic.add_atomically(ptr.data, value.data, mask.data, load, store)
        return TensorHandle(before, value.dtype.scalar)

    def binary_op(self, lhs: Any, rhs: Any, op: Any) -> Any:
        result = super().binary_op(lhs, rhs, op)
        if result.data.dtype == bool:  # A comparison would keep the type of what it compared.
            result.dtype = tl.int1
        return result

    def create_bitcast(self, source: Any, kind: Any) -> Any:
        if kind.scalar.is_ptr():
            kind = _Pointer(kind.scalar.element_ty, getattr(source.dtype, "region", None))
        return super().create_bitcast(source, kind)

    def create_select(self, condition: Any, first: Any, second: Any) -> Any:
        chosen = super().create_select(condition, first, second)
        if second.dtype.is_ptr() and first.dtype is not second.dtype:
            chosen.dtype = _Pointer(second.dtype.element_ty, None)
        return chosen

    def cast_impl(self, source: Any, kind: Any) -> Any:
        return TensorHandle(source.data.astype(_numpy_dtype(kind)), kind.scalar)

    def create_fp_to_fp(self, source: Any, kind: Any, rounding: Any) -> Any:
        towards_zero = rounding == ir.ROUNDING_MODE.RTZ
        rounded = arithmetic.converted(source.data, _numpy_dtype(kind), towards_zero)
        return TensorHandle(rounded, kind.scalar)

    def create_dot(self, a: Any, b: Any, total: Any, precision: Any, *_: Any) -> Any:
        if precision == ir.INPUT_PRECISION.TF32 and not self.activity.uses_tf32:
            self.activity.uses_tf32 = any(map(arithmetic.is_finer_than_tf32, (a.data, b.data)))
        return TensorHandle(arithmetic.dot(a.data, b.data, total.data), total.dtype.scalar)

    def create_dot_scaled(self, *_: Any) -> NoReturn:
        raise CannotCheck("tl.dot_scaled needs a real GPU")

    def create_erf(self, x: Any) -> Any:
        return self.create_extern_elementwise("", "", "erf", [x], x.dtype)

    def create_extern_elementwise(
        self, library: str, path: str, symbol: str, operands: Any, kind: Any, *_: Any
    ) -> Any:
        result = libdevice.evaluate(symbol, [x.data for x in operands], _numpy_dtype(kind))
        return TensorHandle(result, kind.scalar)

    def create_print(self, *_: Any) -> None:
        """A search makes thousands of calls."""


def _tensor(data: Any, kind: Any) -> Any:
    """The interpreter holds a scalar as an array of one element."""
    handle = TensorHandle(np.atleast_1d(data), kind)
    return tl.tensor(handle, tl.block_type(kind, list(data.shape)) if data.ndim else kind)


# Reductions and scans. The interpreter's own take one element at a time.

_UFUNCS = {
    tl.standard._sum_combine.fn: np.add,
    tl.standard._prod_combine.fn: np.multiply,
    tl.standard._elementwise_max.fn: np.fmax,
    tl.standard._elementwise_min.fn: np.fmin,
}


def _combine(fn: Any, kinds: list[Any], left: list[Any], right: list[Any]) -> list[Any]:
    if fn.fn in _UFUNCS:
        return [_UFUNCS[fn.fn](*left, *right)]

    def call(*operands: Any) -> list[Any]:
        results = fn(*map(_tensor, operands, kinds * 2))
        results = results if isinstance(results, tuple | tl.tuple) else [results]
        return [_as_tensor(result).handle.data for result in results]

    return arithmetic.in_one_block(call, left, right)


def _combined(how: Any, input: Any, fn: Any, axis: Any, option: bool) -> Any:
    """One tensor, or several, after a reduction or a scan."""
    tensors = [input] if isinstance(input, tl.tensor) else list(input)
    kinds, arrays = [each.dtype for each in tensors], [each.handle.data for each in tensors]
    arrays = how(partial(_combine, fn, kinds), arrays, tl.core._unwrap_if_constexpr(axis), option)
    results = tuple(map(_tensor, arrays, kinds))
    return results[0] if isinstance(input, tl.tensor) else results


def _reduce(input: Any, axis: Any, combine_fn: Any, keep_dims: bool = False, **_: Any) -> Any:
    return _combined(arithmetic.reduced, input, combine_fn, axis, keep_dims)


def _scan(input: Any, axis: Any, combine_fn: Any, reverse: bool = False, **_: Any) -> Any:
    return _combined(arithmetic.scanned, input, combine_fn, axis, reverse)


# The language


def _as_tensor(value: Any) -> Any:
    if isinstance(value, tuple):
        return interpreter._tuple_create(value, map(_as_tensor, value))
    return _SEMANTIC.to_tensor(value, False)


def _truth(value: Any) -> bool:
    if isinstance(value, tl.condition):
        return _truth(value.condition)
    if not isinstance(value, tl.tensor):
        return bool(value)
    if value.handle.data.size > 1:
        raise arithmetic.BranchOnBlock("a block of several elements is neither true nor false")
    return bool(value.handle.data.item())


def _connective(decisive: bool, join: str, *thunks: Callable[[], Any]) -> Any:
    """`and` or `or`, which only a constant cuts short."""
    tensors = []
    for thunk in thunks:
        if isinstance(value := thunk(), tl.tensor):
            tensors.append(value)
        elif bool(value) is decisive:
            return value
    return reduce(getattr(_SEMANTIC, join), tensors) if tensors else value


def _extreme(of_constants: Any, name: str, *values: Any, **options: Any) -> Any:
    if any(isinstance(value, tl.tensor) for value in values):
        return reduce(partial(getattr(tl, name), **options), values)
    return of_constants(*values)


def _range(arg1: Any, arg2: Any = None, step: Any = None, *_: Any, **__: Any) -> Iterator[Any]:
    """A loop's variable is a tensor, which divides towards zero and can overflow."""
    bounds = (*((0, arg1) if arg2 is None else (arg1, arg2)), 1 if step is None else step)
    is_wide = any(isinstance(b, tl.tensor) and b.dtype.primitive_bitwidth == 64 for b in bounds)
    kind = tl.int64 if is_wide else tl.int32
    return (_tensor(_numpy_dtype(kind).type(i), kind) for i in range(*bounds))


def _ignore(*args: Any, **kwargs: Any) -> None:
    pass


_BUILTINS = {
    syntax.AS_TENSOR: _as_tensor,
    syntax.TRUTH: _truth,
    syntax.AND: partial(_connective, False, "logical_and"),
    syntax.OR: partial(_connective, True, "logical_or"),
    syntax.NOT: lambda x: _SEMANTIC.not_(x) if isinstance(x, tl.tensor) else not x,
    "max": partial(_extreme, max, "maximum"),
    "min": partial(_extreme, min, "minimum"),
    "print": _ignore,
    "range": _range,
}

_REMEMBERED_KERNELS = 1024
"""More than one call of a model launches. A bound lets the kernels of other modules be freed."""

_declaration = lru_cache(_REMEMBERED_KERNELS)(JITFunction)


@lru_cache(_REMEMBERED_KERNELS)
def _as_python(fn: Any) -> Any:
    """Like the compiler, this fixes a kernel's globals at its first launch."""
    scope = {**_BUILTINS, **fn.__globals__, **inspect.getclosurevars(fn).nonlocals}
    # A name that was imported with `from` still holds the function that is now patched.
    replaced = {id(original): new for original, (_, _, new) in _language_patches()}
    namespace = {name: replaced.get(id(value), value) for name, value in scope.items()}
    return syntax.rewritten(fn, namespace)


def _call_from_kernel(kernel: Any, *args: Any, **kwargs: Any) -> Any:
    return _as_python(kernel.fn)(*args, **kwargs)


def _as_method(kernel: Any, instance: Any, owner: Any = None) -> Any:
    return kernel if instance is None else partial(kernel, instance)


@cache
def _language() -> list[Patch]:
    return [patch for _, patch in _language_patches()]


@cache
def _language_patches() -> list[tuple[Any, Patch]]:
    """What must be patched while a program runs, each with the function that it replaces.

    The interpreter works its share out anew at every call of one kernel from another.
    """
    # Its `restore` would leave the class with a copy of this inherited method.
    with patched([(tl.tensor, "__repr__", repr)]):
        scope = interpreter._patch_lang(SimpleNamespace(__globals__={"tl": tl, "core": tl.core}))
        patches = {(owner, name): vars(owner)[name] for owner, name, _ in scope._changes}
        scope.restore()
    for name, function in inspect.getmembers(cuda_libdevice, tl.core.is_builtin):
        for module in (cuda_libdevice, libdevice_stubs):
            patches[module, name] = partial(function, _semantic=_SEMANTIC)
    for module in (tl, tl.core):
        patches[module, "range"], patches[module, "static_print"] = _range, _ignore
        patches[module, "reduce"], patches[module, "associative_scan"] = _reduce, _scan
    for kind in (JITFunction, InterpretedFunction):
        patches[kind, "__call__"], patches[kind, "__get__"] = _call_from_kernel, _as_method
    del patches[tl.tensor, "__bool__"]  # Triton's own code means "is not None" by it.
    stand_ins = block_pointers.stand_ins(patches[tl, "load"], patches[tl, "store"])
    patches |= {(tl, name): function for name, function in stand_ins.items()}
    patches[interpreter, "_get_np_dtype"] = _numpy_dtype
    patches[TensorHandle, "__post_init__"] = _ignore
    return [
        (vars(owner).get(name, value), (owner, name, value))
        for (owner, name), value in patches.items()
    ]
