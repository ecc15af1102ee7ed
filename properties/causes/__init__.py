"""Known causes of failure: wrong formulas by family, and signs that any op can show.

A cause is tested against what the function really returned, never against its name or source.
"""
