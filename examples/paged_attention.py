"""One step of decoding from a paged key-value cache, with four query heads for each key head."""

import torch

import mathcheck

PAGE, DIM = 16, 32


def make(sequences=3, pages=4, kv_heads=2):
    """Each sequence owns some pages of the cache, in any order, and has filled part of them."""
    q = torch.randn(sequences, 4 * kv_heads, DIM)
    k, v = torch.randn(2, sequences * pages, PAGE, kv_heads, DIM)
    table = torch.randperm(sequences * pages).view(sequences, pages).int()
    return q, k, v, table, torch.randint(1, pages * PAGE + 1, (sequences,)).int()


def definition(q, k, v, table, lengths):
    def attend(query, pages, length):
        keys, values = (x[pages].flatten(0, 1)[:length].repeat_interleave(4, 1) for x in (k, v))
        weights = (torch.einsum("hd,thd->ht", query, keys) / DIM**0.5).softmax(-1)
        return torch.einsum("ht,thd->hd", weights, values)

    return torch.stack(list(map(attend, q, table, lengths.tolist())))


def kernel(q, k, v, table, lengths):
    live = torch.arange(table.shape[1] * PAGE) < lengths[:, None]
    # Free slots may hold NaN, which a weight of 0 would not cancel.
    keys, values = (x[table].flatten(1, 2).float().where(live[..., None, None], 0) for x in (k, v))
    scores = torch.einsum("bgid,btgd->bgit", q.float().unflatten(1, (-1, 4)), keys) / DIM**0.5
    weights = scores.where(live[:, None, None], -torch.inf).softmax(-1)
    return torch.einsum("bgit,btgd->bgid", weights, values).flatten(1, 2).to(q.dtype)


if __name__ == "__main__":
    print(mathcheck.assert_correct(kernel, definition, "bfloat16", inputs=make, gradients=False))
