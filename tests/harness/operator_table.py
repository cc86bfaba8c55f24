"""The table of operator cases that runs on every target and over every transport.

Sizes are small, so that a microcontroller under emulation can run them, and mostly odd, so that no
vector width or tile divides them.
"""

import numpy as np

from harness.cases import Case, Weight
from harness.models import normal

INF, NAN = np.inf, np.nan


def case(name, nodes, opset=19, by_specification=False, **operands):
    return Case(name, nodes, operands, opset, by_specification)


def ints(*values, dtype=np.int64):
    return np.array(values, dtype)


def floats(*values):
    return np.array(values, np.float32)


def weights(*shape, seed=1):
    return Weight(normal(*shape, seed=seed))


def fixed(*values):
    return Weight(ints(*values))


def scalar(value, dtype=np.float32):
    return Weight(np.array(value, dtype))


def whole(*shape, dtype=np.int32, seed=0):
    return (normal(*shape, seed=seed) * 30).astype(np.int64).astype(dtype)


ROW = normal(3, 37) * 3
POSITIVE = np.abs(ROW) + np.float32(0.01)
EXTREMES = floats(
    NAN, -INF, -3e38, -200, -88, -20, -9.5, -0.0, 0, 1e-20, 4, 9.5, 20, 200, 3e38, INF
)
HALVES = floats(-2.5, -1.5, -0.5, -0.4, 0.5, 1.5, 2.5, 3.7, 8388609, -1e20)


def unary():
    plain = "Abs Neg Exp Tanh Erf Sigmoid Relu Sign Softplus Softsign HardSwish HardSigmoid"
    for op in (plain + " Mish Elu Selu Celu LeakyRelu ThresholdedRelu Shrink").split():
        yield case(op, f"y = {op}(x)", x=ROW)
    for op in "Sqrt", "Log", "Reciprocal":
        yield case(op, f"y = {op}(x)", x=POSITIVE)
    for op in "Floor", "Ceil", "Round":
        yield case(op, f"t = {op}(x); y = Sub(t, x)", x=HALVES)
    for op in "Tanh", "Erf", "Sigmoid", "IsNaN", "IsInf":
        yield case(f"{op}_extremes", f"y = {op}(x)", by_specification=True, x=EXTREMES)
    yield case("relu_nan", "y = Relu(x)", by_specification=True, x=floats(NAN, -1, 2, -INF, INF))
    yield case(
        "exp_limits", "y = Exp(x)", x=floats(NAN, -INF, -200, 0, 1, 89, INF), by_specification=True
    )
    yield case(
        "log_limits", "y = Log(x)", x=floats(NAN, -1, 0, 1, 1e-30, 3e38, INF), by_specification=True
    )
    yield case("clip", "y = Clip(x, a, b)", x=ROW, a=scalar(-1), b=scalar(2))
    yield case("clip_run_time", 'y = Clip(x, "", b)', x=ROW, b=np.array(0.5, np.float32))
    yield case(
        "float64",
        "a = Exp(x); b = Tanh(x); c = Log(a); y = Sum(a, b, c)",
        x=ROW.astype(np.float64),
        by_specification=True,
    )
    yield case("float16", "a = Mul(x, x); y = Add(a, x)", x=ROW.astype(np.float16))


