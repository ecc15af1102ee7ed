"""The catalogue. Each family's module holds its ops' bounds and records."""

from mathcheck.properties.ops import activations, attention, cross_entropy, norms, softmax, sums
from mathcheck.properties.ops.op import Op

OPS: dict[str, Op] = {
    op.name: op
    for family in (activations, softmax, cross_entropy, sums, norms, attention)
    for op in family.OPS
}

__all__ = ["OPS", "Op"]
