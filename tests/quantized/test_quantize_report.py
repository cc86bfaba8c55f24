"""What `wherry quantize` says of its work, held to what ONNX Runtime makes of the two models."""

import re

import numpy as np
import pytest

from harness import ROOT
from harness.docs import run_page
from harness.models import normal, onnxruntime_runner, write_model

DIGITS = ROOT / "examples/digits/digits.onnx"
# In the model's order, which is not that of their names.
ANIMALS = ["zebra", "sea lion", "cat"]
# What the model finds in each sample.
LABELS = [0, 2, 2, 1, 0, 0, 2, 1, 1, 2, 1, 0]
ALPHABETICAL = ["ant", "bee", "cow"]


@pytest.fixture(scope="module")
def three_classes(tmp_path_factory):
    path = tmp_path_factory.mktemp("classes") / "model.onnx"
    graph = "m (float[1, 3] x) => (float[1, 3] y) { y = MatMul(x, w) }"
    return write_model(path, graph, w=np.eye(3, dtype=np.float32))


def write_samples(folder, sub_folders=None):
    for number, found in enumerate(LABELS):
        below = folder / (sub_folders[found] if sub_folders else "")
        below.mkdir(parents=True, exist_ok=True)
        np.save(below / f"{number}.npy", 8 * np.eye(3)[[found]] + normal(1, 3, seed=number))
    return folder


def rows(pattern, names=range(3)):
    return "".join(pattern.format(number, names[label]) for number, label in enumerate(LABELS))


def write_labels(folder, labels):
    if isinstance(labels, np.ndarray):
        np.save(path := folder / "labels.npy", labels)
    else:
        (path := folder / "labels.csv").write_bytes(labels.encode())
    return path


FORMS = {
    "a table": (None, "file,label\n" + rows("{}.npy,{}\n") + "elsewhere.npy,2\n"),
    "a spreadsheet's": (None, "\ufeffMy set\r\n\r\n" + rows('"{1}";"C:\\set\\{0}.npy";\r\n')),
    "Kaggle's": (None, ",id,width,Label\n" + rows("1{0},{0},8,{1}.0\n")),
    "Caffe's": (ANIMALS, rows("{}.npy {}\n")),
    "names": (None, rows("{}.npy\t{}\n", ALPHABETICAL)),
    "a column": (None, "label\n" + rows("{1:e}\n")),
    "an array": (None, np.array(LABELS)),
    "one-hot rows": (None, np.eye(3)[LABELS]),
    "named folders": (ALPHABETICAL, None),
    "numbered folders": (["00", "01", "02"], None),
    "folders and the list that run takes": (ANIMALS, "\n".join(ANIMALS)),
}


@pytest.mark.parametrize("form", FORMS)
def test_labels_as_people_keep_them(wherry, three_classes, tmp_path, form):
    sub_folders, labels = FORMS[form]
    folder = write_samples(tmp_path / "samples", sub_folders)
    given = folder if labels is None else write_labels(folder, labels)
    words = ["--calibrate", folder, "--labels", given, "-o", tmp_path / "q.onnx"]
    report = wherry.json("quantize", three_classes, *words)
    due = {"name": "accuracy", "before": 100, "after": 100, "samples": 6}
    assert report["metric"] == pytest.approx(due)


def test_classes_gives_names_their_order(wherry, three_classes, tmp_path):
    folder = write_samples(tmp_path / "samples")
    (tmp_path / "classes.txt").write_text("\n".join(ANIMALS))
    words = [
        "--calibrate",
        folder,
        "--labels",
        write_labels(tmp_path, rows("{}.npy,{}\n", ANIMALS)),
    ]
    words += ["-o", tmp_path / "q.onnx"]
    said = wherry("quantize", three_classes, *words, "--classes", tmp_path / "classes.txt")
    assert re.search(r"accuracy +100.0%, from 100.0%, on 6 samples", said.stdout)
    assert said.stderr == ""
    assert (
        "the float model itself is right on only"
        in wherry("quantize", three_classes, *words).stderr
    )


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (rows("{}.npy,{}\n").replace("7.npy,1\n", ""), r"gives no class for '.*/7\.npy'"),
        (rows("{}.npy,{}\n") + "3.npy,2\n", r"3\.npy' the classes '1' and '2'"),
        (rows("{}.npy,{}\n", [1, 2, 3]), "is '3', which is none of the model's 3"),
        (rows("{}.npy,{}\n", ["a", "b", "b"]), "2 classes by name.*\nhint: add --classes"),
        (rows("{}.npy,64,{}\n"), "which column"),
        ("\n".join(ANIMALS), "names none of the samples"),
        (np.arange(5), "5 labels, but there are 12 samples"),
        (np.full((12, 3), 0.5), "not one-hot"),
        ("", "0 labels"),
    ],
    ids=range(9),
)
def test_labels_that_do_not_fit_are_refused(wherry, three_classes, tmp_path, labels, cause):
    (output := tmp_path / "q.onnx").write_text("as it was")
    words = ["--calibrate", write_samples(tmp_path / "samples"), "-o", output]
    said = wherry.error(
        "quantize", three_classes, *words, "--labels", write_labels(tmp_path, labels)
    )
    assert re.search(cause, said) and output.read_text() == "as it was"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--min-agreement", "0.99"], "hint: write 99"),
        (["--min-agreement", "101%"], "cannot be 101"),
        (["--max-drop", "1"], "no labels"),
        (["--classes", "names.txt"], "no labels"),
        (["-t", "cortex-m0", "-t", "host"], "one target"),
        (["--report", "page.txt"], "end the name in .html"),
    ],
)
def test_a_senseless_flag_is_refused_before_any_work(wherry, tmp_path, flags, cause):
    words = ["--calibrate", tmp_path / "absent", "-o", tmp_path / "q.onnx"]
    assert cause in wherry.error("quantize", DIGITS, *words, *flags, status=2)