def binary():
    for op in ["Add", "Sub", "Mul", "Div", "Max", "Min", "Less", "GreaterOrEqual", "PRelu"]:
        yield case(op, f"y = {op}(a, b)", a=normal(2, 3, 19), b=normal(3, 1))
    yield case("outer", "y = Mul(a, b)", a=normal(7, 1), b=normal(1, 21))
    yield case("scalars", "y = Add(a, b)", a=np.array(2, np.float32), b=np.array(3, np.float32))
    yield case("mean", "y = Mean(a, b, c)", a=ROW, b=POSITIVE, c=weights(37))
    yield case(
        "max_nan", "y = Max(a, b)", a=floats(NAN, 1, 2), b=floats(0, NAN, 3), by_specification=True
    )
    yield case("pow", "y = Pow(a, b)", a=POSITIVE, b=normal(37))
    yield case(
        "pow_signs", "y = Pow(a, b)", a=floats(-2, -2, -2, 0, 0, 1), b=floats(3, -2, 0.5, 0, 2, NAN)
    )
    yield case("pow_integers", "y = Pow(a, b)", a=ints(2, -3, 5, 0), b=ints(40, 3, 0, 2))
    yield case("fmod", "y = Mod<fmod=1>(a, b)", a=ROW * 100, b=normal(37))
    yield case(
        "where", "c = Greater(a, b); y = Where(c, a, w)", a=ROW, b=normal(37), w=weights(3, 1)
    )
    yield case(
        "logic", "c = And(a, b); d = Not(a); e = Or(c, d); y = Xor(e, b)", a=ROW > 0, b=POSITIVE > 2
    )
    for dtype in np.int8, np.uint8, np.int32, np.int64:
        a, b = whole(3, 11, dtype=dtype), whole(11, dtype=dtype, seed=1) | 1
        yield case(
            f"arithmetic_{dtype.__name__}",
            "c = Mul(a, b); d = Sub(c, a); y = Div(d, b); y2 = Mod(a, b)",
            a=a,
            b=b,
        )
    yield case(
        "wide_integers",
        "y = Div(a, b); y2 = Equal(a, b)",
        a=ints(2**62 + 1, -(2**55) - 3),
        b=ints(3, 2**33),
    )
    for number, name in (
        (3, "int8"),
        (6, "int32"),
        (7, "int64"),
        (9, "bool"),
        (10, "float16"),
        (11, "float64"),
    ):
        yield case(f"cast_{name}", f"y = Cast<to={number}>(x); y2 = Cast<to=1>(y)", x=ROW * 7)


def convolutions():
    def conv(name, x, w, attributes="", op="Conv", **options):
        return case(
            name,
            f"y = {op}{attributes and f'<{attributes}>'}(x, w)",
            x=normal(*x),
            w=weights(*w),
            **options,
        )

    same = "pads=[1,1,1,1]"
    yield conv("pointwise", (1, 19, 5, 7), (21, 19, 1, 1))
    yield conv("pointwise_strided", (2, 16, 5, 7), (32, 16, 1, 1), "strides=[2,2]")
    yield conv("first_layer", (1, 3, 13, 11), (10, 3, 3, 3), f"{same}, strides=[2,2]")
    yield conv("seven_taps", (1, 3, 9, 9), (5, 3, 7, 7), "pads=[3,3,3,3], strides=[2,2]")
    yield conv("winograd", (1, 24, 11, 9), (19, 24, 3, 3), same)
    yield conv("winograd_valid", (2, 17, 6, 7), (16, 17, 3, 3))
    yield conv("strided", (1, 9, 8, 7), (11, 9, 3, 3), f"{same}, strides=[2,2]")
    yield conv(
        "lopsided", (1, 9, 7, 8), (3, 9, 2, 3), "pads=[0,2,1,0], dilations=[2,1], strides=[1,2]"
    )
    yield conv("same_lower", (1, 2, 6, 6), (3, 2, 4, 2), 'auto_pad="SAME_LOWER"')
    yield conv("grouped", (1, 12, 5, 6), (9, 4, 3, 3), f"{same}, group=3")
    yield conv("depthwise", (1, 19, 6, 21), (19, 1, 3, 3), f"{same}, group=19")
    yield conv(
        "depthwise_strided", (2, 8, 9, 9), (8, 1, 5, 5), "pads=[2,2,2,2], group=8, strides=[2,2]"
    )
    yield conv(
        "depthwise_dilated", (1, 5, 7, 9), (5, 1, 3, 3), "pads=[2,2,2,2], group=5, dilations=[2,2]"
    )
    yield conv("depthwise_wide", (1, 6, 30), (6, 1, 15), "pads=[7,7], group=6")
    yield conv("depth_multiplier", (1, 4, 5, 5), (8, 1, 3, 3), f"{same}, group=4")
    yield conv("one_dimension", (2, 9, 17), (7, 9, 3), "pads=[1,1], strides=[2]")
    yield conv("three_dimensions", (1, 8, 3, 4, 5), (5, 8, 2, 3, 2), "pads=[1,1,0,0,1,1]")
    yield conv("transposed", (1, 9, 4, 5), (9, 7, 4, 4), f"{same}, strides=[2,2]", "ConvTranspose")
    yield conv(
        "transposed_gaps",
        (1, 4, 3, 3),
        (4, 3, 2, 1),
        "strides=[3,2], output_padding=[1,1], group=2",
        "ConvTranspose",
    )
    yield conv(
        "transposed_dilated",
        (1, 3, 6),
        (3, 2, 3),
        "strides=[2], dilations=[2], pads=[1,2]",
        "ConvTranspose",
    )
    x = normal(1, 10, 5, 6)
    yield case(
        "run_time_filter", f"y = Conv<{same}>(x, w, b)", x=x, w=normal(9, 10, 3, 3), b=normal(9)
    )
    yield case("run_time_depthwise", "y = Conv<group=10>(x, w)", x=x, w=normal(10, 1, 2, 2))
    yield case(
        "residual",
        "c = Conv(x, w, b); s = Add(c, x); y = Relu(s)",
        x=x,
        w=weights(10, 10, 1, 1),
        b=weights(10),
    )
    yield case(
        "batch_norm_folded",
        "c = Conv(x, w, m); y = BatchNormalization(c, s, b, m, v)",
        x=x,
        w=weights(7, 10, 2, 2),
        s=weights(7),
        b=weights(7, seed=2),
        m=weights(7, seed=3),
        v=Weight(POSITIVE[0, :7]),
    )
    yield case(
        "squeeze_excite",
        "p = GlobalAveragePool(x); c = Conv(p, w); s = Sigmoid(c); y = Mul(x, s)",
        x=x,
        w=weights(10, 10, 1, 1),
    )
    yield case(
        "channel_shuffle",
        "c = Conv(x, w); j = Concat<axis=1>(c, x); r = Reshape(j, a);"
        "t = Transpose<perm=[0,2,1,3,4]>(r); s = Reshape(t, b); y = Conv<group=20>(s, d)",
        x=x,
        w=weights(10, 10, 1, 1),
        a=fixed(1, 2, 10, 5, 6),
        b=fixed(1, 20, 5, 6),
        d=weights(20, 1, 3, 3),
    )
    yield case(
        "padded_first",
        "p = Pad(x, a); y = Conv(p, w)",
        x=x,
        a=fixed(0, 0, 1, 0, 0, 0, 2, 1),
        w=weights(4, 10, 2, 2),
    )


