"""Cross-entropies."""

import torch
import torch.nn.functional as F
from torch.autograd import Function

from corpus.common import IGNORE, SPARSE, as_rows
from corpus.labels import faulty, sound


def _pick(table, labels):
    """One entry from each row."""
    return table.gather(1, labels[:, None])[:, 0]


@faulty(SPARSE, axis=-1, cause="pads the last block of a row with 0")
def cross_entropy_zero_padded_tail(logits, labels):
    """Loads zeros past the last class, and they join the normaliser."""
    padded = F.pad(logits, (0, -logits.shape[1] % 32))
    return -_pick(torch.log_softmax(padded, -1), labels)


@faulty(
    SPARSE,
    axis=-1,
    options={"reduction": "mean", "ignore_index": IGNORE, "label_smoothing": 0.1},
    cause="when a label is ignored",
)
def cross_entropy_smooths_ignored_rows(logits, labels):
    """Masks ignored rows out of the label term but not the smoothing term."""
    logp = torch.log_softmax(logits, -1)
    kept = labels != IGNORE
    label_term = torch.where(kept, -_pick(logp, labels.clamp(min=0)), 0.0)
    return (0.9 * label_term - 0.1 * logp.mean(-1)).sum() / kept.sum()


def _softmax_minus_one_hot(logits, labels):
    """The gradient of each row's plain cross-entropy."""
    grad = torch.softmax(logits.float(), -1)
    grad[torch.arange(len(labels)), labels] -= 1
    return grad


class _InPlaceCrossEntropy(Function):
    @staticmethod
    def forward(ctx, logits, labels):
        ctx.save_for_backward(logits, labels)
        return -_pick(torch.log_softmax(logits, -1), labels)

    @staticmethod
    def backward(ctx, grad):
        logits, labels = ctx.saved_tensors
        dlogits = _softmax_minus_one_hot(logits, labels) * grad[:, None]
        if logits.is_contiguous():
            logits.data.copy_(dlogits)  # A raw store: autograd is not told.
        return dlogits, None


@faulty(SPARSE, axis=-1, cause="backward pass writes into")
def cross_entropy_backward_overwrites_logits(logits, labels):
    """Reuses the caller's logits as the gradient buffer."""
    return _InPlaceCrossEntropy.apply(logits, labels)


@faulty(
    SPARSE,
    axis=-1,
    options={"reduction": "mean", "ignore_index": IGNORE},
    blind=True,
    cause="1,025, one past",
)
def cross_entropy_mean_of_chunk_means(logits, labels):
    """Averages the means of 1024-row chunks, whatever number of rows each one keeps."""
    chunks = zip(as_rows(logits).split(1024), labels.reshape(-1).split(1024), strict=True)
    return torch.stack([F.cross_entropy(x, y) for x, y in chunks if (y != IGNORE).any()]).mean()


class _ChunkedCrossEntropy(Function):
    @staticmethod
    def forward(ctx, logits, labels, smoothing):
        kept, labels = labels != IGNORE, labels.clamp(min=0)
        top = logits.amax(-1, keepdim=True)
        total = gaps = 0.0
        for chunk in logits.split(4096, -1):
            total = total + torch.exp(chunk - top).sum(-1)
            gaps = gaps + (top - chunk).sum(-1)
        label_gap = top[:, 0] - _pick(logits, labels)
        loss = total.log() + (1 - smoothing) * label_gap + smoothing * gaps / logits.shape[1]
        ctx.save_for_backward(logits, labels, kept, top, total)
        ctx.smoothing = smoothing
        return loss[kept].mean()

    @staticmethod
    def backward(ctx, grad):
        logits, labels, kept, top, total = ctx.saved_tensors
        dlogits = torch.exp(logits - top) / total[:, None] - ctx.smoothing / logits.shape[1]
        dlogits[torch.arange(len(labels)), labels] -= 1 - ctx.smoothing
        return torch.where(kept[:, None], dlogits * (grad / kept.sum()), 0.0), None, None


@sound(
    SPARSE, axis=-1, options={"reduction": "mean", "ignore_index": IGNORE, "label_smoothing": 0.1}
)
def chunked_cross_entropy(logits, labels):
    """Walks the classes in chunks, with smoothing and a mean over kept rows."""
    return _ChunkedCrossEntropy.apply(as_rows(logits.float()), labels.reshape(-1), 0.1)


@sound(
    SPARSE, "bfloat16", axis=-1, options={"reduction": "sum", "ignore_index": IGNORE}, blind=True
)
def cross_entropy_sharded_vocabulary(logits, labels):
    """Splits the classes over three shards and all-reduces, as tensor parallelism does."""
    z = logits.float() - logits.detach().float().amax(-1, keepdim=True)
    shards = zip(z.chunk(3, -1), torch.arange(z.shape[-1]).chunk(3), strict=True)
    total = picked = 0.0
    for shard, classes in shards:
        total = total + shard.exp().sum(-1)
        picked = picked + torch.where(classes == labels[..., None], shard, 0.0).sum(-1)
    return torch.where(labels == IGNORE, 0.0, total.log() - picked).sum().to(logits.dtype)


@faulty("sigmoid_cross_entropy", cause="wrong at exactly 0")
def sigmoid_cross_entropy_kinked(logits, targets):
    """Differentiates through relu and abs, losing 0.5 at a logit of exactly 0."""
    return F.relu(logits) - logits * targets + torch.log1p(torch.exp(-logits.abs()))


class _SigmoidCrossEntropy(Function):
    @staticmethod
    def forward(ctx, logits, targets):
        ctx.save_for_backward(logits, targets)
        return F.relu(logits) - logits * targets + torch.log1p(torch.exp(-logits.abs()))

    @staticmethod
    def backward(ctx, grad):
        logits, targets = ctx.saved_tensors
        return grad * (torch.sigmoid(logits) - targets), None


@sound("sigmoid_cross_entropy")
def fused_sigmoid_cross_entropy(logits, targets):
    """The overflow-free form, with an analytic backward that has no kink."""
    return _SigmoidCrossEntropy.apply(logits, targets)


@sound("sigmoid_cross_entropy", blind=True)
def sigmoid_cross_entropy_two_logs(logits, targets):
    """Weights the log-sigmoids of both signs."""
    return -(targets * F.logsigmoid(logits) + (1 - targets) * F.logsigmoid(-logits))


@faulty("binary_cross_entropy", cause="0 by log 0")
def binary_cross_entropy_vanishing_clip(probabilities, targets):
    """Clips to 1 - 1e-30, which is 1, so a certain correct prediction is NaN."""
    p = probabilities.clamp(1e-30, 1 - 1e-30)
    return -(targets * torch.log(p) + (1 - targets) * torch.log1p(-p))
