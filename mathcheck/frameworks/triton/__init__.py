"""Runs Triton kernels on a CPU, unedited.

`adapter` is the framework that the engine calls, and `detection` says which code needs it. Only
`interpreter` reaches into Triton's internals, and `self_test` tries it before its first use.
"""
