"""A solution to ../problem.py that keeps a running maximum, so that no exponential overflows."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax_kernel(x, y, n, temperature, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) * n
    peak, total = -float("inf"), 0.0
    for start in range(0, n, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        z = tl.load(x + row + columns, columns < n, -float("inf")).to(tl.float32) / temperature
        higher = tl.maximum(peak, tl.max(z))
        peak, total = higher, total * tl.exp(peak - higher) + tl.sum(tl.exp(z - higher))
    for start in range(0, n, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        z = tl.load(x + row + columns, columns < n).to(tl.float32) / temperature
        tl.store(y + row + columns, tl.exp(z - peak) / total, columns < n)


class ModelNew(torch.nn.Module):
    def __init__(self, temperature):
        super().__init__()
        self.temperature = temperature

    def forward(self, x):
        x = x.contiguous()
        y = torch.empty_like(x)
        softmax_kernel[(len(x),)](x, y, x.shape[1], self.temperature, BLOCK=4096)
        return y
