"""Each TFLite operator alone. A case builds it in a graph and gives its results; many cases share a
model, so that one compile serves them all."""

import zlib
from collections import defaultdict
from functools import partial

import numpy as np
from flatbuffers import flexbuffers

from harness.tflite import RELU, RELU6, RELU_N1_TO_1, SAME, VALID, Model, schema, spanning, table

F32, I8, U8, I16, I32 = "float32", "int8", "uint8", "int16", "int32"
ALL = F32, I8, U8, I16
BOOL, INDEX, FLOAT = {"dtype": "bool"}, {"dtype": I32}, {"dtype": F32}

# By family and type: a name, a builder, and how many steps its integers may be from LiteRT's.
CASES = defaultdict(list)


def add(family, name, dtypes, build, steps=0, **arguments):
    for dtype in dtypes:
        CASES[family, dtype].append((name, partial(build, dtype=dtype, **arguments), steps))


def model_of(cases):
    """A model of them all, and the steps allowed for each of its outputs."""
    model, allowed = Model(), {}
    for name, build, steps in cases:
        model.main.prefix, model.random = name, np.random.default_rng(zlib.crc32(name.encode()))
        results = build(model.main)
        for result in results if type(results) is list else [results]:
            model.main.output(result)
            allowed[model.main.name(result)] = steps
    return model, allowed


# ---- Products


def weight_type(dtype, stored):
    return stored or (I8 if dtype == I16 else dtype)


def convolution(g, dtype, image, taps, op="CONV_2D", stored=None, each=True, pad=None, **options):
    options = {"stride_h": 1, "stride_w": 1, **options}
    x, axis = g.input(image, dtype), 0 if op == "CONV_2D" else 3
    w = g.weights(taps, weight_type(dtype, stored), axis if each else None)
    b = g.bias(taps[axis], x, w, options.pop("bias", None))
    if stored == "float16":
        w = g.op("DEQUANTIZE", [w], {**FLOAT, "shape": taps})
    if pad:
        x = g.op("PAD", [x, pad])
    table = "Conv2D" if op == "CONV_2D" else "DepthwiseConv2D"
    return g.op(op, [x, w, b], spanning(dtype, -5, 7), table, **options)


def transposed(g, dtype, shape, padding, stored=None, **options):
    x, w = g.input((1, 4, 5, 6), dtype), g.weights((5, 3, 3, 6), weight_type(dtype, stored), 0)
    options |= {"stride_h": 2, "stride_w": 2, "padding": padding}
    operands = [shape, w, x, g.bias(5, x, w)]
    return g.op("TRANSPOSE_CONV", operands, spanning(dtype, -4, 4), "TransposeConv", **options)


def dense(g, dtype, shape=(9, 37), stored=None, axis=None, bias=True, **options):
    x, w = g.input(shape, dtype), g.weights((21, shape[-1]), weight_type(dtype, stored), axis)
    b = g.bias(21, x, w) if bias else None
    return g.op("FULLY_CONNECTED", [x, w, b], spanning(dtype, -5, 7), "FullyConnected", **options)


def dense_with_ties(g, dtype):
    """With scales that are powers of two, many sums lie halfway between two steps."""
    x = g.input((40, 2), dtype, scale=0.5, zero=0, low=-20, high=20)
    w = g.constant([[1, 2], [3, -1]], I8, scale=0.5)
    return g.op("FULLY_CONNECTED", [x, w, None], {"dtype": dtype, "scale": 1.0}, "FullyConnected")


def dense_int4(g, dtype):
    x, nibbles = g.input((3, 10), dtype), g.random.integers(0, 256, 35, np.uint8)
    w = g.tensor(I8, (7, 10), scale=0.05, data=nibbles.tobytes(), stored="INT4")
    return g.op(
        "FULLY_CONNECTED", [x, w, g.bias(7, x, w)], spanning(dtype, -4, 4), "FullyConnected"
    )


def batched(g, dtype, left, right, stored=None, **options):
    x = g.input(left, dtype)
    y = g.weights(right, stored) if stored else g.input(right, dtype, -1, 1)
    return g.op("BATCH_MATMUL", [x, y], spanning(dtype, -9, 9), "BatchMatMul", **options)


