"""Changes to the feed-forward layers, experts and their backward passes of language models."""

import torch
import torch.nn.functional as F

from corpus.models.labels import as_forward, faulty, sound
from corpus.models.language_models import gpt2, llama, mixtral, t5


@as_forward
def erf_gelu(self, x):
    """The exact GELU stands in for the tanh approximation that the model uses."""
    return F.gelu(x)


@as_forward
def mlp_scale(self, x):
    """The MLP's output is 1% too large."""
    return self.down_proj(self.act_fn(self.gate_proj(x)) * self.up_proj(x)) * 1.01


def route(router, x):
    logits = F.linear(x.reshape(-1, router.hidden_dim).float(), router.weight.float())
    return logits.to(x.dtype), *logits.softmax(-1).topk(router.top_k)


@as_forward
def router_not_renormalised(self, x):
    """The chosen experts' weights are not rescaled to sum to one."""
    return route(self, x)


def unchanged(model):
    """Nothing but the dtype changes."""


@as_forward
def split_k(self, x):
    """A linear layer sums four partial products."""
    return sum(
        a.float() @ b.float().T
        for a, b in zip(x.chunk(4, -1), self.weight.chunk(4, -1), strict=True)
    ).to(x.dtype)


@as_forward
def fused_tanh_gelu(self, x):
    """PyTorch's tanh GELU replaces the spelled-out formula."""
    return F.gelu(x, approximate="tanh")


def dense_experts(block):
    """Every expert runs on every token, and the router works in float32."""

    def router(self, x):
        logits, weights, chosen = route(self, x)
        return logits, weights / weights.sum(-1, keepdim=True), chosen

    def experts(self, x, chosen, weights):
        gate, up = torch.einsum("td,eid->tei", x, self.gate_up_proj).chunk(2, -1)
        every = torch.einsum("tei,edi->ted", F.silu(gate) * up, self.down_proj)
        return (every.take_along_dim(chosen[..., None], 1) * weights[..., None]).sum(1).to(x.dtype)

    as_forward(router)(block.gate)
    as_forward(experts)(block.experts)


class SiLU(torch.autograd.Function):
    """SiLU with a hand-written derivative."""

    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return F.silu(x)

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        gate = x.sigmoid()
        return grad * gate * (1 + x * (1 - gate))


class SiLUWithConstantGate(SiLU):
    """SiLU whose derivative lacks the product rule's second term."""

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0].sigmoid()


@as_forward
def custom_backward(self, x):
    """SiLU has a hand-written backward pass."""
    return SiLU.apply(x)


@as_forward
def backward_missing_term(self, x):
    """SiLU's backward pass treats the sigmoid as a constant; its forward pass is right."""
    return SiLUWithConstantGate.apply(x)


CASES = [
    faulty(gpt2, "float32", erf_gelu, "h.1.mlp.act"),
    faulty(llama, "float16", mlp_scale, "layers.2.mlp"),
    faulty(mixtral, "bfloat16", router_not_renormalised, "layers.1.mlp.gate"),
    faulty(llama, "float32", backward_missing_term, "layers.1.mlp.act_fn", gradients=True),
    sound(t5, "bfloat16", unchanged),
    sound(llama, "float32", split_k, "_proj"),
    sound(gpt2, "float16", fused_tanh_gelu, "mlp.act"),
    sound(mixtral, "bfloat16", dense_experts, "mlp"),
    sound(llama, "float32", custom_backward, "act_fn", gradients=True),
]
