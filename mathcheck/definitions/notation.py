"""Reads the description of one argument, such as `"b 4*g t: positive float32"`."""

import re

import numpy as np

from mathcheck.judging.precision import REALS
from mathcheck.names import dtype_named, is_dtype_name
from mathcheck.properties.inputs import domains
from mathcheck.properties.inputs.arguments import Argument, Domain
from mathcheck.properties.inputs.given import Unwritten
from mathcheck.properties.inputs.shapes import Times

SMALLEST = 1e-12
"""An unknown op may square its input and then divide, which sound float32 cannot do below this."""

_NUMBER = r"[-+]?(?:\d+(?:\.\d+)?|\.\d+|inf)(?:e[-+]?\d+)?"
_DOMAINS = '"positive", "0..1", "distribution", "distribution n", "labels n", "bool" or "out"'


def parse(name: str, description: str) -> Argument:
    """Raises ValueError, with what to write instead."""
    shape, _, kind = description.partition(":")
    dims = tuple(map(_dimension, re.findall(r"[^\s,()\[\]]+", re.sub(r"\s*\*\s*", "*", shape))))
    words = re.sub(r"\s*\.\.\s*", "..", kind).replace(",", " ").split()
    is_count = [i > 0 and words[i - 1] in ("labels", "distribution") for i in range(len(words))]
    typed = [w for w, count in zip(words, is_count, strict=True) if _is_dtype(w, count)]
    dtype = dtype_named(typed[0], any_kind=True) if typed else None
    words = [word for word in words if word not in typed[:1]]
    is_real = dtype is None or dtype in REALS
    match words:
        case ["out"]:
            return Argument(name, Unwritten(), dims, -1, False, dtype, "out")
        case [] if dtype == "bool":
            return Argument(name, domains.Flags(), dims, -1, False)
        case ["labels", below] if dtype is None or "int" in dtype:
            labels = domains.Labels(_dimension(below), most=int(np.iinfo(dtype or "int64").max) + 1)
            return Argument(name, labels, dims, -1, False, dtype)
        case ["distribution", *along] if is_real and dims and set(along) <= set(dims):
            axis = dims.index(along[0]) if along else -1
            return Argument(name, domains.Distribution(), dims, axis, dtype=dtype)
    domain = _range(words, None if is_real else dtype)
    has_gradient = is_real and "float8" not in str(dtype)
    return Argument(name, domain, dims, differentiable=has_gradient, dtype=dtype)


def _is_dtype(word: str, follows_domain: bool) -> bool:
    """A misspelt dtype counts, so that it is reported as one."""
    looks_so = re.fullmatch(r"(\w+\.)?(b?f|u?i|complex)[a-z]*\d+\w*", word, re.IGNORECASE)
    return bool(looks_so) or (is_dtype_name(word) and not follows_domain)


def _range(words: list[str], integers: str | None) -> Domain:
    low, high = -np.inf, np.inf
    if words == ["positive"]:
        low = 1 if integers else SMALLEST
    elif words:
        ends = re.fullmatch(rf"({_NUMBER})\.\.({_NUMBER})", " ".join(words))
        if not (ends and float(ends[1]) < float(ends[2])):
            raise ValueError(
                f"after the colon come a dtype and one of {_DOMAINS}, not {' '.join(words)!r}"
            )
        low, high = float(ends[1]), float(ends[2])
    if not integers:
        return domains.Real(low, high, SMALLEST)
    if integers == "bool":
        raise ValueError("bool takes no range")
    held = np.iinfo(integers)
    if any(np.isfinite(end) and not held.min <= end <= held.max for end in (low, high)):
        raise ValueError(f"{integers} holds {held.min} to {held.max}, not {' '.join(words)}")
    return domains.Integers(
        int(np.ceil(low)) if low > held.min else held.min,
        int(high) if high < held.max else held.max,
    )


def _dimension(word: str) -> str | int:
    factors = sorted(word.split("*"), key=str.isidentifier)
    if (
        len(factors) == 2
        and factors[0].isdecimal()
        and int(factors[0])
        and factors[1].isidentifier()
    ):
        return Times(f"{int(factors[0])}*{factors[1]}")
    if word.isdecimal() and int(word):
        return int(word)
    if not word.isidentifier():
        raise ValueError(
            f"a dimension is a name, a whole number above 0 or a multiple such as 4*g, not {word!r}"
        )
    return word