def volume(g, dtype):
    operands = [g.input((1, 4, 5, 6, 3)), g.weights((2, 3, 2, 3, 4)), g.weights((4,))]
    return g.op("CONV_3D", operands, None, "Conv3D", stride_d=1, stride_h=2, stride_w=1)


DEPTHWISE = {"op": "DEPTHWISE_CONV_2D"}
WINDOWS = {
    "conv": {"image": (2, 7, 6, 5), "taps": (9, 3, 3, 5), "fused_activation_function": RELU},
    "conv_strided": {"image": (1, 8, 9, 3), "taps": (8, 3, 2, 3), "stride_h": 2, "stride_w": 3},
    "conv_dilated": {
        "image": (1, 8, 7, 4),
        "taps": (3, 3, 2, 4),
        "padding": VALID,
        "dilation_h_factor": 2,
        "fused_activation_function": RELU_N1_TO_1,
        "each": False,
    },
    "conv_after_pad": {
        "image": (1, 6, 6, 9),
        "taps": (4, 3, 3, 9),
        "padding": VALID,
        "pad": [[0, 0], [0, 1], [2, 1], [0, 0]],
    },
    "pointwise": {"image": (1, 5, 5, 24), "taps": (17, 1, 1, 24)},
    "depthwise": {
        **DEPTHWISE,
        "image": (1, 9, 8, 19),
        "taps": (1, 3, 3, 19),
        "stride_h": 2,
        "fused_activation_function": RELU6,
    },
    "depthwise_multiplied": {**DEPTHWISE, "image": (1, 5, 6, 3), "taps": (1, 2, 3, 6)},
}
for name, window in WINDOWS.items():
    add("products", name, ALL, convolution, **window)
for name in "conv", "conv_dilated", "depthwise":
    add("weights", f"{name}_dynamic_range", [F32], convolution, stored=I8, **WINDOWS[name])
add("weights", "conv_half", [F32], convolution, stored="float16", **WINDOWS["conv"])
add("products", "conv_grouped", [F32, I8], convolution, image=(1, 5, 5, 6), taps=(4, 3, 3, 3))
add("products", "transposed_same", ALL, transposed, shape=[1, 8, 10, 5], padding=SAME)
add("products", "transposed_valid", [F32, I8], transposed, shape=[1, 9, 11, 5], padding=VALID)
add("weights", "transposed", [F32], transposed, shape=[1, 8, 10, 5], padding=SAME, stored=I8)
add("products", "dense", ALL, dense, fused_activation_function=RELU)
add("products", "dense_per_channel", [I8, I16], dense, shape=(2, 3, 16), axis=0, keep_num_dims=True)
add("products", "dense_flattening", [F32, I8], dense, shape=(2, 3, 16), bias=False)
add("products", "dense_ties", [I8, I16], dense_with_ties)
add("products", "dense_int4", [I8], dense_int4)
add("weights", "dense_symmetric", [F32], dense, stored=I8)
add("weights", "dense_asymmetric", [F32], dense, stored=I8, axis=0, asymmetric_quantize_inputs=True)
add("products", "batched", [F32, I8, I16], batched, left=(2, 1, 5, 7), right=(3, 7, 4))
add("products", "adjoint", [F32, I8], batched, left=(7, 5), right=(4, 7), adj_x=True, adj_y=True)
add("weights", "batched", [F32], batched, left=(2, 5, 8), right=(8, 4), stored=I8)
add("products", "volume", [F32], volume)


# ---- Element-wise


def binary(g, dtype, op, table=None, right=(1, 1, 7), span=(-2, 3), result=(-5, 6), **options):
    x, y = g.input((3, 5, 7), dtype, -3, 2), g.input(right, dtype, *span)
    return g.op(
        op, [x, y], result if type(result) is dict else spanning(dtype, *result), table, **options
    )


def powers_of_two(g, dtype, op):
    x, y = (g.input((200,), dtype, -1, 1, scale=scale) for scale in (2**-12, 2**-14))
    return g.op(op, [x, y], None, op.capitalize())


