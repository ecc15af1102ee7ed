"""The limits on bias, noise and place, each with the measurement or the reason that set it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Thresholds:
    """An eps is that of the dtype. A baseline is the error of the plain formula in that dtype."""

    half_bias: float = 0.7
    """The bias in half precision, in eps. Sound code reaches 0.38, with a store that truncates."""

    wide_bias: float = 11
    """The bias in float32 and float64, in eps. Fast-math functions reach a few."""

    long_sum_bias: float = 120 / 2**32
    """What a sum adds to that, times its terms², in eps of the accumulator: twice the 60 of a
    one-by-one sum of 2¹⁶ positive terms."""

    row_bias: float = 2
    """The bias of one row, in limits on bias. A row shares the roundings of its scale: 1 eps at
    most, in a norm."""

    noise: float = 2.5
    """The RMS error, in baselines. Sound code reaches 1.7."""

    noise_of_few_rows: float = 5
    """The same for one call with few rows. A row may share one rounding of up to 3 baselines."""

    noise_of_few_elements: float = 20
    """The same for a handful of elements, where one draw of the baseline may be next to nothing."""

    place: float = 3
    """The RMS error of one row, column or lane, in baselines."""

    peak: float = 8
    """The error of one element, in baselines. Five roundings that all go one way come to 7."""

    harmless: float = 64
    """An error that is no failure in float32 or float64, in eps. There, sound algorithms differ by
    more than `noise`."""

    well_conditioned: float = 4
    """The largest baseline that excuses anything in half precision, in eps. Past this, plain code
    is itself badly wrong."""

    hopeless: float = 0.25
    """The same for one call that cannot be scaled down, as a relative error: no digit is left."""

    piled_up: float = 0.2
    """A relative error that roundings do not pile up to, even in a deep bfloat16 model."""

    sure: float = 4
    """The standard errors by which a bias must pass its limit: one false alarm in 16,000, on a
    bias that lies at the very limit."""


THRESHOLDS = Thresholds()
