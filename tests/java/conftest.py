import os
import struct
import zipfile

import ml_dtypes
import numpy as np
import onnx
import pytest
from PIL import Image

from harness import ROOT
from harness.chat import Talker
from harness.frames import Yuv, fitted, write_viewer
from harness.models import onnxruntime_outputs, write_model

DIGITS = ROOT / "examples/digits/digits.onnx"
TYPES = ["float16", "bfloat16", "float", "double", "int8", "int16", "int32", "int64"]
TYPES += ["uint8", "uint16", "uint32", "uint64", "bool"]
QUESTION = "h\u00e9 \U0001f600\0 \U00020bb7?"


@pytest.fixture(scope="session")
def aar(wherry, tmp_path_factory):
    """Unpacked. In libs/, its x86-64 library finds glibc under the names of bionic's files."""
    folder = tmp_path_factory.mktemp("aar")
    wherry("sdk", "-t", "android-arm64", "-o", folder / "sdk", env={"PATH": ""})
    zipfile.ZipFile(folder / "sdk/wherry.aar").extractall(folder)
    (folder / "libs").mkdir()
    for name in "libc.so.6", "libdl.so.2", "libm.so.6":
        os.symlink(f"/lib/x86_64-linux-gnu/{name}", folder / "libs" / name[:-2])
    os.symlink(folder / "jni/x86_64/libwherry_jni.so", folder / "libs/libwherry_jni.so")
    return folder


def write_modules(wherry, folder):
    def model(name, graph):
        return write_model(folder / f"{name}.onnx", graph)

    def build(name, *arguments):
        wherry("compile", *arguments, "-o", folder / f"{name}.so")

    path = model(
        "sum",
        """g (float[n,2] x, float k) => (float[n,2] y, int64[2,m] where) {
            sum = Add(x, k)  y = Relu(sum)  where = NonZero(y) }""",
    )
    renamed = onnx.load(path)
    renamed.graph.input[0].name = renamed.graph.node[0].input[0] = "x\U0001f600"
    onnx.save(renamed, path)
    build("sum", path)

    inputs = ", ".join(f"{name}[2] in_{name}" for name in TYPES)
    outputs = ", ".join(f"{name}[2] same_{name}" for name in TYPES)
    body = " ".join(f"same_{t} = Identity(in_{t})  wide_{t} = Cast<to=11>(in_{t})" for t in TYPES)
    body += " all = Concat<axis=0>({})".format(", ".join(f"wide_{name}" for name in TYPES))
    build("types", model("types", f"g ({inputs}) => ({outputs}, double[26] all) {{ {body} }}"))

    add = """g (float[2] total, float[2] x) => (float[2] next, float[2] y) {
        next = Add(total, x)  y = Neg(next) }"""
    peek = "g (float[2] total, float scale) => (float[2] seen) { seen = Mul(total, scale) }"
    methods = f"--method=add={model('add', add)}", f"--method=peek={model('peek', peek)}"
    build("counter", *methods, "--state", "next=total")
    build("either", folder / "peek.onnx", "-t", "host,gpu=vulkan+software", "-t", "host")
    history = """g (float[n] past, float[1] x) => (float[m] next, float[1] y) {
        next = Concat<axis=0>(past, x)  y = ReduceSum(next) }"""
    build("history", model("history", history), "--state", "next=past")
    build("foreign", folder / "peek.onnx", "-t", "android-armv7")
    build("viewer", write_viewer(folder / "viewer.onnx"), "--input", "u8,yuv420")
    build("libdigits", DIGITS, "-t", "android-x86-64")


def write_apk(folder):
    """Files are aligned as zipalign does it, by padding their headers' extra field."""
    module, offsets = (folder / "libdigits.so").read_bytes(), []
    with zipfile.ZipFile(folder / "base.apk", "w") as apk:
        apk.writestr("assets/compressed.bin", module, zipfile.ZIP_DEFLATED)
        for name, contents, past_a_page in [
            ("lib/x86_64/libstored.so", module, 0),
            ("assets/aligned.so", module, 0),
            ("assets/unaligned.bin", module, 4),
            ("assets/notes.txt", b"no module" * 99, 4),
        ]:
            start = apk.fp.tell() + 30 + len(name) + 4
            padding = (past_a_page - start) % 16384
            entry = zipfile.ZipInfo(name)
            entry.extra = struct.pack("<HH", 0xD935, padding) + bytes(padding)
            apk.writestr(entry, contents)
            offsets.append(f"{name}={start + padding}\n")
    (folder / "offsets").write_text("".join(offsets))


def write_references(folder):
    seven = np.float32(Image.open(DIGITS.with_name("seven.png")).convert("L").resize((8, 8))) / 255
    seven.tofile(folder / "seven.bin")
    (scores,) = onnxruntime_outputs(DIGITS, {"image": seven[None, None]}).values()
    scores.tofile(folder / "scores.bin")

    # Ties of both types are among these.
    floats = (np.arange(1 << 20, dtype=np.uint32) << 12).view(np.float32)
    floats = np.float32([*floats[~np.isnan(floats)][::7], 65519.99, 65520, 1e-8, np.inf, np.nan])
    floats.tofile(folder / "floats.bin")
    for kind in np.float16, ml_dtypes.bfloat16:
        with np.errstate(over="ignore"):
            floats.astype(kind).tofile(folder / f"{kind.__name__}.bin")
            floats.astype(kind).astype(np.float32).tofile(folder / f"{kind.__name__}.wide")

    frame = Yuv.noise(60, 48)
    for name, plane in frame.planes(90).items():
        plane.tofile(folder / name)
    fitted(frame.rgb(), 90).transpose(2, 0, 1).tofile(folder / "picture.bin")


def write_talker(wherry, folder):
    (folder / "talker").mkdir()
    talker = Talker.seeded(folder / "talker")
    wherry("compile", talker.folder, "-o", folder / "talker.so")
    answer = talker.answer(QUESTION, system="Be brief.")
    (folder / "question").write_bytes(QUESTION.encode())
    (folder / "answer").write_bytes(answer["text"].encode())
    for name, tokens in {
        "question": talker.text.tokenizer.encode(QUESTION, add_special_tokens=False).ids,
        "answer": answer["tokens"],
        "prompt": answer["prompt_tokens"],
    }.items():
        (folder / f"{name}.tokens").write_text(" ".join(map(str, tokens)))


@pytest.fixture(scope="session")
def files(wherry, tmp_path_factory):
    """The folder that the Java cases run in."""
    folder = tmp_path_factory.mktemp("java")
    write_modules(wherry, folder)
    write_apk(folder)
    write_references(folder)
    write_talker(wherry, folder)
    return folder
