"""The laws that one input settles.

The others take more calls, and seldom depend on a size, layout or dtype.
"""

from mathcheck.properties.laws import memory, universal

ON_ONE_INPUT = (
    universal.runs,
    universal.has_right_shape,
    universal.leaves_inputs_unchanged,
    memory.writes_only_inside_its_arrays,
    memory.ignores_uninitialised_memory,
    universal.is_finite,
    universal.matches_reference,
    universal.gradient_runs,
    universal.gradient_is_finite,
    universal.gradient_matches_reference,
)
