"""The doors from ONNX Runtime and from ONNX's own test runner."""

import unittest
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

import wherry
import wherry.backend
from harness.models import assert_outputs_match, normal, write_model


def ordinary_script(ort, model, feed):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    signature = [(v.name, v.type, v.shape) for v in session.get_inputs() + session.get_outputs()]
    names = [output.name for output in session.get_outputs()]
    outputs = dict(zip(names, session.run(None, feed), strict=True))
    (outputs["last"],) = session.run(names[-1:], feed)
    meta = session.get_modelmeta()
    return (signature, meta.graph_name, meta.custom_metadata_map, session.get_providers()), outputs


def assert_same_as_onnxruntime(model, feed):
    (ours, actual), (theirs, due) = (ordinary_script(m, model, feed) for m in (wherry, onnxruntime))
    assert ours == theirs
    assert_outputs_match(actual, due)


def test_a_script_for_onnxruntime_gives_the_same(rows):
    model = onnx.load(rows.model)
    helper.set_model_props(model, {"names": "cat,dog"})
    assert_same_as_onnxruntime(model.SerializeToString(), rows.inputs())


def test_a_model_is_compiled_again_for_each_value_that_it_needs(tmp_path):
    graph = """g (float[n, 3] x, int64[1] axes) => (float[m] y) {
      y = ReduceSum <keepdims = 0> (x, axes)
    }"""
    model = write_model(tmp_path / "m.onnx", graph)
    assert_same_as_onnxruntime(str(model), {"x": normal(2, 3), "axes": np.array([0])})
    session = wherry.InferenceSession(model)
    for count, axis in (2, 0), (2, 1), (5, 1), (2, 0):
        (y,) = session.run(None, {"x": normal(count, 3), "axes": np.array([axis])})
        assert_outputs_match({"y": y}, {"y": normal(count, 3).sum(axis)})
    with pytest.raises(wherry.InputError, match="'axes'"):
        session.run(None, {"x": normal(2, 3)})


def test_a_model_is_compiled_again_for_each_shape_that_it_needs(tmp_path):
    graph = "g (float[n, 3] x) => (float[] y) { y = Squeeze (x) }"
    session = wherry.InferenceSession(write_model(tmp_path / "m.onnx", graph))
    for x in normal(1, 3), normal(2, 3):
        assert session.run(["y"], {"x": x})[0].tolist() == x.squeeze().tolist()


def test_a_session_refuses_early_what_no_input_could_mend(rows, tmp_path):
    model = write_model(tmp_path / "m.onnx", "g (float[n] x) => (float[n] y) { y = Odd (x) }")
    with pytest.raises(wherry.CompileError, match="Odd"):
        wherry.InferenceSession(model)
    options = wherry.SessionOptions()
    options.add_free_dimension_override_by_name("n", 4)
    options.add_free_dimension_override_by_name("of_another_model", 9)
    session = wherry.InferenceSession(rows.model, options)
    assert session.get_inputs()[0].shape == [4, 24]
    with pytest.raises(wherry.InputError, match="no output called 'z'"):
        session.run(["z"], rows.inputs(4))


def test_the_backend_runs_a_model_and_a_node(rows):
    inputs = rows.inputs()
    outputs = wherry.backend.run_model(onnx.load(rows.model), list(inputs.values()))
    assert_outputs_match({"y": outputs["y"], "best": outputs[1]}, rows.expected(inputs))
    node = helper.make_node("Clip", ["x", "", "top"], ["y"])
    (y,) = wherry.backend.run_node(node, [np.float32([1, 5]), np.float32(2)])
    assert y.tolist() == [1, 2]
    assert not wherry.backend.supports_device("CUDA")


@pytest.mark.slow
def test_onnxs_own_runner_drives_the_backend():
    import onnx.backend.test

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        runner = onnx.backend.test.BackendTest(wherry.backend, __name__)
    families = "conv|gemm|lstm|if|nonzero|reduce_sum|reshape|topk|Conv2d|Linear|operator_add"
    runner.include(rf"^test_({families})(_(?!.*(expanded|seq_cpu|opt_cpu)).*)?_cpu$")
    runner.exclude("test_if_(seq|opt)")
    result = unittest.TestResult()
    runner.test_suite.run(result)
    assert [f"{test}\n{trace}" for test, trace in result.errors + result.failures] == []
    assert result.testsRun - len(result.skipped) > 60
