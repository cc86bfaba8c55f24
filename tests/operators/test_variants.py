"""The attributes, types and operands that ONNX's node tests leave out."""

import itertools

import numpy as np
import pytest

from harness.cases import Weight, batches_of
from harness.models import normal
from harness.operator_table import case, fixed, floats, ints, scalar, weights, whole


def recurrent():
    def layer(name, op, attributes, directions=1, lengths=False, **options):
        gates, states = {"RNN": (1, 1), "GRU": (3, 1), "LSTM": (4, 2)}[op]
        rows = gates * 5
        operands = {
            "x": normal(4, 3, 6),
            "w": weights(directions, rows, 6),
            "r": Weight(normal(directions, rows, 5) / 2),
            "b": weights(directions, 2 * rows),
            "n": ints(2, 4, 1, dtype=np.int32) if lengths else None,
            "h": normal(directions, 3, 5),
        }
        if op == "LSTM":
            operands |= {"c": normal(directions, 3, 5, seed=2), "p": weights(directions, 15)}
        names = ", ".join('""' if value is None else name for name, value in operands.items())
        outputs = ", ".join(["y", "y2", "y3"][: 1 + states])
        given = {name: value for name, value in operands.items() if value is not None}
        text = f"{outputs} = {op}<hidden_size=5, {attributes}>({names})"
        return case(f"{op}_{name}", text, **options, **given)

    for op in "RNN", "GRU", "LSTM":
        yield layer("lengths", op, 'direction="bidirectional", clip=0.7', 2, lengths=True)
    yield layer("linear_first", "GRU", 'linear_before_reset=1, direction="reverse"')
    yield layer("coupled", "LSTM", "input_forget=1")
    yield layer(
        "functions",
        "LSTM",
        'activations=["HardSigmoid", "Softsign", "ScaledTanh"],'
        "activation_alpha=[0.3, 1.5], activation_beta=[0.4, 0.6]",
    )
    yield layer("leaky", "RNN", 'activations=["LeakyRelu"], activation_alpha=[0.2]')


def sampling():
    image = normal(2, 3, 5, 7)
    for mode, padding, aligned in itertools.product(
        ("linear", "nearest", "cubic"), ("zeros", "border", "reflection"), (0, 1)
    ):
        attributes = f'mode="{mode}", padding_mode="{padding}", align_corners={aligned}'
        yield case(
            f"grid_{mode}_{padding}_{aligned}",
            f"y = GridSample<{attributes}>(x, g)",
            20,
            x=image,
            g=normal(2, 4, 3, 2) * 1.5,
        )
    regions = floats([0.3, 1.1, 12.5, 8.2], [-4, -3, 3, 2], [6, 6, 6, 6], [9, 4, 30, 19])
    for mode, ratio, transform in itertools.product(("avg", "max"), (0, 2), ("", "output_")):
        yield case(
            f"roi_{mode}_{ratio}_{transform}",
            f'y = RoiAlign<mode="{mode}", sampling_ratio={ratio}, output_height=2, output_width=3,'
            f'spatial_scale=0.5, coordinate_transformation_mode="{transform}half_pixel">(x, r, i)',
            by_specification=mode == "max",
            x=image,
            r=regions,
            i=ints(1, 0, 1, 0),
        )
    yield case(
        "roi_pool",
        "y = MaxRoiPool<pooled_shape=[2, 3], spatial_scale=0.5>(x, r)",
        x=image,
        r=np.hstack([floats([1], [0], [1], [0]), regions]),
    )
    yield case(
        "deform",
        "y = DeformConv<group=2, offset_group=2, strides=[2, 1], pads=[1, 0, 0, 1],"
        "dilations=[1, 2]>(x, w, o, b, m)",
        by_specification=True,
        x=normal(2, 4, 5, 6),
        w=weights(6, 2, 2, 3),
        o=normal(2, 24, 3, 3),
        b=weights(6),
        m=normal(2, 12, 3, 3),
    )
    yield case(
        "unpool",
        "y, y2 = MaxPool<kernel_shape=[2, 3], strides=[2, 2], pads=[1, 0, 0, 1]>(x);"
        "y3 = MaxUnpool<kernel_shape=[2, 3], strides=[2, 2], pads=[1, 0, 0, 1]>(y, y2, s);"
        "y4, y5 = MaxPool<kernel_shape=[2, 2], storage_order=1>(x)",
        x=image,
        s=fixed(2, 3, 5, 7),
    )


