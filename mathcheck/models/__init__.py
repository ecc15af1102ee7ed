"""Finds the wrong module of a PyTorch model, by running it in lockstep with its definition.

Start at `lockstep`, which has the plan. Only `api` can be imported without PyTorch.
"""
