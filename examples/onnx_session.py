"""An ONNX Runtime session. It takes and returns NumPy arrays, so one line adapts it."""

from typing import Any

import onnx.parser
import onnxruntime

import mathcheck

# An exporter's spelling of SiLU. For your own model, give the session the path of its file.
MODEL = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    silu (float[batch, features] x) => (float[batch, features] y) {
        gate = Sigmoid(x)
        y = Mul(x, gate)
    }
""")
session = onnxruntime.InferenceSession(MODEL.SerializeToString())


def silu(x: Any) -> Any:
    return session.run(["y"], {"x": x})[0]


if __name__ == "__main__":
    print(mathcheck.assert_correct(silu, "silu", limits=mathcheck.Limits(ranks=[2])))
