"""TFLite operators with state, control flow or boxes, as cases like those of tflite_table.py."""

from functools import partial

import numpy as np
from flatbuffers import flexbuffers

from harness.tflite import RELU, TANH, Graph, spanning
from harness.tflite_table import BOOL, F32, FLOAT, I8, I16, I32, INDEX, U8

RESOURCE = {"dtype": I32, "stored": "RESOURCE"}


def svdf(g, dtype, stored=None, **options):
    x, integer = g.input((2, 12), dtype), dtype == I8
    features = g.weights((8, 12), stored or dtype)
    time = g.weights((8, 5), I16 if integer else stored or F32)
    if integer:  # Sums of products of two full int16s would overflow.
        time = g.constant(g.random.integers(-512, 513, (8, 5)), I16, scale=1e-3)
    state = g.tensor(shape=(2, 40), is_variable=True, **spanning(I16 if integer else F32, -6, 6))
    operands = [x, features, time, g.bias(4, state, time, I32), state]
    options |= {"rank": 2, "fused_activation_function": RELU}
    return g.op("SVDF", operands, spanning(dtype, 0, 4), "SVDF", **options)


def rnn(g, shape, op, kind, stored=F32, **options):
    state = g.tensor(F32, (2, 6), is_variable=True)
    operands = [g.input(shape), g.weights((6, 5), stored), g.weights((6, 6), stored)]
    operands += [g.weights((6,)), state]
    return g.op(op, operands, FLOAT, kind, fused_activation_function=TANH, **options)


def lstm_operands(g, x, stored, features, cells=6):
    """The weights and biases of one direction, its two states, and its layer norms."""
    integer, width = x.dtype != F32, 4 if "projection" in features else cells

    def each(make, wanted=True, count=4):
        gates = [make(gate) if wanted else None for gate in range(count)]
        return [None, *gates[1:]] if "coupled" in features else gates

    weights = each(lambda _: g.weights((cells, x.shape[-1]), stored, size=0.8))
    output = {"dtype": I8, "scale": 0.0075, "zero": 0 if "projection" in features else -3}
    output = {"float32": FLOAT, "int8": output, "int16": spanning(I16, -1, 1)}[x.dtype.name]
    memory = {"dtype": I16, "scale": 2**-11} if integer else FLOAT
    square = (cells,) if "diagonal" in features else (cells, width)
    operands = [
        *weights,
        *each(lambda _: g.weights(square, stored, size=0.8)),
        *each(
            lambda _: g.weights((cells,), I16 if integer else stored), "peepholes" in features, 3
        ),
        *each(lambda gate: g.bias(cells, x, weights[gate] or weights[1])),
        g.weights((width, cells), stored) if "projection" in features else None,
        g.bias(width, x, weights[1]) if "projection" in features else None,
    ]
    states = [
        g.tensor(shape=(2, width), is_variable=True, **output),
        g.tensor(shape=(2, cells), is_variable=True, **memory),
    ]
    kind = I16 if integer else F32
    return operands, states, each(lambda _: g.weights((cells,), kind, size=2), "norms" in features)


def lstm(g, dtype, shape=(2, 7, 5), stored=None, features=(), cells=6, **options):
    """`features` may have "coupled", "diagonal", "peepholes", "projection" and "norms"."""
    x = g.input(shape, dtype)
    operands, states, norms = lstm_operands(g, x, stored or dtype, features, cells)
    output = states[0].type
    kinds = [*({"dtype": I16, "scale": 3e-4 * gate} for gate in (1, 1.3, 0.9, 2)), output]
    between = [g.tensor(shape=(0,), **kind) for kind in kinds if dtype != F32]
    op, kind = "UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTM"
    if len(shape) == 2:
        op = kind = "LSTM"
    options |= {"intermediates": between, "fused_activation_function": TANH}
    output = {**output, "shape": (*shape[:-1], states[0].shape[1])}
    return g.op(op, [x, *operands, *states, *norms], output, kind, **options)


def both_ways(g, kind, auxiliary=None, stored=F32, features=(), **options):
    """`auxiliary` is "weighted", or "backward" for the input of that direction."""
    shape = (3, 2, 5) if options["time_major"] else (2, 3, 5)
    x, second = g.input(shape), g.input(shape) if auxiliary else None
    if kind == "LSTM":
        (a, a_states, _), (b, b_states, _) = (lstm_operands(g, x, stored, features) for _ in "ab")
        operands = [*a, *b, *a_states, *b_states]
    else:
        operands = []
        for _ in "ab":
            operands += [g.weights((6, 5), stored), g.weights((6, 6), stored), g.weights((6,))]
            operands.append(g.tensor(F32, (2, 6), is_variable=True))
    more = [
        g.weights((6, 5), stored) if auxiliary == "weighted" else None
        for _ in range(8 if kind == "LSTM" else 2)
    ]
    results = [FLOAT] * (1 if options.get("merge_outputs") else 2)
    names = f"BIDIRECTIONAL_SEQUENCE_{kind}", f"BidirectionalSequence{kind}"
    operands = [x, *operands, second, *more]
    return g.op(names[0], operands, results, names[1], fused_activation_function=TANH, **options)


