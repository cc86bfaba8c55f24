"""Trained models on real inputs, against outputs that ONNX Runtime gave."""

import numpy as np
import pytest

from harness.models import assert_outputs_match


@pytest.mark.parametrize("name", ["mnist", "fastestdet"])
def test_answers_match_at_the_outputs_and_at_every_layer(wherry, shared, name):
    model = shared / "models/real" / f"{name}.onnx"
    inputs, outputs = (model.with_suffix(f".{part}.npz") for part in ("inputs", "outputs"))
    assert_outputs_match(wherry.run(model, dict(np.load(inputs))), dict(np.load(outputs)))
    wherry("check", model, "-i", inputs)


def test_the_detector_finds_the_cat_in_a_picture(wherry, shared, tmp_path):
    folder = shared / "models/real"
    flags = ["-i", folder / "chelsea.png", "--bgr", "--resize", "stretch"]
    wherry("run", folder / "fastestdet.onnx", *flags, "-o", tmp_path / "out.npz")
    (cells,) = (output.reshape(85, -1) for output in np.load(tmp_path / "out.npz").values())
    best = (cells[0] ** 0.6 * cells[5:].max(axis=0) ** 0.4).argmax()
    labels = (folder / "coco_labels.txt").read_text().splitlines()
    assert labels[cells[5:, best].argmax()] == "cat"
