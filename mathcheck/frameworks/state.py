"""The state of the whole process, which a check changes and must put back."""

import random
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

_ONE_AT_A_TIME = threading.RLock()
"""Warning filters, random states and PyTorch's default dtype are shared by all threads."""


@contextmanager
def isolated() -> Iterator[None]:
    """Around a whole check. Overflow is what it looks for, so that must neither warn nor raise."""
    with _ONE_AT_A_TIME, warnings.catch_warnings(), np.errstate(all="ignore"), seeded(0):
        warnings.simplefilter("ignore")
        torch = sys.modules.get("torch")
        default = torch and torch.get_default_dtype()
        try:
            yield
        finally:
            if torch:
                torch.set_default_dtype(default)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """The global generators start from a seed, and go on afterwards from where they were."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed % (2**32 - 5))  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            gpus = torch.cuda.default_generators if torch.cuda.is_initialized() else ()
            for generator in (torch.default_generator, *gpus):
                stack.callback(generator.set_state, generator.get_state())
                generator.manual_seed(seed % 2**63)
        yield
