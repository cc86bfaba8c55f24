"""Damaged models and those past the limits of docs/models.md are refused, with little work."""

import re
import resource

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import TensorProto, helper

from harness.models import assert_outputs_match, normal, write_model

MAX_RANK, MAX_NESTING, MAX_NODES = 16, 30, 2**20


@pytest.fixture
def refusal(wherry, tmp_path):
    """The error for a model, from processes that get 2 s of CPU and 512 MiB of memory each."""

    def ration():
        resource.setrlimit(resource.RLIMIT_CPU, (2, 2))
        resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))

    def attempt(model, **weights):
        path = tmp_path / "bad.onnx"
        if isinstance(model, str):
            write_model(path, model, **weights)
        else:
            path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        message = wherry.error("compile", path, "-o", tmp_path / "bad.so", preexec_fn=ration)
        assert "bad.onnx" in message
        assert "\nhint: " in message
        assert not (tmp_path / "bad.so").exists()
        return message

    return attempt


def parse(text):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17, "f" : 1]> {text}')


def field(number, payload):
    """A message inside another, as protobuf writes it. Python's own stops at 100 levels."""
    length, header = len(payload), [number << 3 | 2]
    while length > 127:
        header.append(length & 127 | 128)
        length >>= 7
    return bytes([*header, length]) + payload


def nested_ifs(depth):
    """-x from the innermost of `depth` branches."""
    head = parse("g (float[2] x, bool c) => (y0) {}")

    def branch(level):
        return parse(f"b () => (y{level}) {{}}").graph.SerializeToString()

    nodes = field(1, helper.make_node("Neg", ["x"], [f"y{depth}"]).SerializeToString())
    for level in reversed(range(depth)):
        other = parse("e () => (z) { z = Identity (x) }").graph
        node = helper.make_node("If", ["c"], [f"y{level}"], else_branch=other)
        attribute = onnx.AttributeProto(name="then_branch", type=onnx.AttributeProto.GRAPH)
        then = attribute.SerializeToString() + field(6, branch(level + 1) + nodes)
        nodes = field(1, node.SerializeToString() + field(5, then))
    return head.SerializeToString() + field(7, nodes)


def nested_calls(depth, body):
    """Functions that each run `body` on the next."""
    head = '<domain: "f", opset_import: ["" : 17, "f" : 1]>'
    text = "g (float[2] x) => (y) { y = f.F1 (x) }"
    for level in range(1, depth):
        text += f"{head} F{level} (x) => (y) {{ {body.format(f'f.F{level + 1}')} }}"
    return parse(f"{text} {head} F{depth} (x) => (y) {{ y = Neg (x) }}")


def test_a_model_at_the_limits_works(wherry, tmp_path):
    path, x = tmp_path / "m.onnx", normal(2)
    path.write_bytes(nested_ifs(MAX_NESTING))
    assert_outputs_match(wherry.run(path, {"x": x, "c": True}), {"y0": -x})
    onnx.save(nested_calls(MAX_NESTING, "y = {} (x)"), path)
    assert_outputs_match(wherry.run(path, {"x": x}), {"y": -x})
    x = normal(*[2] * MAX_RANK)
    write_model(path, f"g (float{list(x.shape)} x) => (y) {{ y = Transpose (x) }}")
    assert_outputs_match(wherry.run(path, {"x": x}), {"y": x.T})


@pytest.mark.parametrize("depth", [MAX_NESTING + 1, 2000])
def test_nesting(refusal, depth):
    assert f"nest more than {MAX_NESTING} deep" in refusal(nested_ifs(depth))
    assert f"nest more than {MAX_NESTING} deep" in refusal(nested_calls(depth, "y = {} (x)"))


@pytest.mark.parametrize("count", [MAX_NODES, 8 * MAX_NODES])
def test_node_count(refusal, count):
    model = parse("g (float[2] x) => (y) { y = Neg (x) }")
    more = field(7, field(1, onnx.NodeProto(op_type="Neg").SerializeToString()) * count)
    assert f"more than {MAX_NODES} nodes" in refusal(model.SerializeToString() + more)


