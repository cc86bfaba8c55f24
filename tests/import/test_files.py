"""Files as exporters, converters and model hubs leave them."""

import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from harness.models import assert_outputs_match, normal, write_model

X, W, B = normal(2, 5), normal(5, 3), normal(3)
DENSE = "g (float[2, 5] x) => (float[2, 3] y) { p = MatMul (x, w) y = Add (p, b) }"


def assert_dense(wherry, model, **options):
    assert_outputs_match(wherry.run(model, {"x": X}, **options), {"y": X @ W + B})


def write_external(folder, location="weights.bin", **options):
    folder.mkdir(parents=True)
    path = write_model(folder / "model.onnx", DENSE, w=W, b=B)
    options = {"location": location, "size_threshold": 0, **options}
    onnx.save(onnx.load(path), path, save_as_external_data=True, **options)
    return path


def relocate(path, location):
    """ONNX's own writer refuses most of these."""
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        next(entry for entry in tensor.external_data if entry.key == "location").value = location
    path.write_bytes(model.SerializeToString())


def move_behind_link(file, destination):
    destination.parent.mkdir(parents=True, exist_ok=True)
    file.rename(destination)
    file.symlink_to(destination)


@pytest.mark.parametrize("one_file", [True, False])
def test_external_weights_are_found_from_any_working_folder(wherry, tmp_path, one_file):
    path = write_external(tmp_path / "model", all_tensors_to_one_file=one_file)
    assert_dense(wherry, path)
    assert_dense(wherry, "model.onnx", cwd=path.parent, env={"WHERRY_CACHE": str(tmp_path / "c")})


@pytest.mark.parametrize("location", ["data/weights.bin", "./data/../data/weights.bin", "link"])
def test_external_weights_may_be_anywhere_inside_the_folder(wherry, tmp_path, location):
    path = write_external(tmp_path / "model")
    move_behind_link(path.with_name("weights.bin"), path.parent / "data/weights.bin")
    path.with_name("weights.bin").rename(path.with_name("link"))
    relocate(path, location)
    assert_dense(wherry, path)


@pytest.mark.parametrize("in_store", [[], ["w"], ["m"], ["m", "w"]], ids=str)
def test_a_model_in_hugging_faces_cache(wherry, tmp_path, in_store):
    repository = tmp_path / "hub/models--someone--dense"
    path = write_external(repository / "snapshots/0123/onnx")
    move_behind_link(path, repository / "blobs/m")
    move_behind_link(path.with_name("weights.bin"), repository / "blobs/w")
    for blob in in_store:
        move_behind_link(repository / "blobs" / blob, tmp_path / "hub/blobs" / blob / blob)
        (tmp_path / "hub/blobs/.huggingface-shared-blobs").touch()
    wherry("compile", path, "-o", tmp_path / "model.so")
    assert_dense(wherry, tmp_path / "model.so")


def test_a_link_to_the_model_alone(wherry, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/link.onnx").symlink_to(write_external(tmp_path / "model"))
    wherry("compile", tmp_path / "elsewhere/link.onnx", "-o", tmp_path / "model.so")
    assert_dense(wherry, tmp_path / "model.so")


@pytest.mark.parametrize("is_link", [False, True])
@pytest.mark.parametrize(
    "location",
    ["../model2/secret", "{}/model2/secret", "file", "folder/secret", "folder/../model2/secret"],
)
def test_nothing_is_read_from_outside_the_folder(wherry, tmp_path, location, is_link):
    path, secret = write_external(tmp_path / "model"), tmp_path / "model2/secret"
    move_behind_link(path.with_name("weights.bin"), secret)
    path.with_name("file").symlink_to(secret)
    path.with_name("folder").symlink_to(secret.parent)
    relocate(path, location.format(tmp_path))
    if is_link:
        move_behind_link(path, tmp_path / "blobs/m")
    assert "not inside the model's folder" in wherry.error("compile", path, "-o", tmp_path / "m.so")


def test_external_weights_that_change_or_go_missing_are_noticed(wherry, tmp_path):
    path = write_external(tmp_path / "model")
    weights = path.with_name("weights.bin")
    assert_dense(wherry, path)
    (2 * np.fromfile(weights, np.float32)).tofile(weights)
    assert_outputs_match(wherry.run(path, {"x": X}), {"y": 2 * (X @ W + B)})
    weights.write_bytes(weights.read_bytes()[:-1])
    assert "truncated" in wherry.error("inspect", path)
    weights.unlink()
    assert "copy that beside the model" in wherry.error("inspect", path)


@pytest.mark.slow
def test_a_model_over_two_gigabytes(wherry, tmp_path):
    """The table alone is past 2^31 bytes, so the rows at its end and all after it are too."""
    rows, width = 550_000, 1024
    graph = "g (int64[4] at) => (y) { found = Gather (table, at) y = MatMul (found, w) }"
    folder = tmp_path / "large"
    folder.mkdir()
    model = onnx.load(write_model(folder / "model.onnx", graph))
    at, found, w = np.array([0, 300_000, 524_288, rows - 1]), normal(4, width), normal(width, 8)
    with open(folder / "weights.bin", "wb") as file:
        for row, values in zip([*at, rows], [*found, w], strict=True):
            file.seek(row * width * 4)
            file.write(values.tobytes())
    for name, dims, offset in ("table", (rows, width), 0), ("w", w.shape, rows * width * 4):
        tensor = model.graph.initializer.add(name=name, dims=dims, data_type=TensorProto.FLOAT)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="weights.bin")
        tensor.external_data.add(key="offset", value=str(offset))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    try:
        wherry("compile", folder / "model.onnx", "-o", folder / "model.so")
        assert (folder / "model.so").stat().st_size > 2**31
        assert_outputs_match(wherry.run(folder / "model.so", {"at": at}), {"y": found @ w})
    finally:
        shutil.rmtree(folder)


