"""Op and dtype names as people write them."""

import re
from typing import Any

import numpy as np

from mathcheck.errors import unknown
from mathcheck.properties.ops import OPS, Op
from mathcheck.properties.precision import DTYPES


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


_OPS = {_letters(name): op for op in OPS.values() for name in (op.name, *op.aliases)}
_DTYPES = {name: dtype for dtype, aliases in DTYPES.items() for name in (dtype, *aliases)}


def op_named(name: str) -> Op:
    """The op called `log_softmax`, `LogSoftmax` or `log-softmax`, say."""
    if _letters(name) not in _OPS:
        raise unknown("op", name, OPS)
    return _OPS[_letters(name)]


def op_named_exactly(function: str) -> Op | None:
    return _OPS.get(_letters(function))


def op_named_in(function: str) -> Op | None:
    """The op that a function's name names, as `fused_log_softmax_v2` does. The longest name wins."""
    words = [
        word.lower() for word in re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+", function)
    ]
    spans = {(i, j) for j in range(len(words) + 1) for i in range(j) if "".join(words[i:j]) in _OPS}
    maximal = [s for s in spans if not any(t != s and t[0] <= s[0] and s[1] <= t[1] for t in spans)]
    ops = {_OPS["".join(words[i:j])].name for i, j in maximal}
    # A name with two ops in it, or that of a gradient, says nothing certain.
    is_gradient = {"grad", "gradient", "backward", "bwd", "vjp", "prime", "derivative"} & set(words)
    return OPS[ops.pop()] if len(ops) == 1 and not is_gradient else None


def dtype_named(dtype: Any) -> str:
    """`float16` for `"fp16"`, `np.float16`, `torch.float16` or `"torch.half"`, say."""
    name = np.dtype(dtype).name if isinstance(dtype, type) else str(dtype)
    known = _DTYPES.get(name.strip().lower().rpartition(".")[2])
    if known is None:
        raise unknown("dtype", name, DTYPES)
    return known


def dtypes_named(dtypes: Any) -> list[str]:
    """One dtype, several, or several with commas between."""
    each = dtypes if isinstance(dtypes, list | tuple | set | frozenset) else [dtypes]
    parts = [part for one in each for part in (one.split(",") if isinstance(one, str) else [one])]
    names = list(dict.fromkeys(map(dtype_named, parts)))
    if not names:
        raise unknown("dtype", dtypes, DTYPES)
    return sorted(names, key=list(DTYPES).index) if isinstance(dtypes, set | frozenset) else names