def pools():
    x = normal(1, 11, 7, 9)
    for name, attributes in {
        "tiled": "kernel_shape=[2,2], strides=[2,2]",
        "padded": "kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]",
        "rounded_up": "kernel_shape=[2,4], strides=[2,3], ceil_mode=1",
        "dilated": "kernel_shape=[2,2], dilations=[2,3]",
        "same": 'kernel_shape=[3,2], auto_pad="SAME_UPPER"',
    }.items():
        yield case(
            f"pool_{name}", f"y = MaxPool<{attributes}>(x); y2 = AveragePool<{attributes}>(x)", x=x
        )
    yield case(
        "pool_counts_padding",
        "y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>(x)",
        x=x,
    )
    yield case(
        "pool_uint8",
        "y = MaxPool<kernel_shape=[3], pads=[1,1]>(x)",
        x=whole(1, 5, 9, dtype=np.uint8),
    )
    yield case("pool_global", "y = GlobalAveragePool(x); y2 = GlobalMaxPool(x)", x=x)


def products():
    for name, (a, b) in {
        "odd": ((13, 23), (23, 35)),
        "row": ((1, 33), (33, 70)),
        "column": ((9, 17), (17,)),
        "dot": ((29,), (29,)),
        "batched": ((2, 3, 5, 7), (2, 3, 7, 9)),
        "broadcast": ((2, 1, 4, 6), (3, 6, 5)),
    }.items():
        yield case(
            f"matmul_{name}",
            "y = MatMul(a, b); y2 = MatMul(a, w)",
            a=normal(*a),
            b=normal(*b, seed=2),
            w=weights(*b),
        )
    yield case("matmul_integers", "y = MatMul(a, b)", a=whole(5, 7), b=whole(7, 9))
    yield case(
        "gemm",
        "y = Gemm<transB=1, alpha=0.5, beta=2.0>(a, w, c)",
        a=normal(7, 12),
        w=weights(18, 12),
        c=weights(18),
    )
    yield case(
        "gemm_transposed",
        "y = Gemm<transA=1, transB=1>(a, b, c)",
        a=normal(19, 8),
        b=normal(21, 19),
        c=normal(8, 1),
    )
    yield case(
        "attention",
        "t = Transpose<perm=[0,2,1]>(k); s = MatMul(q, t); p = Softmax(s); o = MatMul(p, k);"
        "h = Transpose<perm=[1,0,2]>(o); r = Reshape(h, shape); y = Add(r, b)",
        q=normal(2, 9, 8),
        k=normal(2, 11, 8),
        shape=fixed(9, 16),
        b=weights(16),
    )