def test_stale_annotations_are_ignored(wherry, tmp_path):
    """As when someone frees the batch of an input, and leaves the rest of the file as it was."""
    graph = """
    g (float[n, 5] x) => (int32[1, 7, 7] y) <double[1, 99] p, float[4] w, float[2] gone> {
      p = MatMul (x, w)
      y = Add (p, b)
    }"""
    assert_dense(wherry, write_model(tmp_path / "m.onnx", graph, w=W, b=B))


def test_nodes_may_be_unsorted_in_subgraphs_too(wherry, tmp_path):
    graph = """
    g (float[2, 5] x, bool c) => (float[2, 3] y) {
      y = If (c) <
        then_branch = t () => (float[2, 3] r) { r = Add (q, b) q = Neg (p) },
        else_branch = e () => (float[2, 3] s) { s = Identity (p) }
      >
      unused = Frobnicate (y)
      p = MatMul (x, w)
    }"""
    outputs = wherry.run(write_model(tmp_path / "m.onnx", graph, w=W, b=B), {"x": X, "c": True})
    assert_outputs_match(outputs, {"y": B - X @ W})


@pytest.mark.parametrize("length", ["0", "n"])
def test_empty_tensors(wherry, tmp_path, length):
    graph = f"""
    g (float[{length}, 5] e, float[2, 5] x) => (rows, joined, total, product, none) {{
      rows = MatMul (e, w)
      joined = Concat <axis = 0> (e, x, none)
      total = ReduceSum <keepdims = 0> (e)
      t = Transpose (e)
      product = MatMul (t, e)
    }}"""
    e = normal(0, 5)
    wherry("compile", write_model(tmp_path / "m.onnx", graph, w=W, none=e), "-o", tmp_path / "m.so")
    expected = {"rows": e @ W, "joined": X, "total": e.sum(), "product": e.T @ e, "none": e}
    assert_outputs_match(wherry.run(tmp_path / "m.so", {"e": e, "x": X}), expected)


def test_scalars(wherry, tmp_path):
    graph = """
    g (float a, int64 i, bool c) => (product, picked, chosen, shape) {
      product = Mul (a, k)
      picked = Gather (b, i)
      chosen = Where (c, a, b)
      shape = Shape (a)
    }"""
    a, k = np.float32(1.5), np.array(-2, np.float32)
    model = write_model(tmp_path / "m.onnx", graph, k=k, b=B)
    expected = {"product": a * k, "picked": B[2], "chosen": B, "shape": np.zeros(0, np.int64)}
    assert_outputs_match(wherry.run(model, {"a": a, "i": 2, "c": False}), expected)


def test_outputs_that_are_inputs_constants_or_each_other(wherry, tmp_path):
    graph = """
    g (float[n, 5] x, float[3] unused) => (x, w, k, y, same, y) {
      k = Constant <value_ints = [4, 5]> ()
      y = Relu (x)
      same = Identity (y)
    }"""
    wherry("compile", write_model(tmp_path / "m.onnx", graph, w=W), "-o", tmp_path / "m.so")
    expected = {"x": X, "w": W, "k": np.array([4, 5]), "y": X.clip(0), "same": X.clip(0)}
    assert_outputs_match(wherry.run(tmp_path / "m.so", {"x": X, "unused": B}), expected)


def test_a_model_without_inputs_or_nodes(wherry, tmp_path):
    model = write_model(tmp_path / "m.onnx", "g () => (w) {}", w=W)
    assert_outputs_match(wherry.run(model, {}), {"w": W})