def alike(g, dtype, op, count=2, result=None, span=(-2, 3)):
    return g.op(op, [g.input((4, 9), dtype, *span) for _ in range(count)], result)


def unary(g, dtype, op, span=(-4, 5), result=None, table=None, shape=(3, 200), **options):
    if callable(result):
        result = result(dtype)
    elif type(result) is tuple:
        result = spanning(dtype, *result)
    return g.op(op, [g.input(shape, dtype, *span)], result, table, **options)


def fixed(scale, zero):
    """The result of an operator whose int8 scale and zero point are prescribed."""
    return lambda dtype: {
        F32: FLOAT,
        I8: {"dtype": I8, "scale": scale, "zero": zero},
        U8: {"dtype": U8, "scale": scale, "zero": zero + 128},
        I16: {"dtype": I16, "scale": 2**-15},
    }[dtype]


def choose(g, dtype, op, shape):
    x, y = g.input((4, 3), dtype), g.input((4, 3), dtype)
    return g.op(op, [g.input(shape, "bool"), x, y], x.type)


def halfway(g, dtype):
    x = g.given(np.arange(-20, 20, 0.25, np.float32))
    return g.op("QUANTIZE", [x], {"dtype": dtype, "scale": 0.5, "zero": 0 if dtype == I16 else 60})


arithmetic = partial(add, "arithmetic")
for op in "ADD", "SUB", "MUL":
    options = op.capitalize()
    arithmetic(op, ALL, binary, op=op, table=options, right=(3, 5, 7))
    arithmetic(
        f"{op}_broadcast", [*ALL, I32], binary, op=op, table=options, fused_activation_function=RELU
    )
for op in "ADD", "SUB":
    arithmetic(f"{op}_powers_of_two", [I16], powers_of_two, op=op)
arithmetic("DIV", [F32, U8, I32], binary, 1, op="DIV", table="Div", span=(1, 3))
arithmetic("SQUARED_DIFFERENCE", [F32, I8], binary, op="SQUARED_DIFFERENCE", result=(0, 30))
arithmetic("PRELU", [F32, I8, U8], binary, 1, op="PRELU")
for op in "FLOOR_DIV", "FLOOR_MOD":
    arithmetic(op, [F32, I32], binary, op=op, span=(-4, -1))
for op in "EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL":
    arithmetic(op, [F32, I8, I32], binary, op=op, result=BOOL)
for op in "MAXIMUM", "MINIMUM":
    arithmetic(op, ALL, alike, op=op)
for op in "LOGICAL_AND", "LOGICAL_OR":
    arithmetic(op, ["bool"], alike, op=op)
arithmetic("LOGICAL_NOT", ["bool"], alike, op="LOGICAL_NOT", count=1)
arithmetic("ADD_N", [F32, I32], alike, op="ADD_N", count=3)
arithmetic("ATAN2", [F32], alike, op="ATAN2")
arithmetic("POW", [F32], alike, op="POW", span=(0.1, 3))
arithmetic("BITWISE_XOR", [I32], alike, op="BITWISE_XOR", span=(-99, 99))
arithmetic("RIGHT_SHIFT", [I32], binary, op="RIGHT_SHIFT", span=(0, 3))
arithmetic("BITCAST", [F32], alike, op="BITCAST", count=1, result=INDEX)
arithmetic("CAST", [F32, "bool"], alike, op="CAST", count=1, result=INDEX)
arithmetic("SELECT", [F32, I8], choose, op="SELECT", shape=(4,))
arithmetic("SELECT_V2", [F32, I8], choose, op="SELECT_V2", shape=(3,))
add("conversions", "QUANTIZE", [I8, U8, I16], halfway)
add("conversions", "DEQUANTIZE", [I8, U8, I16], unary, op="DEQUANTIZE", result=FLOAT)
arithmetic("requantize", [I8, U8, I16], unary, op="QUANTIZE", result=spanning(I8, -3, 7))
arithmetic("flip_sign", [I8], unary, op="QUANTIZE", result=spanning(U8, -4, 5))

