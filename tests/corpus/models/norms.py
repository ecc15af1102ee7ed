"""Changes to the norms of language models."""

import numpy as np
import torch

from corpus.models.labels import as_forward, faulty, sound
from corpus.models.language_models import gemma2, gpt2, llama


def smaller_eps(norm):
    """RMSNorm uses eps 1e-6 where the model has 1e-5."""
    norm.variance_epsilon = 1e-6


@as_forward
def unbiased_variance(self, x):
    """LayerNorm divides the variance by n - 1."""
    y = x.float()
    y = (y - y.mean(-1, keepdim=True)) * torch.rsqrt(y.var(-1, keepdim=True) + self.eps)
    return (y * self.weight + self.bias).to(x.dtype)


@as_forward
def bfloat16_variance_sum(self, x):
    """RMSNorm accumulates its squares one by one in bfloat16."""
    total = sum((x * x).bfloat16().unbind(-1)).float()[..., None]
    return self.weight * (x * torch.rsqrt(total / x.shape[-1] + self.variance_epsilon)).to(x.dtype)


@as_forward
def norm_without_offset(self, x):
    """Gemma2's norm multiplies by w instead of 1 + w."""
    return (self._norm(x.float()) * self.weight.float()).to(x.dtype)


@as_forward
def rms_norm_not_upcast(self, x):
    """RMSNorm stays in the model's dtype."""
    return self.weight * (
        x * torch.rsqrt(x.square().mean(-1, keepdim=True) + self.variance_epsilon)
    )


@as_forward
def one_pass_layer_norm(self, x):
    """LayerNorm takes the variance as the mean square less the squared mean."""
    y = x.float()
    mean = y.mean(-1, keepdim=True)
    variance = y.square().mean(-1, keepdim=True) - mean * mean
    return ((y - mean) * torch.rsqrt(variance + self.eps) * self.weight + self.bias).to(x.dtype)


@as_forward
def gemma_norm_not_upcast(self, x):
    """Gemma2's norm stays in the model's dtype."""
    return self._norm(x) * (1 + self.weight)


@torch.library.custom_op("corpus::rms_norm", mutates_args=())
def rms_norm_kernel(
    x: torch.Tensor, weight: torch.Tensor, eps: float, columns: int
) -> torch.Tensor:
    """A bfloat16 RMSNorm that sums the squares of the first `columns` columns."""
    if x.dtype != torch.bfloat16 or weight.dtype != torch.bfloat16:
        raise TypeError("this kernel takes bfloat16 only")
    rows, scale = x.detach().float().numpy(), weight.detach().float().numpy()
    mean_square = np.square(rows[..., :columns]).sum(-1, keepdims=True) / rows.shape[-1]
    return torch.from_numpy(rows / np.sqrt(mean_square + eps) * scale).bfloat16()


@as_forward
def opaque_rms_norm(self, x):
    """A NumPy kernel computes RMSNorm."""
    return rms_norm_kernel(x, self.weight, self.variance_epsilon, x.shape[-1])


@as_forward
def opaque_rms_norm_short_sum(self, x):
    """A NumPy RMSNorm kernel leaves the last four columns out of its sum."""
    return rms_norm_kernel(x, self.weight, self.variance_epsilon, x.shape[-1] - 4)


CASES = [
    faulty(llama, "bfloat16", smaller_eps, "layers.0.input_layernorm"),
    faulty(gpt2, "float16", unbiased_variance, "h.2.ln_2"),
    faulty(llama, "bfloat16", bfloat16_variance_sum, "layers.1.input_layernorm"),
    faulty(gemma2, "float32", norm_without_offset, "layers.2.input_layernorm"),
    faulty(llama, "bfloat16", opaque_rms_norm_short_sum, "layers.1.post_attention_layernorm"),
    sound(llama, "bfloat16", rms_norm_not_upcast, "norm"),
    sound(gpt2, "float32", one_pass_layer_norm, ("ln_1", "ln_2")),
    sound(gemma2, "bfloat16", gemma_norm_not_upcast, "norm"),
    sound(llama, "bfloat16", opaque_rms_norm, "norm"),
]
