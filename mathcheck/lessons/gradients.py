"""The gradients of many models' costs at once, from the reference."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mathcheck import reference

from .setting import Cost


def logit_gradients(
    costs: Sequence[Cost], logits: NDArray[np.floating], targets: NDArray[np.floating]
) -> NDArray[np.float64]:
    """The gradient of each image's cost for its logits.

    `logits` is (classes, models, ...), with a model for each of `costs`; `targets` is
    (classes, ...). A call to the reference takes longer than its arithmetic on one small batch,
    so each op is called once, on all the models that use it.
    """
    outputs = logits.astype(np.float64)
    squashed = [model for model, cost in enumerate(costs) if cost.after_softmax]
    if squashed:
        outputs[:, squashed] = reference.softmax(outputs[:, squashed])

    gradients = np.empty_like(outputs)
    for loss in {cost.loss for cost in costs}:
        models = [model for model, cost in enumerate(costs) if cost.loss == loss]
        inputs = outputs[:, models]
        wanted = np.broadcast_to(targets[:, None], inputs.shape)
        gradients[:, models] = reference.vjp(loss, inputs, wanted, cotangent=1, reduction="sum")[0]
    gradients[:, [cost.mean_over_classes for cost in costs]] /= len(targets)

    if squashed:
        (gradients[:, squashed],) = reference.vjp(
            "softmax", logits[:, squashed], cotangent=gradients[:, squashed]
        )
    return gradients
