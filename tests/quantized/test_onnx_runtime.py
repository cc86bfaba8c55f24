"""Quantised operators and models as ONNX Runtime writes them, against ONNX Runtime."""

import numpy as np
import pytest

from harness import ROOT
from harness.cases import Batch, Case, Weight
from harness.models import assert_outputs_match, normal, onnxruntime_outputs, onnxruntime_runner
from harness.quantized import (
    Quantized,
    activations,
    assert_within_one_step,
    filters,
    float_layers,
    integers,
    lowered,
)

X = activations(1, 6, 7, 9)
OTHER = activations(1, 6, 7, 9, span=2.9, seed=1)
SIGNED = activations(1, 6, 7, 9, dtype=np.int8)
ROWS = activations(5, 37)


def grid(scale, zero, dtype=np.uint8):
    return [Weight(np.array(scale, np.float32)), Weight(np.array(zero, dtype))]


def node(name, op, *given, domain="com.microsoft."):
    """A Quantized operand is three inputs, a list is its items, and None is left out."""
    flat = []
    for x in given:
        if isinstance(x, Quantized):
            values = Weight(x.values) if x.constant else x.values
            x = [values, Weight(np.asarray(x.scale)), Weight(x.zero)]
        flat += x if isinstance(x, list) else [x]
    names = ", ".join('""' if x is None else f"a{at}" for at, x in enumerate(flat))
    operands = {f"a{at}": x for at, x in enumerate(flat) if x is not None}
    return Case(name, f"y = {domain}{op}({names})", operands)


def integer_operators():
    out, bias = grid(0.03, 120), Weight(np.arange(-9000, 12000, 1000, np.int32))
    yield node("add", "QLinearAdd", X, OTHER, out)
    yield node("add_signed", "QLinearAdd", SIGNED, filters(9), grid(0.03, -9, np.int8))
    yield node("mul", "QLinearMul", X, activations(1, 6, 1, 1), grid(0.1, 120))
    yield node("sigmoid", "QLinearSigmoid", X, grid(1 / 256, 0))
    yield node("leaky", "QLinearLeakyRelu<alpha=0.2>", X, out)
    yield node("softmax", "QLinearSoftmax<axis=1, opset=13>", X, grid(1 / 256, 0))
    small = activations(9, 2, 3)
    yield node("old_softmax", "QLinearSoftmax<axis=1, opset=11>", small, grid(1 / 256, 0))
    yield node("concat", "QLinearConcat<axis=1>", out, X, OTHER)
    yield node("where", "QLinearWhere", normal(7, 9) > 0, X, OTHER, out)
    for last in 0, 1:
        yield node(f"global_{last}", f"QLinearGlobalAveragePool<channels_last={last}>", X, out)
        window = f"kernel_shape=[3, 2], pads=[1, 0, 1, 1], channels_last={last}"
        yield node(f"average_{last}", f"QLinearAveragePool<{window}>", X, out)
    yield node("max", "NhwcMaxPool<kernel_shape=[2, 3], strides=[2, 2]>", X.values)
    # Without VNNI, ONNX Runtime's products of uint8 and int8 saturate, so these weights are uint8.
    w = filters(21, 37, axis=0, dtype=np.uint8)
    yield node("gemm", "QGemm<transB=1, alpha=0.5>", ROWS, w, bias, out)
    w = filters(37, 21, axis=1, dtype=np.uint8)
    yield node("matmul", "QLinearMatMul", ROWS, w, grid(0.08, 120), domain="")
    w = filters(21, 6, 3, 3, dtype=np.uint8)
    yield node("conv", "QLinearConv<pads=[1, 1, 1, 1]>", X, w, grid(0.1, 120), bias, domain="")
    w = filters(21, 9, 3, 3, dtype=np.uint8)
    yield node("conv_last", "QLinearConv<channels_last=1>", X, w, grid(0.1, 120), bias)


def test_integer_operators(wherry, tmp_path):
    batch = Batch.of(list(integer_operators()), tmp_path / "model.onnx")
    actual = wherry.run(batch.model, batch.inputs, "--dump-ir", tmp_path / "ir")
    assert_within_one_step(actual, batch.expected)
    assert float_layers(tmp_path / "ir") == []


