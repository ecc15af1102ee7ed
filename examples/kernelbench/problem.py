"""A problem in KernelBench's format: a plain module, and the arguments to build and call it."""

import torch
from torch import Tensor, nn


class Model(nn.Module):
    """A softmax over each row, at a temperature."""

    def __init__(self, temperature: float) -> None:
        super().__init__()
        self.temperature = temperature

    def forward(self, x: Tensor) -> Tensor:
        return torch.softmax(x / self.temperature, dim=1)


batch_size = 4096
classes = 50_000


def get_init_inputs() -> list[float]:
    return [0.5]


def get_inputs() -> list[Tensor]:
    return [torch.rand(batch_size, classes)]