def basic_lstm(g, dtype):
    byte, cell, sums = {"dtype": U8, "scale": 2**-7, "zero": 128}, 2**-11, 2**-12
    outputs = [byte, {"dtype": I16, "scale": cell}, byte, {"dtype": I16, "scale": sums}]
    outputs = outputs if dtype == U8 else [FLOAT] * 4
    x, w = g.input((2, 5), low=-1, high=1, **outputs[0]), g.weights((16, 9), dtype, size=1)
    last, memory = (g.tensor(shape=(2, 4), is_variable=True, **kind) for kind in outputs[:2])
    options = {"kernel_type": 1, "fused_activation_function": TANH}
    return g.op("LSTM", [x, last, w, g.bias(16, x, w), memory], outputs, "LSTM", **options)


def handle(g, name):
    return g.op("VAR_HANDLE", [], RESOURCE, "VarHandle", container="", shared_name=name)


def initialize(g, name, value, **kind):
    start = Graph(g.model)
    start.op("ASSIGN_VARIABLE", [handle(start, name), start.constant(value, **kind)], [])
    g.op("CALL_ONCE", [], [], "CallOnce", init_subgraph_index=start.number)


def stream(g, dtype):
    """The buffer of a streaming convolution, which starts with something in it."""
    x, name = g.input((1, 2, 3), dtype), f"{g.prefix}/history"
    initialize(g, name, np.arange(12).reshape(1, 4, 3), **x.type)
    variable = handle(g, name)
    old = g.op("READ_VARIABLE", [variable], {**x.type, "shape": (1, 4, 3)})
    joined = g.op("CONCATENATION", [old, x], None, "Concatenation", axis=1)
    kept = g.op("SLICE", [joined, [0, 2, 0], [1, 4, 3]], {**x.type, "shape": (1, 4, 3)})
    g.op("ASSIGN_VARIABLE", [variable, kept], [])
    return joined


def branch(g):
    """One branch adds to a variable, and the other leaves it."""
    name = f"{g.prefix}/total"
    initialize(g, name, [1, 2, 3], dtype=F32)
    then, otherwise = Graph(g.model), Graph(g.model)
    x, variable = then.parameter(F32, (3,)), handle(then, name)
    total = then.op("ADD", [then.op("READ_VARIABLE", [variable], x.type), x], None, "Add")
    then.op("ASSIGN_VARIABLE", [variable, total], [])
    then.output(then.op("NEG", [x]))
    otherwise.output(otherwise.op("SQUARE", [otherwise.parameter(F32, (3,))]))
    sides = {"then_subgraph_index": then.number, "else_subgraph_index": otherwise.number}
    results = [
        g.op("IF", [g.given([taken]), g.input((3,))], FLOAT, "If", **sides)
        for taken in (True, False)
    ]
    return [*results, g.op("READ_VARIABLE", [handle(g, name)], FLOAT)]


def loop(g):
    """An RNN as Keras writes one: the sequence and the weights go round untouched."""
    test, body = Graph(g.model), Graph(g.model)
    kinds = [(I32, ()), (I32, ()), (F32, (1, 4)), (F32, (6, 4)), (F32, (4, 4))]
    step, steps, *_ = [test.parameter(*kind) for kind in kinds]
    test.output(test.op("LESS", [step, steps], BOOL))
    step, steps, h, sequence, w = [body.parameter(*kind) for kind in kinds]
    y = body.op("FULLY_CONNECTED", [h, w, None], None, "FullyConnected")
    y = body.op("ADD", [y, body.op("GATHER", [sequence, step], None, "Gather")], None, "Add")
    body.output(body.op("ADD", [step, 1], None, "Add"), steps, body.op("TANH", [y]), sequence, w)
    parts = {"cond_subgraph_index": test.number, "body_subgraph_index": body.number}
    results = []
    for count in 5, 0:
        operands = [
            0,
            g.given(count, dtype=I32),
            g.input((1, 4)),
            g.input((6, 4)),
            g.weights((4, 4)),
        ]
        results.append(
            g.op("WHILE", operands, [{"dtype": k} for k, _ in kinds], "While", **parts)[2]
        )
    return results


def composite(g):
    inner = Graph(g.model)
    inner.output(inner.op("SIN", [inner.parameter(F32, (3,))]))
    options = {
        "decomposition_subgraph_index": inner.number,
        "composite_attributes": list(flexbuffers.Dumps({})),
    }
    y = g.op("STABLEHLO_COMPOSITE", [g.input((3,))], None, "StableHLOComposite", **options)
    g.root.operators[-1].builtinOptions2.name = "sine"
    return y