def test_operators_with_floats_at_an_end(wherry, tmp_path):
    w, bias = filters(37, 21, axis=1, dtype=np.uint8), Weight(normal(21))
    parameters = [np.asarray(ROWS.scale), Weight(w.scale), ROWS.zero, Weight(w.zero)]
    dynamic = "q, s, z = DynamicQuantizeLinear(x); y = "
    cases = [
        node("quantize", "QuantizeLinear", normal(5, 37), grid(1e-4, -9, np.int16)),
        node("dequantize", "DequantizeLinear", activations(5, 37, dtype=np.uint16)),
        node("gemm", "QGemm", ROWS, w),
        node("dynamic", "DynamicQuantizeMatMul", normal(2, 5, 37), w, bias),
        node("to_float", "MatMulIntegerToFloat", ROWS.values, Weight(w.values), parameters, bias),
        Case(
            "matmul_integer",
            dynamic + "MatMulInteger(q, w, z, wz)",
            {"x": normal(5, 37), "w": Weight(w.values), "wz": Weight(w.zero)},
        ),
        Case(
            "conv_integer",
            dynamic + "ConvInteger<pads=[1, 0, 2, 1], strides=[2, 1], group=2>(q, w, z)",
            {"x": normal(1, 6, 7, 9), "w": Weight(integers(4, 3, 3, 3))},
        ),
    ]
    Batch.of(cases, tmp_path / "model.onnx").check(wherry, "--dump-ir", tmp_path / "ir")
    lines = lowered(tmp_path / "ir")
    products = [line for line in lines if "graph.matmul" in line or "graph.conv" in line]
    assert len(products) == 5 and not any("f32" in line for line in products)


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "int16", "dynamic"])
def test_digits_as_its_quantiser_writes_them(wherry, tmp_path, digits, form):
    from onnxruntime import quantization as q

    class Reader(q.CalibrationDataReader):
        images = iter(digits.training[:50])

        def get_next(self):
            return next(({"image": image} for image in self.images), None)

    source, model = ROOT / "examples/digits/digits.onnx", tmp_path / "model.onnx"
    if form == "dynamic":
        q.quantize_dynamic(source, model, weight_type=q.QuantType.QUInt8)
    else:
        q.quantize_static(
            source,
            model,
            Reader(),
            quant_format=q.QuantFormat.QOperator if form == "QOperator" else q.QuantFormat.QDQ,
            activation_type=q.QuantType.QInt16 if form == "int16" else q.QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,
        )
    wherry("compile", model, "-o", tmp_path / "model.so", "--dump-ir", tmp_path / "ir")
    peer = onnxruntime_runner(model)
    for image in digits.held_out[:10]:
        actual, due = wherry.run(tmp_path / "model.so", {"image": image}), peer({"image": image})
        assert actual["probabilities"].argmax() == due["probabilities"].argmax()
        assert_outputs_match(actual, due, 0.05)
    if form != "dynamic":
        ends = ["image_QuantizeLinear", "probabilities_DequantizeLinear"]
        assert float_layers(tmp_path / "ir") == ends


def test_shufflenet_sees_the_same_classes(wherry, tmp_path, shared):
    from PIL import Image

    real = shared / "models/real"
    model = real / "shufflenet_v2_int8.onnx"
    wherry("compile", model, "-o", tmp_path / "model.so", "--dump-ir", tmp_path / "ir")
    assert len(float_layers(tmp_path / "ir")) == 2
    for name in "astronaut", "chelsea", "coffee":
        pixels = (
            np.asarray(Image.open(real / f"{name}.png").convert("RGB").resize((224, 224))) / 255
        )
        pixels = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        inputs = {"input": pixels.transpose(2, 0, 1)[None].astype(np.float32)}
        actual = wherry.run(tmp_path / "model.so", inputs)["output"]
        assert actual.argmax() == onnxruntime_outputs(model, inputs)["output"].argmax()
