import gc
import tempfile

import pytest


@pytest.fixture(autouse=True)
def _saved_inputs_are_cleared_away(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.getbasetemp()))


@pytest.fixture(autouse=True, scope="module")
def _imports_are_not_searched_for_garbage():
    """With transformers loaded, each full collection takes as long as a test."""
    gc.freeze()
    yield
    gc.unfreeze()
