"""TFLite, small arenas and quantising, from Python."""

from functools import partial

import numpy as np
import onnx
import pytest

import wherry
from harness.models import assert_outputs_match, normal, onnxruntime_outputs, write_model
from harness.tflite import Graph, Model, Reference, table
from harness.tflite_state import handle, initialize, stream
from harness.tflite_table import F32, FLOAT, I8, model_of

LAYERS = """
layers (float[1, 4, 32, 32] x) => (float[1, 2, 32, 32] y) {
  first = Conv <pads = [1, 1, 1, 1]> (x, w1)
  second = Conv (first, w2)
  y = Conv (second, w3)
}
"""


@pytest.fixture(scope="module")
def layers(tmp_path_factory):
    weights = {"w1": normal(16, 4, 3, 3), "w2": normal(16, 16, 1, 1), "w3": normal(2, 16, 1, 1)}
    return write_model(tmp_path_factory.mktemp("layers") / "layers.onnx", LAYERS, **weights)


def test_a_tflite_model_keeps_its_scales_and_starts_its_state(tmp_path):
    model, _ = model_of([("conv", partial(stream, dtype=I8), 0)])
    reference, feeds = Reference(model.save(tmp_path / "stream.tflite")), model.main.feeds
    module = wherry.compile(model.encode())
    instance = module.instance()
    for _ in range(3):
        assert_outputs_match(instance.run(feeds), reference(feeds))
    x = module.inputs[0]
    assert (x.scale, x.zero_point) == reference.interpreter.get_input_details()[0]["quantization"]
    with pytest.raises(wherry.InputError, match=r"quantised to int8(?s:.*)numpy\.round\(x / "):
        instance.run(normal(*x.shape))


def test_a_tflite_models_signatures_are_methods_that_share_its_variables(tmp_path):
    model = Model()
    g, setter = model.main, Graph(model)
    initialize(g, "gain", [2, 3], dtype=F32)
    gain = g.op("READ_VARIABLE", [handle(g, "gain")], FLOAT)
    g.output(g.op("MUL", [g.input((2,)), gain], {**FLOAT, "name": "y"}, "Mul"))
    to = setter.parameter(F32, (2,), name="to")
    setter.op("ASSIGN_VARIABLE", [handle(setter, "gain"), to], [])
    model.root.signatureDefs = [
        table("SignatureDef", signature_key=key, subgraph_index=graph.number)
        for key, graph in (("set", setter), ("scale", g))
    ]
    module = wherry.compile(model.save(tmp_path / "m.tflite"), method="*")
    assert module.methods == ("set", "scale")
    scale, x = module.method("scale").instance(), normal(2)
    np.testing.assert_array_equal(scale.run(x)["y"], x * np.float32([2, 3]))
    scale.method("set").run(to=[5, 7])
    np.testing.assert_array_equal(scale.run(x)["y"], x * np.float32([5, 7]))


def test_max_arena_is_met_or_refused(layers):
    inputs = {"x": normal(1, 4, 32, 32)}
    module = wherry.compile(layers, max_arena="48K")
    assert module.info["arena_bytes"] <= 48 << 10 < wherry.compile(layers).info["arena_bytes"]
    assert_outputs_match(module.run(inputs), onnxruntime_outputs(layers, inputs))
    with pytest.raises(wherry.CompileError, match="does not fit in 64 bytes"):
        wherry.compile(layers, max_arena=64)


def test_quantize_takes_arrays_dicts_or_a_folder(layers, tmp_path):
    samples, output = [normal(1, 4, 32, 32, seed=seed) for seed in range(3)], tmp_path / "q.onnx"
    (folder := tmp_path / "samples").mkdir()
    for index, sample in enumerate(samples):
        np.save(folder / f"{index}.npy", sample)
    written = set()
    for calibrate in samples, ({"x": sample} for sample in samples), folder:
        report = wherry.quantize(onnx.load(layers), output, calibrate=calibrate)
        written.add(output.read_bytes())
    assert (len(written), report["samples"], len(report["layers"])) == (1, 3, 3)
    inputs = {"x": samples[0]}
    assert_outputs_match(
        onnxruntime_outputs(output, inputs), onnxruntime_outputs(layers, inputs), tolerance=0.05
    )

    report = wherry.quantize(layers, output, calibrate=folder, keep_float=["first", "y"])
    assert [layer["name"] for layer in report["layers"]] == ["second"]


def test_bad_samples_are_named_and_nothing_is_written(layers, tmp_path):
    good = normal(1, 4, 32, 32)
    for calibrate, cause in [
        ([good, good[0]], r"'sample 1'(?s:.*)\[4, 32, 32\]"),
        ([], "no sample"),
        ({"x": good}, "several inputs, not one"),
        (None, "several inputs"),
    ]:
        with pytest.raises(wherry.Error, match=cause):
            wherry.quantize(layers, tmp_path / "q.onnx", calibrate=calibrate)
    assert not list(tmp_path.iterdir())
