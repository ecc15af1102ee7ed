"""A matrix product of float8 operands, with a scale for each row and column and a bfloat16
result."""

import torch

import mathcheck


def definition(a, b, row_scale, column_scale):
    return (a * row_scale[:, None]) @ (b * column_scale)


def kernel(a, b, row_scale, column_scale, out):
    out.copy_((a.float() @ b.float()) * row_scale[:, None] * column_scale)


if __name__ == "__main__":
    operands = ["m 16*k: float8_e4m3fn", "16*k n: float8_e4m3fn"]
    inputs = [*operands, "m: positive float32", "n: positive float32", "m n: out"]
    print(mathcheck.assert_correct(kernel, definition, torch.bfloat16, inputs=inputs))
