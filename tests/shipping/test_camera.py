"""--input NAME=u8,...: against the same conversion in NumPy."""

import numpy as np
import pytest
from PIL import Image

from harness import tflite
from harness.models import assert_outputs_match, normal, onnxruntime_outputs, write_model

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
NORMALISE = "mean=0.485,0.456,0.406,std=0.229,0.224,0.225"
RGB = np.random.default_rng(0).integers(0, 256, (1, 10, 12, 3), np.uint8)
ALPHA = np.full((1, 10, 12, 1), 77, np.uint8)
NCHW = (0, 3, 1, 2)
FRAMES = {
    "nhwc,rgb": RGB,
    "nhwc,bgr": RGB[..., ::-1],
    "nchw,bgr": RGB[..., ::-1].transpose(NCHW),
    "rgba": np.concatenate([RGB, ALPHA], -1),
    "bgra": np.concatenate([RGB[..., ::-1], ALPHA], -1),
}
CONVERTED = ((RGB / np.float32(255) - MEAN) / STD).transpose(NCHW)


@pytest.mark.parametrize("form", FRAMES)
def test_a_frame_gives_the_answer_of_its_conversion(wherry, network, form):
    flag = f"image=u8,{form},{NORMALISE}"
    outputs = wherry.run(network, {"image": FRAMES[form]}, "--input", flag)
    assert_outputs_match(outputs, onnxruntime_outputs(network, {"image": CONVERTED}))


@pytest.mark.parametrize("form", ["nhwc,bgr", "bgra"])
def test_free_sizes_and_a_reader_that_is_no_convolution(wherry, tmp_path, form):
    graph = "g (float[n,3,h,w] image) => (float[n,3,h,w] y) { y = Mul(image, k) }"
    model = write_model(tmp_path / "m.onnx", graph, k=normal(3, 1, 1))
    wherry("compile", model, "--input", f"u8,{form},{NORMALISE}", "-o", tmp_path / "m.so")
    outputs = wherry.run(tmp_path / "m.so", {"image": FRAMES[form]})
    assert_outputs_match(outputs, onnxruntime_outputs(model, {"image": CONVERTED}))


@pytest.mark.parametrize("form", ["bgr", "rgba", "nchw,bgr"])
def test_a_picture_reaches_the_module_in_its_frames_order(wherry, network, tmp_path, form):
    Image.fromarray(RGB[0]).save(tmp_path / "p.png")
    wherry("compile", network, "--input", f"u8,{form},{NORMALISE}", "-o", tmp_path / "m.so")
    wherry("run", tmp_path / "m.so", "-i", tmp_path / "p.png", "-o", tmp_path / "y.npz")
    due = onnxruntime_outputs(network, {"image": CONVERTED})
    assert_outputs_match(dict(np.load(tmp_path / "y.npz")), due)


@pytest.mark.parametrize(
    ("settings", "reals"),
    [("", None), (",mean=0.5,std=0.25", (RGB / 255 - 0.5) / 0.25), (f",{NORMALISE}", CONVERTED)],
)
def test_a_quantised_model_takes_frames_too(wherry, tmp_path, settings, reals):
    model = tflite.Model()
    g = model.main
    x = g.parameter("int8", RGB.shape, scale=0.0191, zero=-7)
    g.output(g.op("RESHAPE", [x, [1, 360]]))
    model.save(path := tmp_path / "m.tflite")
    name = wherry.json("inspect", path)["inputs"][0]["name"]
    (got,) = wherry.run(path, {name: RGB[..., ::-1]}, "--input", f"u8,bgr{settings}").values()
    if reals is None:
        due = RGB.astype(int) - 128
    else:
        reals = reals if reals.shape == RGB.shape else reals.transpose(0, 2, 3, 1)
        due = np.clip(np.round(reals / np.float32(0.0191)) - 7, -128, 127)
    np.testing.assert_array_equal(got.reshape(RGB.shape), due)


def test_every_layer_is_checked_on_a_board(wherry, network):
    flags = ["--input", f"u8,bgr,{NORMALISE}", "-t", "cortex-m4", "--on", "qemu"]
    assert wherry.json("check", network, *flags)["ok"]


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("image=f32", "does not describe a frame"),
        ("image=u8,yuv", "'yuv' means nothing"),
        ("image=u8,mean=127.5", "divide figures"),
        ("image=u8,mean=0.1,0.2", "2 values"),
        ("image=u8,gray", "has 3 channels"),
        ("photo=u8", "its pictures are 'image'"),
    ],
)
def test_a_wrong_conversion_is_refused(wherry, network, tmp_path, flag, cause):
    error = wherry.error("compile", network, "--input", flag, "-o", tmp_path / "m.so", status=None)
    assert cause in error
