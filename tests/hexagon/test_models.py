"""Whole models on Hexagon, where `--on qemu` fails any misaligned access."""

import pytest

from harness import ROOT
from harness.models import assert_outputs_match, stored_case

THERE = "-t", "hexagon-v68", "--on", "qemu"
CASES = sorted((ROOT / "tests/operators/cases").glob("*.onnx"))


@pytest.mark.slow
def test_movenet_gives_litert_s_answer_on_hvx(wherry, shared, tmp_path):
    model, module = shared / "models/public/movenet_int8.tflite", tmp_path / "movenet.so"
    wherry("compile", model, "-t", "hexagon-v68", "-o", module)
    schedules = " ".join(row["schedule"] for row in wherry.json("inspect", module)["kernels"])
    assert "4x128 by 4" in schedules and "window 3x128" in schedules, "HVX has 128 lanes"
    inputs, expected = stored_case(model)
    outputs = wherry.run(module, inputs, "--on", "qemu")
    assert_outputs_match(outputs, expected, tolerance=0)


@pytest.mark.slow
@pytest.mark.parametrize("model", CASES, ids=lambda model: model.stem)
def test_case(wherry, model):
    inputs, expected = stored_case(model)
    outputs = wherry.run(model, inputs, *THERE)
    assert_outputs_match(outputs, expected, 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "real/mnist.onnx",
        "real/silero_vad_16k.onnx",
        "real/fastestdet.onnx",
        "public/ds_cnn_int16.tflite",
        "public/pose_landmark_lite.tflite",
    ],
)
def test_trained_model(wherry, shared, name):
    model = shared / "models" / name
    inputs, expected = stored_case(model)
    assert_outputs_match(wherry.run(model, inputs, *THERE, "--threads", 2), expected)
