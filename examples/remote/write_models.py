#!/usr/bin/env python3
"""Write add.onnx and matmul.onnx, which add_and_multiply takes, in the current folder."""

import onnx
import onnx.parser

MODEL = """
<ir_version: 8, opset_import: ["" : 17]>
example (float[128, 128] a, float[128, 128] b) => (float[128, 128] c) {{ c = {}(a, b) }}
"""

for operator in ("Add", "MatMul"):
    onnx.save(onnx.parser.parse_model(MODEL.format(operator)), f"{operator.lower()}.onnx")
