"""Weight-only quantisation gives the floats that NumPy does, and the weights stay packed."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from harness.cases import Batch, Case, Weight, model_of
from harness.models import assert_outputs_match, normal, onnxruntime_outputs
from harness.quantized import OPSET
from harness.random_blocks import packed

INT4, UINT4, UINT2 = map(
    helper.tensor_dtype_to_np_dtype, (TensorProto.INT4, TensorProto.UINT4, TensorProto.UINT2)
)
RANGES = {INT4: (-8, 8), UINT4: (0, 16), UINT2: (0, 4), np.int8: (-128, 128), np.uint8: (0, 256)}


def codes(shape, low, high, seed=0):
    return np.random.default_rng([seed, *shape]).integers(low, high, shape)


def scales(shape):
    return np.random.default_rng(shape).uniform(-0.02, 0.05, shape).astype(np.float32)


def nbits(rows, depth, columns, bits=4, block=32, zeros=None, shuffled=False, dtype=np.float32):
    """A case of MatMulNBits, and what it must give."""
    blocks = -(-depth // block)
    x, bias = (normal(*rows, depth) + 1).astype(dtype), normal(columns).astype(dtype)
    w, s = codes((columns, blocks * block), 0, 2**bits), scales((columns, blocks)).astype(dtype)
    z = codes(s.shape, 0, 2**bits) if zeros else np.full(s.shape, 2 ** (bits - 1))
    z = z + 0.25 * (zeros == "float")
    groups = np.arange(depth, dtype=np.int32) // block
    groups = np.random.default_rng(0).permutation(groups) if shuffled else groups
    operands = {
        "w": packed(w.reshape(columns, blocks, block), bits),
        "s": s,
        "z": {None: None, "float": z.astype(dtype), "packed": packed(z.astype(int), bits)}[zeros],
        "g": groups if shuffled else None,
        "b": bias,
    }
    names = ", ".join('""' if value is None else key for key, value in operands.items())
    attributes = f"K={depth}, N={columns}, bits={bits}, block_size={block}, accuracy_level=1"
    case = Case(
        f"nbits_{rows}_{depth}_{columns}_{bits}_{block}_{zeros}_{shuffled}",
        f"y = com.microsoft.MatMulNBits<{attributes}>(x, {names})",
        {"x": x} | {key: Weight(value) for key, value in operands.items() if value is not None},
        OPSET,
    )
    return case, (x @ ((w[:, :depth] - z[:, groups]) * s[:, groups]).T + bias).astype(dtype)


def dequantized(shape, dtype, axis, block):
    """The text and the operands of a DequantizeLinear that gives `w`, and its floats."""
    sizes = (
        [*shape[:axis], -(-shape[axis] // block), *shape[axis + 1 :]] if block else [shape[axis]]
    )
    q, z, s = codes(shape, *RANGES[dtype]), codes(sizes, *RANGES[dtype], seed=1), scales(sizes)

    def spread(parameter):
        if block:
            return parameter.take(np.arange(shape[axis]) // block, axis)
        return np.expand_dims(parameter, 1 - axis)

    text = f"w = DequantizeLinear<axis={axis}, block_size={block}>(q, s, z)"
    operands = {"q": Weight(q.astype(dtype)), "s": Weight(s), "z": Weight(z.astype(dtype))}
    return text, operands, (q - spread(z)) * spread(s)


def product(rows, depth, columns, dtype, block=0, gemm=False):
    shape, axis = ((columns, depth), int(block > 0)) if gemm else ((depth, columns), int(not block))
    text, operands, w = dequantized(shape, dtype, axis, block)
    x = normal(*rows, depth) + np.float32(1)
    name = f"product_{rows}_{depth}_{np.dtype(dtype).name}_{block}_{gemm}"
    text += "; p = Gemm<transB=1>(x, w)" if gemm else "; p = MatMul(x, w)"
    due = np.maximum(x @ (w.T if gemm else w), 0).astype(np.float32)
    return Case(name, text + "; y = Relu(p)", operands | {"x": x}, OPSET), due


def embedding(rows, width, dtype, block=0):
    text, operands, w = dequantized((rows, width), dtype, int(block > 0), block)
    words = np.array([[3, 0, rows - 1], [-2, 7, 3]])
    name = f"embedding_{width}_{np.dtype(dtype).name}_{block}"
    case = Case(name, text + "; y = Gather(w, words)", operands | {"words": words}, OPSET)
    return case, w[words].astype(np.float32)


def batch_of(pairs, path):
    model = model_of([case for case, _ in pairs])
    model.ir_version = 10
    onnx.save(model, path)
    inputs = {name: value for case, _ in pairs for name, value in case.inputs().items()}
    return Batch(path, inputs, {f"{case.name}/y": due for case, due in pairs})


def matmul_nbits():
    yield nbits([1], 256, 100)
    yield nbits([2, 1], 100, 19, block=16, zeros="packed")
    yield nbits([2, 9], 320, 37, block=128, zeros="packed")
    yield nbits([1], 300, 21, block=256, zeros="float")
    yield nbits([1], 96, 21, bits=8, block=64, zeros="packed")
    yield nbits([7], 96, 5, bits=2, zeros="packed")
    yield nbits([], 64, 5, shuffled=True)
    yield nbits([3], 64, 33, dtype=np.float16)


def dequantize_linear():
    yield product([1], 2051, 21, np.int8)
    yield product([2, 5], 37, 70, np.uint8)
    yield product([3], 37, 21, np.int8, gemm=True)
    yield product([1], 96, 21, INT4, block=32)
    yield product([6], 100, 21, UINT4, block=32, gemm=True)
    yield product([1], 45, 21, UINT2, block=7)
    yield embedding(50, 37, np.int8)
    yield embedding(50, 37, INT4, block=16)
    yield embedding(50, 64, UINT4, block=32)


@pytest.mark.parametrize("family", [matmul_nbits, dequantize_linear])
def test_results(wherry, tmp_path, family):
    batch_of(list(family()), tmp_path / "model.onnx").check(wherry)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["x86-64-v3", "aarch64-linux", "riscv64-linux-rvv", "cortex-m4"])
def test_results_on_other_targets(wherry, tmp_path, target):
    batch = batch_of([*matmul_nbits(), *dequantize_linear()], tmp_path / "model.onnx")
    batch.check(wherry, "-t", target, "--on", "qemu")


def test_onnx_runtime_reads_the_packing_as_these_tests_do(tmp_path):
    batch = batch_of(list(matmul_nbits())[:5], tmp_path / "model.onnx")
    assert_outputs_match(onnxruntime_outputs(batch.model, batch.inputs), batch.expected)


def test_one_module_serves_few_rows_and_many(wherry, tmp_path):
    case, _ = nbits([1], 80, 45, zeros="packed")
    model = model_of([case])
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    onnx.save(model, tmp_path / "model.onnx")
    wherry("compile", tmp_path / "model.onnx", "-o", tmp_path / "model.so")
    for rows in 1, 3, 4, 301:
        given, due = nbits([rows], 80, 45, zeros="packed")
        actual = wherry.run(tmp_path / "model.so", {f"{case.name}/x": given.operands["x"]})
        assert_outputs_match(actual, {f"{case.name}/y": due}, 2e-5)


@pytest.mark.parametrize(
    ("make", "bits"),
    [
        (lambda: nbits([1], 256, 128, block=128, zeros="packed"), 4),
        (lambda: product([9], 256, 128, np.int8), 8),
        (lambda: product([1], 250, 128, INT4, block=128, gemm=True), 4),
        (lambda: embedding(128, 250, UINT4, block=128), 4),
    ],
)
def test_weights_stay_packed(wherry, tmp_path, make, bits):
    batch = batch_of([make()], tmp_path / "model.onnx")
    wherry("compile", batch.model, "-o", tmp_path / "model.so")
    assert (
        wherry.json("inspect", tmp_path / "model.so")["weight_bytes"] < 1.2 * 256 * 128 * bits / 8
    )


def test_gather_block_quantized(wherry, tmp_path):
    def gather(name, table, zeros, bits=4):
        operands = {"t": table, "s": scales((40, 3))} | ({} if zeros is None else {"z": zeros})
        text = f"y = com.microsoft.GatherBlockQuantized<block_size=16, bits={bits}>(t, i, s"
        operands = {key: Weight(value) for key, value in operands.items()}
        words = {"i": np.array([[39, 0], [5, 5]])}
        return Case(name, text + (")" if zeros is None else ", z)"), operands | words, OPSET), None

    table, zeros = codes((40, 48), 0, 16), codes((40, 3), 0, 16)
    cases = [
        gather("int4", (table - 8).astype(INT4), None),
        gather("uint4", table.astype(UINT4), zeros.astype(UINT4)),
        gather("uint4_centred", table.astype(UINT4), None),
        gather("packed", packed(table, 4), packed(zeros, 4)),
        gather("packed_centred", packed(table, 4), None),
        gather("bytes", (table * 17).astype(np.uint8), None, bits=8),
    ]
    batch = batch_of(cases, tmp_path / "model.onnx")
    batch.expected = onnxruntime_outputs(batch.model, batch.inputs)
    batch.check(wherry)


def test_bad_nodes_are_refused(wherry, tmp_path):
    def refusal(case):
        model = batch_of([(case, None)], tmp_path / "model.onnx").model
        return wherry.error("compile", model, "-o", tmp_path / "model.so")

    case, _ = nbits([1], 64, 8)
    case.operands["w"] = Weight(np.zeros((8, 31), np.uint8))
    assert "holds 8 rows of 64 numbers of 4 bits" in refusal(case)
    case.nodes = case.nodes.replace("bits=4", "bits=3")
    assert "bits=3 is not supported" in refusal(case)
    case, _ = nbits([1], 64, 8, shuffled=True)
    case.operands["g"] = Weight(np.zeros(64, np.int32))
    assert "must have 32 rows each" in refusal(case)
    # As bytes, it would saturate at the wrong limits.
    operands = {"x": normal(4), "s": Weight(np.float32(0.1)), "z": Weight(np.zeros((), INT4))}
    assert "INT4, is not supported" in refusal(Case("q", "y = QuantizeLinear(x, s, z)", operands))
