"""TensorFlow's ("Flex") operators and complex tensors, against NumPy and SciPy."""

import numpy as np
from flatbuffers import flexbuffers
from scipy import special

from harness.tflite import Graph
from harness.tflite_state import cases
from harness.tflite_table import BOOL, F32, FLOAT, I32, INDEX, nibbles

LIST = {"dtype": I32, "stored": "VARIANT"}


def node(name, **attributes):
    """A Flex operator's options: its name, and a NodeDef with text, bools and counts."""

    def field(number, payload):
        return bytes([number << 3 | 2, len(payload)]) + payload

    message = field(2, name.encode())
    for key, value in attributes.items():
        number = 5 if type(value) is bool else 3
        member = field(2, value.encode()) if type(value) is str else bytes([number << 3, value])
        message += field(5, field(1, key.encode()) + field(2, member))
    return flexbuffers.Dumps([name, message.decode()])


def flex(g, name, inputs, results, **attributes):
    return g.op(f"Flex{name}", inputs, results, custom=node(name, **attributes))


def expect(g, value, name, *inputs, **attributes):
    return g.expect(value, f"Flex{name}", list(inputs), custom=node(name, **attributes))


def functions(g):
    (x, a), (y, b), (i, m), (j, n) = (
        g.fed(12, F32, -0.9, 0.9),
        g.fed(12, F32, 1, 4),
        g.fed(9, I32, -99, 99),
        g.fed(9, I32, 0, 9),
    )
    one = {"Acos": np.arccos, "Asin": np.arcsin, "Asinh": np.arcsinh, "Atan": np.arctan}
    one |= {"Atanh": np.arctanh, "Cosh": np.cosh, "Erf": special.erf, "Expm1": np.expm1}
    one |= {"Identity": np.copy, "Log1p": np.log1p, "Reciprocal": np.reciprocal, "Rint": np.rint}
    one |= {"Sinh": np.sinh, "Tan": np.tan, "Softplus": special.softplus}
    one |= {"Softsign": lambda v: v / (1 + abs(v)), "Size": lambda v: np.int32(v.size)}
    one |= {"Selu": lambda v: 1.050701 * np.where(v > 0, v, 1.673263 * np.expm1(v))}
    two = {"AddV2": a + b, "Sub": a - b, "Mul": a * b, "RealDiv": a / b}
    bits = {"BitwiseAnd": m & n, "BitwiseOr": m | n, "LeftShift": m << n}
    odd = np.float32([1, np.inf, -np.inf, np.nan])
    wild, gate = g.given(np.float32([np.inf, 0, 3])), g.given(np.float32([0, 0, 2]))
    return [
        *(expect(g, function(a), name, x) for name, function in one.items()),
        *(expect(g, value, name, x, y) for name, value in two.items()),
        *(expect(g, value, name, i, j) for name, value in bits.items()),
        *(
            expect(g, getattr(np, name.lower())(odd), name, g.given(odd))
            for name in ("IsFinite", "IsInf", "IsNan")
        ),
        expect(g, np.arccosh(b), "Acosh", y),
        g.expect(np.log(special.erfc(b)), "LOG", [flex(g, "Erfc", [y], FLOAT)]),
        expect(g, ~m, "Invert", i),
        expect(g, m.astype(F32), "Cast", i),
        expect(
            g, a.clip(-0.5, 0.25), "ClipByValue", x, g.constant(-0.5, F32), g.constant(0.25, F32)
        ),
        expect(g, [0, 0, 1.5], "DivNoNan", wild, gate),
        expect(g, [0, 0, 6.0], "MulNoNan", wild, gate),
        expect(g, [0, 0, 2 * np.log(3)], "Xlogy", gate, wild),
    ]


