"""The one error that the lessons raise."""


class LessonError(ValueError):
    """An option or a data file that an experiment cannot use. The message names the cause."""


def require_between(name: str, value: float, low: float, high: float) -> None:
    """Refuse a value outside [low, high], and NaN."""
    if not low <= value <= high:
        raise LessonError(f"{name} must be between {low:,} and {high:,}, not {value:,}")
