"""Vets solutions to the problems of kernel benchmarks.

`formats` reads the files, and `shrinking` fits a problem to the machine. An `attempt` compares a
solution at one choice of sizes, under `supervision`, and `judging` makes one verdict of several.
"""
