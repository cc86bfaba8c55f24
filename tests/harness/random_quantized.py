"""Seeded random ONNX graphs of quantised layers, of every type and zero point.

ONNX Runtime's float operators give a layer's result for integers less their zero points, and NumPy
scales and rounds that in double. Its own integer kernels lack many of the types, and saturate.

A result may be a step from the specification's, and a step would spread to the layers after it. So
only a result that is nowhere near a tie is used again, and it must be exact. A product gets there
with odd sums and a scale that divides them by a power of two, and a sum by a small odd divisor.
"""

import math

import numpy as np
from onnx import helper

from harness.random_graphs import Nodes, evaluate, window

BYTES = [np.uint8, np.int8]
TYPES = [*BYTES * 4, np.int16, np.uint16]
TO_CHANNELS_FIRST, TO_CHANNELS_LAST = [0, 3, 1, 2], [0, 2, 3, 1]


def in_floats(op, *operands, **attributes):
    given = {str(at): np.float32(value) for at, value in enumerate(operands)}
    node = helper.make_node(op, list(given), ["y"], **attributes)
    return evaluate(node, given)["y"].astype(np.float64)


def along(axis, rank, values):
    return np.reshape(values, [-1 if at == axis % rank else 1 for at in range(rank)])


class QuantizedGraph(Nodes):
    def __init__(self, seed):
        super().__init__(seed)
        # Each activation's scale and zero point. An exact one's scale is a multiple of `unit`.
        self.grids, self.inexact, self.unit = {}, set(), self.random.uniform(0.005, 0.05)
        self.dtype = self.pick(TYPES)
        tensors, used = [self.first_input()], set()
        for to_come in reversed(range(self.pick([1, 1, 1, 2, 2, 3]))):
            self.goes_on = to_come > 0
            exact = [x for x in tensors if x in self.grids and x not in self.inexact]
            x = exact[-1] if self.chance(0.7) else self.pick(exact)
            tensors.append(self.pick(STEPS)(self, x))
            used |= {x} if self.chance(0.9) or x == tensors[0] else set()
        self.expected = dict(self.output(y) for y in tensors if y not in used)

    def first_input(self):
        shape, last = self.picture(), self.chance(0.6)
        x = self.activations(shape if last else [shape[axis] for axis in TO_CHANNELS_FIRST])
        for axis in (0, 1, 2) if last else (0, 2, 3):
            if self.chance(self.freedom / 2):
                self.declared[x][axis] = f"{x}_{axis}"
        return self.moved(x, "Transpose", perm=TO_CHANNELS_FIRST) if last else x

    def output(self, y):
        steps = int(y in self.inexact)
        if self.values[y].ndim == 4 and self.chance(0.5):
            y = self.moved(y, "Transpose", perm=TO_CHANNELS_LAST)
        return y, (self.values[y], steps)

    def activations(self, shape, as_input=1):
        x = self.operand(self.integers(self.dtype, shape), as_input)
        self.grids[x] = self.any_scale(), self.zero_point(self.dtype)
        return x

    def any_scale(self):
        return float(np.float32(self.unit * self.between(1, 3)))

    def moved(self, x, op, *more, **attributes):
        """An operator that takes the integers as they are."""
        value = self.values[x].transpose(attributes["perm"]) if op == "Transpose" else None
        y = self.node(op, x, *more, value=value, **attributes)
        if x in self.grids:
            self.grids[y] = self.grids[x]
        return y

    def centred(self, x):
        return self.values[x].astype(np.float64) - self.grids[x][1]

    def real(self, x):
        return self.centred(x) * self.grids[x][0]

    def constants(self, scale, zero, dtype):
        return [
            self.operand(np.array(scale, np.float32), 0),
            self.operand(np.array(zero, dtype), 0),
        ]

    def with_grid(self, x):
        return [x, *self.constants(*self.grids[x], self.values[x].dtype)]

    def between_grids(self, op, *inputs, **attributes):
        """A node of floats, whose values nothing needs."""
        return self.node(op, *inputs, value=(), **attributes)

    def dequantized(self, x):
        return self.between_grids("DequantizeLinear", *self.with_grid(x))

    def next_type(self):
        return self.dtype if self.chance(0.9) else self.pick(TYPES)

    def spanning(self, real, dtype):
        """A scale that about covers `real` and 0."""
        span = max(real.max(), 0) - min(real.min(), 0) or 1
        return span / 2 ** np.iinfo(dtype).bits * self.random.uniform(0.6, 1.2)

    def quantized(self, make, real, scale=None, dtype=None, margin=1):
        """`make` is a float result, or adds the node that quantises, given its scale and zero.
        The result is exact if no value is within `margin` steps of a tie."""
        dtype = dtype or self.next_type()
        scale = float(np.float32(scale or self.spanning(real, dtype)))
        limits, steps = np.iinfo(dtype), real / scale
        zero = int(np.clip(limits.min - min(steps.min(), 0), limits.min, limits.max))
        zero = self.zero_point(dtype) if self.chance(0.1) else zero
        value = (np.rint(steps) + zero).clip(limits.min, limits.max).astype(dtype)
        grid = self.constants(scale, zero, dtype)
        y = (
            make(grid, value)
            if callable(make)
            else self.node("QuantizeLinear", make, *grid, value=value)
        )
        self.grids[y] = scale, zero
        if np.abs(steps % 1 - 0.5).min() < margin + 1e-6 * np.abs(steps).max():
            self.inexact.add(y)
        return y


