"""A case: an architecture, and a change that edits some of its modules in place."""

import copy
import functools
import types
from collections.abc import Callable
from dataclasses import dataclass

import torch

import mathcheck


@dataclass(frozen=True, eq=False)
class Case:
    architecture: Callable
    dtype: str
    """That of the parameters. With "autocast", they stay float32 under a bfloat16 autocast."""
    change: Callable
    is_changed: Callable[[str], bool]
    blame: list[str]
    gradients: bool = False
    alone: bool = False
    """It is judged with no definition."""
    slow: bool = False
    """It takes long, and a quicker case covers the same code. Only the benchmark runs it."""

    def __str__(self):
        marks = ["gradients"] * self.gradients + ["alone"] * self.alone
        return "-".join([self.architecture.__name__, self.change.__name__, self.dtype, *marks])

    @property
    def faulty(self):
        return bool(self.blame)

    def build(self, seed=0):
        """The changed model in the dtype, the plain float32 one, and the arguments of a call."""
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            plain, kwargs = self.architecture()
        model = copy.deepcopy(plain.eval())
        for name, module in list(model.named_modules()):
            if self.is_changed(name):
                self.change(module)
        dtype = torch.float32 if self.dtype == "autocast" else getattr(torch, self.dtype)
        statistics = (x for name, x in model.named_buffers() if "running" in name)
        for tensor in (*model.parameters(), *statistics):
            tensor.data = tensor.data.to(dtype)
        for name, x in kwargs.items():
            kwargs[name] = x.to(dtype) if torch.is_tensor(x) and x.is_floating_point() else x
        return model, None if self.alone else plain, (), kwargs

    @functools.cached_property
    def report(self):
        return self.check()

    def check(self, seed=0):
        built = self.build(seed)
        with torch.autocast("cpu", enabled=self.dtype == "autocast"):
            return mathcheck.locate(*built, gradients=self.gradients)


def faulty(architecture, dtype, change, *blame, **flags):
    """Change the modules named in `blame`."""
    return Case(architecture, dtype, change, lambda name: name in blame, list(blame), **flags)


def sound(architecture, dtype, change, suffix=None, **flags):
    """Change every module whose name ends in `suffix`, or the model itself without one."""

    def is_changed(name):
        return name.endswith(suffix) if suffix else not name

    return Case(architecture, dtype, change, is_changed, [], **flags)


def as_forward(function):
    """Turn a forward method into a change that installs it."""

    @functools.wraps(function)
    def change(module):
        module.forward = types.MethodType(function, module)

    return change
