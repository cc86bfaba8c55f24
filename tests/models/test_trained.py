"""Trained models on real inputs, against outputs that ONNX Runtime gave."""

import numpy as np
import onnx
import pytest

from harness.models import assert_outputs_match, onnxruntime_runner


@pytest.mark.parametrize("name", ["mnist", "fastestdet", "super_resolution", "silero_vad_16k"])
def test_answers_match_at_the_outputs_and_at_every_layer(wherry, shared, name):
    model = shared / "models/real" / f"{name}.onnx"
    inputs, outputs = (model.with_suffix(f".{part}.npz") for part in ("inputs", "outputs"))
    assert_outputs_match(wherry.run(model, dict(np.load(inputs))), dict(np.load(outputs)))
    wherry("check", model, "-i", inputs)


@pytest.mark.slow
def test_rounding_that_builds_up_blames_no_layer(wherry, shared):
    model = shared / "models/public/pose_landmark_lite.tflite"
    report = wherry.json("check", model, "-i", model.with_suffix(".inputs.npz"))
    assert len(report["layers"]) > 20 * report["layers_not_compared"]


def test_the_detector_finds_the_cat_in_a_picture(wherry, shared, tmp_path):
    folder = shared / "models/real"
    flags = ["-i", folder / "chelsea.png", "--bgr", "--resize", "stretch"]
    wherry("run", folder / "fastestdet.onnx", *flags, "-o", tmp_path / "out.npz")
    (cells,) = (output.reshape(85, -1) for output in np.load(tmp_path / "out.npz").values())
    best = (cells[0] ** 0.6 * cells[5:].max(axis=0) ** 0.4).argmax()
    labels = (folder / "coco_labels.txt").read_text().splitlines()
    assert labels[cells[5:, best].argmax()] == "cat"


def test_the_face_detector_takes_any_size_from_one_module(wherry, shared, tmp_path):
    """ONNX Runtime's sigmoid is off by up to 1e-7, and all of obj_32 is below 3e-4. So it gives
    the logits, and NumPy takes their sigmoid in double."""
    path = shared / "models/real/yunet_n_dynamic.onnx"
    model = onnx.load(path)
    sigmoids = [node for node in model.graph.node if node.op_type == "Sigmoid"]
    for node in sigmoids:
        node.op_type = "Identity"
    peer = onnxruntime_runner(model.SerializeToString())
    wherry("compile", path, "-o", tmp_path / "yunet.so")
    picture = np.load(path.with_suffix(".inputs.npz"))["input"]
    for batch in picture, np.concatenate([picture[..., :160, :224], picture[..., 96:, 32:]]):
        expected = peer({"input": batch})
        for name in (node.output[0] for node in sigmoids):
            expected[name] = (1 / (1 + np.exp(-expected[name].astype(float)))).astype(np.float32)
        assert_outputs_match(wherry.run(tmp_path / "yunet.so", {"input": batch}), expected)


def test_the_voice_detector_carries_its_state_from_one_module(wherry, shared, tmp_path):
    path = shared / "models/real/silero_vad_16k.onnx"
    wherry("compile", path, "-o", tmp_path / "silero.so")
    peer, sample = onnxruntime_runner(path), np.load(path.with_suffix(".inputs.npz"))
    for gains in [1], [1, 0.01, -3]:
        sound = sample["input"] * np.float32(gains)[:, None]
        inputs = {**sample, "input": sound, "state": np.zeros((2, len(gains), 128), np.float32)}
        for _ in range(3):
            outputs = wherry.run(tmp_path / "silero.so", inputs)
            assert_outputs_match(outputs, peer(inputs))
            inputs["state"] = outputs["stateN"]