def reductions():
    x = normal(3, 5, 21)
    for op in ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp"]:
        yield case(
            f"Reduce{op}",
            f"y = Reduce{op}(x, a); y2 = Reduce{op}<keepdims=0>(x, b)",
            x=x,
            a=fixed(-1),
            b=fixed(0, 1),
        )
    yield case("reduce_all", "y = ReduceSum(x); y2 = ReduceMax(x, a)", x=x + 1, a=fixed(0, 2))
    yield case(
        "reduce_integers", "y = ReduceSum(x, a); y2 = ReduceMin(x)", x=whole(4, 35), a=fixed(1)
    )
    yield case(
        "arg_extremes",
        "y = ArgMax<axis=2>(x); y2 = ArgMin<axis=1, select_last_index=1>(x)",
        x=np.round(x),
    )
    yield case("softmax", "y = Softmax(x); y2 = Softmax<axis=1>(x); y3 = LogSoftmax(x)", x=x * 5)
    yield case("softmax_masked", "y = Softmax(x)", x=floats(1000, -INF, 999, -1000, 1001))
    yield case(
        "layer_norm",
        "y = LayerNormalization(x, s, b); y2 = LayerNormalization<axis=1>(x, t)",
        x=x + 10,
        s=weights(21),
        b=weights(21, seed=2),
        t=weights(5, 21),
    )
    yield case(
        "instance_norm",
        "y = InstanceNormalization(x, s, b)",
        x=x,
        s=weights(5),
        b=weights(5, seed=2),
    )


def movement():
    x, image = normal(3, 10, 19), normal(1, 4, 4, 6)
    for perm in [0, 2, 1], [2, 1, 0], [1, 0, 2], [1, 2, 0]:
        yield case("transpose_" + "".join(map(str, perm)), f"y = Transpose<perm={perm}>(x)", x=x)
    yield case("transpose_bytes", "y = Transpose(x)", x=whole(18, 21, dtype=np.int8))
    yield case(
        "views",
        "f = Flatten<axis=2>(x); u = Unsqueeze(f, a); s = Squeeze(u, a); y = Neg(s)",
        x=x,
        a=fixed(0, 2),
    )
    yield case(
        "slice",
        "y = Slice(x, a, b, c, d)",
        x=x,
        a=fixed(1, -18),
        b=fixed(9, 2**63 - 1),
        c=fixed(1, 2),
        d=fixed(3, 2),
    )
    yield case("slice_backwards", "y = Slice(x, a, b, a, a)", x=x, a=fixed(-1), b=fixed(-(2**63)))
    yield case(
        "slice_empty",
        "e = Slice(x, a, a); y = Concat<axis=0>(e, x); y2 = Relu(e)",
        x=ROW,
        a=fixed(2),
    )
    yield case("split", "y, y2 = Split<axis=2>(x, s)", x=x, s=fixed(4, 15))
    yield case("concat", "a = Relu(x); b = Neg(x); y = Concat<axis=-1>(a, x, b, a)", x=ROW)
    yield case("gather_rows", "y = Gather<axis=1>(x, i)", x=x, i=ints([0, -1], [7, 3]))
    yield case(
        "gather_columns",
        "y = Gather<axis=2>(x, i); y2 = Gather(x, j)",
        x=x,
        i=fixed(18, 2, 3, -5, 0),
        j=scalar(-1, np.int64),
    )
    yield case("gather_elements", "y = GatherElements<axis=1>(x, i)", x=ROW, i=whole(2, 13) % 37)
    for mode in "constant", "reflect", "edge", "wrap":
        yield case(
            f"pad_{mode}",
            f'y = Pad<mode="{mode}">(x, p, v)',
            x=image,
            p=fixed(0, 0, 1, 2, 0, 1, 3, 0),
            v=scalar(7),
        )
    yield case("pad_crops", "y = Pad(x, p)", x=ROW, p=fixed(1, -3, -1, 2))
    yield case(
        "expand_tile", "y = Expand(x, s); y2 = Tile(x, s)", x=normal(1, 3, 1), s=fixed(2, 3, 5)
    )
    yield case(
        "blocks",
        "y = DepthToSpace<blocksize=2>(x); y2 = SpaceToDepth<blocksize=2>(x);"
        'y3 = DepthToSpace<blocksize=2, mode="CRD">(x)',
        x=image,
    )
    yield case("triangle", "y = Trilu<upper=0>(x, k)", x=normal(5, 7), k=np.array(1))
    yield case(
        "shape_arithmetic",
        "s = Shape<start=1>(x); d = Mul(s, m); c = Concat<axis=0>(n, d);"
        "y = Reshape(x, c); y2 = Size(x)",
        x=normal(4, 3, 5),
        m=fixed(2, 1),
        n=fixed(-1),
    )
    yield case(
        "outputs_without_work",
        "y = Identity(x); y2 = Identity(w); y3 = Identity(x)",
        x=ROW,
        w=weights(5),
    )
    for name, attributes in {
        "floor": 'coordinate_transformation_mode="asymmetric", nearest_mode="floor"',
        "nearest": 'mode="nearest"',
        "linear": 'mode="linear"',
        "corners": 'mode="linear", coordinate_transformation_mode="align_corners"',
        "cubic": 'mode="cubic", exclude_outside=1',
    }.items():
        yield case(
            f"resize_{name}",
            f'y = Resize<{attributes}>(x, "", s); y2 = Resize<{attributes}>(x, "", "", n)',
            x=image,
            s=Weight(floats(1, 1, 2, 2)),
            n=fixed(1, 4, 3, 11),
        )


