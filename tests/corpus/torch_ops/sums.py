"""Sums, means and variances."""

from corpus.labels import faulty, sound


@sound("sum", "bfloat16", axis=0)
def blocked_sum(x):
    """Adds float32 partial sums of row blocks and rounds once at the end."""
    return sum(block.float().sum(0) for block in x.split(512, 0)).to(x.dtype)


@faulty("mean", "bfloat16", axis=-1, cause="running total of its blocks in bfloat16")
def mean_with_half_running_total(x):
    """Keeps the total across tiles in bfloat16, where it stalls on long rows."""
    total = x.new_zeros(x.shape[:-1])
    for tile in x.split(128, -1):
        total = total + tile.sum(-1)
    return (total.float() / x.shape[-1]).to(x.dtype)


@sound("variance", axis=-1, blind=True)
def variance_from_chunk_moments(x):
    """Centres once, then adds the within-chunk and between-chunk sums of squares."""
    chunks = (x - x.detach().mean(-1, keepdim=True)).chunk(5, -1)
    mean = sum(c.sum(-1) for c in chunks) / x.shape[-1]
    parts = ((c.var(-1, correction=0) + (c.mean(-1) - mean) ** 2) * c.shape[-1] for c in chunks)
    return sum(parts) / x.shape[-1]
