"""Pairs of a plain and a changed model, for `mathcheck.locate`. All are model-labelled.

The models are tiny, with seeded random weights. The first set guided the design. The second was
written once the first was judged rightly, on other architectures. The faults are deliberate.
"""

import sys
from unittest import mock

# transformers would take tests/kernels.py for Hugging Face's package of that name.
with mock.patch.object(sys, "path", [each for each in sys.path if not each.endswith("tests")]):
    _ours = sys.modules.pop("kernels", None)
    import transformers.integrations.hub_kernels  # noqa: F401

    sys.modules.pop("kernels", None)
    sys.modules.update({"kernels": _ours} if _ours else {})

from corpus.models import attention, decoding, feed_forward, norms, translation, vision

SETS = {
    "first set": [*attention.CASES, *norms.CASES, *feed_forward.CASES],
    "second set": [*vision.CASES, *translation.CASES, *decoding.CASES],
}
