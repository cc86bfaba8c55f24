"""scikit-learn's models, as skl2onnx exports them with no options."""

import numpy as np
import pytest
from sklearn import datasets, ensemble, linear_model, pipeline, preprocessing, svm

from harness.models import assert_outputs_match, onnxruntime_outputs

pytestmark = pytest.mark.slow
MODELS = {
    "forest": ensemble.RandomForestClassifier(30, random_state=0),
    "boosted": ensemble.GradientBoostingClassifier(n_estimators=20, random_state=0),
    "logistic": pipeline.make_pipeline(
        preprocessing.StandardScaler(), linear_model.LogisticRegression()
    ),
    "svm": svm.SVC(),
}


def exported(path, name, classes):
    """New rows, and ONNX Runtime's answers with its maps as matrices."""
    from skl2onnx import to_onnx

    x, y = datasets.make_classification(1500, 8, n_informative=5, n_classes=classes, random_state=0)
    x = x.astype(np.float32)
    path.write_bytes(to_onnx(MODELS[name].fit(x[:200], 3 * y[:200] + 1), x[:1]).SerializeToString())
    due = onnxruntime_outputs(path, {"X": x[200:]})
    if maps := due.get("output_probability"):
        due["output_probability"] = np.float32([list(row.values()) for row in maps])
    return x[200:], due


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", MODELS)
def test_one_module_serves_any_batch(wherry, tmp_path, name, classes):
    x, due = exported(model := tmp_path / "m.onnx", name, classes)
    wherry("compile", model, "-o", module := tmp_path / "m.so")
    for rows in 0, 1, len(x):
        assert_outputs_match(
            wherry.run(module, {"X": x[:rows]}), {k: v[:rows] for k, v in due.items()}, 1e-5
        )
    np.save(tmp_path / "x.npy", x[:20])
    wherry("check", model, "-i", tmp_path / "x.npy")


def test_a_forest_on_a_cortex_m0(wherry, tmp_path):
    x, due = exported(model := tmp_path / "m.onnx", "forest", 3)
    made = wherry.run(model, {"X": x[:8]}, "-t", "cortex-m0", "--on", "qemu")
    assert_outputs_match(made, {name: value[:8] for name, value in due.items()}, 1e-6)
