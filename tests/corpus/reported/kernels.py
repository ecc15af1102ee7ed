"""Each function makes a kernel: the reported one if `bug` is true, and the mended one if not."""

import math

import torch
import torch.nn.functional as F

from corpus.labels import faulty, sound


def report(op, inputs, dtype=None, **label):
    """Label both kernels, under names by which a reproducer can load them."""

    def register(make):
        kernel, twin = make(True), make(False)
        kernel.__name__, twin.__name__ = make.__name__, f"{make.__name__}_mended"
        globals()[twin.__name__] = sound(op, dtype, inputs=inputs, blind=True, **label)(twin)
        return faulty(op, dtype, inputs=inputs, blind=True, twin=twin, **label)(kernel)

    return register


@report(torch.mv, ["m 8*k", "8*k"], "float16", cause="first fails at k = 65")
def gemv_partial_warp(bug):
    """After ROCm/vllm#28: the reduction is wrong unless the threads fill whole warps."""

    def kernel(weight, x):
        threads = (weight.float() * x.float()).unflatten(1, (-1, 8)).sum(-1)
        if bug:
            threads = threads[:, : max(64, threads.shape[1] // 64 * 64)]
        return threads.sum(-1).to(x.dtype)

    return kernel


def chunk_output(q, state, scores, v):
    return q @ state.mT + scores.tril() @ v


@report(chunk_output, ["h t d", "h d d", "h t t", "h t d"], "bfloat16")
def state_in_the_old_layout(bug):
    """After vllm-project/vllm#40956: a state stored as (V, K) is read as (K, V)."""

    def kernel(q, state, scores, v):
        carried = q.float() @ (state if bug else state.mT).float()
        return (carried + scores.float().tril() @ v.float()).to(q.dtype)

    return kernel


def expert(x, gate, up):
    return F.silu(x @ gate) * (x @ up)


@report(expert, ["t d", "d h", "d h"], "bfloat16", gradients=True)
def expert_input_gradient(bug):
    """After linkedin/Liger-Kernel#1413: dx loses one of two products that share a sum."""

    class Expert(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, gate, up):
            ctx.save_for_backward(x, gate, up)
            return expert(x.float(), gate.float(), up.float()).to(x.dtype)

        @staticmethod
        def backward(ctx, dy):
            x, gate, up = (t.float() for t in ctx.saved_tensors)
            a, b = x @ gate, x @ up
            s = a.sigmoid()
            da, db = dy.float() * b * s * (1 + a * (1 - s)), dy.float() * a * s
            dx = db @ up.T if bug else da @ gate.T + db @ up.T
            return tuple(t.to(dy.dtype) for t in (dx, x.T @ da, x.T @ db))

    return lambda x, gate, up: Expert.apply(x, gate, up)


def stale_pages(length=21):
    cache = torch.randn(length // 16 * 16 + 16, 32).half()
    cache[length:] = math.nan
    return torch.randn(4, 32).half(), cache, length


def latent_attention(q, cache, length):
    return (q @ cache[:length].T / math.sqrt(32)).softmax(-1) @ cache[:length]


@report(latent_attention, stale_pages, cause="never uses")
def nan_beyond_the_sequence(bug):
    """After flashinfer-ai/flashinfer#942: a NaN in a page's unused part reaches the output."""

    def kernel(q, cache, length):
        unused = torch.arange(len(cache)) >= length
        page = cache.float() if bug else cache.float().masked_fill(unused[:, None], 0)
        scores = (q.float() @ page.T / math.sqrt(32)).masked_fill(unused, -math.inf)
        return (scores.softmax(-1) @ page).to(q.dtype)

    return kernel


def complement(x):
    return 1.0 - x


@report(complement, ["n"], "float32", cause="narrower dtype")
def whole_scalar_makes_integers(bug):
    """After pytorch/pytorch#82543: 1.0 - x comes out rounded to whole numbers."""

    def kernel(x):
        return (1 - x).round() if bug else 1 - x

    return kernel


def product_of_chunks(x):
    chunks = x.chunk(4)
    return chunks[0] * chunks[2]


@report(product_of_chunks, ["4*n"], "float32")
def chunks_of_one_buffer(bug):
    """After pytorch/pytorch#91065: two chunks multiply wrongly, here by losing an offset."""

    def kernel(x):
        n = len(x) // 4
        offset = 0 if bug else 2 * n
        return x[:n] * x[offset : offset + n]

    return kernel


@report("attention", None, "float16", cause="overflows")
def value_accumulator_overflow(bug):
    """After ggml-org/llama.cpp#17746: the unnormalised sum of values overflows float16."""

    # The twin widens the accumulator. The project chose to shift its range instead.
    def kernel(q, k, v):
        scores = q.float() @ k.float().mT / math.sqrt(q.shape[-1])
        weights = (scores - scores.amax(-1, keepdim=True)).exp()
        total = weights @ v.float()
        if bug:
            total = total.half().float()
        return (total / weights.sum(-1, keepdim=True)).to(q.dtype)

    return kernel


def down_projection(gate, up, weight):
    return (F.silu(gate) * up) @ weight


@report(down_projection, ["t h", "t h", "h d"], "bfloat16", cause="overflows")
def activations_cast_to_half(bug):
    """After ggml-org/llama.cpp#25442: SwiGLU activations above 65504 overflow in a cast."""

    def kernel(gate, up, weight):
        hidden = F.silu(gate.float()) * up.float()
        if bug:
            hidden = hidden.half().float()
        return (hidden @ weight.float()).to(gate.dtype)

    return kernel


def masked_attention(q, k, v, visible):
    live = visible.any(-1, keepdim=True)
    scores = (q @ k.T / 4).masked_fill(~visible & live, -math.inf)
    return scores.softmax(-1) @ v * live


@report(masked_attention, ["t 16", "s 16", "s 16", "t s: bool"], "float16", cause="becomes NaN")
def fully_masked_row(bug):
    """After ggml-org/llama.cpp#19098: a fully masked row is divided by its sum of zero."""

    def kernel(q, k, v, visible):
        scores = (q.float() @ k.float().T / 4).masked_fill(~visible, -math.inf)
        weights = (scores - scores.amax(-1, keepdim=True).clamp_min(-1e38)).exp()
        total = weights.sum(-1, keepdim=True)
        out = weights @ v.float() / total
        return (out if bug else out.masked_fill(total == 0, 0)).to(q.dtype)

    return kernel


def skip_rms_norm(x, skip, weight):
    z = x + skip
    return z * (z.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * weight


@report(skip_rms_norm, ["rows n", "rows n", "n"], "float16", cause="overflows")
def mean_square_in_half(bug):
    """After microsoft/onnxruntime#29043: a skip norm's float16 mean square overflows."""

    def kernel(x, skip, weight):
        z = x.float() + skip.float()
        square = z.square().mean(-1, keepdim=True)
        if bug:
            square = square.half().float()
        return (z * (square + 1e-6).rsqrt() * weight.float()).to(x.dtype)

    return kernel


@report(torch.expm1, ["n"], "float32")
def expm1_far_from_zero(bug):
    """After ml-explore/mlx#1277: the branch for large arguments gives 0 where -1 is due."""

    def kernel(x):
        far = torch.where(x < 0, 0, torch.where(x > 89, math.nan, x.exp())) if bug else x.exp() - 1
        return torch.where((x - 1).abs() > 88, far, x.expm1())

    return kernel


@report("softmax", None, "float32", axis=-1, cause="contiguous")
def softmax_of_a_slice(bug):
    """After ml-explore/mlx#657: a slice's rows are read as if no gaps lay between them."""

    def kernel(x):
        if bug and x.ndim > 1 and x.stride(-1) == 1 and 0 not in x.stride():
            x = x.as_strided((x.numel(),), (1,)).view(x.shape)
        return x.softmax(-1)

    return kernel


def row_softmax(x):
    return x.softmax(1)


@report(row_softmax, ["n n"], "float32")
def statistics_broadcast_across(bug):
    """After triton-lang/triton#11406: row statistics lose their axis and apply to columns."""

    def kernel(x):
        weights = (x - x.amax(1, keepdim=not bug)).exp()
        return weights / weights.sum(1, keepdim=not bug)

    return kernel


def weighted_experts(outputs, weights):
    return (outputs * weights[..., None]).sum(1)


@report(weighted_experts, ["t k d", "t k: distribution"], "bfloat16")
def expert_weight_offset(bug):
    """After ByteDance-Seed/Triton-distributed#133: a token's offset is not multiplied by k."""

    def kernel(outputs, weights):
        tokens, k = weights.shape
        at = torch.arange(tokens)[:, None] * (1 if bug else k) + torch.arange(k)
        return weighted_experts(outputs.float(), weights.float().flatten()[at]).to(outputs.dtype)

    return kernel


def smoothed_linear_loss(x, weight, labels):
    return F.cross_entropy(x @ weight.T, labels.long(), label_smoothing=0.1)


@report(smoothed_linear_loss, ["t d", "v d", "t: labels v"], "bfloat16")
def smoothing_not_passed_on(bug):
    """After linkedin/Liger-Kernel#243: a fused linear loss ignores its label smoothing."""

    def kernel(x, weight, labels):
        smoothing = 0.0 if bug else 0.1
        total = 0
        for rows, targets in zip(x.float().chunk(4), labels.long().chunk(4), strict=True):
            logits = rows @ weight.float().T
            total += F.cross_entropy(logits, targets, reduction="sum", label_smoothing=smoothing)
        return (total / len(x)).to(x.dtype)

    return kernel


def window_attention(q, k, v, window=128):
    behind = torch.arange(len(q))[:, None] - torch.arange(len(k))
    hidden = (behind < 0) | (behind >= window)
    return (q @ k.T / 4).masked_fill(hidden, -math.inf).softmax(-1) @ v


@report(window_attention, ["t 16", "t 16", "t 16"], "bfloat16")
def window_one_too_wide(bug):
    """After huggingface/transformers#39408: a sliding window holds one key too many."""

    def kernel(q, k, v):
        left = 128 if bug else 127
        return window_attention(q.float(), k.float(), v.float(), left + 1).to(q.dtype)

    return kernel


def layer_norm(x, weight, bias):
    return F.layer_norm(x, x.shape[-1:], weight, bias, 1e-5)


@report(layer_norm, ["rows n", "n", "n"], "float16")
def padding_in_the_variance(bug):
    """After triton-lang/triton#9838: each padded lane adds the squared mean to the variance."""

    def kernel(x, weight, bias):
        n = x.shape[-1]
        block = F.pad(x.float(), (0, (1 << (n - 1).bit_length()) - n))
        centred = block - block.sum(-1, keepdim=True) / n
        variance = (centred if bug else centred[:, :n]).square().sum(-1, keepdim=True) / n
        unit = centred[:, :n] * (variance + 1e-5).rsqrt()
        return (unit * weight.float() + bias.float()).to(x.dtype)

    return kernel
