"""A float16 model computes in float32, so what lies between its operators cannot overflow."""

import numpy as np

from harness.cases import Case, Weight, batches_of
from harness.models import assert_outputs_match, normal, write_model


def halves(*shape, size=1.0, seed=0):
    return (normal(*shape, seed=seed) * size).astype(np.float16)


def half(value):
    return Weight(np.array(value, np.float16))


BIG = halves(4, 24, size=600)
CHAINS = {
    "rms": ("s = Mul(x, x); m = ReduceMean<axes=[1]>(s); r = Sqrt(m); y = Div(x, r)", {}),
    "scores": (
        "t = Transpose(x); p = MatMul(x, t); s = Mul(p, c); y = Softmax(s)",
        {"c": half(2**-22)},
    ),
    "moved": (
        "s = Mul(x, x); t = Transpose(s); j = Concat<axis=0>(t, t); g = Gather(j, i); y = Sqrt(g)",
        {"i": Weight(np.int64([30, 1, 7]))},
    ),
    "gemm": ("y = Gemm<transB=1, alpha=1e-8>(x, x)", {}),
    "running": ("s = Mul(x, x); c = CumSum(s, a); y = Sqrt(c)", {"a": Weight(np.array(1))}),
    "sum": ("s = Mul(x, x); m = ReduceSum(s); y = Log(m)", {}),
    "tiny": ("t = Mul(x, c); s = Mul(t, t); m = ReduceSum(s); y = Sqrt(m)", {"c": half(2**-23)}),
}


def test_results_are_those_of_float32_rounded_once(wherry, tmp_path):
    def widened(operand):
        value = operand.value
        return Weight(value.astype("f4")) if value.dtype == np.float16 else operand

    cases, due = [], {}
    for name, (nodes, weights) in CHAINS.items():
        cases.append(Case(name, nodes, {"x": BIG, **weights}, 17))
        wide = {"x": BIG.astype("f4")} | {key: widened(w) for key, w in weights.items()}
        due |= {k: v.astype(np.float16) for k, v in Case(name, nodes, wide, 17).expected().items()}
    assert all(np.isfinite(y).all() and y.any() for y in due.values())
    (batch,) = batches_of(cases, tmp_path)
    assert_outputs_match(wherry.run(batch.model, batch.inputs), due, 1e-3)
    np.savez(tmp_path / "x.npz", **batch.inputs)
    wherry("check", batch.model, "-i", tmp_path / "x.npz")


def test_a_cast_that_is_read_back_still_rounds(wherry, tmp_path):
    graph = """g (float[2,3] x) => (back, turned, same) {
        narrow = Cast<to=10>(x)
        back = Cast<to=1>(narrow)
        moved = Transpose(narrow)
        turned = Cast<to=1>(moved)
        same = Equal(narrow, tenth)
    }"""
    model = write_model(tmp_path / "m.onnx", graph, tenth=np.float16(0.1))
    x = np.float32([[0.1, 1.0001, 7e4], [2049, 1e-9, -3]])
    with np.errstate(over="ignore"):
        y = x.astype(np.float16)
    due = {"back": y.astype("f4"), "turned": y.T.astype("f4"), "same": y == np.float16(0.1)}
    assert_outputs_match(wherry.run(model, {"x": x}), due, 0)
