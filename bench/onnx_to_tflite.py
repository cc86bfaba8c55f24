"""Write an ONNX model of fixed sizes as the .tflite with the same weights, for LiteRT.

The result is in the form that XNNPACK runs fastest. Pictures have their channels last, at the
model's ends too, and a QDQ model is int8 throughout, with the same scales. It knows only what the
benchmark's models need.
"""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
import numpy.typing as npt
import onnx
from ai_edge_litert import schema_py_generated as schema
from onnx import helper, numpy_helper

from engines import LeftOut

Array = npt.NDArray[Any]
Node = onnx.NodeProto
# What an int8 LOGISTIC must give.
PROBABILITIES = np.array([1 / 256], np.float32), -128
TO_LAST, TO_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]
UNARY = {
    "Gelu": "GELU",
    "HardSwish": "HARD_SWISH",
    "Relu": "RELU",
    "Sqrt": "SQRT",
    "Tanh": "TANH",
}


class Value(NamedTuple):
    tensor: int
    last: bool
    """It has four axes, and ONNX's second comes last."""


def table(kind: str, /, **fields: object) -> Any:
    made = getattr(schema, f"{kind}T")()
    vars(made).update(fields)
    return made


def attribute(node: Node, name: str, fallback: object) -> Any:
    return next((helper.get_attribute_value(a) for a in node.attribute if a.name == name), fallback)


def require(condition: object, what: str) -> None:
    if not condition:
        raise LeftOut(f"it does not read ONNX, and our converter lacks {what}")


class File:
    """A .tflite as it is built."""

    def __init__(self) -> None:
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

    def integers(self, values: npt.ArrayLike) -> int:
        return self.constant(np.array(values, np.int32))

    def shape(self, tensor: int) -> list[int]:
        return list(self.graph.tensors[tensor].shape)

    def like(self, tensor: int, shape: Sequence[int] | None = None) -> int:
        self.graph.tensors.append(made := copy.copy(self.graph.tensors[tensor]))
        made.shape, made.buffer, made.name = list(made.shape if shape is None else shape), 0, None
        return len(self.graph.tensors) - 1

    def add(self, op: str, inputs: list[int], result: int, options: str = "", **fields: Any) -> int:
        code = self.codes.setdefault(op, len(self.codes))
        made = table("Operator", opcodeIndex=code, inputs=inputs, outputs=[result])
        if options:
            made.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            made.builtinOptions = table(f"{options}Options", **fields)
        self.graph.operators.append(made)
        return result

    def permuted(self, x: int, order: Sequence[int]) -> int:
        if list(order) == sorted(order):
            return x
        result = self.like(x, [self.shape(x)[axis] for axis in order])
        return self.add("TRANSPOSE", [x, self.integers(order)], result)

    def reshaped(self, x: int, shape: Sequence[int]) -> int:
        return self.add("RESHAPE", [x, self.integers(shape)], self.like(x, shape))

    def padded(self, x: int, widths: Array) -> int:
        result = self.like(x, widths.sum(1) + self.shape(x))
        return self.add("PAD", [x, self.integers(widths)], result)

    def pack(self) -> bytes:
        numbers = (getattr(schema.BuiltinOperator, name) for name in self.codes)
        codes = [
            table("OperatorCode", builtinCode=n, deprecatedBuiltinCode=min(n, 127)) for n in numbers
        ]
        parts = {"operatorCodes": codes, "subgraphs": [self.graph], "buffers": self.buffers}
        builder = flatbuffers.Builder(sum(b.data.size + 64 for b in self.buffers[1:]) + (1 << 20))
        builder.Finish(table("Model", version=3, **parts).Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())