def detect(g, dtype, **settings):
    anchors = np.hstack([g.random.uniform(0.2, 0.8, (40, 2)), g.random.uniform(0.2, 0.5, (40, 2))])
    if dtype == U8:
        anchors = g.constant(np.round(anchors * 255), U8, scale=1 / 255)
    else:
        anchors = g.constant(anchors, F32)
    settings = {
        **{"max_detections": 8, "max_classes_per_detection": 1, "num_classes": 3},
        **{"nms_score_threshold": 0.3, "nms_iou_threshold": 0.4},
        **{"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0},
        **settings,
    }
    # Scores are distinct, because LiteRT does not say in which order it takes equal ones.
    scores = g.random.permutation(160).reshape(1, 40, 4)
    scores = (
        g.given(scores, dtype=U8, scale=1 / 160)
        if dtype == U8
        else g.given(scores / 160, dtype=F32)
    )
    operands = [g.input((1, 40, 4), dtype), scores, anchors]
    options = flexbuffers.Dumps(settings)
    return g.op("TFLite_Detection_PostProcess", operands, [FLOAT] * 4, custom=options)


def suppress(g, op):
    operands = [g.input((30, 4), F32, 0, 1), g.input((30,), F32, 0, 1), 25]
    operands += [g.constant(0.3, F32), g.constant(0.2, F32)]
    if op == "NON_MAX_SUPPRESSION_V4":
        return g.op(op, operands, [INDEX, INDEX])
    return g.op(op, [*operands, g.constant(0, F32)], [INDEX, FLOAT, INDEX])


def cases(**builders):
    return [(name, build, 0) for name, build in builders.items()]


EVERYTHING = "peepholes", "projection"
FAMILIES = {
    "floats": cases(
        svdf=partial(svdf, dtype=F32),
        rnn=partial(rnn, shape=(2, 5), op="RNN", kind="RNN"),
        rnn_sequence=partial(
            rnn, shape=(2, 4, 5), op="UNIDIRECTIONAL_SEQUENCE_RNN", kind="SequenceRNN"
        ),
        lstm=partial(lstm, dtype=F32),
        lstm_step=partial(lstm, dtype=F32, shape=(2, 5), features=["coupled"]),
        lstm_with_everything=partial(
            lstm,
            dtype=F32,
            shape=(3, 2, 5),
            features=[*EVERYTHING, "norms"],
            time_major=True,
            cell_clip=0.9,
            proj_clip=0.7,
        ),
        stream=partial(stream, dtype=F32),
    ),
    "dynamic_range": cases(
        svdf=partial(svdf, dtype=F32, stored=I8),
        rnn=partial(rnn, shape=(2, 5), op="RNN", kind="RNN", stored=I8),
        lstm=partial(lstm, dtype=F32, stored=I8, asymmetric_quantize_inputs=True),
        lstm_with_everything=partial(lstm, dtype=F32, stored=I8, features=EVERYTHING),
    ),
    "integers": cases(
        svdf=partial(svdf, dtype=I8),
        lstm=partial(lstm, dtype=I8, cell_clip=10.0),
        stream=partial(stream, dtype=I8),
    ),
    "integer_variants": cases(
        coupled=partial(lstm, dtype=I8, shape=(3, 2, 5), features=["coupled"], time_major=True),
        projected=partial(lstm, dtype=I8, features=["projection"], cell_clip=0.8, proj_clip=0.5),
        peepholes=partial(lstm, dtype=I8, features=["peepholes"]),
    ),
    "bidirectional": cases(
        lstm=partial(both_ways, kind="LSTM", time_major=False, features=EVERYTHING, cell_clip=0.7),
        lstm_stacked=partial(
            both_ways, kind="LSTM", auxiliary="weighted", time_major=True, merge_outputs=True
        ),
        lstm_linked=partial(
            both_ways, kind="LSTM", auxiliary="backward", time_major=True, stored=I8
        ),
        rnn=partial(both_ways, kind="RNN", time_major=False, merge_outputs=True),
        rnn_stacked=partial(both_ways, kind="RNN", auxiliary="weighted", time_major=True),
        rnn_linked=partial(both_ways, kind="RNN", auxiliary="backward", time_major=True),
        # With int8 weights and time first, LiteRT runs the whole sequence once for each step.
        rnn_dynamic_range=partial(both_ways, kind="RNN", time_major=False, stored=I8),
    ),
    "other_cells": cases(
        norms=partial(lstm, dtype=I8, features=["norms"], cells=16),
        norms_step=partial(
            lstm, dtype=I8, shape=(2, 5), features=["norms", "coupled", "peepholes"]
        ),
        diagonal=partial(lstm, dtype=F32, features=["diagonal"], diagonal_recurrent_tensors=True),
        basic=partial(basic_lstm, dtype=F32),
    ),
    # LiteRT runs this with its usual kernel only, whose sums are a step from the reference's.
    "basic_bytes": [("basic_bytes", partial(basic_lstm, dtype=U8), 1)],
    "control_flow": cases(branch=branch, loop=loop, composite=composite),
    "boxes": cases(
        fast=partial(detect, dtype=F32),
        quantized=partial(detect, dtype=U8, max_classes_per_detection=2, max_detections=5),
        regular=partial(detect, dtype=F32, use_regular_nms=True, detections_per_class=3),
        few=partial(detect, dtype=F32, use_regular_nms=True, nms_score_threshold=0.97),
        v4=partial(suppress, op="NON_MAX_SUPPRESSION_V4"),
        v5=partial(suppress, op="NON_MAX_SUPPRESSION_V5"),
    ),
}
