"""What `mathcheck drift` prints."""

import math
from collections.abc import Sequence
from decimal import MAX_PREC, Context, Decimal
from fractions import Fraction

from mathcheck.cli.lessons.tables import say, show_table
from mathcheck.lessons.drift import Drift

SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def show_drifts(drifts: Sequence[Drift]) -> None:
    for drift in drifts:
        result = drift.result
        say(
            f"{result.count:,} × {drift.step!r} added to {drift.start!r} in {drift.dtype}, "
            "minus the start",
            style="bold",
        )
        rows = [
            (method, repr(total), f"{result.error(method):.2g}")
            for method, total in result.sums.items()
        ]
        rows.append(("exact", f"{_decimal(result.exact, 20):g}", ""))
        show_table(["method", "result", "error"], rows, left_aligned=2)
        say(_explanation(drift) + "\n")
    say("Pairwise adds the sums of the two halves, so each term meets few roundings.")
    say("Compensated (Kahan) carries what each addition lost into the next.")
    say("Exact is the count times the step as the dtype stores it, to 20 digits.")


def _explanation(drift: Drift) -> str:
    rounding = drift.rounding
    spacing = "2" + f"{math.log2(rounding.spacing):.0f}".translate(SUPERSCRIPTS)
    if rounding.same_spacing_throughout:
        where, which = f"at {drift.start:g}", "each step"
    else:
        where, which = f"changes with the total; at {rounding.total:g} it", "the last step"
    added = _decimal(rounding.units_added, 20)
    if rounding.units_added == rounding.units_asked:
        return f"The spacing {where} is {spacing}, so {which} adds exactly {added} units."
    # Two digits of the part that is rounded away.
    lost = _decimal(rounding.units_asked - rounding.units_added, 2)
    asked = Context(prec=MAX_PREC).add(added, lost)
    return f"The spacing {where} is {spacing}, so {which} adds {added} units, not {asked:g}."


def _decimal(value: Fraction, digits: int) -> Decimal:
    return Context(prec=digits).divide(value.numerator, value.denominator)
