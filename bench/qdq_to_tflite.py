"""Write a convolutional QDQ model as the .tflite with the same integer weights and scales.

The result is in the form that XNNPACK runs fastest: int8 throughout, and NHWC at both ends too.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
import numpy.typing as npt
import onnx
from ai_edge_litert import schema_py_generated as schema
from onnx import helper, numpy_helper

Array = npt.NDArray[Any]
Node = onnx.NodeProto
# What LOGISTIC must give.
PROBABILITIES = np.array([1 / 256], np.float32), -128


@dataclass
class Constant:
    values: Array
    scale: Array


def table(kind: str, /, **fields: object) -> Any:
    made = getattr(schema, f"{kind}T")()
    vars(made).update(fields)
    return made


def channels_last(shape: Sequence[int]) -> list[int]:
    return [shape[0], *shape[2:], shape[1]]


def attribute(node: Node, name: str, fallback: object) -> Any:
    return next((helper.get_attribute_value(a) for a in node.attribute if a.name == name), fallback)


class Writer:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.source = graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
        self.arrays = {x.name: numpy_helper.to_array(x) for x in graph.initializer}
        self.shapes = {
            x.name: channels_last([dim.dim_value for dim in x.type.tensor_type.shape.dim])
            for x in [*graph.input, *graph.value_info, *graph.output]
            if len(x.type.tensor_type.shape.dim) > 1
        }
        self.quantizers = {n.input[0]: n for n in graph.node if n.op_type == "QuantizeLinear"}
        self.constants: dict[str, Constant] = {}
        self.tensors: dict[str, int] = {}
        self.graph = table("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        self.buffers = [table("Buffer")]
        self.codes: dict[str, int] = {}

    def tensor(
        self, shape: Sequence[int], kind: str, scale: Array | None = None, zero: int = 0
    ) -> int:
        made = table("Tensor", shape=list(shape), type=getattr(schema.TensorType, kind.upper()))
        if scale is not None:
            zeros = np.full(scale.size, zero, np.int64)
            made.quantization = table(
                "QuantizationParameters", scale=scale.ravel(), zeroPoint=zeros
            )
        self.graph.tensors.append(made)
        return len(self.graph.tensors) - 1

    def constant(self, values: Array, scale: Array | None = None, axis: int = 0) -> int:
        index = self.tensor(values.shape, values.dtype.name, scale)
        self.graph.tensors[index].buffer = len(self.buffers)
        self.buffers.append(table("Buffer", data=np.frombuffer(values.tobytes(), np.uint8)))
        if scale is not None:
            self.graph.tensors[index].quantization.quantizedDimension = axis
        return index

    def like(self, tensor: int, shape: Sequence[int]) -> int:
        self.graph.tensors.append(copy.copy(self.graph.tensors[tensor]))
        self.graph.tensors[-1].shape = list(shape)
        return len(self.graph.tensors) - 1

    def rounded(self, name: str) -> int:
        """The tensor for a float value, on the grid of the QuantizeLinear that reads it."""
        node = self.quantizers[name]
        scale, zero = self.arrays[node.input[1]], self.arrays[node.input[2]]
        signed_zero = int(zero) - 128 * (zero.dtype == np.uint8)
        return self.tensor(self.shapes[name], "int8", scale, signed_zero)

    def add(self, op: str, inputs: list[int], result: int, options: str = "", **fields: Any) -> int:
        code = self.codes.setdefault(op, len(self.codes))
        made = table("Operator", opcodeIndex=code, inputs=inputs, outputs=[result])
        if options:
            made.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            made.builtinOptions = table(f"{options}Options", **fields)
        self.graph.operators.append(made)
        return result

    def apply(
        self, op: str, node: Node, inputs: list[int], options: str = "", **fields: Any
    ) -> int:
        return self.add(op, inputs, self.rounded(node.output[0]), options, **fields)

    def operands(self, node: Node) -> list[int]:
        return [self.tensors[name] for name in node.input if name in self.tensors]

    def window(self, node: Node) -> tuple[int, dict[str, int]]:
        """The input, padded if SAME would pad it otherwise, and the options that go with it."""
        x, shape = self.tensors[node.input[0]], self.shapes[node.input[0]]
        strides, pads = attribute(node, "strides", [1, 1]), attribute(node, "pads", [0] * 4)
        options = {"strideH": strides[0], "strideW": strides[1], "padding": schema.Padding.VALID}
        if not any(pads):
            return x, options
        if strides == [1, 1] and pads == [k // 2 for k in attribute(node, "kernel_shape", [])] * 2:
            return x, options | {"padding": schema.Padding.SAME}
        # XNNPACK folds this into a convolution. Before a maximum it is right only after a ReLU.
        widths = np.array([[0, 0], pads[0::2], pads[1::2], [0, 0]], np.int32)
        padded = self.like(x, widths.sum(1) + shape)
        return self.add("PAD", [x, self.constant(widths)], padded), options

    def weights(self, node: Node, order: tuple[int, ...], axis: int = 0) -> list[int]:
        w = self.constants[node.input[1]]
        values = w.values.transpose(order)
        x = self.graph.tensors[self.tensors[node.input[0]]]
        bias = Constant(np.zeros(values.shape[axis], np.int32), w.scale * x.quantization.scale)
        bias = self.constants[node.input[2]] if len(node.input) > 2 else bias
        return [self.constant(values, w.scale, axis), self.constant(bias.values, bias.scale)]

    def conv(self, node: Node) -> int:
        x, options = self.window(node)
        if attribute(node, "group", 1) == 1:
            inputs = [x, *self.weights(node, (0, 2, 3, 1))]
            return self.apply("CONV_2D", node, inputs, "Conv2D", **options)
        inputs = [x, *self.weights(node, (1, 2, 3, 0), axis=3)]
        options["depthMultiplier"] = 1
        return self.apply("DEPTHWISE_CONV_2D", node, inputs, "DepthwiseConv2D", **options)

    def conv_transpose(self, node: Node) -> int:
        shape = self.constant(np.array(self.shapes[node.output[0]], np.int32))
        w, bias = self.weights(node, (1, 2, 3, 0))
        inputs, strides = [shape, w, *self.operands(node), bias], attribute(node, "strides", [1, 1])
        options = {"strideH": strides[0], "strideW": strides[1], "padding": schema.Padding.SAME}
        return self.apply("TRANSPOSE_CONV", node, inputs, "TransposeConv", **options)

    def gemm(self, node: Node) -> int:
        order = (0, 1) if attribute(node, "transB", 0) else (1, 0)
        inputs = [*self.operands(node), *self.weights(node, order)]
        return self.apply("FULLY_CONNECTED", node, inputs, "FullyConnected")

    def max_pool(self, node: Node) -> int:
        x, options = self.window(node)
        options["filterHeight"], options["filterWidth"] = attribute(node, "kernel_shape", [])
        return self.apply("MAX_POOL_2D", node, [x], "Pool2D", **options)

    def mean(self, node: Node) -> int:
        inputs = [*self.operands(node), self.constant(np.array([1, 2], np.int32))]
        return self.apply("MEAN", node, inputs, "Reducer", keepDims=True)

    def flatten(self, node: Node) -> int:
        shape = self.constant(np.array(self.shapes[node.output[0]], np.int32))
        return self.apply("RESHAPE", node, [*self.operands(node), shape])

    def sigmoid(self, node: Node) -> int:
        result = self.tensor(self.shapes[node.output[0]], "int8", *PROBABILITIES)
        return self.add("LOGISTIC", self.operands(node), result)

    def hard_sigmoid(self, node: Node) -> int:
        """clip(x + beta / alpha, 0, 1 / alpha) * alpha, where the sum's grid does the clipping."""
        alpha, beta = attribute(node, "alpha", 0.2), attribute(node, "beta", 0.5)

        def number(value: float) -> int:
            return self.constant(np.array([127], np.int8), np.array([value / 127], np.float32))

        steps = np.array([1 / alpha / 255], np.float32)
        clipped = self.tensor(self.shapes[node.output[0]], "int8", steps, -128)
        self.add("ADD", [*self.operands(node), number(beta / alpha)], clipped, "Add")
        return self.apply("MUL", node, [clipped, number(alpha)], "Mul")

    def write(self) -> bytes:
        operators: dict[str, Callable[[Node], int]] = {
            "Add": lambda node: self.apply("ADD", node, self.operands(node), "Add"),
            "Conv": self.conv,
            "ConvTranspose": self.conv_transpose,
            "Flatten": self.flatten,
            "Gemm": self.gemm,
            "GlobalAveragePool": self.mean,
            "HardSigmoid": self.hard_sigmoid,
            "HardSwish": lambda node: self.apply("HARD_SWISH", node, self.operands(node)),
            "MaxPool": self.max_pool,
            "Mul": lambda node: self.apply("MUL", node, self.operands(node), "Mul"),
            "Sigmoid": self.sigmoid,
        }
        for value in self.source.input:
            self.graph.inputs.append(x := self.tensor(self.shapes[value.name], "float32"))
            self.graph.tensors[x].name = value.name
            self.tensors[value.name] = self.add("QUANTIZE", [x], self.rounded(value.name))
        for node in self.source.node:
            result = node.output[0]
            if node.op_type == "DequantizeLinear" and node.input[0] in self.arrays:
                self.constants[result] = Constant(*(self.arrays[name] for name in node.input[:2]))
            elif node.op_type in ("QuantizeLinear", "DequantizeLinear"):
                self.tensors[result] = self.tensors[node.input[0]]
            elif node.op_type != "Constant":
                self.tensors[result] = operators[node.op_type](node)
        for value in self.source.output:
            y = self.tensor(self.shapes[value.name], "float32")
            self.graph.outputs.append(self.add("DEQUANTIZE", [self.tensors[value.name]], y))

        numbers = (getattr(schema.BuiltinOperator, name) for name in self.codes)
        codes = [table("OperatorCode", builtinCode=n, deprecatedBuiltinCode=n) for n in numbers]
        parts = {"operatorCodes": codes, "subgraphs": [self.graph], "buffers": self.buffers}
        builder = flatbuffers.Builder()
        builder.Finish(table("Model", version=3, **parts).Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())


def convert(model: Path) -> Path:
    """Writes X.tflite beside X.onnx. It knows only what the benchmark's networks need."""
    path = model.with_suffix(".tflite")
    path.write_bytes(Writer(onnx.load(model)).write())
    return path
