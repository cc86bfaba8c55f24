"""Operators on both drivers. Every Vulkan kernel passes spirv-val, and runs under validation."""

import shutil
from collections import defaultdict

import numpy as np
import onnx
import onnx.compose
import pytest

from harness import ROOT, tflite_table
from harness.cases import Batch
from harness.models import assert_outputs_match, normal, onnxruntime_outputs, write_model
from harness.tflite import Reference, assert_same

slow = pytest.mark.slow
# What a phone cannot compute exactly, or cannot know when it launches a kernel.
CAUSES = {"needs float64", "its shape depends on data", "reads an empty tensor"}


@pytest.mark.parametrize(
    "kind", ["phone", pytest.param("", marks=slow, id="itself"), pytest.param("card", marks=slow)]
)
def test_schedules(gpu, schedules, kind):
    device = gpu.posing_as(kind)
    module = device.compile(schedules.model)
    schedules.compare(device.run(module, schedules.inputs))
    assert device.on_cpu(module) == {}
    chosen = {kernel["name"]: kernel["schedule"] for kernel in device.kernels(module)}
    assert sum("attention" in text for text in chosen.values()) == 2
    assert any("shared" in text for text in chosen.values()) == ("discrete" in device.target)


@slow
def test_schedules_where_sums_round_toward_zero(gpu, schedules):
    """The errors of a convolution's 288 terms then add up, where otherwise they cancel."""
    actual = gpu.posing_as("unkind").run(schedules.model, schedules.inputs)
    assert_outputs_match(actual, schedules.expected, 288 * 2**-23)


def test_attention_over_the_value_that_a_loop_carries(gpu, tmp_path):
    graph = """g (float[512, 8] x) => (float[512, 8] y) {
        rounds = Constant<value=int64{3}>()
        y = Loop<body = step (int64 i, bool go, float[512, 8] h) => (bool on, float[512, 8] next) {
            on = Identity(go)  t = Transpose(h)  p = MatMul(q, t)  w = Softmax(p)
            next = MatMul(w, v) }>(rounds, , x) }"""
    model = write_model(tmp_path / "loop.onnx", graph, q=normal(512, 8), v=normal(512, 8, seed=1))
    inputs = {"x": normal(512, 8, seed=2)}
    actual = gpu.posing_as("phone").run(model, inputs)
    assert_outputs_match(actual, onnxruntime_outputs(model, inputs))


@slow
def test_the_operator_table(gpu, operator_table):
    phone, layers, causes = gpu.posing_as("unkind"), 0, {}
    for batch in operator_table:
        module = phone.compile(batch.model)
        batch.compare(phone.run(module, batch.inputs))
        layers += len(phone.kernels(module))
        causes |= phone.on_cpu(module)
    print(layers, causes)
    assert set(causes.values()) <= CAUSES
    assert len(causes) < layers / 4


@slow
def test_the_operator_table_with_int64(vulkan, operator_table):
    for batch in operator_table:
        module = vulkan.compile(batch.model)
        batch.compare(vulkan.run(module, batch.inputs))
        assert set(vulkan.on_cpu(module).values()) <= CAUSES


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """tests/operators/cases, as one model for each opset."""
    folder, by_opset = tmp_path_factory.mktemp("cases"), defaultdict(list)
    for path in sorted((ROOT / "tests/operators/cases").glob("*.onnx")):
        by_opset[onnx.load(path).opset_import[0].version].append(path)
    batches = []
    for opset, paths in by_opset.items():
        whole, *rest = (onnx.compose.add_prefix(onnx.load(p), f"{p.stem}/") for p in paths)
        for model in rest:
            whole.graph.MergeFrom(model.graph)
            whole.opset_import.extend(o for o in model.opset_import if o not in whole.opset_import)
        for value in whole.graph.input:
            for dim in value.type.tensor_type.shape.dim:
                if dim.dim_param:
                    dim.dim_param = f"{value.name.split('/')[0]}_{dim.dim_param}"
        onnx.save(whole, folder / f"{opset}.onnx")
        inputs, outputs = (
            {f"{p.stem}/{k}": v for p in paths for k, v in np.load(p.with_suffix(suffix)).items()}
            for suffix in (".inputs.npz", ".outputs.npz")
        )
        batches.append(Batch(folder / f"{opset}.onnx", inputs, outputs))
    return batches


@slow
def test_cases_that_other_compilers_got_wrong(gpu, cases):
    for batch in cases:
        actual = gpu.posing_as("phone").run(batch.model, batch.inputs)
        assert_outputs_match(actual, batch.expected, 1e-5)


@slow
@pytest.mark.parametrize("family", ["products", "pools", "arithmetic"])
def test_quantised_layers_give_literts_bits(vulkan, tmp_path, family):
    model, steps = tflite_table.model_of(tflite_table.CASES[family, "int8"])
    path, phone = model.save(tmp_path / "model.tflite"), vulkan.posing_as("unkind")
    actual = phone.run(path, model.main.feeds, "--round-once")
    assert_same(actual, Reference(path)(model.main.feeds), steps)


def test_a_quantised_network_stays_on_the_gpu(gpu, shared, tmp_path):
    source, phone = shared / "models/real/kws_int8.tflite", gpu.posing_as("phone")
    module = phone.compile(tmp_path / shutil.copy(source, tmp_path))
    inputs, outputs = (
        dict(np.load(source.with_suffix(f".{s}.npz"))) for s in ("inputs", "outputs")
    )
    assert_same(phone.run(module, inputs), outputs, steps=1)
    print(phone.on_cpu(module))
    assert not any(k["macs"] for k in phone.kernels(module) if k["device"] == "cpu")
