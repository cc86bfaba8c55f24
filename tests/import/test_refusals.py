"""The hints that come with a refusal work: each test follows one."""

import re
import shlex
import subprocess
import sys

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

from harness import tflite
from harness.models import assert_outputs_match, normal, onnxruntime_outputs, write_model

W = normal(5, 3)


def flags_after(words, error):
    """The flags that a hint gives after `words`."""
    found = re.search(rf"{words} (--.*?)( and the part| \(|;|$)", error.split("\nhint: ")[1])
    assert found, error
    return shlex.split(found[1])


def write_classifier(path, graph):
    opsets = '<ir_version: 8, opset_import: ["" : 17, "ai.onnx.ml" : 2]>'
    model = onnx.parser.parse_model(opsets + graph)
    model.graph.initializer.append(onnx.numpy_helper.from_array(W, "w"))
    onnx.save(model, path)
    return path


def test_the_part_after_an_unknown_operator_has_free_sizes(wherry, tmp_path):
    graph = """g (float[batch, 5] x) => (y) {
        a = Tanh (x)
        b = my.Odd (a)
        y = MatMul (b, w)
    }"""
    path = write_model(tmp_path / "m.onnx", graph, w=W)
    error = wherry.error("compile", path, "-o", tmp_path / "m.so")
    wherry("compile", path, *flags_after("part after with", error), "-o", tmp_path / "m.so")
    for b in normal(1, 5), normal(7, 5):
        assert_outputs_match(wherry.run(tmp_path / "m.so", {"b": b}), {"y": b @ W})
    bound = wherry.json("inspect", path, *flags_after("do it, with", error))
    assert (bound["functions"], bound["outputs"][0]["shape"]) == (["my_odd"], ["batch", 3])


def test_only_what_works_is_suggested(wherry, tmp_path):
    graph = """g (float[2, 4] x) => (y) {
        b = my.Widen (x)
        y = MatMul (b, w)
    }"""
    path = write_model(tmp_path / "m.onnx", graph, w=W)
    error = wherry.error("inspect", path)
    assert "part before" not in error
    assert "--custom" not in error
    flags = [flag.replace("TYPE:SIZES", "float32:?x5") for flag in flags_after("after with", error)]
    assert_outputs_match(wherry.run(path, {"b": normal(2, 5)}, *flags), {"y": normal(2, 5) @ W})


def test_a_hint_names_every_input_to_freeze(wherry, tmp_path):
    graph = """g (float[2, 3] x, int64[1] first, int64[1] second) => (y, z) {
        y = Unsqueeze (x, first)
        z = Unsqueeze (x, second)
    }"""
    path = write_model(tmp_path / "m.onnx", graph)
    np.save(tmp_path / "axis.npy", [1])
    names = re.findall(r"--freeze '(\w+)=FILE'", wherry.error("inspect", path))
    found = wherry.json("inspect", path, *(f"--freeze={n}={tmp_path}/axis.npy" for n in names))
    assert [output["shape"] for output in found["outputs"]] == [[2, 1, 3]] * 2


def test_fixing_sizes_is_suggested_only_where_it_helps(wherry, tmp_path):
    graph = """g (float[1, 1, n] x, bool[1, 1, k] keep) => (y) {
        flat = Reshape (keep, any)
        taps = %s
        y = Conv (x, taps)
    }"""
    weights = {"any": np.array([-1]), "w": normal(1, 1, 3)}
    path = write_model(tmp_path / "m.onnx", graph % "Cast <to = 1> (keep)", **weights)
    assert "--dim" in wherry.error("inspect", path)
    assert wherry.json("inspect", path, "--dim", "*=3")["outputs"][0]["shape"] == [1, 1, 1]

    write_model(path, graph % "Compress <axis = 2> (w, flat)", **weights)
    error = wherry.error("inspect", path)
    assert "depends on data" in error
    assert "--dim" not in error
    outputs = wherry.run(
        path, {"keep": np.bool_([[[1, 0, 1]]])}, *flags_after("before with", error)
    )
    assert_outputs_match(outputs, {"taps": weights["w"][..., ::2]})


