"""--input for frames as a sensor gives them, against OpenCV's conversion, rotation and resizing."""

import cv2
import numpy as np
import pytest
from PIL import Image

from harness import tflite
from harness.back_ends import BACK_ENDS
from harness.frames import HEIGHT, WIDTH, Yuv, assert_same_picture, fitted, padded, write_viewer
from harness.models import write_model

ROTATIONS = (0, 90, 180, 270)
LIMITED = {
    "nv21": cv2.COLOR_YUV2RGB_NV21,
    "nv12": cv2.COLOR_YUV2RGB_NV12,
    "i420": cv2.COLOR_YUV2RGB_I420,
    "yv12": cv2.COLOR_YUV2RGB_YV12,
}
RGBA = np.random.default_rng(1).integers(0, 256, (30, 45, 4), np.uint8)


@pytest.fixture(scope="module")
def viewer(tmp_path_factory):
    return write_viewer(tmp_path_factory.mktemp("viewer") / "viewer.onnx")


@pytest.fixture(scope="module")
def phone(wherry, viewer):
    wherry("compile", viewer, "--input", "u8,yuv420", "-o", module := viewer.with_name("phone.so"))
    return module


@pytest.mark.parametrize(
    ("form", "size", "stride", "rotation", "resize"),
    [
        ("nv21", (64, 48), 64, 90, "crop"),
        ("nv12", (50, 70), 64, 180, "pad"),
        ("i420", (10, 6), 16, 270, "stretch"),
        ("yv12", (WIDTH, HEIGHT), WIDTH, 0, "crop"),
    ],
)
def test_a_frame_of_one_size(wherry, viewer, form, size, stride, rotation, resize):
    frame = Yuv.noise(*size, least=16)
    flag = "u8,{},limited,frame={}x{},stride={},rotate={},resize={}"
    flag = flag.format(form, *size, stride, rotation, resize)
    got = wherry.run(viewer, {"image": frame.packed(form, stride)[None]}, "--input", flag)
    rgb = cv2.cvtColor(frame.packed(form, size[0]), LIMITED[form])
    assert_same_picture(got["y"], fitted(rgb, rotation, resize))


@pytest.mark.parametrize("rotation", ROTATIONS)
@pytest.mark.parametrize(("size", "pixel_stride"), [((640, 480), 2), ((35, 51), 1), ((1, 1), 2)])
def test_one_module_takes_any_phones_planes(wherry, phone, size, pixel_stride, rotation):
    frame = Yuv.noise(*size)
    got = wherry.run(phone, frame.planes(rotation, pixel_stride))
    assert_same_picture(got["y"], fitted(frame.rgb(), rotation))


@pytest.mark.parametrize(("form", "resize"), [("nv21", "pad"), ("i420", "stretch")])
def test_one_buffer_of_any_size(wherry, viewer, form, resize):
    for width, height, rotation in (38, 20, 90), (12, 90, 180):
        frame = Yuv.noise(width, height)
        inputs = {
            "image": frame.packed(form, width + 6).reshape(1, -1),
            "image.geometry": np.int32([width, height, rotation, width + 6]),
        }
        got = wherry.run(viewer, inputs, "--input", f"u8,{form},frame=any,resize={resize}")
        assert_same_picture(got["y"], fitted(frame.rgb(), rotation, resize))


@pytest.mark.parametrize(
    ("words", "inputs"),
    [
        ("bgr,frame=45x30,rotate=270", {"image": RGBA[None, ..., 2::-1]}),
        ("nchw,frame=45x30,rotate=270", {"image": RGBA[None, ..., :3].transpose(0, 3, 1, 2)}),
        ("rgba,frame=45x30,rotate=270,stride=190", {"image": padded(RGBA, 190)[None]}),
        (
            "rgba,frame=any",
            {
                "image": padded(RGBA, 192).reshape(1, -1)[:, :-12],
                "image.geometry": np.int32([45, 30, 270, 192]),
            },
        ),
    ],
)
def test_rgb_is_turned_and_resized_too(wherry, viewer, words, inputs):
    got = wherry.run(viewer, inputs, "--input", f"u8,{words}")
    assert_same_picture(got["y"], fitted(RGBA[..., :3], 270))


def test_bt709_for_a_model_in_bgr_with_a_free_batch(wherry, tmp_path):
    graph = "g (float[n,4,6,3] image, float[1] k) => (float[n,4,6,3] y) { y = Mul(image, k) }"
    frames = [Yuv.noise(6, 4, seed=seed) for seed in (1, 2)]
    inputs = {"image": np.stack([f.packed("nv12", 6) for f in frames]), "k": np.float32([255])}
    model = write_model(tmp_path / "m.onnx", graph)
    got = wherry.run(model, inputs, "--input", "u8,nv12,bt709,model=bgr")["y"]
    to_bgr = np.array([[1, 1.8556, 0], [1, -0.1873, -0.4681], [1, 0, 1.5748]])
    due = [(frame.full() - np.array([0, 128, 128])) @ to_bgr.T for frame in frames]
    np.testing.assert_allclose(got, np.clip(due, 0, 255), atol=0.52)


