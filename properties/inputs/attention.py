"""The signature of attention, and queries and keys whose scores follow a regime."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mathcheck.judging.precision import Array
from mathcheck.properties.inputs.arguments import Argument, Domain, Draw
from mathcheck.properties.inputs.domains import Real
from mathcheck.properties.inputs.forms import Axis, Form, Options
from mathcheck.properties.inputs.regimes import MASKS, PLAIN, Regime
from mathcheck.properties.inputs.space import EVERY_REGIME, Space, Stress

_OFFSET_GAIN = 40
"""A score is a product, so it goes further than an input: offsets reach 4e5."""

_VALUES = (PLAIN, Regime(offset=5), Regime(scale=10), Regime(offset=5e3), Regime("sparse"))


@dataclass(frozen=True)
class _Scored(Real):
    """Queries or keys. Their first channels multiply to scores in one regime for each head."""

    scale: float | None = None
    keys: bool = False

    def make(self, draw: Draw) -> Array:
        length, dim = draw.shape[-2:]
        heads = _per_head(draw, length * dim).by_regime(partial(self._heads, draw))
        return self.confined(heads, draw).reshape(-1, dim)

    def _heads(self, draw: Draw, regime: Regime, count: int) -> Array:
        length, dim = draw.shape[-2:]
        if regime.pattern == "normal" and not (
            regime.offset and (draw.revealing or draw.variant % 2)
        ):
            return regime.rows(
                draw.rng, count, length * dim
            )  # The regime in every channel instead.
        scores = replace(regime, offset=regime.offset * _OFFSET_GAIN)
        scale = abs(self.scale or dim**-0.5)
        query = math.sqrt((abs(scores.offset) + abs(scores.scale) + 1) / scale)
        values = draw.rng.standard_normal((count, length, dim))
        if (
            self.keys
        ):  # The other channels add noise to the scores, but leave constant ones nearly flat.
            values *= 0.05 if regime.pattern == "constant" else 1
            values[..., 0] = scores.rows(draw.rng, count, length) / (query * scale)
        else:
            values[..., 0] = query * draw.rng.uniform(0.8, 1, (count, length))
        return values.reshape(count, -1)


def _per_head(draw: Draw, n: int) -> Draw:
    return replace(draw, shape=(*draw.shape[:2], n), n=n)


@dataclass(frozen=True)
class _Values(Real):
    def make(self, draw: Draw) -> Array:
        # Every other head has plain values, since nearly equal ones hide wrong weights.
        heads = replace(
            _per_head(draw, math.prod(draw.shape[-2:])),
            regimes=[PLAIN, _VALUES[draw.variant % len(_VALUES) * (draw.source != "ordinary")]],
        )
        return super().make(heads).reshape(-1, draw.n)


@dataclass(frozen=True)
class _KeepMask(Domain):
    """The same keys for every query, as padding gives, or others for each. No row is empty."""

    causal: bool
    dtype = "bool"

    def make(self, draw: Draw) -> Array:
        masks = list(MASKS.values())
        if draw.variant % 2 and not draw.revealing:
            masked = masks[draw.variant // 2 % len(masks)](draw.rng, 1, draw.n).repeat(draw.rows, 0)
        else:
            masked = np.empty((draw.rows, draw.n), bool)
            for first, mask in enumerate([*masks[1:], masks[0]]):
                rows = masked[first :: len(masks)]
                rows[...] = mask(draw.rng, *rows.shape)
        return ~masked | np.eye(draw.n, dtype=bool) if self.causal else ~masked


class Attention:
    """q, k and v of shape (batch, heads, length, dim), and a mask of (queries, keys)."""

    names = ("q", "k", "v", "mask")
    optional: Mapping[str, tuple[str, ...]] = {
        "mask": ("mask", "attn_mask", "attention_mask", "keep", "keep_mask", "allowed")
    }
    ranks = (4,)
    axes = ()
    says_how_to_call = False

    def form(self, rank: int, axis: Axis, arity: int, options: Options) -> Form:
        causal, scale = options["causal"], options["scale"]
        queries, keys = ("length", "length") if causal else ("queries", "keys")
        q, k = (("batch", "heads", length, "dim") for length in (queries, keys))
        arguments = (
            Argument("q", _Scored(scale=scale), q, -1),
            Argument("k", _Scored(scale=scale, keys=True), k, -1),
            Argument("v", _Values(), k, -1),
            Argument("mask", _KeepMask(causal), (queries, keys), -1, differentiable=False),
        )
        both = tuple(dict.fromkeys((queries, keys)))
        stresses = [
            Stress((keys,), (1, 2, 16, 17, 33, 64, 65), EVERY_REGIME),
            Stress(both, (128, 131), 6),
            Stress(both, (321,), 5),
            Stress((keys,), (140,), 3, variants=12),
            Stress(("dim",), (1, 8, 24, 32, 64, 80, 128), EVERY_REGIME),
            Stress(("dim",), (96, 256), 0),
            Stress(("heads",), (8, 32), 0),
        ]
        if not causal:
            stresses += [Stress((keys,), (1024, 4096, 32771), 0, beside=1)]
            stresses += [Stress((keys,), (100, 129, 256, 257, 530), EVERY_REGIME)]
            stresses += [Stress((queries,), (1, 33, 64, 129, 300), 6)]
        usual = {"batch": 2, "heads": 3, queries: 5, keys: 7, "dim": 16}
        round_sizes = {"batch": 1, "heads": 2, queries: 128, keys: 128, "dim": 64}
        space = Space(
            usual=usual,
            round=round_sizes,
            lengths=both,
            independent=("heads", "batch"),
            stresses=tuple(stresses),
            realistic=({"batch": 1, "heads": 2, queries: 64, keys: 192, "dim": 64},),
        )
        return Form(arguments[:arity], (q,), options=options, space=space)
