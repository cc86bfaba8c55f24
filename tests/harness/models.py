"""Small ONNX models for tests, and ONNX Runtime's answers to hold ours against."""

import os

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper


def write_model(path, graph, opset=17, **weights):
    """Writes a graph in ONNX's text syntax. A node takes the name of its first output."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]>\n{graph}')
    for node in model.graph.node:
        node.name = node.name or node.output[0]
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    onnx.save(model, path)
    return path


def stored_case(model):
    """The inputs and the expected outputs that lie beside a model."""
    return (dict(np.load(model.with_suffix(f".{s}.npz"))) for s in ("inputs", "outputs"))


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, dtype=np.float32)


def onnxruntime_runner(model, exact_sums=True):
    """A function from inputs by name to outputs by name."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    # Or its sums of bytes saturate on an x86 CPU without VNNI.
    options.add_session_config_entry("session.x64quantprecision", str(int(exact_sums)))
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


def onnxruntime_outputs(model, inputs):
    return onnxruntime_runner(model)(inputs)


def assert_outputs_match(actual, expected, tolerance=1e-4):
    """Floats within `tolerance` of each output's largest finite magnitude; all else exactly."""
    assert sorted(actual) == sorted(expected)
    for name, due in expected.items():
        got = actual[name]
        assert (got.dtype, got.shape) == (due.dtype, due.shape), name
        if due.dtype.kind == "f":
            largest = float(np.abs(due[np.isfinite(due)]).max(initial=0))
            np.testing.assert_allclose(got, due, rtol=0, atol=tolerance * largest, err_msg=name)
        else:
            np.testing.assert_array_equal(got, due, err_msg=name)