def arrays(g):
    (x, a), (bias, b), (updates, u) = g.fed((3, 4, 4)), g.fed(4), g.fed((2, 4))
    at, replaced, added = g.given([[2, 1], [0, 3]], dtype=I32), a.copy(), a.copy()
    replaced[[2, 0], [1, 3]] = u
    added[[2, 0], [1, 3]] += u
    later = np.stack([a[:, k + 1 :].prod(1) for k in range(4)], 1)
    return [
        expect(g, a + b, "BiasAdd", x, bias, data_format="NHWC"),
        expect(g, a + b[:, None], "BiasAdd", x, bias, data_format="NCHW"),
        expect(g, np.einsum("abc,dc->dab", a, u), "Einsum", x, updates, equation="abc,dc->dab"),
        expect(g, a.cumprod(2), "Cumprod", x, -1, exclusive=False),
        expect(g, later, "Cumprod", x, 1, exclusive=True, reverse=True),
        expect(g, np.roll(a, (-5, 2), (2, 0)), "Roll", x, g.given([-5, 2], dtype=I32), [2, 0]),
        expect(g, np.triu(a, -1), "MatrixBandPart", x, 1, -1),
        expect(g, a.transpose(2, 0, 1), "Transpose", x, [2, 0, 1]),
        # With `allow_custom_ops`, the converter writes a bare name and a map.
        g.expect(np.arcsinh(a), "Asinh", [x], custom=flexbuffers.Dumps({"T": 0})),
        g.expect(
            a + b[:, None], "BiasAdd", [x, bias], custom=flexbuffers.Dumps({"data_format": "NCHW"})
        ),
        expect(g, replaced, "TensorScatterUpdate", x, at, updates),
        expect(g, added, "TensorScatterAdd", x, at, updates),
    ]


def complex_numbers(g):
    (x, a), (y, b) = g.fed((4, 6)), g.fed((4, 6))
    z, c = expect(g, a + 1j * b, "Complex", x, y), a + 1j * b
    w, d = g.constant(c[0] + 1, "complex64"), c[0] + 1
    ends, masks = [[0, 1], [2, 0]], {"begin_mask": 2, "shrink_axis_mask": 1}
    return [
        expect(g, c.conj(), "Conj", z),
        expect(g, np.angle(c), "Angle", z),
        expect(g, abs(c), "ComplexAbs", z),
        expect(g, np.fft.fft(c), "FFT", z),
        expect(g, np.fft.ifft(c), "IFFT", z),
        expect(g, np.fft.fft2(c), "FFT2D", z),
        expect(g, np.fft.ifft2(c), "IFFT2D", z),
        expect(g, np.fft.rfft(a, 7), "RFFT", x, [7]),
        expect(g, np.fft.irfft(c, 10), "IRFFT", z, [10]),
        expect(g, np.fft.irfft2(c, (4, 10)), "IRFFT2D", z, [4, 10]),
        expect(g, np.angle(np.fft.rfft(a)), "Angle", expect(g, np.fft.rfft(a), "RFFT", x, [6])),
        expect(g, np.exp(c), "Exp", z),
        expect(g, np.pad(c, ends), "Pad", z, ends),
        expect(
            g, np.pad(c, ends, constant_values=2j), "PadV2", z, ends, g.constant(2j, "complex64")
        ),
        expect(g, np.where(a > 0, c, d), "SelectV2", g.given(a > 0), z, w),
        expect(g, c.sum(1, keepdims=True), "Sum", z, [1], keep_dims=True),
        expect(g, c[2, :-1], "StridedSlice", z, [2, 3], [3, -1], [1, 1], **masks),
        g.expect(c * d, "MUL", [z, w], "Mul"),
        g.expect(c / d, "DIV", [z, w], "Div"),
        g.expect(c - d, "SUB", [z, w], "Sub"),
        g.expect(c.T, "TRANSPOSE", [z, [1, 0]]),
        g.expect(c.sum(1), "SUM", [z, [-1]], "Reducer"),
        g.expect(np.int32(c.shape), "SHAPE", [z]),
        g.expect(a + 0j, "CAST", [x]),
    ]


