"""Models and samples for which a good figure in the report could hide a ruined model."""

import numpy as np
import pytest

from harness.models import normal, onnxruntime_runner, write_model
from harness.quantized import decibels, quantize, save_samples

slow = pytest.mark.slow
UNSEEN = normal(500, 32, seed=999)


def perceptron(folder, width, tail="y = Identity(z)", dtype="float", **constants):
    weights = dict(w1=normal(32, 64) / 6, w2=normal(64, 64) / 6, w3=normal(64, width) / 6)
    return write_model(
        folder / "model.onnx",
        f"""m (float[n, 32] x) => ({dtype}[n, {width}] y) {{
          a = MatMul(x, w1)  r = Relu(a)  b = MatMul(r, w2)  s = Relu(b)  z = MatMul(s, w3)  {tail}
        }}""",
        **weights | {name: np.array(value, np.float32) for name, value in constants.items()},
    )


def rows(folder, count, sizes=1):
    samples = [np.float32(normal(1, 32, seed=seed) * sizes) for seed in range(count)]
    return save_samples(folder / "samples", samples)


def both(model, quantized, x=UNSEEN):
    return [np.float64(onnxruntime_runner(path)({"x": x})["y"]) for path in (quantized, model)]


@pytest.mark.parametrize(
    ("offsets", "flags"), [([300], []), pytest.param([300, 5], ["-t", "cortex-m0"], marks=slow)]
)
def test_an_offset_is_not_taken_for_signal(wherry, tmp_path, offsets, flags):
    model = perceptron(tmp_path, len(offsets), "y = Add(z, offsets)", offsets=offsets)
    got, due = both(model, quantize(wherry, model, rows(tmp_path, 30), *flags)[1])
    for channel, mean in enumerate(due.mean(0)):
        assert decibels(got[:, channel] - mean, due[:, channel] - mean) > 17


@slow
def test_an_output_of_integers_is_judged_by_its_floats(wherry, tmp_path):
    tail = "k = Mul(z, gain)  l = Add(k, middle)  c = Clip(l, low, high)  y = Cast<to = 2>(c)"
    model = perceptron(tmp_path, 16, tail, "uint8", gain=30, middle=128, low=0, high=255)
    report, path = quantize(wherry, model, rows(tmp_path, 30), "--min-snr", 40)
    assert decibels(*both(model, path)) > 39 and report["outputs"][-1]["name"] == "c"


@pytest.mark.parametrize("count", [1, pytest.param(3, marks=slow), pytest.param(30, marks=slow)])
def test_few_values_leave_room_for_the_next(wherry, tmp_path, count):
    model = perceptron(tmp_path, 10)
    report, path = quantize(wherry, model, rows(tmp_path, count))
    unseen = decibels(*both(model, path))
    assert unseen > 26 and report["outputs"][0]["snr_db"] < unseen + (2 if count == 30 else 6)


@slow
def test_copies_of_a_sample_are_not_held_out(wherry, tmp_path):
    model = perceptron(tmp_path, 10)
    report, path = quantize(wherry, model, save_samples(tmp_path / "same", [normal(1, 32)] * 9))
    assert not report["held_out"] and decibels(*both(model, path)) > 26


def test_a_state_that_the_samples_leave_at_zero_is_refused(wherry, tmp_path):
    model = write_model(
        tmp_path / "model.onnx",
        """m (float[1, 32] x, float[32, 1] h) => (float[1, 32] y) {
          t = Transpose(h)  a = MatMul(x, w)  b = MatMul(t, u)  c = Add(a, b)  y = Tanh(c)
        }""",
        w=normal(32, 32) / 6,
        u=normal(32, 32, seed=1) / 6,
    )
    samples = [{"x": normal(1, 32, seed=n), "h": np.zeros((32, 1), np.float32)} for n in range(6)]
    folder = save_samples(tmp_path / "samples", samples)
    said = wherry.error("quantize", model, "--calibrate", folder, "-o", tmp_path / "never.onnx")
    assert "input 'h' is all zeros in every sample" in said and "layer 'b'" in said
    report, _ = quantize(wherry, model, folder, "--keep-float", "b")
    assert [layer["name"] for layer in report["layers"]] == ["a"]


@slow
def test_a_nan_among_many_values_is_not_small_noise(wherry, tmp_path):
    # One value is just inside the domain of the root, in a sample that judges.
    w, x = normal(64, 64), [normal(256, 64, seed=seed) for seed in range(3)]
    text = "m (float[256, 64] x) => (float[256, 64] y) { z = MatMul(x, w) %s }"
    least = np.min([rows @ w for rows in x], axis=0)
    least[1:] -= 50
    model = write_model(
        tmp_path / "model.onnx", text % "k = Sub(z, least)  y = Sqrt(k)", w=w, least=least - 1e-3
    )
    folder = save_samples(tmp_path / "samples", x)
    said = wherry.error("quantize", model, "--calibrate", folder, "-o", tmp_path / "never.onnx")
    assert "the goal cannot be met" in said


@slow
def test_features_in_any_units_suit_a_microcontroller(wherry, tmp_path):
    sizes = np.float32(np.logspace(-1, 3, 32))
    model = perceptron(tmp_path, 1, w1=normal(32, 64) / 6 / sizes[:, None])
    _, path = quantize(wherry, model, rows(tmp_path, 60, sizes), "-t", "cortex-m0")
    assert decibels(*both(model, path, UNSEEN * sizes)) > 20


@slow
def test_classes_that_take_turns_are_all_judged(wherry, tmp_path):
    # The model always says 0, which is right for every other sample.
    model = perceptron(tmp_path, 2, "y = Add(z, lead)", lead=[9, -9])
    np.save(labels := tmp_path / "labels.npy", np.arange(80) % 2)
    folder = save_samples(tmp_path / "samples", [])
    for n in range(80):
        np.save(folder / f"{n:02}.npy", normal(1, 32, seed=n))
    report, _ = quantize(wherry, model, folder, "--labels", labels)
    assert 40 < report["metric"]["before"] < 60
