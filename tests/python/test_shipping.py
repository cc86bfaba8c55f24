"""State, variants and cameras, from Python."""

import os

import numpy as np
import pytest

import wherry
from harness.decoder import STATE, Reference, write_methods
from harness.models import assert_outputs_match, normal, onnxruntime_runner, write_model


@pytest.fixture
def summing(tmp_path):
    graph = "g (float[n] s, float[n] x) => (float[n] total) { total = Add(s, x) }"
    return write_model(tmp_path / "m.onnx", graph)


def test_an_instance_and_a_device_carry_state_and_a_module_does_not(summing):
    module, x = wherry.compile(summing, state={"total": "s"}), normal(3)
    with wherry.connect("local") as device:
        for runner in module.instance(), device.load(module):
            runner.run(x)["total"][:] = 99
            np.testing.assert_array_equal(runner.run(x=x)["total"], 2 * x)
            np.testing.assert_array_equal(runner.run(x=x, s=-x)["total"], 0 * x)
            runner.run(x)
            runner.reset()
            np.testing.assert_array_equal(runner.run(x)["total"], x)
    for _ in range(2):
        np.testing.assert_array_equal(module.run(x=x, s=x)["total"], 2 * x)
    with pytest.raises(wherry.InputError, match=r"the state 's'(?s:.*)module\.instance\(\)"):
        module.run(x)


def test_state_is_copied_out_only_when_it_is_asked_for(summing):
    instance, x = wherry.compile(summing, state={"total": "s"}).instance(), normal(3)
    first, into = instance.run(x), np.empty_like(x)
    assert "total" not in first
    instance.run_into({"total": into}, x)
    np.testing.assert_array_equal([into, instance.state("s")], [2 * x, 2 * x])
    with pytest.raises(wherry.UsageError, match="has changed since that run"):
        first["total"]
    if (child := os.fork()) == 0:
        os._exit(not np.array_equal(instance.run(-x)["total"], x))
    assert os.waitpid(child, 0)[1] == 0


def test_state_stays_on_a_device_beside_its_tensors_and_through_a_benchmark(tmp_path):
    models, x = write_methods(tmp_path), normal(1, 2, 8)
    reference = Reference(models)
    with wherry.connect("local") as device:
        decode = device.load(models, state=STATE).method("decode")
        for _ in range(2):
            assert decode.bench(x, seconds=0)["runs"]
            got = {name: value.numpy() for name, value in decode.run(device.tensor(x)).items()}
            assert_outputs_match(got, reference.run("decode", x=x))


def test_a_module_whose_file_is_written_over_keeps_its_answers_or_says_so(summing, tmp_path):
    path, x = tmp_path / "m.so", normal(3)
    wherry.compile(summing).save(path)
    used, unused = wherry.load(path), wherry.load(path)
    used.run(x, x)
    with open(path, "wb") as file:
        file.write(bytes(wherry.compile(summing, target="x86-64")))
    np.testing.assert_array_equal(used.instance().run(x, x)["total"], 2 * x)
    for call in lambda: unused.run(x, x), lambda: bytes(used):
        with pytest.raises(wherry.ModuleError, match="has been written over"):
            call()


def test_an_instance_says_which_variant_it_runs(summing):
    module = wherry.compile(summing, target=["x86-64", "x86-64-v3"])
    assert module.instance().target == "x86-64-v3"


def test_silero_follows_a_second_of_sound(shared):
    model = shared / "models/real/silero_vad_16k.onnx"
    time = np.arange(16384, dtype=np.float32) / 16000
    voiced = sum(np.sin(2 * np.pi * 140 * k * time * (1 + time / 9)) / k for k in range(1, 20))
    sound = (voiced * np.sin(9 * time) ** 2 / 4 + normal(16384) / 200).astype(np.float32)
    ours, theirs = wherry.compile(model, state={"stateN": "state"}), onnxruntime_runner(model)
    instance, state = ours.instance(), np.zeros((2, 1, 128), np.float32)
    rate = {"sr": np.array(16000)} if any(x.name == "sr" for x in ours.inputs) else {}
    scores = []
    for chunk in sound.reshape(-1, 1, 512):
        due = theirs({"input": chunk, "state": state, **rate})
        state = due["stateN"]
        got = instance.run(input=chunk, **rate)
        assert_outputs_match({"stateN": got["stateN"]}, {"stateN": state})
        scores.append((got["output"], due["output"]))
    got, due = np.array(scores).swapaxes(0, 1)
    assert_outputs_match({"output": got}, {"output": due})


@pytest.mark.parametrize("target", ["host", "cortex-m4"])
@pytest.mark.parametrize("by_name", [False, True])
def test_a_library_gets_its_self_test(tmp_path, target, by_name):
    model = write_model(tmp_path / "m.onnx", "g (float[3] x) => (float[3] y) { y = Tanh(x) }")
    module = wherry.compile(
        model, target=target, self_test={"x": normal(3)} if by_name else normal(3)
    )
    module.save(tmp_path / "m.a")
    assert "m_self_test(" in (tmp_path / "m.h").read_text()
