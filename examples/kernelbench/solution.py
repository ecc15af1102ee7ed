"""A solution to problem.py, which makes one matrix product of the two."""

import torch
from torch import Tensor, nn


class ModelNew(nn.Module):
    def __init__(self, features: int, hidden: int) -> None:
        super().__init__()
        self.gate = nn.Linear(features, hidden)
        self.value = nn.Linear(features, hidden)

    def forward(self, x: Tensor) -> Tensor:
        weight = torch.cat([self.gate.weight, self.value.weight])
        bias = torch.cat([self.gate.bias, self.value.bias])
        gate, value = torch.addmm(bias, x, weight.T).chunk(2, -1)
        return gate * torch.sigmoid(gate) * value
