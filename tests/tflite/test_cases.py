"""Small models that once went wrong, with the answers of LiteRT, Keras or NumPy."""

from pathlib import Path

import pytest

from harness.models import stored_case
from harness.tflite import assert_same

MODELS = sorted(Path(__file__).with_name("cases").glob("*.tflite"))


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.stem)
def test_case(wherry, model):
    inputs, expected = stored_case(model)
    assert_same(wherry.run(model, inputs), expected)
    wherry("check", model, "-i", model.with_suffix(".inputs.npz"))


@pytest.mark.parametrize("name", ["tflite_free_batch", "tflite_free_picture_size"])
def test_one_flag_frees_every_size_that_the_file_marks(wherry, tmp_path, name):
    model = MODELS[0].with_stem(name)
    inputs, expected = stored_case(model)
    wherry("compile", model, "--dim", "*=1..64", "-o", tmp_path / "m.so")
    assert_same(wherry.run(tmp_path / "m.so", inputs), expected)