def test_a_run_that_would_change_a_rank_names_the_dimension(wherry, tmp_path):
    path = write_model(tmp_path / "m.onnx", "g (float[batch, 1] x) => (y) { y = Squeeze (x) }")
    wherry("compile", path, "-o", tmp_path / "m.so")
    np.save(tmp_path / "x.npy", x := normal(1, 1))
    error = wherry.error("run", tmp_path / "m.so", "-i", tmp_path / "x.npy")
    wherry("compile", path, *re.search(r"--dim \S+", error)[0].split(), "-o", tmp_path / "m.so")
    assert_outputs_match(wherry.run(tmp_path / "m.so", {"x": x}), {"y": x.squeeze()})


def test_a_model_that_takes_text_is_cut_where_numbers_start(wherry, tmp_path):
    graph = """g (string[n] words) => (float[n, 3] y) {
        same = Identity (words)
        ids = ai.onnx.ml.LabelEncoder <keys_strings = ["a", "b"], values_int64s = [4, 2]> (same)
        y = Gather (w, ids)
    }"""
    path = write_classifier(tmp_path / "m.onnx", graph)
    error = wherry.error("bench", path)
    assert "input 'words' is text" in error
    outputs = wherry.run(path, {"ids": np.array([2, 4, 2])}, *flags_after("after with", error))
    assert_outputs_match(outputs, onnxruntime_outputs(path, {"words": np.array(["b", "a", "b"])}))


def test_a_model_that_gives_text_is_cut_where_numbers_end(wherry, tmp_path):
    graph = """g (float[n, 5] x) => (string[n] label) <string[3] names = {"a", "b", "c"}> {
        scores = MatMul (x, w)
        best = ArgMax <axis = 1, keepdims = 0> (scores)
        label = Gather (names, best)
    }"""
    path, x = write_classifier(tmp_path / "m.onnx", graph), normal(4, 5)
    error = wherry.error("inspect", path)
    assert "a module has only numbers" in error
    outputs = wherry.run(path, {"x": x}, *flags_after("before with", error))
    assert_outputs_match(outputs, {"best": (x @ W).argmax(1)})


def test_an_optional_input_can_be_given_always(wherry, tmp_path):
    graph = """g (float[3] x, optional(float[3]) bias) => (float[3] y) {
        has = OptionalHasElement (bias)
        y = If (has) <then_branch = t () => (float[3] r) {
            b = OptionalGetElement (bias)
            r = Add (x, b)
        }, else_branch = e () => (float[3] r) { r = Identity (x) }>
    }"""
    path, inputs = write_model(tmp_path / "m.onnx", graph), {"x": W[0], "bias": W[1]}
    error = wherry.error("inspect", path)
    assert "input 'bias' is optional" in error
    outputs = wherry.run(path, inputs, *flags_after("compile with", error))
    assert_outputs_match(outputs, onnxruntime_outputs(path, inputs))


def test_an_old_opset_is_converted_by_the_command_in_the_hint(wherry, tmp_path):
    graph = "g (float[2, 3, 5] x) => (float[2, 3, 5] y) { y = Add <broadcast = 1%s> (x, b) }"
    path, x = write_model(tmp_path / "OLD.onnx", graph % "", opset=6, b=W[:, 0]), normal(2, 3, 5)
    error = wherry.error("inspect", path)
    assert "it uses opset 6" in error
    arguments = shlex.split(error.split("convert it: python")[1])
    subprocess.run([sys.executable, *arguments], cwd=tmp_path, check=True)
    assert_outputs_match(wherry.run(tmp_path / "NEW.onnx", {"x": x}), {"y": x + W[:, 0]})
    write_model(path, graph % ", axis = 1", opset=6, b=W[0])
    assert "misreads the broadcast of node 'y'" in wherry.error("inspect", path)


