"""scikit-learn's own exports, through InferenceSession."""

import numpy as np
import onnxruntime
import pytest
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from sklearn.svm import SVC

import wherry
from harness.models import normal


def test_a_session_gives_the_maps_of_a_zipmap():
    x = normal(5, 2)
    model = to_onnx(LogisticRegression().fit(x, [1, 2, 1, 2, 7]), x).SerializeToString()
    (_, made), (_, due) = (
        engine.InferenceSession(model).run(None, {"X": x}) for engine in (wherry, onnxruntime)
    )
    assert made == [pytest.approx(row, abs=1e-6) for row in due]


def test_a_missing_value_is_no_category():
    known, x = np.float32([[0], [1]]), np.float32([[np.nan], [0], [1], [5]])
    for encoder in (
        OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
    ):
        model = to_onnx(encoder.fit(known), known).SerializeToString()
        (made,) = wherry.InferenceSession(model).run(None, {"X": x})
        np.testing.assert_array_equal(made, encoder.transform(x))


def test_a_hard_margin_keeps_its_digits():
    x = normal(200, 2)
    machine = SVC(C=1000).fit(x, normal(200, seed=5) > 0)
    model = to_onnx(machine, x, options={"zipmap": False})
    session = wherry.InferenceSession(model.SerializeToString())
    made = session.run(None, {"X": x})[1]
    np.testing.assert_allclose(abs(made[:, 1]), abs(machine.decision_function(x)), atol=2e-3)
