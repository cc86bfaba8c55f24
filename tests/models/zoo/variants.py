"""Writes what ONNX Runtime's tools make of a BERT: variants.py MODEL INPUTS.npz FOLDER.

It runs beside PyTorch, whose packages those tools need.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.optimizer import optimize_model

model, folder = sys.argv[1], Path(sys.argv[3])
FLOATS = {"DefaultTensorType": onnx.TensorProto.FLOAT}


def path(name):
    return str(folder / f"{name}.onnx")


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.left = [dict(np.load(sys.argv[2]))]

    def get_next(self):
        return self.left.pop() if self.left else None


for level in "BASIC", "EXTENDED":
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(
        onnxruntime.GraphOptimizationLevel, f"ORT_ENABLE_{level}"
    )
    options.optimized_model_filepath = path(level.lower())
    onnxruntime.InferenceSession(model, options)

fused = optimize_model(model, opt_level=0)
fused.save_model_to_file(path("fused"))
fused.convert_float_to_float16()
fused.save_model_to_file(path("fused_fp16"))
fusions = FusionOptions("bert")
fusions.enable_gelu_approximation = fusions.use_multi_head_attention = True
optimize_model(model, opt_level=1, optimization_options=fusions).save_model_to_file(
    path("fused_heads")
)

quantization.quantize_dynamic(model, path("dynamic_uint8"), weight_type=QuantType.QUInt8)
quantization.quantize_dynamic(
    path("fused"), path("fused_int8"), per_channel=True, extra_options=FLOATS
)
for form, kind in (QuantFormat.QDQ, QuantType.QInt8), (QuantFormat.QOperator, QuantType.QUInt8):
    quantization.quantize_static(
        model,
        path(form.name.lower()),
        Samples(),
        form,
        ["MatMul"],
        activation_type=kind,
        extra_options=FLOATS,
    )

for name, source, bits in ("q4", model, 4), ("q8", model, 8), ("q4f16", path("fused_fp16"), 4):
    blocks = MatMulNBitsQuantizer(onnx.load(source), bits=bits, block_size=32)
    blocks.process()
    blocks.model.save_model_to_file(path(name))
normal_floats = MatMulBnb4Quantizer(onnx.load(model), MatMulBnb4Quantizer.NF4, 64)
normal_floats.process()
normal_floats.model.save_model_to_file(path("bnb4"))
