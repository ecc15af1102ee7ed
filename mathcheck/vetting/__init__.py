"""Vets solutions to the problems of kernel benchmarks.

`formats` reads the files, and `shrinking` fits a problem to the machine. An `attempt` is one
choice of sizes, and `attempts` makes each in a worker. There `comparing` runs the solution, and
asks the `referee` in another process for the answers. `judging` makes one verdict of them all.
"""
