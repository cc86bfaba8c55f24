"""Custom operators that are Python functions, and what `inspect` says of a model that has one."""

import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import wherry
from harness import tflite
from harness.models import assert_outputs_match, normal, write_model


def scaled(x, other, gain, note):
    assert note == "é"
    return x * other * gain


def due(x):
    return {"y": -(np.tanh(x) * x * 2.5)}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    graph = """g (float[n, 3] x) => (float[n, 3] y) {
        bent = Tanh (x)
        odd = my.Scaled <gain = 2.5, note = "é"> (bent, x)
        y = Neg (odd)
    }"""
    return write_model(tmp_path_factory.mktemp("functions") / "m.onnx", graph)


def test_a_function_serves_a_module_a_session_and_their_copies(model):
    module = wherry.compile(model, custom={"Scaled": scaled})
    session = wherry.InferenceSession(model, custom={"Scaled": scaled})
    loaded = wherry.load(bytes(module), functions={"my_scaled": scaled})
    for x in normal(2, 3), normal(0, 3), normal(7, 3):
        for each in module, loaded, pickle.loads(pickle.dumps(module)):
            assert_outputs_match(each.run(x), due(x))
        assert_outputs_match({"y": session.run(None, {"x": x})[0]}, due(x))
    with ThreadPoolExecutor(4) as pool:
        inputs = [normal(count, 3) for count in range(1, 20)]
        for x, outputs in zip(inputs, pool.map(module.run, inputs), strict=True):
            assert_outputs_match(outputs, due(x))
    with pytest.raises(wherry.UsageError, match="'my_scaled', which it was not given"):
        wherry.load(bytes(module)).run(x)


@pytest.mark.parametrize(
    ("fault", "raised", "cause"),
    [
        (lambda x: 1 / 0, ZeroDivisionError, "division"),
        (lambda x: (_ for _ in ()).throw(KeyboardInterrupt("stop")), KeyboardInterrupt, "stop"),
        (lambda x: x[:1], wherry.InputError, r"has the shape \[1, 3\]"),
        (lambda x: (x, x), wherry.InputError, "gave 2 results"),
        (lambda x: None, wherry.InputError, "not NoneType"),
        (lambda x: x.astype(int), wherry.InputError, "must be float32"),
    ],
)
def test_an_exception_reaches_the_caller_and_spares_the_instance(model, fault, raised, cause):
    faults, x = [fault], normal(2, 3)

    def function(*inputs, **attributes):
        return faults.pop()(inputs[0]) if faults else scaled(*inputs, **attributes)

    instance = wherry.compile(model, custom={"Scaled": function}).instance()
    with pytest.raises(raised, match=cause):
        instance.run(x)
    assert_outputs_match(instance.run(x), due(x))


def test_a_function_may_keep_its_arguments_and_refer_to_its_instance(model):
    class Owner:
        def function(self, x, other, **attributes):
            kept.append(other)
            return scaled(x, other, **attributes)

    owner, kept = Owner(), []
    owner.instance = wherry.compile(model, custom={"Scaled": owner.function}).instance()
    owner.instance.run(normal(2, 3))
    owner.instance.run(normal(2, 3, seed=1))
    gone = weakref.ref(owner)
    del owner
    gc.collect()
    assert gone() is None
    np.testing.assert_array_equal(kept, [normal(2, 3), normal(2, 3, seed=1)])


def test_each_operator_has_its_own_function_and_any_outputs(tmp_path):
    graph = """g (float[n, 3] x) => (float[n] top, int32[n] where) {
        twice = my.Twice (x)
        top, where = my.Best (twice)
    }"""
    functions = {"Twice": lambda x: 2 * x, "Best": lambda x: (x.max(1), np.int32(x.argmax(1)))}
    module, x = (
        wherry.compile(write_model(tmp_path / "m.onnx", graph), custom=functions),
        normal(4, 3),
    )
    assert_outputs_match(module.run(x), {"top": 2 * x.max(1), "where": np.int32(x.argmax(1))})


def test_a_function_gets_a_tflite_operators_options(tmp_path):
    model, x = tflite.Model(), normal(4, 3)
    like = {"dtype": "float32", "shape": (2, 3), "name": "y"}
    model.main.output(model.main.op("Rows", [model.main.given(x)], like, custom=b"\x03\x00"))
    custom = {"Rows": lambda x, options: x[list(options)]}
    module = wherry.compile(model.save(tmp_path / "m.tflite"), custom=custom)
    assert_outputs_match(module.run(x), {"y": x[[3, 0]]})


def test_inspect_describes_a_model_that_is_refused(command, model):
    with pytest.warns(RuntimeWarning, match="Scaled"):
        found = wherry.inspect(model)
    assert found == command.json("inspect", model, status=1)
    assert [op["name"] for op in found["operators"] if not op["supported"]] == ["Scaled"]
    with pytest.warns(RuntimeWarning):
        assert wherry.inspect(onnx.load(model))["error"].startswith("'<ModelProto>'")
    after = wherry.inspect(model, inputs="odd", shape={"odd": ("max_rows", None, 3)})
    assert after["outputs"][0]["shape"] == ["max_rows", "odd_1", 3]
