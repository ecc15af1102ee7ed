"""Vets solutions to the problems of kernel benchmarks.

`formats` reads the files, and `shrinking` fits a problem to the machine. An `attempt` is one
choice of sizes. `comparing` runs the solution on it in a worker, under `supervision`, and asks the
`referee` in another process for the answers. `judging` makes one verdict of several attempts.
"""
