"""Both drivers pass one conformance suite, conformance.cpp."""

import subprocess

import numpy as np
import pytest

from harness import BUILD
from harness.models import assert_outputs_match, normal, onnxruntime_outputs, write_model

TURN = 2 * np.roll(np.eye(8, dtype=np.float32), 1, axis=1)
GRAPHS = {
    "turns": """g (float[n, 8] x) => (float[n, 8] turn5) {
        turn1 = MatMul(x, w)  turn2 = MatMul(turn1, w)  turn3 = MatMul(turn2, w)
        turn4 = MatMul(turn3, w)  turn5 = MatMul(turn4, w) }""",
    "mixed": """g (float[n, 8] x) => (float[n, 8] y) {
        a = MatMul(x, w)  t = Transpose(a)  b = Cast<to=11>(t)  half = Constant<value=double{0.5}>()
        zero = Sub(b, b)  root = Sqrt(zero)  c = Sum(b, half, root)
        d = Cast<to=1>(c)  u = Transpose(d)  y = MatMul(u, w) }""",
    "twice": "g (float[n] x) => (float[n] y) { y = Add(x, x) }",
    "pick": "g (float[n] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }",
    "pair": """g (float[n] x, int64[1] i) => (float[1] y, float[n] z) {
        y = Gather(x, i)  z = Add(x, x) }""",
    "woven": """g (float[3] x) => (float[9] y) {
        a = Add(x, x)  c = Add(a, x)  wide = Cast<to=11>(x)  half = Constant<value=double{0.5}>()
        zero = Sub(wide, wide)  root = Sqrt(zero)  more = Sum(wide, half, root)
        b = Cast<to=1>(more)  all = Concat<axis=0>(a, b, c)  y = Add(all, all) }""",
    "total": """g (float[2] x, float[2] before) => (float[2] y, float[2] after) {
        y = Add(before, x)  after = Add(x, before) }""",
}
GRAPHS["both"] = GRAPHS["turns"]
FLAGS = {"both": ["-t", "host"], "total": ["-t", "host", "--state", "after=before"]}


@pytest.fixture(scope="module")
def conforms(wherry, gpu, tmp_path_factory):
    folder = tmp_path_factory.mktemp(gpu.api)
    for name, graph in GRAPHS.items():
        model = write_model(folder / f"{name}.onnx", graph, w=TURN)
        module, target = folder / f"{name}.so", f"host,gpu={gpu.api}"
        wherry("compile", model, "-t", target, *FLAGS.get(name, []), "-o", module)
        assert name in FLAGS or len(gpu.on_cpu(module)) == (name in {"mixed", "woven"})

    def run(pattern):
        result = subprocess.run(
            [BUILD / "tests/gpu/gpu_conformance", f"--gtest_filter={pattern}", "--gtest_brief=1"],
            env=wherry.env | {"GPU_API": gpu.api, "GPU_MODULES": str(folder)},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        assert " 0 tests from " not in result.stdout

    return run


def test_the_driver_conforms(conforms):
    conforms("-*LeaksNothing*")


@pytest.mark.slow
def test_no_failure_leaks(conforms):
    conforms("*LeaksNothing*-*unkind")


def test_the_cpus_scratch_memory_is_not_evicted_over_a_launchs(vulkan, tmp_path):
    """The layer on the CPU has no tensor in the arena, which the sums on either side use."""
    graph = """g (float[2, 40000] x, double[24, 24] a, double[24, 24] b) => (s, p, t) {
        s = ReduceMin<axes=[1]>(x)  p = MatMul(a, b)  t = ReduceMax<axes=[1]>(x) }"""
    model, phone = write_model(tmp_path / "m.onnx", graph), vulkan.posing_as("unkind")
    module = phone.compile(model)
    kernels = phone.kernels(module)
    assert [kernel["device"] for kernel in kernels] == ["vulkan", "cpu", "vulkan"]
    assert "slices" in kernels[-1]["schedule"]
    inputs = {"x": normal(2, 40000)} | {name: normal(24, 24).astype("f8") for name in "ab"}
    actual = phone.wherry.run(module, inputs, "--batch-length", "1", env=phone.env)
    assert_outputs_match(actual, onnxruntime_outputs(model, inputs))