class Writer(File):
    def __init__(self, model: onnx.ModelProto) -> None:
        super().__init__()
        self.source = graph = onnx.shape_inference.infer_shapes(model).graph
        self.arrays = {x.name: numpy_helper.to_array(x) for x in graph.initializer}
        self.scales: dict[str, Array] = {}
        self.types = {
            x.name: x.type.tensor_type for x in [*graph.input, *graph.value_info, *graph.output]
        }
        self.quantizers = {n.input[0]: n for n in graph.node if n.op_type == "QuantizeLinear"}
        self.values: dict[str, Value] = {}

    def sizes(self, name: str, last: bool = False) -> list[int]:
        sizes = [dim.dim_value for dim in self.types[name].shape.dim]
        return [sizes[axis] for axis in TO_LAST] if last else sizes

    def plain(self, name: str, last: bool) -> int:
        kind = helper.tensor_dtype_to_np_dtype(self.types[name].elem_type).name
        return self.tensor(self.sizes(name, last), kind)

    def rounded(self, name: str, last: bool) -> int:
        """The tensor for a value, on the grid of the QuantizeLinear that reads it, if one does."""
        if not self.quantizers:
            return self.plain(name, last)
        node = self.quantizers[name]
        scale, zero = self.arrays[node.input[1]], self.arrays[node.input[2]]
        signed_zero = int(zero) - 128 * (zero.dtype == np.uint8)
        return self.tensor(self.sizes(name, last), "int8", scale, signed_zero)

    def read(self, name: str, last: bool = False) -> int:
        if name in self.arrays:
            array = self.arrays[name]
            return self.constant(np.array(array, ndmin=4).transpose(TO_LAST) if last else array)
        x, is_last = self.values[name]
        if is_last == last:
            return x
        if np.prod(self.sizes(name)[2:]) == 1:
            return self.reshaped(x, self.sizes(name, last))
        return self.permuted(x, TO_LAST if last else TO_FIRST)

    def is_last(self, node: Node) -> bool:
        """Whether an operator that takes either layout gets its channels last."""
        return any(self.values[name].last for name in node.input if name in self.values)

    def axis(self, node: Node, fallback: int, last: bool) -> int:
        axis = int(attribute(node, "axis", fallback)) % len(self.sizes(node.input[0]))
        return TO_LAST.index(axis) if last else axis

    def apply(
        self, op: str, node: Node, inputs: list[int], last: bool, options: str = "", **fields: Any
    ) -> Value:
        result = self.rounded(node.output[0], last)
        return Value(self.add(op, inputs, result, options, **fields), last)

    def each(self, op: str, options: str, node: Node, count: int = 2) -> Value:
        last = self.is_last(node)
        inputs = [self.read(name, last) for name in node.input[:count]]
        return self.apply(op, node, inputs, last, options)

    def window(self, node: Node) -> tuple[int, dict[str, int]]:
        """The input, padded if SAME would pad it otherwise, and the options that go with it."""
        require(len(self.sizes(node.input[0])) == 4, "windows of one dimension")
        require(attribute(node, "dilations", [1, 1]) == [1, 1], "dilations")
        x, mode = self.read(node.input[0], True), attribute(node, "auto_pad", b"")
        strides, pads = attribute(node, "strides", [1, 1]), attribute(node, "pads", [0] * 4)
        options = {"strideH": strides[0], "strideW": strides[1], "padding": schema.Padding.VALID}
        halves = [k // 2 for k in attribute(node, "kernel_shape", [])] * 2
        if mode == b"SAME_UPPER" or (any(pads) and strides == [1, 1] and pads == halves):
            return x, options | {"padding": schema.Padding.SAME}
        if any(pads):
            # XNNPACK folds this into a convolution. Before a maximum it is right after a ReLU.
            x = self.padded(x, np.array([[0, 0], pads[0::2], pads[1::2], [0, 0]]))
        return x, options

    def weights(self, node: Node, x: int, order: Sequence[int], axis: int = 0) -> list[int]:
        values, scale = self.arrays[node.input[1]].transpose(order), self.scales.get(node.input[1])
        bias_scale = None if scale is None else scale * self.graph.tensors[x].quantization.scale
        zeros = np.zeros(values.shape[axis], np.float32 if scale is None else np.int32)
        bias = self.arrays[node.input[2]].ravel() if len(node.input) > 2 else zeros
        return [self.constant(values, scale, axis), self.constant(bias, bias_scale)]

    def conv(self, node: Node) -> Value:
        x, options = self.window(node)
        if attribute(node, "group", 1) == 1:
            inputs = [x, *self.weights(node, x, TO_LAST)]
            return self.apply("CONV_2D", node, inputs, True, "Conv2D", **options)
        inputs = [x, *self.weights(node, x, (1, 2, 3, 0), axis=3)]
        options["depthMultiplier"] = 1
        return self.apply("DEPTHWISE_CONV_2D", node, inputs, True, "DepthwiseConv2D", **options)

    def conv_transpose(self, node: Node) -> Value:
        x, strides = self.read(node.input[0], True), attribute(node, "strides", [1, 1])
        w, bias = self.weights(node, x, (1, 2, 3, 0))
        inputs = [self.integers(self.sizes(node.output[0], True)), w, x, bias]
        options = {"strideH": strides[0], "strideW": strides[1], "padding": schema.Padding.SAME}
        return self.apply("TRANSPOSE_CONV", node, inputs, True, "TransposeConv", **options)

    def product(self, node: Node) -> Value:
        x = self.read(node.input[0])
        if node.input[1] not in self.arrays:
            inputs = [x, self.read(node.input[1])]
            return self.apply("BATCH_MATMUL", node, inputs, False, "BatchMatMul")
        inputs = [x, *self.weights(node, x, (0, 1) if attribute(node, "transB", 0) else (1, 0))]
        options = {"keepNumDims": True}
        return self.apply("FULLY_CONNECTED", node, inputs, False, "FullyConnected", **options)

    def pool(self, op: str, node: Node) -> Value:
        x, options = self.window(node)
        options["filterHeight"], options["filterWidth"] = attribute(node, "kernel_shape", [])
        return self.apply(op, node, [x], True, "Pool2D", **options)

    def global_mean(self, node: Node) -> Value:
        inputs = [self.read(node.input[0], True), self.integers([1, 2])]
        return self.apply("MEAN", node, inputs, True, "Reducer", keepDims=True)

    def reshape(self, node: Node) -> Value:
        return Value(self.reshaped(self.read(node.input[0]), self.sizes(node.output[0])), False)

    def transpose(self, node: Node) -> Value:
        (x, last), order = self.values[node.input[0]], attribute(node, "perm", [])
        return Value(self.permuted(x, [TO_LAST.index(a) for a in order] if last else order), False)

    def concat(self, node: Node) -> Value:
        last = self.is_last(node)
        inputs, axis = [self.read(name, last) for name in node.input], self.axis(node, 0, last)
        return self.apply("CONCATENATION", node, inputs, last, "Concatenation", axis=axis)

    def gather(self, node: Node) -> Value:
        data, indices = node.input
        if indices not in self.arrays or self.arrays[indices].size > 1:
            inputs, axis = [self.read(data), self.read(indices)], attribute(node, "axis", 0)
            return self.apply("GATHER", node, inputs, False, "Gather", axis=axis)
        # XNNPACK has slices, but no gather.
        x, axis, sizes = self.read(data), self.axis(node, 0, False), self.sizes(data)
        starts = [0] * len(sizes)
        starts[axis], sizes[axis] = self.arrays[indices].item() % sizes[axis], 1
        inputs = [x, self.integers(starts), self.integers(sizes)]
        part = self.add("SLICE", inputs, self.like(x, sizes))
        return Value(self.reshaped(part, self.sizes(node.output[0])), False)

    def resize(self, node: Node) -> Value:
        require(attribute(node, "mode", b"nearest") == b"nearest", "smooth resizing")
        inputs = [self.read(node.input[0], True), self.integers(self.sizes(node.output[0])[2:])]
        return self.apply("RESIZE_NEAREST_NEIGHBOR", node, inputs, True, "ResizeNearestNeighbor")

    def softmax(self, node: Node) -> Value:
        last, rank = self.is_last(node), len(self.sizes(node.input[0]))
        require(self.axis(node, -1, last) == rank - 1, "a softmax across rows")
        inputs = [self.read(node.input[0], last)]
        return self.apply("SOFTMAX", node, inputs, last, "Softmax", beta=1.0)

    def layer_norm(self, node: Node) -> Value:
        """In the operators that TensorFlow's converter writes for it."""
        x, scale, shift = map(self.read, node.input)

        def mean(rows: int) -> int:
            result, axes = self.like(x, [*self.shape(x)[:-1], 1]), [len(self.shape(x)) - 1]
            return self.add("MEAN", [rows, self.integers(axes)], result, "Reducer", keepDims=True)

        def combine(kind: str, a: int, b: int) -> int:
            return self.add(kind.upper(), [a, b], self.like(a), kind)

        centred = combine("Sub", x, mean(x))
        epsilon = self.constant(np.array([attribute(node, "epsilon", 1e-5)], np.float32))
        variance = combine("Add", mean(combine("Mul", centred, centred)), epsilon)
        normal = combine("Mul", centred, self.add("RSQRT", [variance], self.like(variance)))
        return Value(combine("Add", combine("Mul", normal, scale), shift), False)

    def clip(self, node: Node) -> Value:
        require([self.arrays[name] for name in node.input[1:]] == [0, 6], "other clips than ReLU6")
        return self.each("RELU6", "", node, 1)

    def sigmoid(self, node: Node) -> Value:
        x, last = self.values[node.input[0]]
        y = self.tensor(self.shape(x), "int8", *PROBABILITIES) if self.quantizers else self.like(x)
        return Value(self.add("LOGISTIC", [x], y), last)

    def hard_sigmoid(self, node: Node) -> Value:
        """clip(x + beta / alpha, 0, 1 / alpha) * alpha, where an int8 sum's grid clips."""
        alpha, beta = attribute(node, "alpha", 0.2), attribute(node, "beta", 0.5)
        require(np.isclose(alpha, 1 / 6), "other hard sigmoids than PyTorch's")
        x, last = self.values[node.input[0]]

        def number(value: float) -> int:
            if not self.quantizers:
                return self.constant(np.array([value], np.float32))
            return self.constant(np.array([127], np.int8), np.array([value / 127], np.float32))

        grid = np.array([6 / 255], np.float32), -128
        clipped = self.tensor(self.shape(x), "int8", *grid) if self.quantizers else self.like(x)
        relu6 = 0 if self.quantizers else schema.ActivationFunctionType.RELU6
        self.add("ADD", [x, number(beta / alpha)], clipped, "Add", fusedActivationFunction=relu6)
        return self.apply("MUL", node, [clipped, number(alpha)], last, "Mul")

    def operators(self) -> dict[str, Callable[[Node], Value]]:
        return {
            **{name: partial(self.each, op, "") for name, op in UNARY.items()},
            **{op: partial(self.each, op.upper(), op) for op in ["Add", "Div", "Mul", "Sub"]},
            **dict.fromkeys(["Flatten", "Reshape", "Squeeze", "Unsqueeze"], self.reshape),
            **dict.fromkeys(["Gemm", "MatMul"], self.product),
            **dict.fromkeys(
                ["QuantizeLinear", "DequantizeLinear"], lambda n: self.values[n.input[0]]
            ),
            "AveragePool": partial(self.pool, "AVERAGE_POOL_2D"),
            "Cast": partial(self.each, "CAST", ""),
            "Clip": self.clip,
            "Concat": self.concat,
            "Conv": self.conv,
            "ConvTranspose": self.conv_transpose,
            "Gather": self.gather,
            "GlobalAveragePool": self.global_mean,
            "HardSigmoid": self.hard_sigmoid,
            "LayerNormalization": self.layer_norm,
            "MaxPool": partial(self.pool, "MAX_POOL_2D"),
            "Resize": self.resize,
            "Sigmoid": self.sigmoid,
            "Softmax": self.softmax,
            "Transpose": self.transpose,
        }

    def write(self) -> bytes:
        operators = self.operators()
        nodes = [node for node in self.source.node if node.op_type != "Constant"]
        unknown = sorted({node.op_type for node in nodes} - operators.keys())
        require(not unknown, ", ".join(unknown))
        for value in self.source.input:
            last = len(self.sizes(value.name)) == 4
            self.graph.inputs.append(x := self.plain(value.name, last))
            self.graph.tensors[x].name = value.name
            x = self.add("QUANTIZE", [x], self.rounded(value.name, last)) if self.quantizers else x
            self.values[value.name] = Value(x, last)
        for node in nodes:
            result = node.output[0]
            if node.op_type == "DequantizeLinear" and node.input[0] in self.arrays:
                self.arrays[result], self.scales[result] = map(
                    self.arrays.__getitem__, node.input[:2]
                )
            else:
                self.values[result] = operators[node.op_type](node)
        for value in self.source.output:
            y, last = self.values[value.name]
            y = self.add("DEQUANTIZE", [y], self.plain(value.name, last)) if self.quantizers else y
            self.graph.outputs.append(y)
        return self.pack()


def convert(model: onnx.ModelProto) -> bytes:
    return Writer(model).write()
