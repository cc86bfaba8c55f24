"""Seeded random TFLite graphs of int8, uint8 and int16 layers, for LiteRT's reference kernels.

Most operators agree with those bit for bit. One that may be a step away ends its branch. Scales are
worked out so that each tensor's integers spread over most of their type, whatever its zero point.
"""

import math

import numpy as np

from harness.dice import Dice
from harness.tflite import RELU, RELU6, SAME, VALID, spanning

I8, U8, I16 = np.dtype("int8"), np.dtype("uint8"), np.dtype("int16")


def real_range(dtype, scale, zero):
    limits = np.iinfo(dtype)
    return (limits.min - zero) * float(scale), (limits.max - zero) * float(scale)


class TfliteGraph(Dice):
    """Adds itself to `graph`. `allowed` has the steps by which each of its outputs may be off."""

    def __init__(self, seed, graph):
        super().__init__(seed)
        self.graph, self.operators, self.inexact = graph, [], set()
        graph.prefix = f"g{seed}"
        tensors, used = [self.activations(self.picture(), self.pick([I8, I8, U8, U8, I16]))], set()
        for _ in range(self.pick([1, 1, 1, 2, 2, 3])):
            exact = [x for x in tensors if x.index not in self.inexact]
            x = exact[-1] if self.chance(0.7) else self.pick(exact)
            tensors.append(self.pick(STEPS)(self, x))
            used |= {x.index} if self.chance(0.9) or x is tensors[0] else set()
        outputs = [y for y in tensors if y.index not in used]
        graph.output(*outputs)
        self.allowed = {graph.name(y): int(y.index in self.inexact) for y in outputs}

    def any_type(self, dtype):
        scale = np.float32(self.random.uniform(2, 12) / 2 ** np.iinfo(dtype).bits)
        return {
            "dtype": dtype,
            "scale": scale,
            "zero": 0 if dtype == I16 else self.zero_point(dtype),
        }

    def activations(self, shape, dtype):
        return self.graph.given(self.integers(dtype, shape), **self.any_type(dtype))

    def op(self, name, inputs, kind, shape, options=None, exact=True, **fields):
        y = self.graph.op(
            name, inputs, {**kind, "shape": [int(n) for n in shape]}, options, **fields
        )
        self.operators.append(name)
        if not exact:
            self.inexact.add(y.index)
        return y

    def activation(self):
        return {"fused_activation_function": self.pick([0, 0, 0, RELU, RELU6])}

    def weights_and_bias(self, x, shape, axis, kind):
        """Those with which sums over `x` land around the middle of `kind`'s integers."""
        dtype, zero = (U8, self.zero_point(U8)) if x.dtype == U8 else (I8, 0)
        values = self.integers(dtype, shape).clip(-127)
        centred = np.moveaxis(values.astype(float) - zero, axis, 0).reshape(shape[axis], -1)
        low, high = real_range(**x.type)
        means = centred.sum(1) * (low + high) / 2
        spreads = np.sqrt((centred**2).sum(1) + 1) * (high - low) + np.abs(means) / 2
        out_low, out_high = real_range(**kind)
        scale = (out_high - out_low) / spreads * self.random.uniform(0.5, 1.5, shape[axis])
        scale = np.float32(scale if dtype == I8 and self.chance(0.6) else np.median(scale))
        sum_scale = np.float32(x.scale * scale)
        bias = ((out_low + out_high) / 2 - means * scale) / sum_scale
        return [
            self.graph.constant(values, dtype, scale=scale, zero=zero, axis=axis * scale.ndim),
            self.graph.constant(bias, "int64" if x.dtype == I16 else "int32", scale=sum_scale),
        ]

    def window(self, x, dilated=True):
        """Its taps, the size of the result along each axis, and its options."""
        usual = self.chance(0.4)
        padding, taps, sizes, options = self.pick([SAME, SAME, VALID]), [], [], {}
        for axis, size in zip("hw", x.shape[1:3], strict=True):
            tap, stride = (3, 1) if usual else (self.pick([1, 2, 3, 5]), self.pick([1, 1, 2, 2, 3]))
            dilation = 1 + (dilated and not usual and self.chance(0.2))
            tap = 1 if padding == VALID and (tap - 1) * dilation >= size else tap
            taps.append(tap)
            sizes.append(-((padding * (tap - 1) * dilation - size) // stride))
            options[f"stride_{axis}"] = stride
            options |= {f"dilation_{axis}_factor": dilation} if dilated else {}
        return taps, sizes, {**options, "padding": padding, **self.activation()}


def convolution(g, x, kind=None, same_size=False):
    taps, sizes, options = g.window(x)
    if same_size or g.chance(0.4):
        taps, sizes = [g.pick([1, 1, 3])] * 2, x.shape[1:3]
        options = {"stride_h": 1, "stride_w": 1, **g.activation()}
    kind, width = kind or g.any_type(x.dtype), g.width(math.prod(x.shape) * math.prod(taps))
    operands = [x, *g.weights_and_bias(x, (width, *taps, x.shape[3]), 0, kind)]
    return g.op("CONV_2D", operands, kind, (x.shape[0], *sizes, width), "Conv2D", **options)


def depthwise(g, x, same_size=False):
    taps, sizes, options = g.window(x)
    kind, multiplier = g.any_type(x.dtype), g.pick([1] * 6 + [2, 3])
    if same_size:
        sizes, multiplier, options = x.shape[1:3], 1, {"stride_h": 1, "stride_w": 1}
    shape = x.shape[0], *sizes, x.shape[3] * multiplier
    operands = [x, *g.weights_and_bias(x, (1, *taps, shape[3]), 3, kind)]
    options["depth_multiplier"] = multiplier
    return g.op("DEPTHWISE_CONV_2D", operands, kind, shape, "DepthwiseConv2D", **options)


def transposed(g, x):
    kind, width = g.any_type(x.dtype), min(g.width(math.prod(x.shape) * 48), 33)
    shape = [x.shape[0], 2 * x.shape[1], 2 * x.shape[2], width]
    w, b = g.weights_and_bias(x, (width, g.between(2, 4), g.between(2, 3), x.shape[3]), 0, kind)
    return g.op(
        "TRANSPOSE_CONV", [shape, w, x, b], kind, shape, "TransposeConv", stride_h=2, stride_w=2
    )


def dense(g, x):
    kind, width = g.any_type(x.dtype), g.width(math.prod(x.shape))
    operands = [x, *g.weights_and_bias(x, (width, x.shape[3]), 0, kind)]
    options = {"keep_num_dims": True, **g.activation()}
    # LiteRT rounds this once, where TFLite Micro and Wherry round it twice.
    shape = *x.shape[:3], width
    return g.op("FULLY_CONNECTED", operands, kind, shape, "FullyConnected", False, **options)


def arithmetic(g, x):
    if g.chance(0.5):
        y = depthwise(g, x, same_size=True)
    else:
        y = g.activations([1 if g.chance(0.2) else size for size in x.shape], x.dtype)
    op = g.pick(["ADD", "ADD", "SUB", "MUL"])
    outer = {"ADD": np.add, "SUB": np.subtract, "MUL": np.multiply}[op].outer
    corners = outer(real_range(**x.type), real_range(**y.type)) * 0.8
    kind = spanning(x.dtype, corners.min(), corners.max())
    return g.op(op, [x, y], kind, x.shape, op.capitalize(), **g.activation())


def branches(g, x):
    kind = g.any_type(x.dtype)
    parts = [convolution(g, x, kind, same_size=True) for _ in "ab"]
    shape = *x.shape[:3], sum(part.shape[3] for part in parts)
    return g.op("CONCATENATION", parts, kind, shape, "Concatenation", axis=3)


def pool(g, x):
    (height, width), sizes, options = g.window(x, dilated=False)
    op, shape = g.pick(["AVERAGE_POOL_2D", "MAX_POOL_2D"]), (x.shape[0], *sizes, x.shape[3])
    return g.op(
        op, [x], x.type, shape, "Pool2D", filter_height=height, filter_width=width, **options
    )


def mean(g, x):
    shape = x.shape[0], 1, 1, x.shape[3]
    kind = spanning(x.dtype, *np.multiply(real_range(**x.type), 0.9))
    return g.op("MEAN", [x, [1, 2]], kind, shape, "Reducer", False, keep_dims=True)


def requantize(g, x):
    dtype = g.pick({I8: [I8, U8, I16], U8: [I8, U8], I16: [I8, I16]}[x.dtype])
    kind = spanning(dtype, *np.multiply(real_range(**x.type), g.random.uniform(0.7, 1.3)))
    return g.op("QUANTIZE", [x], kind, x.shape)


def move(g, x):
    if g.chance(0.5):
        order = [0, *(1 + g.random.permutation(3)).tolist()]
        return g.op("TRANSPOSE", [x, order], x.type, [x.shape[axis] for axis in order])
    pads = np.array([[0, 0], *g.random.integers(0, 3, (2, 2)), [0, g.pick([0, 0, 5])]], np.int32)
    return g.op("PAD", [x, pads], x.type, x.shape + pads.sum(1))


def function(g, x):
    low, high = real_range(**x.type)
    kind = spanning(x.dtype, 0.3 * low, high)
    return g.op("LEAKY_RELU", [x], kind, x.shape, "LeakyRelu", False, alpha=0.3)


STEPS = [convolution] * 4 + [depthwise] * 5 + [dense, arithmetic, pool] * 2
STEPS += [transposed, branches, mean, requantize, move, function]
