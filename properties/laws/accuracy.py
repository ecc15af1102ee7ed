"""The laws of bias, noise and place. They gather evidence over several calls on ordinary input."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import count, islice

import numpy as np

from mathcheck.judging import dtypes
from mathcheck.judging.pool import Pool
from mathcheck.judging.precision import DTYPES, Array, is_real
from mathcheck.judging.residuals import SLICE, Accuracy, Residual
from mathcheck.properties.inputs.regimes import Regime
from mathcheck.properties.laws.law import Broken, Inapplicable, law
from mathcheck.properties.laws.trial import DERIVATIVE_SLACK, Trial

_SCALES = (1, 1 / 8, 1 / 64)
"""Normal weights make a layer's output large, and the formula ill-conditioned. Smaller ones do
not."""

_MOST_CALLS, _MOST_ELEMENTS, _MOST_WORK = 48, 2**23, 2000
"""48 calls show a bias of 1 eps in a single number, such as a mean loss. Large inputs and costly
definitions get fewer."""

_TRUNCATING, _ABOUT = -0.36, 0.15
"""The bias of a store that truncates, in eps. One that rounds has none."""

_LOPSIDED, _CONFIRMING = 0.35, 8
"""A floor or a truncation puts half of the elements a step off, and a scale that was rounded to
bfloat16 a seventh. A zero point may shift them all, but not in nine calls in a row."""

_AGAIN = "{}, in the worst of its repeated rows,"

_on_values = law(group="values", ordinary=True)
_on_gradients = law(group="gradients", ordinary=True)


@_on_values
def is_unbiased(f: Trial, *args: Array) -> None:
    """On ordinary input, the result is not too large or too small on average."""
    _none(f, False, Pool.biased)


@_on_values
def is_no_noisier_than_plain_code(f: Trial, *args: Array) -> None:
    """On ordinary input, the RMS error is near that of the plain formula in the dtype."""
    _none(f, False, Pool.noisy)


@_on_values
def is_accurate_in_every_place(f: Trial, *args: Array) -> None:
    """On ordinary input, no row, column or lane is less accurate than that."""
    _none(f, False, Pool.uneven)


@_on_gradients
def gradient_is_unbiased(f: Trial, *args: Array) -> None:
    """On ordinary input, no gradient is too large or too small on average."""
    _none(f, True, Pool.biased)


@_on_gradients
def gradient_is_no_noisier_than_plain_code(f: Trial, *args: Array) -> None:
    """On ordinary input, each gradient's RMS error is near that of the plain formula's."""
    _none(f, True, Pool.noisy)


@_on_gradients
def gradient_is_accurate_in_every_place(f: Trial, *args: Array) -> None:
    """On ordinary input, no row, column or lane of a gradient is less accurate than that."""
    _none(f, True, Pool.uneven)


@_on_values
def rounds_evenly(f: Trial, *args: Array) -> None:
    """On ordinary input, quantised values are not off mostly in one direction."""
    if not all(f.value_claims) or all(map(is_real, f.truth.values())):
        raise Inapplicable
    leans = {key: lean for key, lean in _leans(f).items() if lean > _LOPSIDED}
    for turn in range(1, _CONFIRMING + 1):
        again = _leans(_sibling(f, turn, 1).called()) if leans else {}
        leans = {key: lean for key, lean in leans.items() if again.get(key, 0) > _LOPSIDED}
    for (name, way), lean in leans.items():
        raise Broken(f"{name} is too {way} in {lean:.0%} more of its elements than the other way")


@law(group="values", ordinary=True, note="bias")
def rounds_to_nearest(f: Trial, *args: Array) -> None:
    """In half precision, the result has no bias at all."""
    for name, (first, _) in _evidence(f, False).items():
        if first.is_half and abs(first.bias - _TRUNCATING) + 4 * first.bias_error < _ABOUT:
            raise Broken(
                f"the {name} is {-first.bias:.2f} eps too small on average, as when a store "
                "truncates"
            )


@law(group="values", ordinary=True, note="noise")
def is_as_quiet_as_plain_code(f: Trial, *args: Array) -> None:
    """In float32 and float64 too, the RMS error is near that of the plain formula."""
    _none(f, False, Pool.harmless_noise)


ACCURACY = (
    is_unbiased,
    is_no_noisier_than_plain_code,
    is_accurate_in_every_place,
    rounds_to_nearest,
    is_as_quiet_as_plain_code,
)
GRADIENT_ACCURACY = (
    gradient_is_unbiased,
    gradient_is_no_noisier_than_plain_code,
    gradient_is_accurate_in_every_place,
)


def accuracy(f: Trial) -> dict[str, Accuracy]:
    """Of each result and gradient that the laws have measured on this trial."""
    measured = (f.memo.get((_evidence, each), {}) for each in (False, True))
    return {
        name: first.accuracy(_most_calls(f, first))
        for each in measured
        for name, (first, _) in each.items()
        if first.baseline * first.eps < 1
    }


def _leans(f: Trial) -> dict[tuple[str, str], float]:
    """For each quantised result, the share that is off one way, less that off the other."""
    leans: dict[tuple[str, str], float] = {}
    for name, it, got in zip(f.truth, f.expected, f.results, strict=True):
        if it.is_quantised and it.exact.dtype != bool and got.size >= SLICE:
            off = np.sign(got - it.exact)
            up, out = float(off.mean()), float((off * np.sign(it.exact)).mean())
            ways = {"high": up, "low": -up, "far from 0": out, "near 0": -out}
            leans |= {(name, way): lean for way, lean in ways.items()}
    return leans


def _none(f: Trial, of_gradients: bool, finding: Callable[[Pool], str | None]) -> None:
    for label, (first, pool) in _evidence(f, of_gradients).items():
        if words := finding(pool):
            raise Broken(f"{label} {words}", of=first.name)


def _evidence(f: Trial, of_gradients: bool) -> Mapping[str, tuple[Residual, Pool]]:
    """For each result, its first call, and as many as it takes to settle a suspicion."""
    key = _evidence, of_gradients
    if key not in f.memo:
        # An error past the bound needs no statistics, and they take several more calls.
        if not all(f.gradient_claims if of_gradients else f.value_claims):
            raise Inapplicable
        f.memo[key] = {}
        f.memo[key] = _gathered(f, of_gradients)
    if not f.memo[key]:
        raise Inapplicable
    evidence: Mapping[str, tuple[Residual, Pool]] = f.memo[key]
    return evidence


def _gathered(f: Trial, of_gradients: bool) -> dict[str, tuple[Residual, Pool]]:
    assert f.case.recipe
    own = f.case.recipe.regimes[0].scale
    for scale in _SCALES if own == 1 else [own]:
        first = _residuals(f if scale == own else _sibling(f, 0, scale), of_gradients)
        if is_well := not any(each.is_ill_conditioned for each in first.values()):
            break
    if own != 1 and (of_gradients or not is_well):  # Sound gradients are poor where they saturate.
        return {}
    # A gradient may cancel to nearly nothing at every scale, which is no fault of plain code.
    capped = not (is_well or of_gradients)
    if not is_well:
        scale, first = 1, _residuals(f, of_gradients, capped=capped)
    pools = {name: Pool([each]) for name, each in first.items()}
    calls: dict[str, list[Residual]] = {name: [] for name in pools if not pools[name].is_settled}
    most = max((_most_calls(f, first[name]) for name in calls), default=0)
    for later in islice(_later(f, of_gradients, scale, capped), most):
        for name in calls.keys() & later.keys():
            calls[name].append(later[name])
            pools[name] = Pool(calls[name])
        calls = {name: each for name, each in calls.items() if not pools[name].is_settled}
        if not calls or any(pool.biased() or pool.noisy() for pool in pools.values()):
            break
    return {name: (first[name], pools[name]) for name in first}


def _later(
    f: Trial, of_gradients: bool, scale: float, capped: bool
) -> Iterator[dict[str, Residual]]:
    for turn in count(1):
        # At one scale, a mean over many elements would be rounded the same way each time.
        trial = _sibling(f, turn, scale * 1.5 ** (turn * 0.618 % 1 - 0.5))
        try:
            yield _residuals(trial, of_gradients, jumps=True, capped=capped)
        except (Broken, Inapplicable):  # The other laws judge those.
            yield {}


def _sibling(f: Trial, turn: int, scale: float) -> Trial:
    """A trial on other ordinary values of the same shapes."""
    assert f.case.recipe
    recipe = replace(f.case.recipe, regimes=(Regime(scale=scale),), redraw=turn)
    return f.of(recipe.build(bool(f.case.cotangents)))


def _most_calls(f: Trial, first: Residual) -> int:
    repeats = f.case.form.repeats
    size = f.case.size * (repeats.length // repeats.rows if repeats else 1)
    affordable = min(_MOST_ELEMENTS / size, _MOST_WORK / (first.work or 1))
    return min(_MOST_CALLS, max(Pool.FEWEST + 1, int(affordable)))


def _residuals(
    f: Trial, of_gradients: bool, jumps: bool = False, capped: bool = False
) -> dict[str, Residual]:
    case = f.with_cotangents if of_gradients else f.case.without_cotangents()
    exact, limits = f.true_gradients if of_gradients else f.truth, f.kernel.limits
    labelled = _gradients(f) if of_gradients else _results(f)
    baselines, residuals = f.kernel.oracle.baselines(case, exact, jumps), {}
    for label, results in labelled.items():
        for name, got in results.items():
            stored = got.dtype.name
            # In float8 and integers, the bound on each element is as sharp as can be.
            if (
                stored in DTYPES
                and name in baselines
                and got.shape == exact[name].shape
                and got.size
            ):
                working = case.form.precision if of_gradients else case.form.precision_of(name)
                precision = dtypes.held_to(working, stored)
                slack = (
                    limits.atol + limits.rtol * np.abs(exact[name]) if limits.rtol else limits.atol
                )
                slack = slack * (DERIVATIVE_SLACK if of_gradients else 1)
                residual = Residual.of(got, exact[name], baselines[name], precision, slack, capped)
                residuals[label.format(name)] = replace(
                    residual, name=name, by_value=bool(case.form.space.scales) and not of_gradients
                )
    return residuals


def _gradients(f: Trial) -> dict[str, Mapping[str, Array]]:
    odd = [each for each in f.backward.later[:1] if not each.has_same_gradients(f.backward)]
    again = {f"gradient of {_AGAIN}": each.gradients for each in odd}
    return {"gradient of {}": f.backward.gradients, **again}


def _results(f: Trial) -> dict[str, Mapping[str, Array]]:
    """Under their labels: the results, and those of later repeats and of training if they
    differ."""
    results: dict[str, Mapping[str, Array]] = {
        "{}": dict(zip(f.truth, f.outcome.results.values(), strict=False))
    }
    for oddest in f.outcome.later[:1]:
        if not f.outcome.is_same(oddest):
            results[_AGAIN] = dict(zip(f.truth, oddest.results.values(), strict=False))
    try:
        if not f.outcome.is_same(f.training):
            results["{} in training mode"] = dict(
                zip(f.truth, f.training.results.values(), strict=False)
            )
    except (Broken, Inapplicable):
        pass
    return results
