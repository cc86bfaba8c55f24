"""What a .tflite file can hold besides operators, and what can be wrong with one."""

import itertools

import numpy as np
import pytest
from PIL import Image

from harness import ROOT
from harness.docs import run_page
from harness.tflite import Graph, Model, Reference, assert_same, table
from harness.tflite_mutants import mutants
from harness.tflite_table import F32, FLOAT, I8, U8, WINDOWS, convolution, sparse_model


def small_model():
    model = Model()
    model.main.output(convolution(model.main, I8, **WINDOWS["conv"]))
    return model


def identity(path, shape, **kind):
    model = Model()
    x = model.main.parameter(shape=shape, name="x", **kind)
    model.main.output(model.main.op("RESHAPE", [x, list(shape)], {**kind, "name": "y"}))
    return model.save(path)


def test_a_signature_picks_the_subgraph_and_the_names(wherry, tmp_path):
    model = Model()
    model.root.signatureDefs = []
    for g, key, op in (model.main, "negate", "NEG"), (Graph(model), "square", "SQUARE"):
        x = g.parameter(F32, (3,), name=f"{key}_x:0")
        g.output(y := g.op(op, [x], {**FLOAT, "name": f"{key}_call:0"}))
        names = [
            [table("TensorMap", name=n, tensor_index=t.index)] for n, t in [("x", x), ("y", y)]
        ]
        fields = {"inputs": names[0], "outputs": names[1], "subgraph_index": g.number}
        model.root.signatureDefs.append(table("SignatureDef", signature_key=key, **fields))
    path, x = model.save(tmp_path / "two.tflite"), np.float32([1, -2, 3])
    assert_same(wherry.run(path, {"negate_x:0": x}), {"negate_call:0": -x})
    assert_same(wherry.run(path, {"x": x}, "--signature", "square"), {"y": x * x})
    assert "are 'negate', 'square'" in wherry.error("inspect", path, "--signature", "cube")
    digits = ROOT / "examples/digits/digits.onnx"
    assert "no signatures" in wherry.error("inspect", digits, "--signature", "square")


def test_sizes_that_may_change_have_names(wherry, tmp_path):
    model = small_model()
    x = model.main.root.tensors[0]
    x.name, x.shapeSignature = "image:0", [-1, -1, 6, 5]
    path = model.save(tmp_path / "free.tflite")
    assert "'batch', 'image_0_1'" in wherry.error("inspect", path, "--dim", "height=3")
    resized = wherry.json("inspect", path, "--shape", "image:0=1x4x9x5")
    assert resized["outputs"][0]["shape"] == [1, 4, 9, 9]
    wherry("compile", path, "--dim", "image_0_1=1..20", "-o", tmp_path / "free.so")
    feeds = {"image:0": model.random.integers(-128, 128, (2, 11, 6, 5), np.int8)}
    assert_same(wherry.run(tmp_path / "free.so", feeds), Reference(path)(feeds))


def test_a_module_keeps_the_scale_and_the_zero_point(wherry, tmp_path):
    path = identity(tmp_path / "m.tflite", (2,), dtype=I8, scale=0.25, zero=-7)
    wherry("compile", path, "-o", tmp_path / "m.so")
    for file in path, tmp_path / "m.so":
        (y,) = wherry.json("inspect", file)["outputs"]
        assert (y["scale"], y["zero_point"]) == (0.25, -7)
        assert "scale 0.25, zero point -7" in wherry("inspect", file).stdout
    np.save(tmp_path / "x.npy", x := np.float32([1, 99]))
    hint = wherry.error("run", path, "-i", tmp_path / "x.npy").split("hint: save ")[1]
    assert eval(hint.removesuffix(" instead\n"), {"numpy": np, "x": x}).tolist() == [-3, 127]


@pytest.mark.parametrize(("dtype", "offset"), [(I8, -128), (U8, 0)])
def test_a_picture_fills_the_range_unless_told_how_to_normalize(wherry, tmp_path, dtype, offset):
    pixels = np.random.default_rng(0).integers(0, 256, (1, 4, 5, 3), np.uint8)
    Image.fromarray(pixels[0]).save(tmp_path / "in.png")
    path = identity(
        tmp_path / "m.tflite", pixels.shape, dtype=dtype, scale=2**-6, zero=offset + 100
    )
    normalized = np.round((pixels / 255 - 0.5) / 0.25 * 64 + 100).clip(0, 255)
    for flags, steps in ([], pixels.astype(int)), (["--mean", "0.5", "--std", "0.25"], normalized):
        wherry("run", path, "-i", tmp_path / "in.png", *flags, "-o", tmp_path / "out.npz")
        np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["y"], steps + offset)


def test_pruned_weights(wherry, tmp_path):
    model = sparse_model()
    path = model.save(tmp_path / "sparse.tflite")
    assert_same(wherry.run(path, model.main.feeds), Reference(path)(model.main.feeds))
    model.main.root.tensors[0].sparsity.dimMetadata[1].arrayIndices.values[0] = 2
    assert "inconsistent" in wherry.error("inspect", model.save(path))


def test_weights_after_the_tables(wherry, tmp_path):
    model = small_model()
    expected = Reference(model.save(tmp_path / "inside.tflite"))(model.main.feeds)
    buffer = model.root.buffers[1]
    weights, buffer.data = buffer.data.tobytes(), None
    buffer.offset, buffer.size = 8192, len(weights)
    path = tmp_path / "after.tflite"
    path.write_bytes(model.encode().ljust(8192) + weights)
    assert_same(wherry.run(path, model.main.feeds), expected)
    path.write_bytes(path.read_bytes()[:-1])
    assert "truncated" in wherry.error("inspect", path)