function = partial(add, "functions")
for op in "CEIL", "COS", "FLOOR", "NEG", "ROUND", "SIGN", "SIN", "SQUARE":
    function(op, [F32], unary, op=op)
for op in "RELU", "RELU6":
    function(op, ALL, unary, 1, op=op, span=(-4, 8), result=(0, 7))
for op in "RELU_0_TO_1", "RELU_N1_TO_1":
    function(op, [F32, I8], unary, 1, op=op, result=(-1, 1.5))
function("ABS", [F32, I8, I16], unary, 1, op="ABS", result=(0, 6))
function("ELU", [F32, I8], unary, 1, op="ELU", result=(-1, 5))
function("EXP", [F32, I8, I16], unary, 1, op="EXP", span=(-3, 2), result=(0, 8))
function("GELU", [F32, I8, I16], unary, 1, op="GELU", table="Gelu")
function("GELU_tanh", [F32, I8], unary, 1, op="GELU", table="Gelu", approximate=True)
function("HARD_SWISH", [F32, I8, U8], unary, 1, op="HARD_SWISH", result=(-1, 5))
function("LEAKY_RELU", ALL, unary, 1, op="LEAKY_RELU", result=(-1, 5), table="LeakyRelu", alpha=0.2)
function("LOG", [F32, I8, I16], unary, 1, op="LOG", span=(0.1, 5), result=(-3, 2))
function("RSQRT", [F32, I8], unary, 1, op="RSQRT", span=(0.1, 5), result=(0, 4))
function("SQRT", [F32], unary, op="SQRT", span=(0, 5))
function("LOGISTIC", ALL, unary, 1, op="LOGISTIC", span=(-12, 12), result=fixed(2**-8, -128))
function("TANH", ALL, unary, 1, op="TANH", span=(-6, 6), result=fixed(2**-7, 0))
ROWS = {"shape": (40, 10), "span": (-8, 8)}
SOFTMAX = {"op": "SOFTMAX", "table": "Softmax", "result": fixed(2**-8, -128), **ROWS}
function("SOFTMAX", ALL, unary, 1, beta=1.0, **SOFTMAX)
function("SOFTMAX_beta", [F32, I8], unary, 1, beta=0.4, **SOFTMAX)
function("LOG_SOFTMAX", [F32, I8, U8], unary, 1, op="LOG_SOFTMAX", result=fixed(2**-4, 127), **ROWS)
function("L2", [F32, I8, U8], unary, 1, op="L2_NORMALIZATION", result=fixed(2**-7, 0), **ROWS)


# ---- Pools, reductions and resizing


def of_one(g, dtype, op, shape, more=(), result=None, table=None, **options):
    """An operator of one tensor, and then of constant integers."""
    result = spanning(dtype, *result) if type(result) is tuple else result
    return g.op(op, [g.input(shape, dtype), *more], result, table, **options)


def top(g, dtype):
    x = g.given(g.random.permutation(60).reshape(3, 20), **spanning(dtype, 0, 1))
    return g.op("TOPK_V2", [x, 4], [x.type, INDEX])


def pool(name, op, dtypes, window, stride, **options):
    options |= {"filter_height": window[0], "filter_width": window[1], "table": "Pool2D"}
    options |= {"stride_h": stride, "stride_w": stride}
    add("pools", f"{op}_{name}", dtypes, of_one, op=op, shape=(2, 7, 8, 11), **options)


for op in "AVERAGE_POOL_2D", "MAX_POOL_2D":
    pool("same", op, ALL, (3, 2), 2)
    pool("valid", op, ALL, (2, 2), 1, padding=VALID, fused_activation_function=RELU_N1_TO_1)
pool("global", "AVERAGE_POOL_2D", ALL, (7, 8), 1, padding=VALID)
pool("same", "L2_POOL_2D", [F32], (3, 3), 2)

