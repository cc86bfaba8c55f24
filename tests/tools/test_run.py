"""`run`: arrays, pictures and label files as people really save them."""

import re

import numpy as np
import pytest
from onnx import numpy_helper
from PIL import Image, ImageOps

from harness.models import assert_outputs_match, normal, write_model

SAVERS = {
    "float64.npy": lambda path, x: np.save(path, x.astype(np.float64)),
    "fortran.npy": lambda path, x: np.save(path, np.asfortranarray(x)),
    "big-endian.npy": lambda path, x: np.save(path, x.astype(">f4")),
    "all-three.npy": lambda path, x: np.save(path, np.asfortranarray(x.astype(">f8"))),
    "named.npz": lambda path, x: np.savez(path, image=x),
    "unnamed.npz": lambda path, x: np.savez(path, x),
    "compressed.npz": lambda path, x: np.savez_compressed(path, image=x),
    "tensor.pb": lambda path, x: path.write_bytes(numpy_helper.from_array(x).SerializeToString()),
    "raw.bin": lambda path, x: x.tofile(path),
    "a=b ü.npy": np.save,
}
HEIGHT, WIDTH = 16, 24
LABELS = ["zéro", "one, or 1", "two words", "three", "four"]


def run(wherry, file, folder, *flags):
    wherry("run", file, *flags, "-o", folder / "out.npz")
    return dict(np.load(folder / "out.npz"))


@pytest.fixture(scope="module")
def identity(wherry, tmp_path_factory):
    """Compiles a module that gives its input back, so a test sees what the model was given."""

    def compile_for(declaration):
        model = tmp_path_factory.mktemp("identity") / "m.onnx"
        write_model(model, f"same ({declaration} x) => ({declaration} y) {{ y = Identity (x) }}")
        wherry("compile", model, "-o", model.with_suffix(".so"))
        return model.with_suffix(".so")

    return compile_for


@pytest.fixture(scope="module")
def planar(identity):
    return identity(f"float[1, 3, {HEIGHT}, {WIDTH}]")


@pytest.fixture(scope="module")
def scores(identity, tmp_path_factory):
    """The arguments of a run whose best classes are 2, then 0, then 1."""
    path = tmp_path_factory.mktemp("scores") / "x.npy"
    np.save(path, np.float32([[0.25, 0.125, 0.5, -1, 0]]))
    return [identity("float[1, 5]"), "-i", path]


def noise(height=HEIGHT, width=WIDTH):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 4), np.uint8))


def planes(picture):
    return np.asarray(picture.convert("RGB")).transpose(2, 0, 1)[None] / 255


@pytest.mark.parametrize("name", SAVERS)
def test_arrays(wherry, small, tmp_path, name):
    SAVERS[name](tmp_path / name, small.inputs["image"])
    assert_outputs_match(run(wherry, small.module, tmp_path, "-i", tmp_path / name), small.expected)


def test_named_inputs_bind_first_and_outputs_keep_their_names(wherry, tmp_path):
    graph = 'g (float[3] a, float[3] b) => (float[3] "out/é:0") { "out/é:0" = Sub (a, b) }'
    model, p, q = write_model(tmp_path / "m.onnx", graph), normal(3), normal(3, seed=1)
    np.save(tmp_path / "p.npy", p)
    np.save(tmp_path / "q.npy", q)
    for second, due in ((f"{tmp_path}/q.npy", p - q), (f"a={tmp_path}/q.npy", q - p)):
        actual = run(wherry, model, tmp_path, "-i", tmp_path / "p.npy", "-i", second)
        assert_outputs_match(actual, {"out/é:0": due}, tolerance=0)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P", "1"])
def test_pictures_of_every_mode(wherry, planar, tmp_path, mode):
    picture = noise().convert(mode)
    picture.save(tmp_path / "x.png")
    actual = run(wherry, planar, tmp_path, "-i", tmp_path / "x.png")["y"]
    np.testing.assert_allclose(actual, planes(picture), atol=1e-6)


