"""One way in to the gradient of every op."""

from collections.abc import Callable

from . import (
    activations,
    binary_losses,
    class_losses,
    distances,
    dot_product_attention,
    logits,
    moments,
    norms,
)
from .arguments import Array, require_choice

# The gradient of `op` is the function `op_vjp` beside it, which takes the same arguments.
_GRADIENTS: dict[str, Callable[..., tuple[Array, ...]]] = {
    name.removesuffix("_vjp"): function
    for module in (
        activations,
        logits,
        class_losses,
        binary_losses,
        distances,
        moments,
        norms,
        dot_product_attention,
    )
    for name, function in vars(module).items()
    if name.endswith("_vjp") and not name.startswith("_")
}


def vjp(op: str, *args: object, cotangent: object, **options: object) -> tuple[Array, ...]:
    """The gradients of Σ cotangent · op(*args, **options), each shaped like its argument.

    Targets, labels and masks have none. The norms give one for x, then one each for weight and
    bias if they were passed; attention gives those for q, k and v; every other op gives one.

    >>> vjp("logsumexp", [0.0, 0.0], cotangent=3.0)
    (array([1.5, 1.5]),)
    """
    require_choice("op", op, tuple(_GRADIENTS))
    return _GRADIENTS[op](*args, cotangent=cotangent, **options)