def test_accuracy_is_that_of_the_two_models(wherry, tmp_path, digits):
    (folder := tmp_path / "samples").mkdir()
    # Every other sample judges, so each is there twice.
    for number, image in enumerate(digits.held_out[:100].repeat(2, 0)):
        np.save(folder / f"{number:03}.npy", image)
    labels, output = write_labels(tmp_path, digits.labels[:100].repeat(2)), tmp_path / "q.onnx"
    words = ["--calibrate", folder, "--labels", labels, "--max-drop", 1, "-o", output]
    report = wherry.json("quantize", DIGITS, *words)

    def accuracy(model):
        run = onnxruntime_runner(model)
        found = [run({"image": x})["probabilities"].argmax() for x in digits.held_out[:100]]
        return 100 * np.mean(found == digits.labels[:100])

    assert report["metric"]["before"] == pytest.approx(accuracy(DIGITS))
    assert report["metric"]["after"] == pytest.approx(accuracy(output), abs=1.01)
    assert report["metric"]["after"] >= report["metric"]["before"] - 1
    assert (report["bytes"], report["float_bytes"]) == (
        output.stat().st_size,
        DIGITS.stat().st_size,
    )


def test_boxes_hide_no_loss_of_scores_with_integer_io(wherry, tmp_path):
    model = write_model(
        tmp_path / "model.onnx",
        """m (float[1, 3, 16, 16] images) => (float[1, 7, 16] y) {
          c = Conv<strides = [4, 4]>(images, w)  gate = Sigmoid(c)  features = Mul(c, gate)
          b = Conv(features, to_boxes)  shares = Sigmoid(b)  flat = Reshape(shares, shape)
          boxes = Mul(flat, side)
          s = Conv(features, to_scores)  chances = Sigmoid(s)  scores = Reshape(chances, shape)
          y = Concat<axis = 1>(boxes, scores)
        }""",
        w=normal(8, 3, 4, 4) / 5,
        to_boxes=normal(4, 8, 1, 1) / 2,
        to_scores=normal(3, 8, 1, 1) / 2,
        shape=np.int64([1, -1, 16]),
        side=np.array(640, np.float32),
    )
    (folder := tmp_path / "samples").mkdir()
    for seed in range(32):
        np.save(folder / f"{seed}.npy", normal(1, 3, 16, 16, seed=seed))
    output = tmp_path / "q.onnx"
    report = wherry.json("quantize", model, "--calibrate", folder, "--integer-io", "-o", output)
    into, out = report["integer_io"]
    limits = np.iinfo(into["type"])
    floats, integers, due, got = onnxruntime_runner(model), onnxruntime_runner(output), [], []
    for seed in range(100, 116):
        x = normal(1, 3, 16, 16, seed=seed)
        steps = np.clip(np.round(x / into["scale"]) + into["zero_point"], limits.min, limits.max)
        inputs = {"images": steps.astype(into["type"])}
        due.append(floats({"images": x})["y"])
        got.append((np.int32(integers(inputs)["y"]) - out["zero_point"]) * out["scale"])
    ours = (np.int32(wherry.run(output, inputs)["y"]) - out["zero_point"]) * out["scale"]
    assert np.abs(ours - due[-1])[:, 4:].max() < 0.06

    signal, noise = (np.square(x).sum((0, 1, 3)) for x in (due, np.subtract(got, due)))
    measured = 10 * np.log10(signal / noise)
    assert measured.min() > 25
    np.testing.assert_allclose(report["outputs"][0]["channels"], measured, atol=6)


def test_the_page(wherry, tmp_path):
    output = run_page("quantization.md", wherry, tmp_path)
    assert re.search(r"probabilities: float32 \[1, 10\]\n +7 ", output)
    assert re.search(r"accuracy +\d+\.\d%, from", output)
    assert re.search(r"in floats +1 Softmax", output)
