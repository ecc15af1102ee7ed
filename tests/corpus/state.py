"""What the faulty cases keep between calls, so that one check cannot help or hinder the next."""

_MEMORIES = []


def memory():
    """A dict that `forget` empties."""
    _MEMORIES.append({})
    return _MEMORIES[-1]


def forget():
    for each in _MEMORIES:
        each.clear()
