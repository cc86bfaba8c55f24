"""Small models of the kinds that other compilers have got wrong.

Each expected value is one on which two of three agree: the specification, ONNX Runtime and
onnx.reference.
"""

from pathlib import Path

import numpy as np
import pytest

from harness.models import assert_outputs_match

MODELS = sorted(Path(__file__).with_name("cases").glob("*.onnx"))


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.stem)
def test_case(wherry, model):
    inputs, expected = (
        dict(np.load(model.with_suffix(f".{s}.npz"))) for s in ("inputs", "outputs")
    )
    assert_outputs_match(wherry.run(model, inputs), expected, 1e-5)