def test_a_small_file_whose_functions_multiply(refusal):
    assert f"more than {MAX_NODES} nodes" in refusal(nested_calls(28, "t = {0} (x) y = {0} (t)"))


@pytest.mark.parametrize("rank", [MAX_RANK + 1, 50_000])
def test_rank(refusal, rank):
    for graph in (
        f"g (float{[1] * rank} x) => (y) {{ y = Neg (x) }}",
        "g (float[1] x) => (y) { y = Reshape (x, ones) }",
        "g (float[1] x) => (y) { y = Expand (x, ones) }",
        "g (float x) => (y) { y = Unsqueeze (x, axes) }",
        "g (float x) => (y) { y = ConstantOfShape (ones) }",
    ):
        message = refusal(graph, ones=np.ones(rank, np.int64), axes=np.arange(rank))
        assert f"the limit is {MAX_RANK}" in message
        assert len(message) < 1000


@pytest.mark.parametrize("size", [2**16 + 1, 2**31 - 1, 2**32, 2**62, 2**63 - 1])
@pytest.mark.parametrize(
    "graph",
    [
        "g (float[SIZE, SIZE] x) => (y) { y = Neg (x) }",
        "g () => (y) { y = ConstantOfShape (sizes) }",
        "g (float[1] x) => (y) { y = Expand (x, sizes) }",
        "g (float[2, 2] x) => (y) { y = Tile (x, sizes) }",
        "g (float[2, 2] x) => (y) { y = Pad (x, pads) }",
        "g (float[2, 2] x) => (y) { y = Resize (x, , , sizes) }",
    ],
)
def test_tensor_bytes_and_sizes_that_overflow(refusal, graph, size):
    weights = {"sizes": np.full(2, size), "pads": np.full(4, size)}
    message = refusal(graph.replace("SIZE", str(size)), **weights)
    assert re.search("over the limit of 16 GiB|the limit is 2147483647|overflows 64 bits", message)


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("y = Add (x, y)", "a cycle, at or before node 'y'"),
        ("a = Neg (b) b = Add (x, a) y = Neg (b)", "a cycle"),
        (
            "y = If (c) <then_branch = t () => (r) { r = Neg (y) }, else_branch = e () => (x) {}>",
            "a cycle",
        ),
        ("y = Add (x, ghost)", "nothing in the model gives the tensor 'ghost'"),
        ("z = Neg (x)", "nothing in the model gives the tensor 'y'"),
        (
            "y = If (c) <then_branch = t () => (ghost) {}, else_branch = e () => (x) {}>",
            "nothing in the model gives the tensor 'ghost'",
        ),
        ("y = Neg (x) y = Abs (x)", "two nodes give the tensor 'y'"),
    ],
)
def test_cycles_and_dangling_names(refusal, nodes, cause):
    assert cause in refusal(f"g (float[2] x, bool c) => (y) {{ {nodes} }}")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"dims": [2], "raw_data": bytes(7)}, "8 bytes, but 7"),
        ({"dims": [2], "raw_data": bytes(12)}, "8 bytes, but 12"),
        ({"dims": [2], "float_data": [1]}, "takes 2 values, but it has 1"),
        ({"dims": [2], "int64_data": [1, 2]}, "takes 2 values, but it has 0"),
        ({"dims": [2**30], "raw_data": bytes(8)}, "4294967296 bytes, but 8"),
        ({"dims": [-2, -1], "raw_data": bytes(8)}, "negative size"),
        ({"dims": [2**62 + 1, 2], "raw_data": bytes(8)}, "over the limit of 16 GiB"),
        ({"dims": [2**32, 2**32]}, "over the limit of 16 GiB"),
        ({"dims": [1] * 17, "float_data": [1]}, f"the limit is {MAX_RANK}"),
    ],
)
def test_weights_whose_bytes_and_shape_disagree(refusal, fields, cause):
    model = parse("g (float[2] x) => (y) { y = Add (x, w) }")
    model.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, **fields)
    message = refusal(model)
    assert "the tensor 'w'" in message
    assert cause in message
