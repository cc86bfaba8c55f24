"""StableHLO's operators: against LiteRT where it has a kernel, and otherwise against NumPy."""

import numpy as np
from scipy import signal, special

from harness.tflite import Graph
from harness.tflite_state import cases
from harness.tflite_table import BOOL, F32, FLOAT, I32, INDEX

GREATER, LESS = 3, 5


def hlo(name):
    """An operator's name, and that of its options."""
    return f"STABLEHLO_{name.upper()}", "Stablehlo" + name.title().replace("_", "")


def op(g, name, inputs, results=None, **fields):
    code, options = hlo(name)
    return g.op(code, inputs, results, options if fields else None, **fields)


def expect(g, value, name, inputs, **fields):
    code, options = hlo(name)
    return g.expect(value, code, inputs, options if fields else None, **fields)


def compare(g, a, b, direction):
    return op(g, "compare", [a, b], BOOL, comparison_direction=direction)


def body(g, build, *dtypes):
    """The number of a subgraph of scalars. `build` is a function, or one operator's name."""
    inner = Graph(g.model)
    arguments = [inner.parameter(dtype) for dtype in dtypes or (F32, F32)]
    inner.output(
        *([op(inner, build, arguments)] if type(build) is str else build(inner, *arguments))
    )
    return inner.number


def arithmetic(g):
    floats = [
        op(g, name, [g.input((3, 4)), g.input((3, 4))])
        for name in ("add", "multiply", "maximum", "minimum")
    ]
    bits = [
        op(g, name, [g.input((9,), I32, -99, 99), g.input((9,), I32, 0, 9)])
        for name in ("and", "shift_left")
    ]
    return floats + bits


def gathers(g):
    x, rows = g.input((3, 4, 2)), g.input((2, 3, 2), I32, 0, 5)
    window = {"offset_dims": [2, 3], "collapsed_slice_dims": [0], "slice_sizes": [1, 2, 2]}
    column = {"offset_dims": [0, 2], "collapsed_slice_dims": [1], "slice_sizes": [3, 1, 1]}
    return [
        op(
            g,
            "gather",
            [x, rows],
            {**FLOAT, "shape": (2, 3, 2, 2)},
            start_index_map=[1, 0],
            index_vector_dim=2,
            **window,
        ),
        op(
            g,
            "gather",
            [x, g.input((2, 5), I32, 0, 4)],
            {**FLOAT, "shape": (3, 5, 1)},
            start_index_map=[1, 2],
            index_vector_dim=0,
            **column,
        ),
    ]


def scatters(g):
    # Some windows overlap, and one lies outside.
    at = g.given([[[0, 2], [1, 0], [2, 1]], [[0, 1], [1, 0], [0, 9]]], dtype=I32)
    operands = [g.input((3, 4, 2)), at, g.input((2, 3, 2, 2))]
    fields = {"update_window_dims": [2, 3], "inserted_window_dims": [0], "index_vector_dim": 2}
    fields |= {"scatter_dims_to_operand_dims": [1, 0]}
    return [
        op(g, "scatter", operands, update_computation_subgraph_index=body(g, build), **fields)
        for build in ("add", "multiply", "maximum", lambda _, _old, new: [new])
    ]


def windows(g):
    x, results = g.input((5, 6, 2), F32, 0.5, 1.5), []
    fields = {
        "window_dimensions": [2, 3, 1],
        "window_strides": [2, 1, 1],
        "base_dilations": [2, 1, 1],
    }
    fields |= {"window_dilations": [1, 2, 1], "padding": [1, 2, -1, 1, 0, 0]}
    for name, first in ("add", 0.5), ("maximum", -9), ("minimum", 9), ("multiply", 1):
        operands = [x, g.constant(first, F32)]
        results.append(
            op(g, "reduce_window", operands, body_subgraph_index=body(g, name), **fields)
        )
    window = [g.constant(v, "int64") for v in ([2, 2, 1], [1, 2, 1], [2, 1, 1])]
    for function in 1, 2, 3, 4:
        operands = [x, g.constant(1, F32), *window]
        results.append(
            g.op("REDUCE_WINDOW", operands, None, "ReduceWindow", reduce_function=function)
        )
    edges = {
        "edge_padding_low": [2, -3, 0],
        "edge_padding_high": [-1, 1, 0],
        "interior_padding": [0, 2, 1],
    }
    fill = g.constant(7, F32)
    return [*results, op(g, "pad", [x, fill], **edges), g.op("DILATE", [x, [2, 1, 3], fill])]


