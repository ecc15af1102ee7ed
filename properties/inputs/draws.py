"""Hypothesis strategies for recipes, which cross the regimes in ways that no fixed list has.

Every choice is among fewer than 100 values. Hypothesis mixes larger constants from the user's own
modules into its draws, and the same seed would then give another report in another program.
"""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import product
from queue import SimpleQueue
from typing import TypeVar

import hypothesis
from hypothesis import configuration
from hypothesis import strategies as st

from mathcheck.properties.inputs.forms import Form
from mathcheck.properties.inputs.recipes import Recipe
from mathcheck.properties.inputs.regimes import FILLS, MASKS, PATTERNS, Regime

_T = TypeVar("_T")

_SCALES = (0, 1e-8, 1e-4, 1e-2, 0.2, 1, 3, 10, 40, 150, 1e3, 5e3)
_OFFSETS = (-5e3, -800, -100, -12, -1, 0, 1, 8, 50, 300, 5e3)
"""Both in order, so that Hypothesis can climb along them. Each is then stretched by up to 2."""

_MASKINGS = [("none", "-inf")] * 12 + list(product(MASKS, FILLS))

_ELEMENTS = 16384
"""The probes have the long inputs. Draws stay short, so that there can be many."""

_BEST_SCORE = 1e6
"""A score must be finite, and NaN in a result is infinitely far off."""

_share = st.integers(0, 63).map(lambda steps: steps / 64)

regimes = st.builds(
    lambda pattern, scale, offset, stretch, sign, masking: Regime(
        pattern, sign * scale * (1 + stretch), offset * (1 + stretch), *masking
    ),
    st.sampled_from(list(PATTERNS)),
    st.sampled_from(_SCALES),
    st.just(0) | st.sampled_from(_OFFSETS),
    _share,
    st.sampled_from((1, 1, -1)),
    st.sampled_from(_MASKINGS),
)


@st.composite
def recipes(
    draw: st.DrawFn, forms: Sequence[Form], layouts: Sequence[str], shapes: Sequence[Recipe] = ()
) -> Recipe:
    """A form, one stretched dimension, up to two regimes, and layouts. Or one of the `shapes`."""
    crossed = (draw(regimes), draw(regimes)) if draw(st.booleans()) else (draw(regimes),)
    variant = draw(st.integers(0, 99))
    if shapes:
        return replace(
            draw(st.sampled_from(shapes)), regimes=crossed, variant=variant, source="regimes"
        )
    form = draw(st.sampled_from(forms))
    sizes = {
        dim: draw(st.integers(1, min(usual + 2, 99))) for dim, usual in form.space.usual.items()
    }
    along = None
    if form.space.stresses:
        stress = draw(st.sampled_from(form.space.stresses))
        rest = form.elements({**sizes, **dict.fromkeys(stress.dims, 1)})
        longest = min(
            max(stress.lengths), max(2, int((_ELEMENTS / max(rest, 1)) ** (1 / len(stress.dims))))
        )
        octave = 2 ** draw(st.integers(0, longest.bit_length() - 1))
        length = int(octave * (1 + draw(st.just(0.0) | _share))) + draw(st.integers(-1, 1))
        sizes, along = (
            sizes | dict.fromkeys(stress.dims, min(max(length, 1), longest)),
            stress.dims[0],
        )
    layout = draw(st.sampled_from(["contiguous"] * len(layouts) + list(layouts)))
    return Recipe(form, sizes, crossed, (layout,), along, variant=variant)


class _Abandoned(BaseException):
    """Ends a run of Hypothesis, which would take an ordinary exception for a finding."""


def steered(
    strategy: st.SearchStrategy[_T], count: int, seed: int, score: Callable[[], float] | None = None
) -> Iterator[_T]:
    """About `count` examples, the same for the same seed. Each is used inside Hypothesis's run.

    `score()` says how the last one did, and Hypothesis climbs towards a larger one. It runs in a
    thread of its own, by turns with this one, so that it cannot clash with a `@given` of the
    user's.
    """
    drawn: SimpleQueue[list[_T]] = SimpleQueue()
    scores: SimpleQueue[float | None] = SimpleQueue()

    def hand_over(example: _T) -> None:
        drawn.put([example])
        if (answer := scores.get()) is None:
            raise _Abandoned
        if score:
            hypothesis.target(min(answer, _BEST_SCORE))

    def explore() -> None:
        settings = hypothesis.settings(
            hypothesis.settings.get_profile("default"),
            max_examples=max(count, 1),
            phases=[hypothesis.Phase.generate, hypothesis.Phase.target],
            database=None,
            deadline=None,
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        hypothesis.seed(seed)(settings(hypothesis.given(strategy)(hand_over)))()

    with _leaving_no_files():
        run = _threads(os.getpid()).submit(explore)
        run.add_done_callback(lambda _: drawn.put([]))
        try:
            for _ in range(count):
                if not (examples := drawn.get()):
                    return run.result()
                yield examples[0]
                scores.put(score() if score else 0.0)
        finally:
            scores.put(None)
            wait([run])


@cache
def _threads(process: int) -> ThreadPoolExecutor:
    """Kept for the next run, since Hypothesis collects all garbage once in each new thread."""
    return ThreadPoolExecutor(thread_name_prefix="mathcheck")


@contextmanager
def _leaving_no_files() -> Iterator[None]:
    """Hypothesis keeps a cache in `.hypothesis/` in the working folder, even with no database."""
    before = getattr(configuration, "__hypothesis_home_directory")
    with tempfile.TemporaryDirectory(prefix="mathcheck-") as folder:
        configuration.set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            configuration.set_hypothesis_home_dir(before)