reduction = partial(add, "pools", build=of_one, shape=(2, 5, 6, 7), table="Reducer")
reduction("MEAN", ALL, steps=1, op="MEAN", more=[[1, 2]], result=(-1, 2), keep_dims=True)
reduction("MEAN_last", [F32, I8, I32], steps=1, op="MEAN", more=[[-1, 3]])
reduction("SUM", [F32, I8, I32], steps=1, op="SUM", more=[[0, 2]], result=(-20, 30))
reduction("REDUCE_PROD", [F32], op="REDUCE_PROD", more=[[1]])
for op in "REDUCE_MAX", "REDUCE_MIN":
    reduction(op, ALL, op=op, more=[[1, 3]])
for op in "REDUCE_ANY", "REDUCE_ALL":
    reduction(op, ["bool"], op=op, more=[[0]])
for op, options in ("ARG_MAX", "ArgMax"), ("ARG_MIN", "ArgMin"):
    reduction(op, [F32, I8], op=op, more=[-2], result=INDEX, table=options, output_type=2)
reduction("CUMSUM", [F32, I32], op="CUMSUM", more=[1], table="Cumsum", exclusive=True, reverse=True)
add("pools", "TOPK_V2", [F32, I8], top)

for op, kind in ("RESIZE_BILINEAR", "Bilinear"), ("RESIZE_NEAREST_NEIGHBOR", "NearestNeighbor"):
    for rule, size in (None, [9, 4]), ("align_corners", [11, 13]), ("half_pixel_centers", [10, 17]):
        fields = {"table": f"Resize{kind}", "more": [size], **({rule: True} if rule else {})}
        add(
            "pools",
            f"{op}_{rule}",
            ALL,
            of_one,
            int(kind == "Bilinear"),
            op=op,
            shape=(1, 5, 7, 3),
            **fields,
        )


# ---- Data movement


def moving(op, shape=(2, 4, 6, 4), more=(), name="", dtypes=(F32, I8), **options):
    add("movement", op + name, dtypes, of_one, op=op, shape=shape, more=more, **options)


def case(*dtypes, steps=0, family="movement"):
    return lambda build: add(family, build.__name__, dtypes, build, steps)


moving("RESHAPE", more=[[-1, 8]])
moving("RESHAPE", name="_option", table="Reshape", new_shape=[8, -1, 2])
moving("SQUEEZE", (1, 3, 1, 2), table="Squeeze", squeeze_dims=[-2])
moving("SQUEEZE", (1, 3, 1, 2), name="_all", table="Squeeze")
moving("EXPAND_DIMS", more=[-2])
moving("TRANSPOSE", more=[[2, 0, 3, 1]])
moving("TILE", (2, 3), [[2, 3]])
moving("BROADCAST_TO", (3, 1), [[2, 3, 4]])
moving("DEPTH_TO_SPACE", table="DepthToSpace", block_size=2)
moving("SPACE_TO_DEPTH", table="SpaceToDepth", block_size=2)
moving("SPACE_TO_BATCH_ND", more=[[2, 3], [[1, 1], [3, 0]]])
moving("BATCH_TO_SPACE_ND", (12, 2, 3, 2), [[2, 3], [[1, 0], [0, 2]]])
moving("SPACE_TO_BATCH_ND", (2, 5, 3), [[3], [[0, 1]]], name="_sequence")
moving("PAD", more=[[[0, 0], [1, 2], [0, 1], [3, 0]]], dtypes=ALL)
moving("MIRROR_PAD", (3, 4), [[[1, 2], [3, 0]]], table="MirrorPad", mode=0)
moving("MIRROR_PAD", (3, 4), [[[3, 2], [0, 4]]], name="_symmetric", table="MirrorPad", mode=1)
moving("REVERSE_V2", more=[[2]])
moving("SLICE", more=[[1, 0, 2, 1], [1, -1, 3, -1]])
moving("GATHER", more=[[[4, 0], [5, 5]]], table="Gather", axis=2)
moving("GATHER", more=[[[4, 0, 1], [5, 5, 2]]], name="_batch", table="Gather", axis=2, batch_dims=1)
moving("GATHER_ND", more=[[[1, 3], [0, 2], [1, 0]]])
moving("SHAPE", result=INDEX, table="Shape", out_type=2)
moving("RANK", result=INDEX)
moving("ZEROS_LIKE", dtypes=[F32])
for name, more, masks in [
    ("", [[0, -3, 5, 0], [2, 9, 0, 4], [1, 1, -2, 3]], {}),
    ("_masks", [[1, 1, 2], [0, 0, 4], [1, -1, 1]], {"begin_mask": 4, "end_mask": 3}),
    ("_shrink", [[0, -1], [2, 0], [1, 1]], {"shrink_axis_mask": 2}),
    ("_ellipsis", [[0, 0, 1], [0, 0, 3], [1, 1, 1]], {"ellipsis_mask": 1, "new_axis_mask": 2}),
]:
    moving("STRIDED_SLICE", more=more, name=name, table="StridedSlice", **masks)