def random_bits(g):
    results = []
    for algorithm, length, dtype in (0, 2, "uint32"), (1, 3, "uint64"), (2, 2, "int32"):
        state = g.random.integers(0, 2**64, length, np.uint64)
        state[1] = 2**33 - 2  # The counter carries.
        kinds = [{"dtype": "uint64", "shape": (length,)}, {"dtype": dtype, "shape": (3, 5)}]
        results += op(g, "rng_bit_generator", [g.given(state)], kinds, algorithm=algorithm)
    return results


def branches(g):
    numbers = []
    for name in "NEG", "ABS", "SQUARE":
        inner = Graph(g.model)
        inner.output(inner.op(name, [inner.parameter(F32, (3,))]))
        numbers.append(inner.number)
    x = g.input((3,))
    return [
        op(g, "case", [g.given(at, dtype=I32), x], FLOAT, branch_subgraph_indices=numbers)
        for at in (-1, 0, 1, 7)
    ]


IN_LITERT = {
    "stablehlo": cases(
        arithmetic=arithmetic,
        gathers=gathers,
        scatters=scatters,
        windows=windows,
        random_bits=random_bits,
    ),
    # LiteRT takes every other subgraph of the model for a branch.
    "case": cases(branches=branches),
}


def functions(g):
    (x, a), (y, b), (i, m), (j, n) = (
        g.fed(9),
        g.fed(9, F32, 0.2, 3),
        g.fed(9, I32, -99, 99),
        g.fed(9, I32, 1, 9),
    )
    one = {"abs": abs(a), "cosine": np.cos(a), "exponential": np.exp(a), "floor": np.floor(a)}
    one |= {"logistic": special.expit(a), "negate": -a, "tanh": np.tanh(a), "cbrt": np.cbrt(a)}
    two = {"divide": a / b, "subtract": a - b, "remainder": np.fmod(a, b)}
    orders = m == n, m != n, m >= n, m > n, m <= n, m < n
    odd = [g.given(np.float32(v)) for v in ([-0.0, 1, -2, np.inf], [0.0, np.nan, -3, 5])]
    return [
        *(expect(g, value, name, [x]) for name, value in one.items()),
        *(expect(g, value, name, [x, y]) for name, value in two.items()),
        *(expect(g, v, "compare", [i, j], comparison_direction=at) for at, v in enumerate(orders)),
        expect(
            g, [True, True, False, False], "compare", odd, comparison_direction=LESS, compare_type=2
        ),
        expect(g, np.log(b), "log", [y]),
        expect(g, b**-0.5, "rsqrt", [y]),
        expect(g, b**a, "power", [y, x]),
        expect(g, m | n, "or", [i, j]),
        expect(g, np.fmod(m, n), "remainder", [i, j]),
        expect(g, a.astype(I32), "convert", [x]),
        expect(g, a.clip(-1, b), "clamp", [g.constant(-1, F32), x, y]),
        expect(g, np.where(a < b, a, b), "select", [compare(g, x, y, LESS), x, y]),
    ]


def movement(g):
    (x, a), (y, b) = g.fed((3, 4, 5)), g.fed((2, 4, 2))
    starts, updated = [g.given(at, dtype=I32) for at in (-1, 0, 9)], a.copy()
    updated[:2, :, 3:] = b
    spread = np.broadcast_to(a.transpose(2, 0, 1)[:, None], (5, 2, 3, 4))
    bounds = {"start_indices": [1, 0, 1], "limit_indices": [3, 4, 4], "strides": [1, 3, 2]}
    inner = Graph(g.model)
    inner.output(inner.op("NEG", [inner.parameter(F32, a.shape)]))
    return [
        expect(g, a.reshape(6, 10), "reshape", [x]),
        expect(g, a.transpose(1, 2, 0), "transpose", [x], permutation=[1, 2, 0]),
        expect(g, np.hstack([a, a]), "concatenate", [x, x], dimension=1),
        expect(g, spread, "broadcast_in_dim", [x], broadcast_dimensions=[2, 3, 0]),
        expect(g, a[1:, ::3, 1:4:2], "slice", [x], **bounds),
        expect(g, a[:2, :, 2:], "dynamic_slice", [x, *starts], slice_sizes=[2, 4, 3]),
        expect(g, updated, "dynamic_update_slice", [x, y, *starts]),
        expect(g, np.indices((2, 3, 4), I32)[1], "iota", [], iota_dimension=1),
        g.expect(-a, "CALL", [x], "Call", subgraph=inner.number),
    ]


