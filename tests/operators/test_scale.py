"""Graphs that would take a careless compiler exponential time, all its stack or all its memory."""

import numpy as np

from harness.models import assert_outputs_match, normal, write_model


def repeated(step, count):
    return "\n".join(step.format(x=f"t{at}_", y=f"t{at + 1}_") for at in range(count))


def test_shape_arithmetic_folds_away(wherry, tmp_path):
    step = """{y}s = Shape({x})\n{y}n = Gather({y}s, first)\n{y}c = Concat<axis=0>({y}n, rest)
              {y} = Reshape({x}, {y}c)"""
    graph = f"g (float[n, 2, 4] t0_) => (float[n, 8] t1000_) {{ {repeated(step, 1000)} }}"
    model = write_model(tmp_path / "m.onnx", graph, first=np.array([0]), rest=np.array([-1]))
    wherry("compile", model, "-o", tmp_path / "m.so")
    assert len(wherry.json("inspect", tmp_path / "m.so")["kernels"]) == 1
    x = normal(5, 2, 4)
    assert_outputs_match(wherry.run(tmp_path / "m.so", {"t0_": x}), {"t1000_": x.reshape(5, 8)})


def test_a_chain_of_50000_nodes(wherry, tmp_path):
    graph = f"g (int32[9] t0_) => (int32[9] t50000_) {{ {repeated('{y} = Add({x}, w)', 50000)} }}"
    w, x = np.arange(9, dtype=np.int32), np.ones(9, np.int32)
    model = write_model(tmp_path / "m.onnx", graph, w=w)
    assert_outputs_match(wherry.run(model, {"t0_": x}), {"t50000_": x + 50000 * w})


def test_fusion_does_not_copy_shared_values(wherry, tmp_path):
    step = '{y}s = BitShift<direction="LEFT">({x}, one)\n{y} = BitwiseXor({x}, {y}s)'
    graph = f"g (uint64[9] t0_) => (uint64[9] t40_) {{ {repeated(step, 40)} }}"
    model = write_model(tmp_path / "m.onnx", graph, 18, one=np.array(1, np.uint64))
    x = y = np.arange(9, dtype=np.uint64)
    for _ in range(40):
        y = y ^ (y << np.uint64(1))
    assert_outputs_match(wherry.run(model, {"t0_": x}), {"t40_": y})


def test_folding_does_not_build_a_huge_constant(wherry, tmp_path):
    graph = """g (float[16384] x) => (float[16384] y) {
      all = Expand(two, shape)
      rows = ReduceMax<axes=[0], keepdims=0>(all)
      y = Mul(x, rows)
    }"""
    model = write_model(tmp_path / "m.onnx", graph, two=np.float32(2), shape=np.array([16384] * 2))
    wherry("compile", model, "-o", tmp_path / "m.so")
    info = wherry.json("inspect", tmp_path / "m.so")
    assert info["weight_bytes"] + info["arena_bytes"] < 1 << 20
    x = normal(16384)
    assert_outputs_match(wherry.run(tmp_path / "m.so", {"x": x}), {"y": 2 * x})


def test_a_sum_over_a_large_prime_length(wherry, tmp_path):
    graph = "g (float[10000019] x) => (float y) { y = ReduceSum<keepdims=0>(x) }"
    x = np.abs(normal(10000019))
    expected = np.array(x.sum(dtype=np.float64), np.float32)
    actual = wherry.run(write_model(tmp_path / "m.onnx", graph), {"x": x})
    assert_outputs_match(actual, {"y": expected}, 1e-5)
