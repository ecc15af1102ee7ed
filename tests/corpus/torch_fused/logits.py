"""Top-2 routing and the KL divergence, from logits."""

import torch

from corpus.labels import faulty, sound, takes


@takes("tokens 8")
def top_two_gates(logits):
    """Definition: the softmax of the two largest of eight logits."""
    return torch.softmax(torch.topk(logits, 2, -1).values, -1)


def _gates(first, second):
    return torch.sigmoid(torch.stack([first - second, second - first], -1))


@faulty(top_two_gates, "bfloat16", blind=True)
def top_two_gates_masks_by_value(logits):
    """Mask every logit that equals the maximum, which skips a tied runner-up."""
    first = logits.amax(-1)
    return _gates(first, logits.masked_fill(logits == first[:, None], -torch.inf).amax(-1))


@sound(top_two_gates, "float16", blind=True)
def top_two_gates_two_maxima(logits):
    """Take the maximum, mask its position, take it again, and use a sigmoid of the gap."""
    first, index = logits.max(-1)
    return _gates(first, logits.scatter(-1, index[:, None], -torch.inf).amax(-1))


@takes("rows n", "rows n")
def kl_divergence(teacher, student):
    """Definition: the KL divergence from the teacher's softmax to the student's."""
    logp, logq = torch.log_softmax(teacher, -1), torch.log_softmax(student, -1)
    return (torch.exp(logp) * (logp - logq)).sum(-1)


@faulty(kl_divergence, blind=True, cause="overflows or underflows")
def kl_divergence_shared_max(teacher, student):
    """Shift both rows by one maximum, so the lower one underflows."""
    top = torch.maximum(teacher, student).amax(-1, keepdim=True)
    a, b = teacher - top, student - top
    total = a.exp().sum(-1)
    return (a.exp() * (a - b)).sum(-1) / total + torch.log(b.exp().sum(-1) / total)


@sound(kl_divergence, blind=True)
def kl_divergence_unnormalised(teacher, student):
    """Average the gap between shifted logits, then add the log ratio of the normalisers."""
    a, b = (t - t.amax(-1, keepdim=True) for t in (teacher, student))
    total = a.exp().sum(-1)
    return (a.exp() * (a - b)).sum(-1) / total + torch.log(b.exp().sum(-1) / total)
