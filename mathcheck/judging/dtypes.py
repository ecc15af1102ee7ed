"""Which dtype's accuracy a result is held to."""

from collections.abc import Iterable

from mathcheck.judging.precision import DTYPES, FLOAT32, Precision

WIDE = ("float32", "float64")


def coarsest(dtypes: Iterable[str]) -> Precision | None:
    """The one with the fewest digits, among those that can be computed in."""
    known = (Precision.of(name) for name in dtypes if name in DTYPES)
    return max(known, key=lambda each: each.eps, default=None)


def held_to(working: Precision, returned: str, is_wide_throughout: bool = False) -> Precision:
    """That of the `working` dtype, or of the `returned` one if that is coarser.

    Beside half precision, a float32 result is held to float32 if the definition keeps it wide
    throughout: no matrix product feeds it, and no step that is done in half precision.
    """
    if is_wide_throughout and working.is_half and returned in WIDE:
        return FLOAT32
    is_coarser = returned in DTYPES and Precision.of(returned).eps > working.eps
    return Precision.of(returned) if is_coarser else working