def test_what_onnxruntime_saves_is_told_apart(wherry, tmp_path):
    graph = "g (float[1, 16, 6, 6] x) => (float[1, 16, 4, 4] y) { y = Conv (x, w) }"
    path = write_model(tmp_path / "m.onnx", graph, w=normal(16, 16, 3, 3))

    def saved(name, level):
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.optimized_model_filepath = str(tmp_path / name)
        options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
        onnxruntime.InferenceSession(path, options)
        return tmp_path / name

    assert ".ort format" in wherry.error("inspect", saved("m.ort", "ORT_ENABLE_ALL"))
    fitted = saved("fitted.onnx", "ORT_ENABLE_ALL")
    if not any("nchwc" in node.domain for node in onnx.load(fitted).graph.node):
        pytest.skip("ONNX Runtime has no blocked layout for this CPU")
    error = wherry.error("inspect", fitted)
    assert "ONNX Runtime saved it" in error
    plain, inputs = saved("plain.onnx", re.search(r"ORT_\w+", error)[0]), {"x": normal(1, 16, 6, 6)}
    assert_outputs_match(wherry.run(plain, inputs), onnxruntime_outputs(path, inputs))


@pytest.mark.parametrize(
    ("flags", "x", "other"),
    [
        ("--shape x=?x?x4", ["n", "x_1", 4], ["n"]),
        ("--shape x=-1x7x4 --dim n=2", [2, 7, 4], [2]),
        ("--shape x=rowsx3xk", ["rows", 3, "k"], ["rows"]),
        ("--shape x=float32:2,max_len,4 --dim max_len=5", [2, 5, 4], [2]),
    ],
)
def test_a_shape_may_have_free_sizes(wherry, tmp_path, flags, x, other):
    graph = "g (float[n, ?, 4] x, float[n] other) => (y, z) { y = Relu (x)\n z = Neg (other) }"
    found = wherry.json("inspect", write_model(tmp_path / "m.onnx", graph), *flags.split())
    assert [tensor["shape"] for tensor in found["outputs"]] == [x, other]


@pytest.mark.parametrize(
    ("shape", "status", "cause"),
    [
        ("nx4x1", 1, "so it cannot be nx4x1"),
        ("int64:nx4", 1, "is float32, so it cannot be int64"),
        ("real:nx4", 2, "not an element type"),
        ("nx-2", 2, "cannot be -2"),
        ("nxx4", 2, "whole number"),
    ],
)
def test_a_wrong_shape_is_refused(wherry, tmp_path, shape, status, cause):
    path = write_model(tmp_path / "m.onnx", "g (float[n, 4] x) => (y) { y = Relu (x) }")
    assert cause in wherry.error("inspect", path, "--shape", f"x={shape}", status=status)


@pytest.mark.parametrize("kind", ["onnx", "tflite"])
def test_a_size_that_the_file_fixes_can_be_freed(wherry, tmp_path, kind):
    path = write_model(tmp_path / "m.onnx", "g (float[5, 3] x) => (float[5, 3] y) { y = Tanh (x) }")
    if kind == "tflite":
        model, like = tflite.Model(), {"dtype": "float32", "shape": W.shape, "name": "y"}
        model.main.output(model.main.op("TANH", [model.main.given(W, name="x")], like))
        path = model.save(tmp_path / "m.tflite")
    assert wherry.json("inspect", path, "--shape", "x=nx3")["outputs"][0]["shape"] == ["n", 3]
    x = normal(9, 3)
    assert_outputs_match(wherry.run(path, {"x": x}, "--shape", "x=nx3"), {"y": np.tanh(x)})


@pytest.mark.parametrize(
    ("stated", "asked", "due"),
    [
        ("h, w", "wxh", "whw"),
        ("a, b", "bxc", "bcb"),
        ("n, n", "hxw", "hwh"),
        ("a, b", "?xc", "aca"),
    ],
)
def test_sizes_take_the_names_that_they_are_given(wherry, tmp_path, stated, asked, due):
    text = f"g (float[{stated}] x, float[{stated[0]}] u) => (y, v) {{ y = Neg (x)\n v = Neg (u) }}"
    info = wherry.json("inspect", write_model(tmp_path / "m.onnx", text), "--shape", f"x={asked}")
    assert [size for tensor in info["inputs"] for size in tensor["shape"]] == list(due)