def test_a_png_of_16_bits_keeps_its_depth(wherry, identity, tmp_path):
    levels = np.random.default_rng(0).integers(0, 1 << 16, (HEIGHT, WIDTH), np.uint16)
    Image.fromarray(levels).save(tmp_path / "x.png")
    half = Image.fromarray(np.float32(levels)).resize((WIDTH // 2, HEIGHT // 2), Image.BILINEAR)
    for kind, due, error in (
        ("float", levels / 65535, 1e-7),
        ("float", np.asarray(half) / 65535, 1 / 65535),
        ("uint16", levels, 0),
        ("uint8", np.round(levels / 257), 0),
    ):
        module = identity(f"{kind}[1, 1, {len(due)}, {len(due[0])}]")
        actual = run(wherry, module, tmp_path, "-i", tmp_path / "x.png")["y"]
        np.testing.assert_allclose(actual[0, 0], due, atol=error, rtol=0)


@pytest.mark.parametrize("name", ["x.jpg", "x.png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_upright(wherry, planar, tmp_path, orientation, name):
    picture = noise(*((HEIGHT, WIDTH) if orientation <= 4 else (WIDTH, HEIGHT))).convert("RGB")
    exif = Image.Exif()
    exif[0x0112] = orientation
    picture.save(tmp_path / name, exif=exif, subsampling=0, progressive=orientation % 2)
    actual = run(wherry, planar, tmp_path, "-i", tmp_path / name)["y"]
    # Two conforming JPEG decoders round differently.
    upright = ImageOps.exif_transpose(Image.open(tmp_path / name))
    np.testing.assert_allclose(actual, planes(upright), atol=3.5 / 255)


def test_mean_deviation_and_channel_order(wherry, planar, tmp_path):
    noise().save(tmp_path / "x.png")
    flags = ["-i", tmp_path / "x.png", "--bgr", "--mean", "0.1,0.2,0.3", "--std", "0.5"]
    due = (planes(noise())[:, ::-1] - np.reshape([0.1, 0.2, 0.3], (3, 1, 1))) / 0.5
    np.testing.assert_allclose(run(wherry, planar, tmp_path, *flags)["y"], due, atol=1e-6)


def test_a_picture_fits_bytes_with_channels_last_and_one_grey_channel(wherry, identity, tmp_path):
    noise().save(tmp_path / "x.png")
    for channels, mode in ((3, "RGB"), (1, "L")):
        module = identity(f"uint8[1, {HEIGHT}, {WIDTH}, {channels}]")
        actual = run(wherry, module, tmp_path, "-i", tmp_path / "x.png")["y"]
        np.testing.assert_array_equal(actual.squeeze(), np.asarray(noise().convert(mode)))


@pytest.mark.parametrize("rule", ["crop", "crop=0.5", "stretch", "pad"])
def test_resize_rules_match_pillow(wherry, planar, tmp_path, rule):
    size, bilinear = (WIDTH, HEIGHT), Image.BILINEAR
    for height, width in (96, 96), (21, 31), (17, 29), (5, 5), (1, 1), (301, 1801):
        picture = noise(height, width).convert("RGB")
        picture.save(tmp_path / "x.png", compress_level=0)
        if rule.startswith("crop"):
            scale = min(width / WIDTH, height / HEIGHT) * float(rule[5:] or 1)
            x, y = max(width - WIDTH * scale, 0) / 2, max(height - HEIGHT * scale, 0) / 2
            due = picture.resize(size, bilinear, box=(x, y, width - x, height - y))
        else:
            due = ImageOps.pad(picture, size, bilinear) if rule == "pad" else picture
        actual = run(wherry, planar, tmp_path, "-i", tmp_path / "x.png", "--resize", rule)["y"]
        # Pillow rounds to bytes between its two passes.
        np.testing.assert_allclose(actual, planes(due.resize(size, bilinear)), atol=1.01 / 255)


def test_summary_and_top(wherry, scores):
    assert wherry("run", *scores).stdout == "y: float32 [1, 5]\n  0.25 0.125 0.5 -1 0\n"
    rows = wherry("run", *scores, "--top", 2).stdout.splitlines()[1:]
    assert [row.split() for row in rows] == [["2", "0.5"], ["0", "0.25"]]


@pytest.mark.parametrize(
    ("start", "separator", "end", "encoding"),
    [
        ("", "\n", "", "utf-8"),
        ("", "\r\n", "\r\n\r\n", "utf-8-sig"),
        ("", "\r\n", "\r\n", "utf-16"),
        ("", "\r", "\r", "utf-8"),
        ("\n", " \n\n", "\n", "utf-8"),
        ("background\n", "\n", "\n", "utf-8"),
    ],
)
def test_label_files(wherry, scores, tmp_path, start, separator, end, encoding):
    (tmp_path / "labels.txt").write_bytes((start + separator.join(LABELS) + end).encode(encoding))
    text = wherry("run", *scores, "--top", 3, "--labels", tmp_path / "labels.txt").stdout
    assert re.findall(r"^ +\d +\S+ +(.*)$", text, re.MULTILINE) == [LABELS[i] for i in (2, 0, 1)]


@pytest.mark.parametrize(("label", "encoding"), [("猫", "sjis"), ("狗", "gbk"), ("zéro", "cp1252")])
def test_labels_in_an_unknown_encoding_are_not_garbled(wherry, scores, tmp_path, label, encoding):
    (tmp_path / "labels.txt").write_bytes("\n".join([*LABELS[1:], label]).encode(encoding))
    message = wherry.error("run", *scores, "--labels", tmp_path / "labels.txt")
    assert "line 5" in message
    assert "is not in UTF-8" in message


@pytest.mark.parametrize("name", ["out.npz", "m.so", "m.a", "m.o", "m.s"])
def test_a_rewritten_output_keeps_its_mode(wherry, small, tmp_path, name):
    command = (
        ["run", small.module, "-i", small.archive] if "npz" in name else ["compile", small.model]
    )
    wherry(*command, "-o", tmp_path / name)
    for mode in 0o600, 0o775:
        for file in tmp_path.iterdir():
            file.chmod(mode)
        wherry(*command, "-o", tmp_path / name)
        assert {file.stat().st_mode & 0o777 for file in tmp_path.iterdir()} == {mode}


def test_labels_that_would_be_off_by_one_are_refused(wherry, scores, tmp_path):
    (tmp_path / "labels.txt").write_text("\n".join(["name", *LABELS]))
    message = wherry.error("run", *scores, "--labels", tmp_path / "labels.txt")
    assert "has 6 labels, but 'y' has 5 classes" in message


@pytest.mark.slow
@pytest.mark.parametrize("name", [*SAVERS, "x.png", "x.jpg", "progressive.jpg"])
def test_a_damaged_input_never_ends_in_a_signal(wherry, small, tmp_path, name):
    path, rng = tmp_path / name, np.random.default_rng(0)
    if name in SAVERS:
        SAVERS[name](path, small.inputs["image"])
    else:
        noise().convert("RGB").save(path, progressive=name.startswith("progressive"))
    sound = np.fromfile(path, np.uint8)
    for _ in range(40 if name in SAVERS else 300):
        # Headers and directories are at the two ends.
        damaged, reach = sound.copy(), rng.choice([40, 150, len(sound)])
        damaged[rng.integers(-reach, reach, 3)] = rng.integers(0, 256, 3)
        damaged.tofile(path)
        result = wherry("run", small.module, "-i", path, status=None)
        assert result.returncode in (0, 1), result.stderr
        assert "a fault in Wherry" not in result.stderr
