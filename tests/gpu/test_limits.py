"""What is too large for a phone's GPU runs another way, or is refused with the cause."""

from dataclasses import replace

import numpy as np
import pytest

from harness.gpus import through_double
from harness.models import assert_outputs_match, normal, onnxruntime_outputs, write_model

BINDING = 128 << 20
FAR_APART = "its tensors are further apart than a binding reaches"


def test_a_tensor_of_too_many_groups_runs(gpu, tmp_path):
    """The conformance suite watches such a launch being split."""
    count = 65536 * 64 + 3
    graph = f"g (float[{count}] x) => (float[{count}] y) {{ y = Neg(x) }}"
    phone, x = gpu.posing_as("phone"), normal(count)
    module = phone.compile(write_model(tmp_path / "neg.onnx", graph))
    assert phone.on_cpu(module) == {}
    assert np.array_equal(phone.run(module, {"x": x})["y"], -x)


def outer_product(folder, rows):
    """The largest of a product that has `rows` of 32 KiB."""
    graph = f"""g (float[{rows}, 1] a, float[1, 8192] b) => (float[1, 8192] y) {{
        big = MatMul(a, b)  y = ReduceMax<axes=[0]>(big) }}"""
    inputs = {"a": normal(BINDING // 32768 + 1, 1), "b": normal(1, 8192)}
    return write_model(folder / "outer.onnx", graph), inputs


def test_a_fixed_tensor_larger_than_a_binding_moves_to_the_cpu(vulkan, tmp_path):
    model, inputs = outer_product(tmp_path, BINDING // 32768 + 1)
    phone = vulkan.posing_as("phone")
    module = phone.compile(model)
    assert set(phone.on_cpu(module).values()) == {"a tensor is larger than a binding"}
    assert_outputs_match(phone.run(module, inputs), onnxruntime_outputs(model, inputs))


def test_a_layer_with_more_of_the_callers_tensors_than_bindings(gpu, tmp_path):
    graph = """g (float[n,8] a, float[8] b, float[n,1] c, float[8,n] d, bool[n,8] e)
            => (float[n,8] y) {
        t = Transpose(d)  p = Mul(a, b)  s = Sub(c, t)  y = Where(e, p, s) }"""
    inputs = {"a": normal(5, 8), "b": normal(8), "c": normal(5, 1), "d": normal(8, 5, seed=1)}
    inputs["e"] = normal(5, 8, seed=2) > 0
    model, phone = write_model(tmp_path / "many.onnx", graph), gpu.posing_as("phone")
    module = phone.compile(model)
    assert phone.on_cpu(module) == {}
    assert_outputs_match(phone.run(module, inputs), onnxruntime_outputs(model, inputs))


def test_tensors_too_far_apart_to_share_a_binding(gpu, tmp_path):
    """Five operands of 64 MiB need five bindings, and Vulkan guarantees four."""
    graph = """g (float[4096, 1] x) => (float[1, 4096] y) {
        a = MatMul(x, t)  b = MatMul(x, u)  c = MatMul(x, v)  d = MatMul(x, w)
        ra = ReduceMax<axes=[0]>(a)  rb = ReduceMax<axes=[0]>(b)  rc = ReduceMax<axes=[0]>(c)
        rd = ReduceMax<axes=[0]>(d)  far = Sum(a, b, c, d)  r = ReduceMax<axes=[0]>(far)
        y = Sum(r, ra, rb, rc, rd) }"""
    weights = {name: normal(1, 4096, seed=ord(name)) for name in "tuvw"}
    model, inputs = write_model(tmp_path / "far.onnx", graph, **weights), {"x": normal(4096, 1)}
    unkind = gpu.posing_as("unkind")
    module = unkind.compile(model)
    assert_outputs_match(unkind.run(module, inputs), onnxruntime_outputs(model, inputs))
    assert list(unkind.on_cpu(module).values()) == [FAR_APART] * (gpu.api == "vulkan")


@pytest.mark.parametrize(("flags", "tolerance"), [([], 1e-4), (["--precision", "f16"], 5e-3)])
def test_attention_that_no_binding_reaches_runs_on_the_cpu(vulkan, tmp_path, flags, tolerance):
    graph = """g (float[2, 32, 16] x, float[32] m) => (float[2, 32, 16] y) {
        q = Neg(x)  k = Abs(x)  v = Tanh(x)  t = Transpose<perm=[0,2,1]>(k)  p = MatMul(q, t)
        s = Add(p, m)  w = Softmax<axis=-1>(s)  y = MatMul(w, v) }"""
    model = write_model(tmp_path / "attention.onnx", graph)
    inputs = {"x": normal(2, 32, 16) / 2, "m": normal(32)}
    narrow = replace(vulkan, target="vulkan+range:4366")
    module = narrow.compile(model, *flags)
    assert FAR_APART in narrow.on_cpu(module).values()
    assert_outputs_match(narrow.run(module, inputs), onnxruntime_outputs(model, inputs), tolerance)


def test_a_buffer_keeps_to_what_the_device_allows(wherry, gpu, tmp_path):
    model, unkind = outer_product(tmp_path, "n")[0], gpu.posing_as("unkind")
    np.savez(tmp_path / "inputs.npz", a=normal(32769, 1), b=normal(1, 8192))
    error = wherry.error(
        "run", unkind.compile(model), "-i", tmp_path / "inputs.npz", env=unkind.env
    )
    assert "bytes in one buffer" in error and f"allows {1 << 30}\n" in error


def test_a_symbolic_tensor_larger_than_a_binding_is_refused(wherry, gpu, tmp_path):
    model, inputs = outer_product(tmp_path, "n")
    phone = gpu.posing_as("phone")
    np.savez(tmp_path / "inputs.npz", **inputs)
    error = wherry.error("run", phone.compile(model), "-i", tmp_path / "inputs.npz", env=phone.env)
    assert ("node 'big' needs" if gpu.api == "vulkan" else "bytes in one buffer") in error
    assert f"allows {BINDING}\nhint: use smaller inputs" in error


def test_a_sum_too_long_for_one_invocation(wherry, vulkan, tmp_path):
    """lavapipe would cut the loop short, and a phone's watchdog would end it."""

    def product_of(rows):
        graph = f"g (float[{rows}, n] a, float[n, 1] b) => (y) {{ y = MatMul(a, b) }}"
        inputs = {"a": np.ones((rows, 70001), np.float32), "b": np.ones((70001, 1), np.float32)}
        return write_model(tmp_path / "dot.onnx", graph), inputs

    assert vulkan.run(*product_of(1)) == {"y": 70001}
    model, inputs = product_of(20)
    np.savez(tmp_path / "inputs.npz", **inputs)
    error = wherry("run", vulkan.compile(model), "-i", tmp_path / "inputs.npz", status=1).stderr
    assert "node 'y' would keep one invocation of the GPU busy for too long" in error
    assert (vulkan.run(model, inputs, "--dim", "n=70001")["y"] == 70001).all()


def test_a_module_that_needs_more_than_the_device_has_is_refused(wherry, gpu, tmp_path):
    graph = "g (int64[3] x) => (int64[3] y) { y = Mul(x, x) }"
    module = gpu.posing_as("card").compile(write_model(tmp_path / "square.onnx", graph))
    error = wherry.error("bench", module, env=through_double("phone"))
    assert "needs 64 bits in an integer" in error
    assert f"gpu={gpu.api}+group:128+shared:16384" in error


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("host,gpu=metal", "no GPU API named 'metal'"),
        ("host,gpu=vulkan+fast", "no property 'fast'"),
        ("host,gpu=vulkan+buffers:3", "from 4 to 8"),
        ("host,gpu=vulkan+mali+adreno", "both mali and adreno"),
        ("host,gpu=vulkan+subgroup:24", "power of two"),
        ("cortex-m4,gpu=vulkan", "GPU"),
    ],
)
def test_a_senseless_target_is_refused(wherry, tmp_path, target, words):
    model = write_model(tmp_path / "neg.onnx", "g (float[3] x) => (float[3] y) { y = Neg(x) }")
    result = wherry("compile", model, "-t", target, "-o", tmp_path / "neg.so", status=None)
    assert result.returncode in (1, 2)
    assert words in result.stderr
