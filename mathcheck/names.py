"""Op and dtype names as people write them."""

import re
from typing import Any

import numpy as np

from mathcheck.errors import CannotCheck, unknown
from mathcheck.judging.precision import DTYPES, FLOAT8
from mathcheck.properties.ops import OPS, Op


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


_OPS = {_letters(name): op for op in OPS.values() for name in (op.name, *op.aliases)}
_HOW_IT_IS_BUILT = re.compile(
    r"(my|our|naive|simple|plain|stable|unstable|safe|fast|slow|fused|flash|online|tiled|blocked"
    r"|chunked|custom|new|old|good|bad|buggy|broken|correct|wrong|fixed|ref|reference|impl|fn|op"
    r"|forward|fwd|np|numpy|torch|jax|triton|cuda|gpu|cpu|half|fp|bf|f|v)?\d*"
)
_DTYPES = {
    **{name: name for name in DTYPES},
    **{f"{prefix}{bits}": f"float{bits}" for prefix in ("fp", "f") for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    "half": "float16",
    "single": "float32",
    "double": "float64",
}
_STORED = {
    **{name: name for name in (*FLOAT8, "bool")},
    **{f"{sign}int{bits}": f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")},
    **{name.removeprefix("float8_"): name for name in FLOAT8},
    "e4m3": "float8_e4m3fn",
    "long": "int64",
}


def op_named(name: str) -> Op:
    """The op called `log_softmax`, `LogSoftmax` or `log-softmax`, say."""
    if _letters(name) not in _OPS:
        raise unknown("op", name, OPS)
    return _OPS[_letters(name)]


def op_named_in(function: str, loosely: bool = False) -> Op | None:
    """The op that a function's name names, as `fused_log_softmax_v2` does.

    The other words must say how it is built, since `hard_sigmoid` and `test_softmax` are no such
    ops. With `loosely` they may be any.
    """
    words = [
        word.lower() for word in re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+", function)
    ]
    spans = [(i, j) for j in range(len(words) + 1) for i in range(j) if "".join(words[i:j]) in _OPS]
    if not spans:
        return _OPS.get(_letters(function))
    start, stop = max(spans, key=lambda span: span[1] - span[0])
    others = words[:start] + words[stop:]
    alone = all(start <= i and j <= stop for i, j in spans)
    if alone and (loosely or all(_HOW_IT_IS_BUILT.fullmatch(word) for word in others)):
        return _OPS["".join(words[start:stop])]
    return None


def mentions_an_op(function: str) -> bool:
    return any(_letters(op) in _letters(function) for op in OPS)


def dtype_named(dtype: Any, any_kind: bool = False) -> str:
    """`float16` for `"fp16"`, `np.float16`, `torch.float16` or `"torch.half"`, say.

    With `any_kind`, it may be one that nothing is computed in: float8, an integer or bool.
    """
    name = np.dtype(dtype).name if isinstance(dtype, type) else str(dtype)
    known = _STORED | _DTYPES if any_kind else _DTYPES
    if _bare(name) not in known:
        hint = " Give it to an argument, or declare it as Limits(returns=...)."
        error = unknown("dtype", name, dict.fromkeys(known.values()))
        raise CannotCheck(f"{error}{hint}") if is_dtype_name(name) else error
    return known[_bare(name)]


def is_dtype_name(name: str) -> bool:
    return _bare(name) in _STORED | _DTYPES


def _bare(name: str) -> str:
    return name.strip().lower().rpartition(".")[2]


def dtypes_named(dtypes: Any) -> list[str]:
    """One dtype, several, or several with commas between."""
    each = dtypes if isinstance(dtypes, list | tuple | set | frozenset) else [dtypes]
    parts = [part for one in each for part in (one.split(",") if isinstance(one, str) else [one])]
    names = list(dict.fromkeys(map(dtype_named, parts)))
    if not names:
        raise unknown("dtype", dtypes, DTYPES)
    return sorted(names, key=list(DTYPES).index) if isinstance(dtypes, set | frozenset) else names
