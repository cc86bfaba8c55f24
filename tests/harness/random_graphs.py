"""Seeded random ONNX graphs of floats that are valid by construction.

A graph grows a node at a time. Each node is evaluated as it is added, so the next can be chosen to
fit the shapes that there are. Sizes are mostly odd, and any operand may be a constant or an input.
Functions with a jump, such as Floor and Less, take only inputs, on which two engines cannot
disagree by a rounding.
"""

import math

import numpy as np
import onnx
from onnx import helper, numpy_helper

from harness.dice import Dice
from harness.models import onnxruntime_outputs

OPSET = 21
SIZES = [1, 1, 2, 3, 3, 4, 5, 7, 8, 9, 13, 16, 17, 24, 33, 50]
MOST_ELEMENTS = 20_000
STEPS = []


def step(weight=1):
    def register(function):
        STEPS.extend([function] * weight)
        return function

    return register


def model_of(parts, outputs):
    """`parts` have `nodes`, `weights`, `inputs` and `declared`, the shapes of those as written."""
    graph = helper.make_graph([], "random", [], [])
    for part in parts:
        graph.node.extend(part.nodes)
        graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in part.weights.items())
        for name, value in part.inputs.items():
            dtype = helper.np_dtype_to_tensor_dtype(value.dtype)
            graph.input.append(helper.make_tensor_value_info(name, dtype, part.declared[name]))
    graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def evaluate(node, operands):
    """ONNX Runtime's results of one node, by name."""
    alone = Nodes(0)
    alone.nodes, alone.inputs = [node], {name: operands[name] for name in node.input if name}
    alone.declared = {name: value.shape for name, value in alone.inputs.items()}
    return onnxruntime_outputs(model_of([alone], node.output).SerializeToString(), alone.inputs)


class Nodes(Dice):
    """A graph so far, with the value of each tensor.

    A finished one has `expected`: for each output, its value and the error that it may have.
    """

    def __init__(self, seed):
        super().__init__(seed)
        self.nodes, self.weights, self.inputs, self.declared, self.values = [], {}, {}, {}, {}
        self.freedom = self.pick([0, 0, 0.5])

    @property
    def operators(self):
        return [node.op_type for node in self.nodes]

    def name(self):
        return f"g{self.seed}_{len(self.values)}"

    def operand(self, value, as_input=0.3):
        name = self.name()
        self.values[name] = value
        if not self.chance(as_input):
            self.weights[name] = value
            return name
        self.inputs[name] = value
        free = self.freedom if value.dtype == np.float32 and as_input == 1 else 0
        self.declared[name] = [
            f"{name}_{axis}" if self.chance(free) else size for axis, size in enumerate(value.shape)
        ]
        return name

    def ints(self, values, as_input=0.3):
        return self.operand(np.array(values, np.int64), as_input)

    def node(self, op, *inputs, outputs=1, value=None, **attributes):
        """Its result is `value`, or else ONNX Runtime's."""
        names = [f"{self.name()}_{at}" for at in range(outputs)]
        node = helper.make_node(op, inputs, names, names[0], **attributes)
        self.nodes.append(node)
        self.values.update(evaluate(node, self.values) if value is None else {names[0]: value})
        return self.pick(names)


