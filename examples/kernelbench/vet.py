"""Vets a KernelBench-style solution against its problem, with no tolerance to choose.

The problem's inputs give only the shapes: mathcheck tries its own values, large and negative too.
"""

import torch
from problem import Model, get_init_inputs, get_inputs
from solution import ModelNew

import mathcheck

if __name__ == "__main__":
    torch.manual_seed(0)
    problem, solution = Model(*get_init_inputs()).eval(), ModelNew(*get_init_inputs()).eval()
    solution.load_state_dict(problem.state_dict())
    report = mathcheck.compare(solution, problem, inputs=get_inputs())
    print(report)
    assert report.ok