def compositions():
    """One case for each family that is made of several primitives, or of loops."""
    inside = np.tanh(ROW[0]) * np.float32(0.99)
    yield case(
        "circular", "y = Sin(x); y2 = Atan(x); y3 = Asin(u); y4 = Sinh(x)", x=ROW[0], u=inside
    )
    yield case(
        "shifts",
        'y = BitShift<direction="LEFT">(x, n); y2 = BitShift<direction="RIGHT">(x, n)',
        x=whole(19, dtype=np.uint32),
        n=np.arange(19, dtype=np.uint32),
    )
    yield case("top", "y, y2 = TopK(x, k); y3 = CumSum(x, a)", x=ROW, k=fixed(5), a=scalar(1, int))
    yield case(
        "scatter",
        'y = ScatterND<reduction="add">(x, i, u); y2 = GatherND(x, i)',
        x=normal(3, 2, 11),
        i=ints([2, -1], [0, 1], [2, 1]),
        u=normal(3, 11),
    )
    yield case(
        "counted",
        "p = NonZero(x); y = ReduceSum(p); u = Unique(x); y2 = ReduceSum(u)",
        x=ints(3, 0, 7, 3, 0, 9, 7),
    )
    yield case(
        "lstm",
        'y, y2, y3 = LSTM<hidden_size=3, direction="bidirectional">(x, w, r, b)',
        x=normal(4, 1, 5),
        w=weights(2, 12, 5),
        r=weights(2, 12, 3),
        b=weights(2, 24),
    )
    yield case(
        "einsum", 'y = Einsum<equation="bij,kj->ibk">(a, b)', a=normal(2, 3, 5), b=normal(7, 5)
    )
    yield case("grid_sample", "y = GridSample(x, g)", x=normal(1, 3, 4, 5), g=normal(1, 3, 3, 2))
    yield case("dft", "y = DFT<onesided=1>(x)", x=normal(2, 10, 1))
    yield case(
        "quantized",
        "y = QuantizeLinear(x, s, z); y2 = MatMulInteger(y, w, z); y3 = DequantizeLinear(y, s, z)",
        x=ROW,
        s=scalar(0.0625),
        z=scalar(100, np.uint8),
        w=Weight(whole(37, 3, dtype=np.uint8)),
    )
    yield case(
        "fixed_point",
        "p = Mul(x, s); y = Cast<to=6>(p); f = Cast<to=1>(i); y2 = Div(f, s)",
        x=normal(8),
        i=whole(8),
        s=scalar(16),
    )


def older_opset():
    x = normal(2, 3, 7)
    yield case("softmax_flattens", "y = Softmax<axis=1>(x)", 9, x=x)
    yield case(
        "attribute_operands",
        "s = Slice<starts=[1], ends=[6], axes=[2]>(x); c = Clip<min=-0.5>(s);"
        "p = Pad<pads=[0,1,0,0,0,2], value=3.0>(c); r = ReduceSum<axes=[0]>(p);"
        "y = Squeeze<axes=[0]>(r)",
        9,
        x=x,
    )
    yield case(
        "upsample", "y = Upsample(x, s)", 9, x=normal(1, 2, 3, 3), s=Weight(floats(1, 1, 2, 3))
    )


FAMILIES = (
    unary,
    binary,
    convolutions,
    pools,
    products,
    reductions,
    movement,
    compositions,
    older_opset,
)
CASES = [case for family in FAMILIES for case in family()]