class Graph(Nodes):
    def __init__(self, seed):
        super().__init__(seed)
        self.floats = [self.operand(self.normal(self.shape(self.pick([1, 2, 3, 4, 4, 4]))), 1)]
        for _ in range(self.between(1, 6)):
            x = self.floats[-1] if self.chance(0.75) else self.pick(self.floats)
            self.attempt(x)
        self.outputs = list(dict.fromkeys([self.floats[-1], self.pick(self.floats)]))
        # An output's rounding is that of the largest value on the way to it.
        largest = max(np.abs(self.values[name]).max() for name in self.floats)
        self.expected = {name: (self.values[name], 2e-5 * largest) for name in self.outputs}

    def attempt(self, x):
        """Adds one step that applies to `x`, and gives a result that is neither empty nor huge."""
        for _ in range(20):
            before = len(self.nodes)
            y = self.pick(STEPS)(self, x, self.values[x].shape)
            value = None if y is None else self.values[y]
            if y is not None and 0 < value.size <= MOST_ELEMENTS and np.abs(value).max() < 1e4:
                self.floats.append(y)
                return
            del self.nodes[before:]

    def shape(self, rank):
        while math.prod(shape := [self.pick(SIZES) for _ in range(rank)]) > MOST_ELEMENTS // 4:
            pass
        return shape

    def normal(self, shape, scale=1):
        return np.asarray(self.random.standard_normal(shape) * scale, np.float32)

    def broadcastable(self, shape, as_input=0.3):
        sizes = [1 if self.chance(0.4) else size for size in shape]
        return self.operand(self.normal(sizes[self.between(0, len(sizes)) // 2 :]), as_input)


@step(3)
def unary(g, x, shape):
    ops = ["Relu", "Tanh", "Neg", "Abs", "Erf", "HardSwish", "LeakyRelu", "Elu", "Softsign"]
    return g.node(g.pick(ops), x)


@step(4)
def binary(g, x, shape):
    alike = [y for y in g.floats if g.values[y].shape == shape]
    operands = [x, g.pick(alike) if g.chance(0.4) else g.broadcastable(shape, g.pick([0.3, 1]))]
    return g.node(g.pick(["Add", "Mul", "Sub", "Max", "Min"]), *operands[:: g.pick([1, -1])])


@step()
def where(g, x, shape):
    condition = g.node("Less", g.broadcastable(shape, 0.9), g.broadcastable(shape))
    return g.node("Where", condition, x, g.broadcastable(shape))


@step()
def integers(g, x, shape):
    dtype = g.pick([onnx.TensorProto.INT32, onnx.TensorProto.INT64])
    scaled = g.node("Mul", g.broadcastable(shape, 0.9), g.operand(np.array(8, np.float32)))
    whole = g.node("Cast", scaled, to=dtype)
    other = g.operand(np.array(g.pick([-3, 2, 5]), g.values[whole].dtype))
    result = g.node(g.pick(["Div", "Mod", "Mul", "Max"]), whole, other)
    return g.node("Add", x, g.node("Cast", result, to=onnx.TensorProto.FLOAT))


@step(3)
def transpose(g, x, shape):
    return g.node("Transpose", x, perm=g.random.permutation(len(shape)).tolist()) if shape else None


@step(3)
def reshape(g, x, shape):
    sizes, rest = [], math.prod(shape)
    for _ in range(g.between(0, 3)):
        sizes.append(g.pick([d for d in range(1, 51) if rest % d == 0]))
        rest //= sizes[-1]
    sizes.insert(g.between(0, len(sizes)), g.pick([rest, -1]))
    return g.node("Reshape", x, g.ints(sizes))


@step(2)
def slice_(g, x, shape):
    axes = [axis for axis in range(len(shape)) if g.chance(0.6)]
    if not axes:
        return None
    starts, ends = ([g.between(-shape[a], shape[a] + 2) for a in axes] for _ in "se")
    steps = [g.pick([1, 1, 2, 3]) for _ in axes]
    for at, axis in enumerate(axes):
        start, end = (p + shape[axis] * (p < 0) for p in (starts[at], ends[at]))
        steps[at] *= 1 if start < end else -1
    return g.node("Slice", x, g.ints(starts), g.ints(ends), g.ints(axes, 0), g.ints(steps, 0.1))


@step(2)
def concat(g, x, shape):
    if not shape:
        return None
    axis, parts = g.between(0, len(shape) - 1), [x]
    for _ in range(g.between(1, 2)):
        other = [*shape[:axis], g.pick(SIZES[:9]), *shape[axis + 1 :]]
        parts.append(g.node("Neg", x) if g.chance(0.4) else g.operand(g.normal(other)))
    return g.node("Concat", *g.random.permutation(parts).tolist(), axis=axis)


@step()
def split(g, x, shape):
    axis = g.between(0, len(shape))
    if axis == len(shape) or shape[axis] < 2:
        return None
    first = g.between(1, shape[axis] - 1)
    return g.node("Split", x, g.ints([first, shape[axis] - first]), axis=axis, outputs=2)


@step()
def pad(g, x, shape):
    mode = g.pick(["constant", "constant", "edge", "reflect"])
    pads = [g.between(0, min(size - 1, 3)) * g.chance(0.5) for size in shape * 2]
    return g.node("Pad", x, g.ints(pads), mode=mode) if shape else None


@step()
def repeat(g, x, shape):
    if not shape or math.prod(shape) > MOST_ELEMENTS // 9:
        return None
    if g.chance(0.5):
        return g.node("Tile", x, g.ints([g.pick([1, 1, 2, 3]) for _ in shape]))
    return g.node(
        "Expand", x, g.ints([g.pick([1, 3]) if s == 1 else g.pick([1, s]) for s in shape])
    )


@step()
def gather(g, x, shape):
    if not shape:
        return None
    axis = g.between(0, len(shape) - 1)
    op = g.pick(["Gather", "GatherElements"])
    sizes = g.shape(g.between(0, 1)) if op == "Gather" else [g.between(1, s) for s in shape]
    return g.node(op, x, g.ints(g.random.integers(-shape[axis], shape[axis], sizes)), axis=axis)


@step(2)
def reduce(g, x, shape):
    axes = [axis for axis in range(len(shape)) if g.chance(0.4)]
    op = g.pick(["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2"])
    if not axes:
        return None
    # A sum of both signs may cancel to less than its own rounding.
    x = g.node("Abs", x) if op in ("ReduceSum", "ReduceMean") else x
    return g.node(op, x, g.ints(axes, 0), keepdims=g.between(0, 1))


@step()
def softmax(g, x, shape):
    if not shape or np.abs(g.values[x]).max() > 20:
        return None
    return g.node("Softmax", x, axis=g.between(-len(shape), len(shape) - 1))


@step()
def layer_norm(g, x, shape):
    if not shape or g.values[x].std(axis=-1).min() < 0.05 * np.abs(g.values[x]).max() + 1e-3:
        return None
    return g.node("LayerNormalization", x, *(g.operand(g.normal(shape[-1:])) for _ in "sb"))


@step(4)
def matmul(g, x, shape):
    if len(shape) < 2:
        return None
    batch = [g.pick([1, size]) for size in shape[:-2]] if g.chance(0.4) else []
    if g.chance(0.25):
        left = g.normal([*batch, g.pick(SIZES), shape[-2]], shape[-2] ** -0.5)
        return g.node("MatMul", g.operand(left), x)
    right = g.normal([*batch, shape[-1], g.pick(SIZES)], shape[-1] ** -0.5)
    return g.node("MatMul", x, g.operand(right))


@step(2)
def matmul_by_quantized_weights(g, x, shape):
    """Of 2, 4 or 8 bits, with a scale and a zero point for each block of a column."""
    if len(shape) < 2:
        return None
    depth, columns, levels = shape[-1], g.pick(SIZES), g.pick([4, 16, 256])
    block, dtype = g.pick([8, 16, 32, depth]), g.pick([np.uint8, np.int8])
    low = -levels // 2 if dtype == np.int8 else 0
    weights = g.random.integers(low, low + levels, (depth, columns)).astype(dtype)
    blocks = -(-depth // block), columns
    scales = np.float32(g.random.uniform(1, 3, blocks) / levels / math.sqrt(depth))
    zeros = low + levels // 2 + g.random.integers(-1, 2, blocks) * g.chance(0.5)
    operands = [g.operand(value, 0) for value in (weights, scales, zeros.astype(dtype))]
    return g.node("MatMul", x, g.node("DequantizeLinear", *operands, axis=0, block_size=block))


def window(g, shape, dilated=True):
    taps, attributes = [], {"strides": [], "dilations": [], "pads": [0] * 2 * len(shape)}
    usual = g.chance(0.3)
    for axis, size in enumerate(shape):
        tap, dilation = (3, 1) if usual else (g.pick([1, 2, 3, 5]), g.pick([1, 1, 1 + dilated]))
        pads = [1, 1] if usual else [g.between(0, tap - 1) for _ in "ba"]
        if size + sum(pads) < (tap - 1) * dilation + 1:
            tap, pads = 1, [0, 0]
        taps.append(tap)
        attributes["strides"].append(1 if usual else g.pick([1, 1, 2, 3]))
        attributes["dilations"].append(dilation)
        attributes["pads"][axis :: len(shape)] = pads
    return taps, attributes


@step(8)
def conv(g, x, shape):
    if not 3 <= len(shape) <= 5 or shape[1] > 64:
        return None
    groups = g.pick([1, 1, shape[1], g.pick([d for d in range(1, 65) if shape[1] % d == 0])])
    depth, width = shape[1] // groups, g.pick(SIZES) if groups == 1 else g.pick([1, 1, 2, 3])
    taps, attributes = window(g, shape[2:])
    bias = [g.operand(g.normal([groups * width]))] if g.chance(0.5) else []
    scale = (depth * math.prod(taps)) ** -0.5
    if g.chance(0.8):
        weights = g.operand(g.normal([groups * width, depth, *taps], scale), 0.15)
        return g.node("Conv", x, weights, *bias, group=groups, **attributes)
    attributes["pads"] = [
        min(p, (t - 1) // 2) for p, t in zip(attributes["pads"], taps * 2, strict=True)
    ]
    weights = g.operand(g.normal([shape[1], width, *taps], scale), 0.15)
    return g.node("ConvTranspose", x, weights, *bias, group=groups, **attributes)


@step(2)
def pool(g, x, shape):
    if not 3 <= len(shape) <= 5:
        return None
    taps, attributes = window(g, shape[2:], dilated=False)
    if g.chance(0.5):
        return g.node("MaxPool", x, kernel_shape=taps, **attributes)
    padded = g.between(0, 1)
    return g.node("AveragePool", x, kernel_shape=taps, count_include_pad=padded, **attributes)


@step()
def batch_norm(g, x, shape):
    if len(shape) < 2:
        return None
    scale, bias, mean, spread = (g.normal(shape[1:2]) for _ in range(4))
    operands = [g.operand(v, 0.1) for v in (scale, bias, mean, np.abs(spread) + np.float32(0.5))]
    return g.node("BatchNormalization", x, *operands)


@step()
def resize(g, x, shape):
    if len(shape) != 4 or math.prod(shape) > MOST_ELEMENTS // 4:
        return None
    scales = np.array([1, 1, g.pick([1, 2, 4]), g.pick([1, 2])], np.float32)
    return g.node("Resize", x, "", g.operand(scales), mode=g.pick(["nearest", "linear"]))


@step()
def cumsum(g, x, shape):
    if not shape:
        return None
    axis = g.ints(g.between(0, len(shape) - 1), 0)
    return g.node("CumSum", x, axis, exclusive=g.between(0, 1), reverse=g.between(0, 1))


@step()
def top_k(g, x, shape):
    if not shape:
        return None
    axis = g.between(0, len(shape) - 1)
    g.node(
        "TopK",
        x,
        g.ints([g.between(1, shape[axis])]),
        axis=axis,
        largest=g.between(0, 1),
        outputs=2,
    )
    return g.nodes[-1].output[0]


@step()
def scatter(g, x, shape):
    if not shape:
        return None
    axis, sizes = g.between(0, len(shape) - 1), [g.between(1, size) for size in shape]
    indices = g.ints(g.random.integers(-shape[axis], shape[axis], sizes))
    updates, reduction = g.operand(g.normal(sizes)), g.pick(["add", "max"])
    return g.node("ScatterElements", x, indices, updates, axis=axis, reduction=reduction)


@step()
def compress(g, x, shape):
    if not shape:
        return None
    axis = g.between(0, len(shape) - 1)
    return g.node("Compress", x, g.operand(g.random.random(shape[axis]) < 0.7, 0.8), axis=axis)
