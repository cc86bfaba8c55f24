"""Models with random operators, through the plain calls."""

import numpy as np
import pytest

import wherry
from harness.models import write_model

X = np.zeros(9, np.float32)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    graph = "g (float[n] x) => (float[] y) { z = RandomNormalLike(x)\n y = Add(x, z) }"
    return write_model(tmp_path_factory.mktemp("noise") / "m.onnx", graph)


def test_every_run_and_every_instance_draws_anew(model):
    module, session = wherry.compile(model), wherry.InferenceSession(model)
    assert [tensor.name for tensor in session.get_inputs() + session.get_outputs()] == ["x", "y"]
    runs = [module.run(X), module.run(x=X), module.instance().run(X), module.instance().run(X)]
    assert all(list(outputs) == ["y"] for outputs in runs)
    drawn = [outputs["y"] for outputs in runs] + session.run(None, {"x": X})
    assert len({y.tobytes() for y in drawn}) == len(drawn) == 5


def test_a_seed_repeats_the_runs_after_it(model):
    instance = wherry.compile(model).instance()
    instance.seed(7)
    due = [instance.run(X)["y"] for _ in range(2)]
    wherry.set_seed(7)
    try:
        session = wherry.InferenceSession(model)
        np.testing.assert_array_equal([session.run(None, {"x": X})[0] for _ in range(2)], due)
    finally:
        wherry.set_seed(None)
    assert (due[0] != due[1]).all()


def test_a_device_draws_anew(model):
    with wherry.connect() as device:
        loaded = device.load(model)
        assert (loaded.run(X)["y"] != loaded.run(X)["y"]).all()
