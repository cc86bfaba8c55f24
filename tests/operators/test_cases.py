"""Small models of the kinds that compilers have got wrong, Wherry among them.

Each expected value is one on which two of three agree: the specification, ONNX Runtime and
onnx.reference. Where they differ in the last bit of a coordinate, or on an operator of its own
domain, it is ONNX Runtime's.
"""

from pathlib import Path

import pytest

from harness.models import assert_outputs_match, stored_case

MODELS = sorted(Path(__file__).with_name("cases").glob("*.onnx"))
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: model.stem)


@each_model
def test_case(wherry, model):
    inputs, expected = stored_case(model)
    assert_outputs_match(wherry.run(model, inputs), expected, 1e-5)


OF_ANY_SIZE = """dynamic_quantized_lstm noise_scaled_to_zero qdq_free_depth
    quantized_fused_attention resize_free_size sequence_loop_free_length sklearn_tree_ensemble
    squeeze_one_detection"""


@pytest.mark.parametrize("name", OF_ANY_SIZE.split())
def test_one_module_for_any_size(wherry, tmp_path, name):
    model = MODELS[0].with_stem(name)
    inputs, expected = stored_case(model)
    wherry("compile", model, "-o", tmp_path / "m.so")
    assert_outputs_match(wherry.run(tmp_path / "m.so", inputs), expected, 1e-5)


@pytest.mark.slow
@each_model
@pytest.mark.parametrize("api", ["vulkan", "opencl"])
def test_case_on_a_gpu(wherry, model, api):
    (machine,) = wherry.json("devices")
    if api not in {device["api"] for device in machine["gpu_devices"]}:
        pytest.skip(f"needs a driver for {api}")
    inputs, expected = stored_case(model)
    assert_outputs_match(wherry.run(model, inputs, "-t", api), expected, 1e-5)