def as_trained(g, dtype, shape, zeros):
    """Mostly near their zero points, as sums in 16 bits need them, and a few far out."""
    spread = g.pick([4, 10, 16, 24]) * np.where(g.random.random(shape) < g.pick([0, 0.003]), 9, 1)
    limits = np.iinfo(dtype)
    return np.rint(g.random.normal(zeros, spread)).clip(limits.min, limits.max).astype(dtype)


def product(g, x, op, shape, axis, goes_on=False, **attributes):
    """Multiplies by weights whose `axis` gives the result's channels, in one of three forms."""
    dtype, weight_type = g.next_type(), g.pick([np.int8] * 5 + [np.uint8] * 4 + [np.int16])
    each = shape[axis] if g.chance(0.5) else ()
    zeros = np.full(
        each, g.zero_point(weight_type) if weight_type == np.uint8 or g.chance(0.15) else 0
    )
    if each and zeros.any() and g.chance(0.3):
        zeros = g.integers(weight_type, each)
    weights = g.integers(weight_type, shape)
    if g.chance(0.35):
        weights = as_trained(g, weight_type, shape, along(axis, len(shape), zeros))
    goes_on = (goes_on or g.goes_on) and op != "MatMul"
    if goes_on:
        weights ^= (weights ^ along(axis, len(shape), zeros).astype(weight_type)) & 1
    centred = weights.astype(np.float64) - along(axis, len(shape), zeros)
    sums = in_floats(op, g.centred(x), centred, **attributes)
    exact = np.abs(sums).max() < 2**22
    w, in_bytes = g.operand(weights, 0.12), {g.values[x].dtype.type, weight_type, dtype} <= {*BYTES}
    form = (
        g.pick(["QDQ"] * 4 + ["QLinear", "Integer"])
        if in_bytes and op != "ConvTranspose"
        else "QDQ"
    )
    if form == "Integer" and exact:
        points = [np.array(g.grids[x][1], g.values[x].dtype), zeros.astype(weight_type)]
        operands = [x, w, g.operand(points[0], 0.2), g.operand(points[1], 0)]
        return g.node(f"{op}Integer", *operands, value=sums.astype(np.int32), **attributes)

    channel_axis, bias = -1 if op == "MatMul" else 1, []
    if goes_on or (op != "MatMul" and g.chance(0.7)):
        most = min(int(np.abs(sums).max()) // 4, 2**30)
        bias = [g.random.integers(-most, most + 1, sums.shape[1], np.int32) | goes_on]
        sums = sums + along(1, sums.ndim, bias[0])
    relu = form == "QDQ" and g.chance(0.3)
    sums = np.maximum(sums, 0) if relu else sums
    scale, x_scale = g.any_scale(), g.grids[x][0]
    divisors = g.spanning(sums, dtype) * g.random.uniform(0.7, 1.4, each)
    divisors = 2 ** np.round(np.log2(divisors)) if goes_on else divisors
    margin = 0 if goes_on and exact else 1
    scales = np.float32(scale / x_scale / divisors)
    real = sums * x_scale * along(channel_axis, sums.ndim, scales)
    w = [w, *g.constants(scales, zeros, weight_type)]
    bias = [g.operand(values, 0) for values in bias]
    if form == "QLinear":

        def make(grid, value):
            operands = [*g.with_grid(x), *w, *grid, *bias]
            return g.node(f"QLinear{op}", *operands, value=value, **attributes)

        return g.quantized(make, real, scale, dtype, margin)
    operands = [g.dequantized(x), g.between_grids("DequantizeLinear", *w, axis=axis)]
    for b in bias:
        grid = g.constants(x_scale * scales, np.zeros(each), np.int32)
        operands.append(g.between_grids("DequantizeLinear", b, *grid, axis=0))
    y = g.between_grids(op, *operands, **attributes)
    return g.quantized(g.between_grids("Relu", y) if relu else y, real, scale, dtype, margin)


def convolution(g, x, groups=1):
    shape = g.values[x].shape
    taps, attributes = window(g, shape[2:])
    if groups == 1 and g.chance(0.4):
        taps, attributes = [1, 1], {}
    width = g.width(math.prod(shape) * math.prod(taps)) if groups == 1 else g.pick([1] * 6 + [2, 3])
    filters = [groups * width, shape[1] // groups, *taps]
    return product(g, x, "Conv", filters, 0, group=groups, **attributes)


def three_by_three(g, x):
    """Large enough for Winograd's method, with any padding."""
    if g.values[x].shape[1] < 8 or min(g.values[x].shape[2:]) < 3 or g.values[x].size > 8000:
        x = g.activations([1, g.between(3, 14), g.between(3, 14), g.pick([8, 17, 32, 45])])
        x = g.moved(x, "Transpose", perm=TO_CHANNELS_FIRST)
    filters = [g.pick([8, 16, 19, 40]), g.values[x].shape[1], 3, 3]
    return product(g, x, "Conv", filters, 0, pads=[g.pick([0, 1, 1, 2]) for _ in range(4)])


def depthwise(g, x):
    return convolution(g, x, g.values[x].shape[1])


def grouped(g, x):
    channels = g.values[x].shape[1]
    return convolution(g, x, g.pick([d for d in range(1, 9) if channels % d == 0]))


def transposed(g, x):
    shape, taps = g.values[x].shape, [g.between(1, 3), g.between(2, 4)]
    filters = [shape[1], min(g.width(math.prod(shape) * 48), 33), *taps]
    return product(g, x, "ConvTranspose", filters, 1, strides=[g.between(1, 2), 2])


def matmul(g, x):
    x = g.moved(x, "Transpose", perm=TO_CHANNELS_LAST) if g.chance(0.7) else x
    shape = g.values[x].shape
    return product(g, x, "MatMul", [shape[-1], min(g.width(math.prod(shape)), 8 * shape[-1])], 1)


def partner(g, x):
    """Another branch from `x`, or else an operand that broadcasts to it."""
    shape = g.values[x].shape
    if g.chance(0.4):
        y = product(g, x, "Conv", [shape[1], 1, 3, 3], 0, True, group=shape[1], pads=[1] * 4)
        if y in g.grids and y not in g.inexact:
            return y
    return g.activations([1 if g.chance(0.2) else size for size in shape], 0.7)


def arithmetic(g, x):
    op, y = g.pick(["Add", "Add", "Sub", "Mul"]), partner(g, x)
    real = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply}[op](g.real(x), g.real(y))
    result, dtype = g.between_grids(op, g.dequantized(x), g.dequantized(y)), g.next_type()
    if op == "Mul":
        return g.quantized(result, real, dtype=dtype)
    odd = int(g.spanning(real, dtype) / g.unit) | 1
    return g.quantized(result, real, g.unit * odd, dtype, 1 / 32)


def concatenation(g, x):
    shape = g.values[x].shape
    y = g.activations([shape[0], g.width(math.prod(shape) * 30), *shape[2:]])
    result = g.between_grids("Concat", g.dequantized(x), g.dequantized(y), axis=1)
    return g.quantized(result, np.concatenate([g.real(x), g.real(y)], 1))


def of_one(g, x, op, **attributes):
    result = g.between_grids(op, g.dequantized(x), **attributes)
    return g.quantized(result, in_floats(op, g.real(x), **attributes))


def pool(g, x):
    taps, attributes = window(g, g.values[x].shape[2:], dilated=False)
    if g.values[x].itemsize == 1 and g.chance(0.4):
        return g.moved(x, "MaxPool", kernel_shape=taps, **attributes)
    if g.chance(0.25):
        return of_one(g, x, "GlobalAveragePool")
    return of_one(g, x, g.pick(["AveragePool", "MaxPool"]), kernel_shape=taps, **attributes)


def function(g, x):
    return of_one(g, x, g.pick(["Tanh", "Sigmoid", "HardSwish", "LeakyRelu", "Softmax"]))


STEPS = [convolution] * 5 + [depthwise] * 4 + [matmul, arithmetic, pool, three_by_three] * 2
STEPS += [grouped, transposed, concatenation, function]
