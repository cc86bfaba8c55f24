"""What only TFLite Micro can run, against it, bit for bit."""

import numpy as np
import pytest

from harness.tflite import Micro, assert_same, next_state
from harness.tflite_signal import FAMILIES
from harness.tflite_table import model_of


@pytest.mark.parametrize(
    "family", [pytest.param(f, marks=[] if f == "features" else pytest.mark.slow) for f in FAMILIES]
)
def test_runs_follow_tflite_micro(wherry, tmp_path, family):
    model, _ = model_of(FAMILIES[family])
    path, feeds, state = model.save(tmp_path / "model.tflite"), model.main.feeds, {}
    wherry("compile", path, "-o", tmp_path / "model.so")
    reference = Micro(path)
    for _ in range(6):
        ours = wherry.run(tmp_path / "model.so", feeds | state)
        assert_same(ours, reference(feeds))
        state = next_state(ours)
        feeds = {name: np.roll(value, 1).reshape(value.shape) for name, value in feeds.items()}


def sound(frames):
    """Silence, then a rising tone in noise that swells until it clips."""
    t = np.linspace(0, 1, frames * 480)
    wave = np.sin(9000 * t**2) + np.random.default_rng(0).normal(0, 0.2, t.shape)
    return (wave * 0.01 * 1e7**t).clip(-32768, 32767).astype(np.int16).reshape(frames, 1, 480)


@pytest.mark.parametrize(
    ("target", "frames"),
    [
        (None, 12),
        *(pytest.param(t, 3, marks=pytest.mark.slow) for t in ("cortex-m0", "cortex-m55")),
    ],
)
def test_a_wake_words_features_come_from_raw_sound(wherry, shared, tmp_path, target, frames):
    path = shared / "models/public/audio_preprocessor_int8.tflite"
    flags, reference, state = ["-t", target, "--on", "qemu"] if target else [], Micro(path), {}
    name = wherry.json("inspect", path)["inputs"][0]["name"]
    for frame in sound(frames):
        ours = wherry.run(path, {name: frame, **state}, *flags)
        assert_same(ours, reference({name: frame}))
        state = next_state(ours)
    wherry("check", path, *flags)


def test_a_cut_leaves_out_the_state_of_what_it_drops(wherry, tmp_path):
    model, steps = model_of(FAMILIES["streams"])
    path, delayed = model.save(tmp_path / "model.tflite"), list(steps)[-5]
    outputs = wherry.json("inspect", path, "--outputs", delayed)["outputs"]
    assert [output["name"] for output in outputs] == [delayed]
