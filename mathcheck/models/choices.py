"""What a model decides with no right answer: near ties, and attention with no key to attend to."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from mathcheck.judging import masks
from mathcheck.models.tensors import Tensor, is_real

_NEAR_TIE = 8
"""In eps of a row's largest score. One rounding of a logit of 8 moves its probability by 4."""

_RANKINGS = {
    getattr(home, name): name
    for name in ("topk", "sort", "argsort", "max", "min", "argmax", "argmin")
    for home in (torch, torch.Tensor)
}
SOFTMAXES = (F.softmax, torch.softmax, torch.Tensor.softmax)

Made = dict[tuple[str, tuple[int, ...], int], Tensor]
"""The indices that were chosen, by module, shape and turn."""


class Choices(TorchFunctionMode):  # type: ignore[misc]
    """Notes each ranking, and breaks its near ties as the model did in `recorded`.

    A rounding may send a token to another expert, and neither choice is wrong. Where the model's
    choice is not known, and where a mask hides every key, `is_contrary` decides otherwise on
    purpose. What then changes has no right answer. With no `eps`, rankings are only noted.
    """

    def __init__(
        self,
        module: Callable[[], str],
        recorded: Made,
        eps: float | None,
        is_contrary: bool = False,
    ) -> None:
        super().__init__()
        self._module, self._recorded, self._is_contrary = module, recorded, is_contrary
        self._eps, self._turns = eps, Counter[Any]()
        self.made: Made = {}
        self.was_arbitrary = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        if torch.compiler.is_compiling():
            return result
        if func in SOFTMAXES and args and result.numel():
            dim = argument(args, kwargs, 1, "dim", None)
            return self._attended(
                result, args[0].amax(-1 if dim is None else dim, True) < masks.MILDEST
            )
        if func is F.scaled_dot_product_attention:
            if (mask := argument(args, kwargs, 3, "attn_mask", None)) is not None:
                visible = mask >= masks.MILDEST if is_real(mask) else mask
                return self._attended(result, ~visible.any(-1, keepdim=True))
        elif func in _RANKINGS and args and is_real(args[0]) and args[0].ndim:
            return self._ranked(_RANKINGS[func], result, args, kwargs)
        return result

    def _attended(self, result: Tensor, is_blind: Tensor) -> Tensor:
        if not is_blind.any():
            return result
        self.was_arbitrary = True
        return result + is_blind if self._is_contrary else result

    def _ranked(self, name: str, result: Any, args: Any, kwargs: Any) -> Any:
        default = -1 if name in ("topk", "sort", "argsort") else None
        scores, dim = args[0], argument(args, kwargs, 1 + (name == "topk"), "dim", default)
        if not isinstance(dim, int) or not scores.numel():
            return result
        indices = result[1] if isinstance(result, tuple) else result
        own = indices if indices.ndim == scores.ndim else indices.unsqueeze(dim)
        chosen = self._chosen(scores.detach().movedim(dim, -1), own.movedim(dim, -1))
        chosen = chosen.movedim(-1, dim)
        if torch.equal(chosen, own):
            return result
        if not isinstance(result, tuple):
            return chosen.reshape(indices.shape)
        return type(result)(
            [x.reshape(indices.shape) for x in (scores.gather(dim, chosen), chosen)]
        )

    def _chosen(self, scores: Tensor, own: Tensor) -> Tensor:
        """Along the last axis."""
        site = self._module(), (own.numel(), scores.shape[-1])
        key = (*site, self._turns[site])
        self._turns[site] += 1
        self.made[key] = own
        if self._eps is None:
            return own
        near = (
            _NEAR_TIE
            * self._eps
            * scores.where(scores > masks.MILDEST, 0).abs().amax(-1, keepdim=True)
        )
        ours = scores.gather(-1, own)
        if key in self._recorded:
            recorded = self._recorded[key].reshape(own.shape)
            gaps = scores.gather(-1, recorded).sort().values - ours.sort().values
            return own.where((gaps.abs() > near).any(-1, keepdim=True), recorded)
        ordered = scores.sort().values
        rivals = torch.searchsorted(ordered.contiguous(), (ours + near).contiguous(), right=True)
        rivals -= torch.searchsorted(ordered.contiguous(), (ours - near).contiguous())
        is_tied = (rivals > 1).any(-1, keepdim=True)
        self.was_arbitrary |= bool(is_tied.any())
        return (own + is_tied) % scores.shape[-1] if self._is_contrary else own


def argument(args: Any, kwargs: Any, position: int, name: str, default: Any) -> Any:
    return args[position] if position < len(args) else kwargs.get(name, default)