def recurrence(g, x, a, batch=-1):
    """A running sum as Keras writes one: from a list of steps, and into a list that is blank."""
    test, body = Graph(g.model), Graph(g.model)
    kinds = [INDEX, LIST, LIST, FLOAT]
    step, steps, *_ = [test.parameter(**kind) for kind in kinds]
    test.output(test.op("LESS", [step, flex(test, "TensorListLength", [steps], INDEX)], BOOL))
    step, steps, sums, total = [body.parameter(**kind) for kind in kinds]
    item = flex(body, "TensorListGetItem", [steps, step, [batch, 3]], FLOAT)
    total = body.op("ADD", [total, item], None, "Add")
    sums = flex(body, "TensorListSetItem", [sums, step, total], LIST)
    body.output(body.op("ADD", [step, 1], None, "Add"), steps, sums, total)
    steps = flex(g, "TensorListFromTensor", [x, [batch, 3]], LIST)
    blank = flex(
        g, "TensorListReserve", [[batch, 3], flex(g, "TensorListLength", [steps], INDEX)], LIST
    )
    operands = [0, steps, blank, g.op("ZEROS_LIKE", [g.op("GATHER", [x, 0], None, "Gather")])]
    parts = {"cond_subgraph_index": test.number, "body_subgraph_index": body.number}
    return expect(
        g,
        a.cumsum(0),
        "TensorListStack",
        g.op("WHILE", operands, kinds, "While", **parts)[2],
        [batch, 3],
    )


def lists(g):
    (x, a), (y, b) = g.fed((5, 2, 3)), g.fed((2, 3))
    whole, zero = flex(g, "TensorListFromTensor", [x, -1], LIST), np.zeros_like(b)
    pushed = flex(g, "TensorListPushBack", [flex(g, "EmptyTensorList", [-1, -1], LIST), y], LIST)
    rest, last = flex(g, "TensorListPopBack", [whole, -1], [LIST, FLOAT])
    grown = flex(
        g,
        "TensorListSetItem",
        [pushed, g.given(2, dtype=I32), last],
        LIST,
        resize_if_index_out_of_bounds=True,
    )
    blank = flex(g, "TensorListReserve", [[2, 3], 4], LIST)
    return [
        recurrence(g, x, a),
        expect(g, a[:4], "TensorListStack", rest, -1),
        expect(g, [b, zero, a[4]], "TensorListStack", grown, -1),
        expect(g, [b, zero], "TensorListStack", flex(g, "TensorListResize", [pushed, 2], LIST), -1),
        expect(g, a[[3, 1]], "TensorListGather", whole, g.given([3, 1], dtype=I32), -1),
        expect(g, zero, "TensorListGetItem", blank, 1, [2, 3]),
    ]


def narrow_weights(g):
    """The forms of 4-bit weights that LiteRT has no kernel for."""

    def codes(w):
        data = g.model.root.buffers[g.root.tensors[w.index].buffer].data
        return np.stack([data & 15, data >> 4], -1).reshape(w.shape).astype(float)

    rows = nibbles(g, (4, 6), "UINT4", scale=0.5, zero=9)
    blocks = nibbles(g, (3, 32), "UINT4", block=16)
    details = g.root.tensors[blocks.index].quantization.details
    scales, zeros = g.random.uniform(0.1, 1, (3, 2)), g.random.integers(0, 16, (3, 2))
    details.scales, details.zeroPoints = g.constant(scales, F32).index, g.constant(zeros, I32).index
    # These inputs are whole steps of their own range, so rounding them changes nothing.
    a = np.float32([[-127, 3, 50, 0, 127, -8]])
    return [
        g.expect(
            (codes(rows)[[2, 0]] - 9) / 2, "EMBEDDING_LOOKUP", [g.given([2, 0], dtype=I32), rows]
        ),
        g.expect(
            a @ (codes(rows).T - 9) / 2,
            "FULLY_CONNECTED",
            [g.given(a), rows, None],
            "FullyConnected",
        ),
        g.expect(
            (codes(blocks) - zeros.repeat(16, 1)) * scales.repeat(16, 1), "DEQUANTIZE", [blocks]
        ),
    ]


IN_NUMPY = {
    "flex": cases(flex_functions=functions, arrays=arrays, lists=lists),
    "types": cases(complex_numbers=complex_numbers, narrow_weights=narrow_weights),
}
