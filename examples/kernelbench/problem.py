"""A problem in KernelBench's format: a plain module, and the arguments to build and call it."""

import torch
from torch import Tensor, nn


class Model(nn.Module):
    """A gated linear unit: two projections, one of which gates the other through SiLU."""

    def __init__(self, features: int, hidden: int) -> None:
        super().__init__()
        self.gate = nn.Linear(features, hidden)
        self.value = nn.Linear(features, hidden)

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.silu(self.gate(x)) * self.value(x)


def get_init_inputs() -> list[int]:
    return [48, 32]


def get_inputs() -> list[Tensor]:
    return [torch.rand(16, 48)]