def products(g):
    (x, a), (y, b) = g.fed((3, 2, 4, 5)), g.fed((5, 6, 2, 3))
    axes = {"lhs_batching_dimensions": [1], "rhs_batching_dimensions": [2]}
    axes |= {"lhs_contracting_dimensions": [3, 0], "rhs_contracting_dimensions": [0, 3]}
    dot = expect(g, np.einsum("kbml,lnbk->bmn", a, b), "dot_general", [x, y], **axes)

    (x, a), (w, k) = g.fed((1, 5, 6, 4)), g.fed((2, 3, 2, 6))
    image, taps = np.zeros((12, 6, 4)), np.zeros((2, 5, 2, 6))
    image[1:10:2], taps[:, ::2] = a[0], k[::-1]
    image = np.pad(image[:, 1:], [(0, 0), (0, 2), (0, 0)])
    planes = [
        signal.correlate(image[..., c // 3 * 2 :][..., :2], taps[..., c], "valid") for c in range(6)
    ]
    fields = {"window_strides": [2, 1], "padding": [1, 2, -1, 2], "lhs_dilation": [2, 1]}
    fields |= {"rhs_dilation": [1, 2], "window_reversal": [True, False]}
    fields |= {"input_feature_dimension": 3, "input_spatial_dimensions": [1, 2]}
    fields |= {
        "kernel_input_feature_dimension": 2,
        "kernel_output_feature_dimension": 3,
        "kernel_spatial_dimensions": [0, 1],
    }
    fields |= {"output_batch_dimension": 3, "output_spatial_dimensions": [1, 2]}
    fields |= {"feature_group_count": 2, "batch_group_count": 1}
    return [dot, expect(g, np.array(planes)[:, ::2], "convolution", [x, w], **fields)]


def with_bodies(g):
    def larger(inner, a, i, b, j):
        wins = compare(inner, b, a, GREATER)
        return [op(inner, "select", [wins, b, a], FLOAT), op(inner, "select", [wins, j, i], INDEX)]

    def by_size(inner, a, b, *_):
        return [compare(inner, op(inner, "abs", [a]), op(inner, "abs", [b]), LESS)]

    def descending(inner, a, b, *_):
        return [compare(inner, a, b, GREATER)]

    a = g.random.integers(-4, 5, (3, 7, 2)).astype(F32)  # With ties, which must keep their order.
    x, at, pairs = g.given(a), g.given(np.indices(a.shape, I32)[1]), (F32, F32, I32, I32)
    total = {"dimensions": [0, 2], "body_subgraph_index": body(g, "add")}
    best = {"dimensions": [1], "body_subgraph_index": body(g, larger, F32, I32, F32, I32)}
    results = [
        expect(g, a.sum((0, 2)) + 2, "reduce", [x, g.constant(2, F32)], **total),
        *expect(
            g,
            (a.max(1), a.argmax(1).astype(I32)),
            "reduce",
            [x, at, g.constant(-9, F32), 0],
            **best,
        ),
    ]
    for build, keys in (by_size, abs(a)), (descending, -a):
        order = keys.argsort(1, stable=True).astype(I32)
        fields = {"dimension": 1, "comparator_subgraph_index": body(g, build, *pairs)}
        results += expect(g, (np.take_along_axis(a, order, 1), order), "sort", [x, at], **fields)
    test = body(g, lambda inner, v: [compare(inner, v, inner.constant(100, F32), LESS)], F32)
    square = body(g, lambda inner, v: [op(inner, "multiply", [v, v])], F32)
    loop = {"cond_subgraph_index": test, "body_subgraph_index": square}
    return [*results, expect(g, 256.0, "while", [g.given(2, dtype=F32)], **loop)]


IN_NUMPY = {
    "stablehlo": cases(
        functions=functions, movement=movement, products=products, with_bodies=with_bodies
    )
}
