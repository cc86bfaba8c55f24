"""What only Python's `quantize` takes: labels in a list, and a metric of the caller's own."""

import os
import signal

import numpy as np
import pytest

import wherry
from harness.models import normal, onnxruntime_runner, write_model

SAMPLES = [normal(1, 32, seed=seed) for seed in range(24)]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    graph = (
        "m (float[1, 32] x) => (float[1, 6] y) { a = MatMul(x, v) b = Relu(a) y = MatMul(b, w) }"
    )
    path = tmp_path_factory.mktemp("quantize") / "model.onnx"
    return write_model(path, graph, v=normal(32, 64) / 6, w=normal(64, 6) / 8)


def answers(model):
    run = onnxruntime_runner(model)
    return np.array([run({"x": sample})["y"] for sample in SAMPLES])


def test_a_metric_is_reported_and_steers_the_choice(model, tmp_path):
    due, output = answers(model), tmp_path / "q.onnx"

    judged = set()

    def closeness(outputs, sample):
        judged.add(sample)
        return -np.abs(outputs["y"] - due[sample]).mean()

    loose = wherry.quantize(model, output, calibrate=SAMPLES, metric=closeness, min_snr=20)
    before, after = loose["metric"]["before"], loose["metric"]["after"]
    assert len(judged) == loose["judged_samples"] == 12

    def error():
        return np.abs(answers(output) - due)[sorted(judged)].mean()

    assert before == pytest.approx(0, abs=1e-5)
    assert after == pytest.approx(-error(), rel=0.25)

    limit = -0.7 * after
    tight = wherry.quantize(
        model, output, calibrate=iter(SAMPLES), metric=closeness, max_drop=limit
    )
    assert tight["metric"]["after"] >= -limit
    assert error() < 1.1 * limit


def test_a_folder_s_metric_is_told_the_file_and_labels_may_be_a_list(model, tmp_path):
    labels, output = [int(x.argmax()) for x in answers(model)], tmp_path / "q.onnx"
    labels[:6] = [(label + 1) % 6 for label in labels[:6]]
    (folder := tmp_path / "samples").mkdir()
    for number, sample in enumerate(SAMPLES):
        np.save(folder / f"{number:02}.npy", sample)

    def is_right(outputs, file):
        return outputs["y"].argmax() == labels[int(file.stem)]

    own = wherry.quantize(model, output, calibrate=folder, metric=is_right)["metric"]
    listed = wherry.quantize(model, output, calibrate=SAMPLES, labels=labels)["metric"]
    assert (own["before"], listed["before"]) == pytest.approx((0.75, 75))


def test_a_metric_that_fails_or_is_interrupted_leaves_the_old_file(model, tmp_path):
    (output := tmp_path / "q.onnx").write_text("as it was")
    mine = ZeroDivisionError("mine")

    def fail(*_):
        raise mine

    def press_ctrl_c(*_):
        os.kill(os.getpid(), signal.SIGINT)
        return 0

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        for keywords, kind, cause in [
            ({"metric": fail}, ZeroDivisionError, "mine"),
            ({"metric": press_ctrl_c}, KeyboardInterrupt, None),
            ({"metric": lambda *_: None}, wherry.UsageError, "gave None for sample"),
            ({"metric": lambda *_: np.nan}, wherry.UsageError, "gave nan"),
            ({"metric": "accuracy"}, wherry.UsageError, "give a function"),
            ({"metric": fail, "labels": [0] * 24}, wherry.UsageError, "labels can do nothing"),
            ({"labels": [0, 1]}, wherry.Error, "2 labels, but there are 24"),
        ]:
            with pytest.raises(kind, match=cause) as raised:
                wherry.quantize(model, output, calibrate=SAMPLES, **keywords)
            assert kind is not ZeroDivisionError or raised.value is mine
    finally:
        signal.signal(signal.SIGINT, before)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["as it was"]