@case(*ALL)
def concatenation(g, dtype):
    parts = [g.input((2, 3, count), dtype) for count in (1, 4, 2)]
    return g.op("CONCATENATION", parts, None, "Concatenation", axis=-1)


@case(U8, steps=1)
def concatenation_rescaling(g, dtype):
    parts = [g.input((2, 9), dtype), g.input((3, 9), dtype, -1, 0.5)]
    return g.op("CONCATENATION", parts, None, "Concatenation", axis=0)


@case(F32, I8)
def pack_and_split(g, dtype):
    x, y = g.input((6, 2), dtype), g.input((6, 2), dtype)
    return [
        g.op("PACK", [x, y], None, "Pack", values_count=2, axis=-2),
        *g.op("UNPACK", [x], [x.type] * 2, "Unpack", num=2, axis=1),
        *g.op("SPLIT", [0, x], [x.type] * 3, "Split", num_splits=3),
        *g.op("SPLIT_V", [y, [1, -1, 2], 0], [y.type] * 3, "SplitV", num_splits=3),
    ]


@case(F32)
def pad_with_a_value(g, dtype):
    return g.op("PADV2", [g.input((2, 3)), [[1, 0], [2, 2]], g.constant(-7, F32)])


@case(F32)
def sources(g, dtype):
    on, off = g.constant(2, F32), g.constant(-1, F32)
    return [
        g.op("FILL", [[2, 3], g.input(())], FLOAT),
        g.op("RANGE", [7, -3, -2]),
        # Some of these have another length if their steps are counted in double.
        *(g.op("RANGE", [g.constant(v, F32) for v in (0, k / 10, 0.1)]) for k in range(1, 12)),
        g.op("BROADCAST_ARGS", [[3, 1], [2, 1, 5]]),
        g.op("ONE_HOT", [g.input((2, 3), I32, -1, 5), 4, on, off], FLOAT, "OneHot", axis=1),
    ]


@case(F32)
def at_run_time_positions(g, dtype):
    x, start = g.input((4, 5)), g.given([1, 4], dtype=I32)
    return [
        g.op("SCATTER_ND", [g.given([[2], [0], [2]], dtype=I32), g.input((3, 2)), [4, 2]], FLOAT),
        g.op("DYNAMIC_UPDATE_SLICE", [x, g.input((2, 3)), start]),
        g.op("SLICE", [x, start, [2, 1]]),
        g.op("WHERE", [g.input((3, 4), "bool")], {"dtype": "int64"}),
        g.op("EMBEDDING_LOOKUP", [start, g.weights((6, 4))], FLOAT),
        g.op("EMBEDDING_LOOKUP", [start, g.weights((6, 4), I8, 0)], FLOAT),
    ]


@case(F32, I8, I16, family="products", steps=1)
def layers_in_a_row(g, dtype):
    """Between layers, tensors stay in the order that windows want."""
    x = convolution(g, dtype, (1, 6, 5, 4), (4, 3, 3, 4))
    gate = g.op("MEAN", [x, [1, 2]], None, "Reducer", keep_dims=True)
    y = g.op("ADD", [x, g.input((4,), dtype)], None, "Add")
    return [gate, g.op("CONCATENATION", [y, x], None, "Concatenation", axis=3)]