def test_all_unsupported_operators_are_named_at_once(wherry, tmp_path):
    model = Model()
    x = model.main.input((4,))
    for name in "MyOwnOp", "FlexSvd", "edgetpu-custom-op", "SKIP_GRAM":
        x = model.main.op(name, [x])
    model.main.output(x)
    error = wherry.error("compile", model.save(tmp_path / "m.tflite"), "-o", tmp_path / "m.so")
    assert "MyOwnOp: this custom operator is not supported (node 't:1')" in error
    assert "FlexSvd: this custom operator needs TensorFlow" in error
    assert "Edge TPU" in error
    assert "SKIP_GRAM: this operator splits text" in error
    assert not (tmp_path / "m.so").exists()


def test_a_model_that_starts_with_text_is_cut_as_the_hint_says(wherry, tmp_path):
    model = Model()
    g, start, text = model.main, Graph(model), {"dtype": U8, "stored": "STRING"}
    tables = [
        x.op("HASHTABLE", [], {"dtype": U8, "stored": "RESOURCE"}, "Hashtable") for x in (g, start)
    ]
    start.op(
        "HASHTABLE_IMPORT", [tables[1], start.tensor(shape=(1,), data=b"12345678", **text), [3]], []
    )
    g.op("CALL_ONCE", [], [], "CallOnce", init_subgraph_index=start.number)
    words = g.parameter(shape=(2,), **text)
    ids = g.op(
        "HASHTABLE_FIND", [tables[0], words, 0], {"dtype": "int64", "shape": (2,), "name": "ids"}
    )
    g.output(g.op("GATHER", [g.constant([5, 6, 7], F32), ids], {**FLOAT, "name": "y"}, "Gather"))
    path = model.save(tmp_path / "text.tflite")
    assert "cut it there with --inputs" in wherry.error("compile", path, "-o", tmp_path / "m.so")
    assert wherry.run(path, {"ids": np.int64([2, 0])}, "--inputs", "ids")["y"].tolist() == [7, 5]


def recurse(model):
    x = model.main.input((1,), "bool")
    model.main.op("IF", [x], [], "If")


def tensor(model, at):
    return model.main.root.tensors[at]


def operator(model):
    return model.main.root.operators[0]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda m: setattr(m.root, "version", 2), "version 2"),
        (lambda m: setattr(m.root, "subgraphs", []), "no subgraph 0"),
        (lambda m: setattr(m.main.root, "outputs", []), "no outputs"),
        (lambda m: setattr(m.main.root, "inputs", []), "nothing gives the tensor 't:0'"),
        (lambda m: setattr(operator(m), "opcodeIndex", 5), "no operator code 5"),
        (lambda m: setattr(operator(m), "inputs", [0, 77]), "no tensor 77"),
        (lambda m: setattr(operator(m), "inputs", [0]), "input 1 is missing"),
        (lambda m: setattr(operator(m).builtinOptions, "strideW", 0), "stride is 0"),
        (lambda m: setattr(tensor(m, 0), "type", 5), "type STRING"),
        (lambda m: setattr(tensor(m, 0), "shape", [2, 7, 6, 4]), "does not fit"),
        (lambda m: setattr(tensor(m, 1), "shape", [9, 3, 3, 6]), "405 bytes, but needs 486"),
        (lambda m: setattr(tensor(m, 1), "buffer", 99), "no buffer 99"),
        (lambda m: setattr(tensor(m, 1).quantization, "quantizedDimension", 2), "has 9 scales"),
        (lambda m: setattr(tensor(m, 3).quantization, "scale", [np.nan]), "the scale nan"),
        (lambda m: setattr(tensor(m, 3).quantization, "zeroPoint", [300]), "zero point 300"),
        (lambda m: setattr(tensor(m, 3), "quantization", None), "needs one scale"),
        (recurse, "call themselves"),
    ],
)
def test_damage_is_named(wherry, tmp_path, damage, message):
    model = small_model()
    damage(model)
    error = wherry.error("inspect", model.save(tmp_path / "damaged.tflite"))
    assert "damaged.tflite" in error
    assert message in error
    assert "\nhint: " in error


def test_a_truncated_file(wherry, tmp_path):
    whole = small_model().encode()
    for length in 8, 40, len(whole) // 2, len(whole) - 9:
        (tmp_path / "cut.tflite").write_bytes(whole[:length])
        assert "truncated or damaged" in wherry.error("inspect", tmp_path / "cut.tflite")


@pytest.mark.slow
def test_the_pages(wherry, shared, tmp_path):
    (tmp_path / "vww.tflite").symlink_to(shared / "models/real/vww_96_int8.tflite")
    (tmp_path / "person.png").symlink_to(shared / "models/real/astronaut.png")
    assert "scale 0.003921569, zero point -128" in run_page("tflite.md", wherry, tmp_path)
    assert "layers match the reference" in run_page("memory.md", wherry, tmp_path)


@pytest.mark.slow
def test_mutated_files_are_read_or_refused(wherry, tmp_path):
    for number, contents in enumerate(itertools.islice(mutants(seed=0), 300)):
        (path := tmp_path / f"{number}.tflite").write_bytes(contents)
        result = wherry("inspect", path, status=None, timeout=60)
        assert result.returncode == 0 or f"error: '{path}'" in result.stderr, result.stderr