def test_a_quantised_gray_model_gets_the_brightness(wherry, tmp_path):
    model = tflite.Model()
    x = model.main.parameter("int8", (1, 8, 6, 1), scale=0.01, zero=0)
    model.main.output(model.main.op("RESHAPE", [x, [8, 6]]))
    model.save(path := tmp_path / "m.tflite")
    name = wherry.json("inspect", path)["inputs"][0]["name"]
    frame = Yuv.noise(8, 6)
    inputs = {name: frame.packed("nv21", 8)[None]}
    (got,) = wherry.run(path, inputs, "--input", "u8,nv21,rotate=90").values()
    np.testing.assert_array_equal(got, np.rot90(frame.y, -1).astype(int) - 128)


@pytest.mark.parametrize(
    "name",
    [
        "vulkan",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("opencl", "armv7", "dotprod")),
    ],
)
def test_other_devices_give_the_same_picture(wherry, phone, tmp_path, name):
    back_end, frame = BACK_ENDS[name], Yuv.noise(64, 48)
    back_end.skip_if_absent(wherry)
    viewer, due = write_viewer(tmp_path / "m.onnx"), wherry.run(phone, frame.planes(90))["y"]
    assert_same_picture(due, fitted(frame.rgb(), 90))
    for words, inputs in {
        "yuv420": frame.planes(90),
        "nv21,frame=64x48,rotate=90": {"image": frame.packed("nv21", 64)[None]},
    }.items():
        got = back_end.run(wherry, viewer, inputs, "--input", f"u8,{words}")["y"]
        np.testing.assert_array_equal(got.round(), due.round())
        kernels = wherry.json("inspect", viewer.with_suffix(".so"))["kernels"]
        on_cpu = sum(kernel["device"] == "cpu" for kernel in kernels)
        assert back_end.on == "qemu" or on_cpu == 0


def test_a_frame_beside_state_and_another_frame(wherry, tmp_path):
    shape = f"float[1,3,{HEIGHT},{WIDTH}]"
    graph = f"""g ({shape} image, {shape} past, {shape} other) => ({shape} y, {shape} next) {{
        next = Add(past, other)  y = Mul(image, white) }}"""
    model = write_model(tmp_path / "m.onnx", graph, white=np.float32([255]))
    first, second = Yuv.noise(40, 30), Yuv.noise(8, 50, seed=1)
    inputs = first.planes(90)
    inputs |= {name.replace("image", "other"): x for name, x in second.planes(180).items()}
    flags = "--input=image=u8,yuv420", "--input=other=u8,yuv420", "--state=next=past"
    got = wherry.run(model, inputs, *flags)
    assert_same_picture(got["y"], fitted(first.rgb(), 90))
    assert_same_picture(got["next"] * 255, fitted(second.rgb(), 180))


@pytest.mark.slow
def test_every_layer_is_checked(wherry, network, tmp_path):
    np.savez(tmp_path / "frame.npz", **Yuv.noise(64, 48).planes(270))
    assert wherry.json("check", network, "--input", "u8,yuv420", "-i", tmp_path / "frame.npz")["ok"]
    flags = "--input", "u8,nv21,frame=32x24,rotate=90", "-t", "cortex-m4", "--on", "qemu"
    assert wherry.json("check", network, *flags)["ok"]


@pytest.mark.parametrize(
    ("at", "value", "cause"),
    [
        (0, 0, "width and height are from 1"),
        (1, 2**31 - 1, "width and height are from 1"),
        (1, 49, "fewer bytes"),
        (2, -90, "rotation is 0, 90"),
        (2, 45, "rotation is 0, 90"),
        (3, 63, "stride is from"),
        (4, 500, "fewer bytes"),
        (5, 3, "pixel stride"),
    ],
)
def test_a_wrong_geometry_is_an_error(wherry, phone, tmp_path, at, value, cause):
    inputs = Yuv.noise(64, 48).planes(0)
    inputs["image.geometry"][at] = value
    np.savez(tmp_path / "frame.npz", **inputs)
    assert cause in wherry.error("run", phone, "-i", tmp_path / "frame.npz")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("nv21,frame=641x480", "even width and height"),
        ("i420,frame=640x480,stride=641", "even stride"),
        ("rgb,frame=640x480,stride=640", "stride is from"),
        ("rgb,frame=20000x2", "from 1 to 16384"),
        ("rgb,frame=640", "a width and a height"),
        ("rgb,rotate=45", "rotation is 0, 90"),
        ("rgb,resize=pad", "needs the frame's size"),
        ("rgb,limited", "describe a frame in YUV"),
        ("nv21,nchw", "leave out nchw"),
        ("yuv420,rotate=90", "each run gives"),
    ],
)
def test_a_wrong_frame_is_refused(wherry, viewer, tmp_path, words, cause):
    flags = "--input", f"u8,{words}", "-o", tmp_path / "m.so"
    assert cause in wherry.error("compile", viewer, *flags, status=None)


def test_what_cannot_be_a_frame_is_refused(wherry, viewer, tmp_path):
    Image.fromarray(RGBA).save(picture := tmp_path / "p.png")
    assert "camera's own bytes" in wherry.error("run", viewer, "--input", "u8,nv21", "-i", picture)
    free = "g (float[1,3,h,w] image) => (float[1,3,h,w] y) { y = Relu(image) }"
    flags = "--input", "u8,yuv420", "-o", tmp_path / "m.so"
    assert "--shape" in wherry.error("compile", write_model(tmp_path / "m.onnx", free), *flags)
