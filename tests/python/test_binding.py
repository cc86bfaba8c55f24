"""Scripts for ONNX Runtime beyond `run`, each of which is run on both packages."""

import queue

import numpy as np
import onnx
import onnxruntime
import pytest

import wherry
from harness.models import normal, write_model


@pytest.fixture(scope="module")
def step(tmp_path_factory):
    graph = """g (float[n, 3] x, float[3] state) => (float[n, 3] y, float[3] next) {
        y = Mul (x, state)
        next = Add (state, state)
    }"""
    return str(write_model(tmp_path_factory.mktemp("step") / "step.onnx", graph))


def opening(ort, model):
    ort.set_default_logger_severity(3)
    ort.set_default_logger_verbosity(0)
    ort.disable_telemetry_events()
    ort.preload_dlls(cuda=False, cudnn=False, msvc=False)
    ort.set_default_logger_severity(2)
    options, run_options = ort.SessionOptions(), ort.RunOptions()
    yield options.enable_profiling, options.enable_mem_pattern, options.optimized_model_filepath
    options.execution_order = ort.ExecutionOrder.DEFAULT
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_LAYOUT
    run_options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    yield run_options.get_run_config_entry("memory.enable_memory_arena_shrinkage")
    cpu = "CPUExecutionProvider"
    yield ort.get_device(), cpu in ort.get_available_providers(), cpu in ort.get_all_providers()
    session = ort.InferenceSession(model, sess_options=options, providers=[(cpu, {})])
    session.set_providers([cpu])
    session.disable_fallback()
    yield session.get_providers(), session.get_provider_options()
    yield session.run(None, {"x": normal(2, 3), "state": normal(3)}, run_options=run_options)


def values(ort, model):
    array = normal(2, 3)
    value = ort.OrtValue.ortvalue_from_numpy(array)
    yield value.shape(), value.data_type(), value.element_type(), value.tensor_size_in_bytes()
    yield value.device_name(), value.is_tensor(), value.has_value(), value.is_sparse_tensor()
    yield value.data_ptr() == array.ctypes.data
    value.update_inplace(normal(2, 3, seed=1))
    yield array, value.numpy(), np.asarray(value), np.from_dlpack(value)
    yield ort.OrtValue.ortvalue_from_numpy(array.T.copy()[::2].copy(), "cpu", 0).numpy()
    for element in np.int64, np.bool_, np.float64, onnx.TensorProto.FLOAT16:
        empty = ort.OrtValue.ortvalue_from_shape_and_type([4, 0], element)
        yield empty.shape(), empty.data_type(), empty.element_type()
    session = ort.InferenceSession(model)
    feed = {"x": value, "state": ort.OrtValue.ortvalue_from_numpy(normal(3))}
    yield session.run(["y"], feed)
    yield [output.numpy() for output in session.run_with_ort_values(None, feed)]


def binding(ort, model):
    session, x, state = ort.InferenceSession(model), normal(2, 3), normal(3)
    bound = session.io_binding()
    bound.bind_cpu_input("x", x)
    bound.bind_input("state", "cpu", 0, np.float32, state.shape, state.ctypes.data)
    bound.bind_output("next")
    bound.bind_output("y", "cpu")
    for _ in range(2):
        bound.synchronize_inputs()
        session.run_with_iobinding(bound)
        bound.synchronize_outputs()
        yield bound.copy_outputs_to_cpu(), [value.shape() for value in bound.get_outputs()]
        x += 1
        state *= 3

    bound.clear_binding_inputs()
    bound.clear_binding_outputs()
    y, held = np.zeros((5, 3), np.float32), ort.OrtValue.ortvalue_from_numpy(normal(3))
    bound.bind_cpu_input("x", normal(5, 3))
    bound.bind_output("y", element_type=np.float32, shape=y.shape, buffer_ptr=y.ctypes.data)
    spare = ort.OrtValue.ortvalue_from_shape_and_type([3], np.float32)
    for _ in range(3):
        bound.bind_ortvalue_input("state", held)
        bound.bind_ortvalue_output("next", spare)
        session.run_with_iobinding(bound)
        held, spare = spare, held
        yield y.copy(), held.numpy().copy()


def asynchronous(ort, model):
    options, results = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session, feed = ort.InferenceSession(model, options), {"x": normal(2, 3), "state": normal(3)}
    session.run_async(["y"], feed, lambda *arguments: results.put(arguments), "mine")
    yield results.get(timeout=60)


@pytest.mark.parametrize("script", [opening, values, binding, asynchronous])
def test_a_script_gives_the_same_on_both(script, step):
    np.testing.assert_equal(list(script(wherry, step)), list(script(onnxruntime, step)))


@pytest.mark.parametrize("ort", [wherry, onnxruntime], ids=["wherry", "onnxruntime"])
def test_both_refuse_a_wrong_binding(ort, step):
    session, kind = ort.InferenceSession(step), wherry.Error if ort is wherry else Exception
    bound = session.io_binding()
    bound.bind_cpu_input("x", normal(2, 3))
    bound.bind_cpu_input("state", normal(3))
    with pytest.raises(kind, match="output"):
        session.run_with_iobinding(bound)
    bound.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(normal(4, 3)))
    with pytest.raises(kind, match=r"4, ?3"):
        session.run_with_iobinding(bound)
    with pytest.raises(kind, match="on the device"):
        ort.OrtValue.ortvalue_from_numpy(normal(3), "cuda", 0)


@pytest.mark.parametrize("last", ["Relu (x)", "Unsqueeze (x, axes)"], ids=["general", "variants"])
def test_sizes_have_the_files_names_or_none(tmp_path, last):
    graph = f"""g (float[?, rows, 3] x, int64[1] axes)
            => (float[?, ?, ?] y, float[?, twice, 3] z, float[?, ?, 3] w) {{
        y = Neg (x)
        z = Concat <axis = 1> (x, x)
        w = Concat <axis = 1> (x, z)
        other = {last}
    }}"""
    model = onnx.load(write_model(tmp_path / "m.onnx", graph))
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "p2o.rows 1"
    general = last.startswith("Relu")
    if not general:
        del model.graph.output[0]
        model.graph.output.append(onnx.helper.make_tensor_value_info("other", 1, [None] * 4))
    ours, theirs = (
        [(port.name, port.type, port.shape) for port in each.get_inputs() + each.get_outputs()]
        for ort in (wherry, onnxruntime)
        for each in [ort.InferenceSession(model.SerializeToString())]
    )
    assert ours == theirs
    assert ours[0][2] == [None, "p2o.rows 1", 3]


def test_the_loggers_severity_silences_notes(step, recwarn):
    try:
        for severity, count in (3, 0), (2, 1):
            wherry.set_default_logger_severity(severity)
            wherry.InferenceSession(step, target="x86-64", precision="f16")
            assert len(recwarn) == count
    finally:
        wherry.set_default_logger_severity(2)
