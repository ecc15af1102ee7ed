"""Holds a result to its true value. `check`, `compare`, `vet`, `locate` and `assert_matches` all
decide here what a mask is, which dtype a result is held to, and how much error is too much.
"""