def products():
    sizes = {"a": 2, "b": 3, "c": 4, "d": 5, "e": 1, "Z": 3}
    for at, equation in enumerate(
        [
            "ab,bc,cd->da",
            "abc,abd->dca",
            "aab,bc->ca",
            "ab,cd->acbd",
            "ab,ab,ab->",
            "bZ,Za",
            "abcd,dcb->a",
            "bb",
            "...b,...bc->c...",
            "ab,bc,ca->b",
        ]
    ):
        terms = equation.split("->")[0].replace("...", "ae").split(",")
        operands = {f"x{n}": normal(*map(sizes.get, t), seed=n) for n, t in enumerate(terms)}
        text = f'y = Einsum<equation="{equation}">({", ".join(operands)})'
        yield case(f"einsum_{at}", text, by_specification=True, **operands)
    singular = floats([0, 1, 2], [0, 3, 4], [0, 5, 7])
    yield case("det", "y = Det(x); y2 = Det(s)", x=normal(2, 3, 7, 7), s=singular)
    for length in 131, 400, 34 * 131:
        yield case(f"dft_{length}", "y = DFT(x)", by_specification=True, x=normal(2, length, 2))
    yield case(
        "stft",
        "y = STFT(x, s, w)",
        by_specification=True,
        x=normal(2, 900, 1),
        s=scalar(160, int),
        w=weights(400),
    )


def indexing():
    x = whole(3, 4, 5)
    yield case(
        "scatter_smaller",
        'y = ScatterElements<axis=1, reduction="max">(x, i, u)',
        x=x,
        i=whole(2, 6, 1, dtype=int) % 8 - 4,
        u=whole(2, 6, 1, seed=1),
    )
    yield case(
        "gather_batches",
        "y = GatherND<batch_dims=1>(x, i)",
        x=x,
        i=whole(3, 7, 2, dtype=int) % 8 - 4,
    )
    for sort in 0, 1:
        yield case(
            f"unique_rows_{sort}",
            f"y, y2, y3, y4 = Unique<axis=1, sorted={sort}>(x)",
            x=whole(2, 40, 2, dtype=int) % 2,
        )
    yield case("top_ties", "y, y2 = TopK<axis=1, largest=0>(x, k)", x=x % 3, k=fixed(3))
    yield case("l2_of_integers", "y = ReduceL2(x)", x=x)


def sequences():
    yield case(
        "sequence",
        "s = SplitToSequence<axis=1, keepdims=0>(x); a = SequenceAt(s, last); y = SequenceAt(s, i);"
        "t = SequenceErase(s, one); b = Neg(a); u = SequenceInsert(t, b, one);"
        "y2 = ConcatFromSequence<axis=-1, new_axis=1>(u); y3 = SequenceLength(t)",
        x=normal(2, 4, 3),
        last=scalar(-1, int),
        one=scalar(1, int),
        i=np.array(-2),
    )
    yield case(
        "mapped",
        "s = SplitToSequence(x, two); c = SequenceConstruct(x, x, x);"
        "m = SequenceMap<body = f (float[?, 3] p, float[5, 3] q) => (float[?, 3] r) "
        "{ r = Concat<axis=0>(p, q) }>(s, c);"
        "y = ConcatFromSequence<axis=0>(m)",
        x=normal(5, 3),
        two=scalar(2, int),
    )
    yield case(
        "appended",
        "e = SequenceEmpty<dtype=1>(); s = Loop<body = f (int64 i, bool go, seq(float) old)"
        "=> (bool on, seq(float) new) {"
        "on = Identity(go) k = Cast<to=1>(i) new = SequenceInsert(old, k) }>(three, always, e);"
        "t = ConcatFromSequence<axis=0, new_axis=1>(s); y = Add(t, x)",
        x=normal(3),
        three=scalar(3, int),
        always=scalar(True, bool),
    )
    yield case(
        "optional",
        "o = Optional(x); y = OptionalGetElement(o); y2 = OptionalHasElement(o)",
        x=normal(3),
    )


def quantized():
    yield case(
        "qlinear_conv",
        "y = QLinearConv<pads=[1, 1, 1, 1], group=2>(x, xs, xz, w, ws, wz, os, oz, b)",
        x=whole(2, 4, 5, 5, dtype=np.uint8),
        xs=scalar(0.03125),
        xz=scalar(120, np.uint8),
        w=Weight(whole(6, 2, 3, 3, dtype=np.uint8)),
        ws=Weight(floats(1, 2, 3, 4, 5, 6) / 64),
        wz=Weight(np.full(6, 130, np.uint8)),
        os=scalar(1),
        oz=scalar(77, np.uint8),
        b=Weight(whole(6) * 100),
    )
    for name, (elements, size) in {
        **{"q4_1": (32, 20), "q5_0": (32, 22), "q8_0": (32, 34), "q8_1": (32, 36)},
        **{"q2_k": (256, 84), "q3_k": (256, 110), "q4_k": (256, 144), "q5_k": (256, 176)},
        **{"q6_k": (256, 210), "q8_k": (256, 292)},
    }.items():
        yield case(
            name,
            f'y = DequantizePacked<format="gguf:{name}", shape=[3, {elements}]>(x)',
            29,
            by_specification=True,
            # No scale is infinite with this bit clear.
            x=np.random.default_rng(size).integers(0, 256, 3 * size, np.uint8)
            & np.where(np.arange(3 * size) % 2, 0xBF, 0xFF).astype(np.uint8),
        )


@pytest.mark.parametrize("family", [recurrent, sampling, products, indexing, sequences, quantized])
def test_family(wherry, tmp_path, family):
    for batch in batches_of(list(family()), tmp_path):
        batch.check(wherry)