@case(F32)
def diagonals_and_sequences(g, dtype):
    lengths = g.given([2, 0, 4], dtype=I32)
    return [
        g.op("MATRIX_DIAG", [g.input((2, 3))]),
        g.op("MATRIX_SET_DIAG", [g.input((2, 4, 3)), g.input((2, 3))]),
        g.op("MATRIX_SET_DIAG", [g.input((3, 5)), g.input((3,))]),
        g.op(
            "REVERSE_SEQUENCE", [g.input((4, 2, 3)), lengths], None, "ReverseSequence", batch_dim=2
        ),
        g.op("FAKE_QUANT", [g.input((99,))], None, "FakeQuant", min=-1.1, max=2.3, num_bits=5),
    ]


@case(F32, I32, family="groups")
def segments(g, dtype):
    x, ids = g.input((5, 3), dtype, -9, 9), g.given([3, -1, 0, 3, 0], dtype=I32)
    return [
        g.op("SEGMENT_SUM", [x, g.given([0, 0, 1, 2, 2], dtype=I32)]),
        *(g.op(f"UNSORTED_SEGMENT_{fn}", [x, ids, 5]) for fn in ("SUM", "PROD", "MAX", "MIN")),
        *g.op("UNIQUE", [g.given([4, 1, 4, -2, 1, 7], dtype=dtype)], [x.type, INDEX], "Unique"),
        g.op(
            "BUCKETIZE",
            [g.given(np.arange(-5, 9), dtype=dtype)],
            INDEX,
            "Bucketize",
            boundaries=[-3, 0, 0, 2.5, 6],
        ),
        g.op(
            "SPARSE_TO_DENSE",
            [
                g.given([[0, 1], [2, 3]], dtype=I32),
                [3, 4],
                g.input((2,), dtype),
                g.constant(7, dtype),
            ],
            x.type,
            "SparseToDense",
        ),
        g.op(
            "SPARSE_TO_DENSE",
            [g.given([1, 4], dtype=I32), [6], g.input((), dtype), g.constant(7, dtype)],
            x.type,
            "SparseToDense",
        ),
    ]


@case(F32, family="groups")
def lookups(g, dtype):
    wanted, hit = g.given([5, -9, 4, 99, 11], dtype=I32), {"dtype": U8}
    results = g.op("HASHTABLE_LOOKUP", [wanted, [-9, 0, 5, 11], g.weights((4, 3))], [FLOAT, hit])
    operands = [g.given([1, 3, 0], dtype=I32), [[0, 0], [2, 0], [2, 1]], [3, 2]]
    operands += [g.input((3,), F32, 1, 3), g.weights((4, 3, 2))]
    kind = "EMBEDDING_LOOKUP_SPARSE", operands, FLOAT, "EmbeddingLookupSparse"
    return [*results, *(g.op(*kind, combiner=combiner) for combiner in range(3))]


@case(F32, family="weights")
def spectra(g, dtype):
    results, pairs = [], {"dtype": "complex64"}
    for shape, lengths in ((2, 5, 7), [4, 8]), ((3, 1, 200), [1, 256]):
        z = g.op("RFFT2D", [g.input(shape, F32, -0.1, 0.1), lengths], pairs)
        results += [g.op(op, [z], FLOAT) for op in ("REAL", "IMAG", "COMPLEX_ABS")]
    return results


@case(F32, family="weights")
def speech_features(g, dtype):
    x, results = g.input((700, 2), F32, -0.1, 0.1), []
    for squared in False, True:
        options = flexbuffers.Dumps(
            {"window_size": 200, "stride": 160, "magnitude_squared": squared}
        )
        results.append(g.op("AudioSpectrogram", [x], custom=options))
    bank = {"lower_frequency_limit": 20, "upper_frequency_limit": 4000}
    bank |= {"filterbank_channel_count": 12, "dct_coefficient_count": 7}
    return [*results, g.op("Mfcc", [results[1], [16000]], custom=flexbuffers.Dumps(bank))]


@case(I32, family="groups")
def hashes(g, dtype):
    return [
        g.op(
            "LSH_PROJECTION",
            [g.weights((9, 5)), g.input((7, width), I32, -1e9, 1e9), *weights],
            INDEX,
            "LSHProjection",
            type=kind,
        )
        for width, weights, kind in ((1, [], 1), (2, [g.input((7,))], 2), (3, [], 2))
    ]


