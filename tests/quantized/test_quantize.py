"""`wherry quantize`, whose models ONNX's checker and ONNX Runtime judge."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from PIL import Image

from harness import ROOT
from harness.models import normal, onnxruntime_outputs, onnxruntime_runner, write_model
from harness.quantized import decibels, float_layers, operators, quantize, save_samples

DIGITS = ROOT / "examples/digits/digits.onnx"


def assert_close_to_floats(wherry, model, quantized, inputs, least=25, below_a_step=()):
    """In both runtimes."""
    due = onnxruntime_outputs(model, inputs)
    for actual in onnxruntime_outputs(quantized, inputs), wherry.run(quantized, inputs):
        for name in due:
            assert actual[name].shape == due[name].shape
            if name in below_a_step:
                assert max(actual[name].max(), due[name].max()) < 1 / 255
            else:
                assert decibels(actual[name], due[name]) > least, name


def test_digits_lose_under_one_point(wherry, tmp_path, digits):
    folder = save_samples(tmp_path / "samples", digits.training[:100])
    report, path = quantize(wherry, DIGITS, folder, "-t", "cortex-m0")
    assert report["samples"] == 100 and report["float_operators"] == {}
    assert (report["calibration_samples"], report["judged_samples"]) == (67, 33)
    assert {x["form"] for x in report["layers"]} == {"int8"}
    assert sorted(x["name"] for x in report["layers"]) == [
        "conv1",
        "conv2",
        "dense",
        "probabilities",
    ]

    def read_by_peer(model):
        run = onnxruntime_runner(model)
        return np.array([run({"image": x})["probabilities"].argmax() for x in digits.held_out])

    batched = onnx.load(path)
    batched.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    onnx.save(batched, tmp_path / "batched.onnx")
    inputs = {"image": digits.held_out[:, 0]}
    outputs = wherry.run(tmp_path / "batched.onnx", inputs, "--dump-ir", tmp_path / "ir")
    ours, theirs = outputs["probabilities"].argmax(1), read_by_peer(path)
    assert np.mean(ours == digits.labels) > np.mean(read_by_peer(DIGITS) == digits.labels) - 0.01
    assert np.mean(ours == theirs) > 0.99
    assert len(float_layers(tmp_path / "ir")) == 2

    constants = {x.name: numpy_helper.to_array(x) for x in onnx.load(path).graph.initializer}
    assert constants["w2/int8"].dtype == np.int8 and constants["w2/scale"].shape == (16,)
    assert (np.abs(constants["w2/int8"]).max(axis=(1, 2, 3)) >= 60).all()
    assert constants["b2/int32"].dtype == np.int32


@pytest.mark.parametrize(
    ("flags", "left"),
    [(["--keep-float", "Tanh"], {"Tanh": 2}), (["--products-only"], {"Tanh": 2, "Relu": 1})],
)
def test_whole_operators_stay_in_floats(wherry, tmp_path, flags, left):
    model = write_model(
        tmp_path / "model.onnx",
        """m (float[8, 16] x) => (float[8, 16] y) {
          a = MatMul(x, w)  b = Tanh(a)  c = MatMul(b, w)  d = Relu(c)
          e = MatMul(d, w)  y = Tanh(e)
        }""",
        w=normal(16, 16) / 4,
    )
    folder = save_samples(tmp_path / "samples", [normal(8, 16, seed=seed) for seed in range(3)])
    flags = [*flags, "-t", "cortex-m4"]
    assert quantize(wherry, model, folder, *flags)[0]["float_operators"] == left


def test_a_network_of_many_kinds_becomes_all_integers(wherry, tmp_path):
    model = write_model(
        tmp_path / "model.onnx",
        """m (float[1, 4, 8, 8] x) => (float[1, 5] y, float[1, 3, 16, 16] up) {
          y = Add(product, b5)
          turned = Transpose(w5)
          product = MatMul(flat, turned)
          c = Conv<pads = [1, 1, 1, 1]>(x, w1)
          n = BatchNormalization(c, gamma, beta, beta, variance)
          h = HardSwish(n)
          d = Conv<group = 6, pads = [1, 1, 1, 1]>(h, w2, beta)
          low = Constant<value = float {0}>()
          high = Constant<value = float {6}>()
          r = Clip(d, low, high)
          mean = GlobalAveragePool(r)
          e = Conv(mean, w3)
          gate = Sigmoid(e)
          gated = Mul(r, gate)
          sum = Add(gated, h)
          both = Concat<axis = 1>(sum, x)
          left, right = Split<axis = 1>(both)
          up = ConvTranspose<strides = [2, 2]>(left, w4)
          pooled = AveragePool<kernel_shape = [4, 4], strides = [4, 4]>(right)
          flat = Flatten(pooled)
        }""",
        w1=normal(6, 4, 3, 3) / 6,
        gamma=normal(6, seed=1),
        beta=normal(6, seed=2),
        variance=np.linspace(0.5, 2, 6, dtype=np.float32),
        w2=normal(6, 1, 3, 3) / 3 * np.float32([1, 0, 1, 1e-12, 1, 1]).reshape(6, 1, 1, 1),
        w3=normal(6, 6, 1, 1) / 3,
        w4=normal(5, 3, 2, 2),
        w5=normal(5, 20),
        b5=normal(5),
    )
    weights = tmp_path / "external" / "model.onnx"
    weights.parent.mkdir()
    onnx.save(onnx.load(model), weights, save_as_external_data=True, size_threshold=0)
    samples = [normal(1, 4, 8, 8, seed=seed) for seed in range(8)]
    report, path = quantize(wherry, weights, save_samples(tmp_path / "samples", samples))
    assert not {"BatchNormalization", "Transpose"} & set(operators(path))
    assert_close_to_floats(wherry, model, path, {"x": samples[0]})

    report, path = quantize(wherry, model, tmp_path / "samples", "--integer-io")
    assert report["float_operators"] == {}
    grids = {x["name"]: (x["scale"], x["zero_point"]) for x in report["integer_io"]}
    info = wherry.json("inspect", path)
    assert grids == {
        x["name"]: (x["scale"], x["zero_point"]) for x in info["inputs"] + info["outputs"]
    }
    inputs = {"x": np.int8(np.round(samples[0] / grids["x"][0]) + grids["x"][1])}
    due = onnxruntime_outputs(model, {"x": samples[0]})
    for actual in (
        onnxruntime_outputs(path, inputs),
        wherry.run(path, inputs, "--dump-ir", tmp_path),
    ):
        for name in due:
            scale, zero = grids[name]
            assert decibels((np.int32(actual[name]) - zero) * scale, due[name]) > 25
    assert float_layers(tmp_path) == []


@pytest.mark.parametrize(
    ("opset", "enlarge"),
    [
        (8, "Upsample<scales = [1.0, 1.0, 2.0, 1.5]>(cut)"),
        (9, "Upsample(cut, scales)"),
    ],
)
def test_old_opsets_keep_their_meaning(wherry, tmp_path, opset, enlarge):
    model = write_model(
        tmp_path / "model.onnx",
        f"""m (float[1, 2, 4, 4] x) => (float[1, 2, 8, 6] y, float[1, 1, 8, 6] rest) {{
          padded = Pad<pads = [0, 0, 1, 0, 0, 0, 0, 1], value = 0.5>(x)
          c = Conv(padded, w)
          clipped = Clip<max = 1.5>(c)
          kept = Dropout<ratio = 0.3>(clipped)
          cut = Slice<starts = [1, 0], ends = [5, 4], axes = [2, 3]>(kept)
          large = {enlarge}
          first, second = Split<axis = 1, split = [2, 1]>(large)
          y = Softmax<axis = 2>(first)
          more = Unsqueeze<axes = [1]>(second)
          total = ReduceSum<axes = [1]>(more)
          rest = Squeeze<axes = [2]>(total)
        }}""",
        opset=opset,
        w=normal(3, 2, 1, 1),
        scales=np.float32([1, 1, 2, 1.5]),
    )
    samples = [normal(1, 2, 4, 4, seed=seed) for seed in range(4)]
    _, path = quantize(wherry, model, save_samples(tmp_path / "samples", samples))
    assert onnx.load(path).opset_import[0].version == 13
    assert_close_to_floats(wherry, model, path, {"x": samples[0]})


def test_several_inputs_of_varying_length_with_a_mask(wherry, tmp_path):
    model = write_model(
        tmp_path / "model.onnx",
        """m (int64[n] words, float[n] mask) => (float[n, 8] y) {
          e = Gather(table, words)
          q = MatMul(e, w)
          k = Transpose(q)
          scores = MatMul(e, k)
          masked = Add(scores, mask)
          p = Softmax(masked)
          mixed = MatMul(p, q)
          y = LayerNormalization(mixed, gamma)
        }""",
        table=normal(20, 8),
        w=normal(8, 8) / 8,
        gamma=normal(8),
    )
    samples = [
        {"words": np.arange(n) * 3 % 20, "mask": np.float32([0] * (n - 1) + [-np.inf])}
        for n in (3, 7, 20)
    ]
    report, path = quantize(wherry, model, save_samples(tmp_path / "samples", samples))
    assert [x["name"] for x in report["layers"]] == ["q"]
    assert_close_to_floats(wherry, model, path, samples[1])


def test_pictures_in_folders_among_other_files(wherry, tmp_path):
    folder = tmp_path / "samples"
    for name in "cats/a=1.PNG", "dogs/b.jpg":
        (folder / name).parent.mkdir(parents=True)
        Image.new("L", (20, 12), 204 * name.endswith("PNG")).save(folder / name)
    (folder / "labels.txt").write_text("cat\n")
    (folder / "cats/._a.png").write_text("what macOS leaves behind")

    def input_grid(*args):
        report, _ = quantize(wherry, DIGITS, folder, "--integer-io", *args)
        assert report["samples"] == 2
        return report["integer_io"][0]["scale"], report["integer_io"][0]["zero_point"]

    assert input_grid("--mean", 0.2, "--std", 0.25) == (pytest.approx(3.2 / 255), -64)
    assert input_grid() == (pytest.approx(1 / 255), -128)


def test_what_cannot_be_quantised_is_refused(wherry, tmp_path, digits):
    folder, output = save_samples(tmp_path / "samples", digits.training[:2]), tmp_path / "out.onnx"
    output.write_text("as it was")

    def refusal(model, *args, samples=folder, **options):
        text = wherry.error(
            "quantize", model, "--calibrate", samples, "-o", output, *args, **options
        )
        assert "hint: " in text and output.read_text() == "as it was"
        return text

    assert "cannot read the folder" in refusal(DIGITS, samples=tmp_path / "none")
    assert "no samples" in refusal(DIGITS, samples=save_samples(tmp_path / "empty", []))
    assert "no such layer" in refusal(DIGITS, "--keep-float", "conv9")
    assert "not an ONNX model" in refusal(ROOT / "examples/mlir/add.mlir")
    assert "quantised already" in refusal(quantize(wherry, DIGITS, folder)[1])
    text = "m (float[1, 1, 8, 8] x) => (float[1, 1, 8, 8] y) { y = Relu(x) }"
    assert "nothing to quantise" in refusal(write_model(tmp_path / "relu.onnx", text))
    np.save(folder / "odd.npy", np.full((1, 1, 8, 8), np.nan))
    assert "odd.npy' gives the tensor" in refusal(DIGITS)
    np.save(folder / "odd.npy", np.zeros((8, 8)))
    assert "odd.npy" in refusal(DIGITS)
    for name, status in (DIGITS, 1), (tmp_path / "out.so", 2):
        wherry.error("quantize", DIGITS, "--calibrate", folder, "-o", name, status=status)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mnist", "super_resolution", "fastestdet", "yunet_n_dynamic"])
def test_trained_models(wherry, tmp_path, shared, name):
    model = shared / f"models/real/{name}.onnx"
    inputs = dict(np.load(model.with_suffix(".inputs.npz")))
    _, path = quantize(wherry, model, save_samples(tmp_path / "samples", [inputs]))
    # No large face is in the picture, so all of obj_32 is below one step of a probability, 1/255.
    assert_close_to_floats(wherry, model, path, inputs, least=15, below_a_step={"obj_32"})
