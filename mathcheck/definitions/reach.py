"""How long a dimension can be before a definition costs too much."""

import math

from mathcheck.cost import Meter

BLIND_REACH = 1025
"""When the cost cannot be seen. It may be quadratic."""

_LEAST_REACH = 65
"""One past the usual block, however costly the definition."""

GROWTH = 4
"""The cost is extrapolated from two lengths, one this many times the other."""

_LARGEST_INTERMEDIATE, _MOST_OPERATIONS = 2**22, 2000
"""A run with noise takes about a tenth of a second at either."""


def reach(length: int, short: Meter, long: Meter) -> int:
    """`long` is what it costs at `length`."""
    small, large = short.peak, long.peak
    power = max(1, math.ceil(math.log(large / small, GROWTH) - 0.1))
    longest = length * (_LARGEST_INTERMEDIATE / large) ** (1 / power)
    if long.operations > short.operations:
        longest = min(longest, length * _MOST_OPERATIONS / long.operations)
    return max(_LEAST_REACH, int(longest) + 1)  # One past a block is the length to try.