@case(F32, family="weights")
def volume_transposed(g, dtype):
    x, w, strides = (
        g.input((1, 2, 3, 4, 2)),
        g.weights((2, 3, 3, 5, 2)),
        {"stride_d": 1, "stride_h": 2, "stride_w": 3},
    )
    kinds = (
        ([1, 2, 5, 12, 5], {"padding": SAME}),
        ([1, 4, 7, 12, 5], {"padding": VALID, "dilation_d_factor": 2}),
    )
    return [
        g.op(
            "CONV_3D_TRANSPOSE",
            [shape, w, x, g.weights((5,))],
            FLOAT,
            "Conv3D",
            **strides,
            **options,
        )
        for shape, options in kinds
    ]


def nibbles(g, shape, stored="INT4", block=None, **fields):
    """Random weights of 4 bits, with a float16 scale for each `block` if that is given."""
    data = g.random.integers(0, 256, np.prod(shape) // 2, np.uint8).tobytes()
    w = g.tensor(I8, shape, data=data, stored=stored, **fields)
    if block:
        scales = g.constant(g.random.uniform(0.01, 0.05, (shape[0], shape[1] // block)), "float16")
        details = table(
            "BlockwiseQuantization", scales=scales.index, zero_points=-1, block_size=block
        )
        kind = schema.QuantizationDetails.BlockwiseQuantization
        g.root.tensors[w.index].quantization = table(
            "QuantizationParameters", details_type=kind, details=details
        )
    return w


def four_bits(g):
    operands = [g.input((3, 96)), nibbles(g, (8, 96), block=32), g.weights((8,))]
    return [
        g.op("FULLY_CONNECTED", operands, FLOAT, "FullyConnected", fused_activation_function=RELU),
        g.op(
            "EMBEDDING_LOOKUP", [g.given([4, 0], dtype=I32), nibbles(g, (5, 64), block=32)], FLOAT
        ),
        g.op("DEQUANTIZE", [nibbles(g, (3, 6), "UINT4", scale=0.1, zero=7)], FLOAT),
    ]


# LiteRT has these among its usual kernels only.
IN_LITERT = {"four_bits": [("four_bits", four_bits, 0)]}


# ---- Models of their own


def sparse_model():
    """A matrix of 4 by 6 in blocks of 2 by 3, of which three are stored."""

    def level(**fields):
        for name in "array_segments", "array_indices":
            if name in fields:
                fields[name] = table("Uint8Vector", values=fields[name])
                fields[f"{name}_type"] = schema.SparseIndexVector.Uint8Vector
        return table("DimensionMetadata", **fields)

    listed = level(format=1, array_segments=[0, 1, 3], array_indices=[1, 0, 1])
    levels = [level(dense_size=2), listed, level(dense_size=2), level(dense_size=3)]
    sparsity = table(
        "SparsityParameters", traversal_order=[0, 1, 2, 3], block_map=[0, 1], dim_metadata=levels
    )
    model = Model()
    g = model.main
    w = g.tensor(F32, (4, 6), data=np.arange(1, 19, dtype=F32).tobytes(), sparsity=sparsity)
    g.output(g.op("ADD", [g.input((4, 6)), g.op("DENSIFY", [w])], None, "Add"))
    return model


def local_response_model():
    model = Model()
    g, options = model.main, {"radius": 2, "bias": 1, "alpha": 0.3, "beta": 0.6}
    x = g.input((1, 2, 3, 9))
    g.output(
        g.op("LOCAL_RESPONSE_NORMALIZATION", [x], None, "LocalResponseNormalization", **options)
    )
    return model


def random_model(**seeds):
    model = Model()
    g = model.main
    for op in "RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL":
        g.output(g.op(op, [[4, 1000]], {**FLOAT, "name": op}, "Random", **seeds))
    logits = g.given(np.log([[0.1, 0.6, 0.3]]), dtype=F32)
    g.output(
        g.op(
            "MULTINOMIAL", [logits, 4000], {"dtype": "int64", "name": "classes"}, "Random", **seeds
        )
    )
    return model
