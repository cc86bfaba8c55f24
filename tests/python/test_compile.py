import io
import pickle
import subprocess

import numpy as np
import onnx
import pytest

import wherry
from harness import ROOT
from harness.models import assert_outputs_match, normal, onnxruntime_outputs, write_model

DIGITS = ROOT / "examples/digits/digits.onnx"
SUM = "g (float[2, 3] x, int64[1] axes) => (float[?] y) { y = ReduceSum <keepdims = 0> (x, axes) }"
SOURCES = {
    "text": str,
    "bytes": lambda path: path.read_bytes(),
    "proto": onnx.load,
    "file": lambda path: io.BytesIO(path.read_bytes()),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_kind_of_source_gives_the_commands_module(command, rows, tmp_path, kind):
    command("compile", rows.model, "-o", tmp_path / "rows.so")
    assert bytes(wherry.compile(SOURCES[kind](rows.model))) == (tmp_path / "rows.so").read_bytes()


def test_a_module_says_what_it_takes_and_gives(rows):
    assert rows.module.inputs == (
        wherry.TensorInfo("x", np.dtype("float32"), ("n", 24)),
        wherry.TensorInfo("bias", np.dtype("float32"), (19,)),
    )
    assert [str(tensor) for tensor in rows.module.outputs] == [
        "'y' float32 [n, 19]",
        "'best' int64 [n]",
    ]


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"shape": {"x": (5, 24)}}, ["--shape", "x=5x24"]),
        ({"shape": {"x": np.array([5, 24])}, "name": None}, ["--shape", "x=5x24"]),
        ({"dim": {"n": (1, 8)}}, ["--dim", "n=1..8"]),
        ({"dim": {"n": range(1, 9)}}, ["--dim", "n=1..8"]),
        ({"dim": {"n": 5}, "target": "riscv64-linux"}, ["--dim", "n=5", "-t", "riscv64-linux"]),
    ],
)
def test_keywords_are_the_commands_flags(command, rows, tmp_path, options, flags):
    command("compile", rows.model, *flags, "-o", tmp_path / "rows.so")
    assert bytes(wherry.compile(rows.model, **options)) == (tmp_path / "rows.so").read_bytes()


def test_an_input_that_decides_an_axis_is_named_and_can_be_frozen(tmp_path):
    model = write_model(tmp_path / "sum.onnx", SUM)
    with pytest.raises(wherry.NeedsValuesError, match="--freeze") as caught:
        wherry.compile(model)
    assert caught.value.inputs == pickle.loads(pickle.dumps(caught.value)).inputs == ["axes"]
    x = normal(2, 3)
    outputs = wherry.compile(model, freeze={"axes": np.array([1])}).run(x)
    assert_outputs_match(outputs, {"y": x.sum(1)})


def test_errors_are_typed_and_say_what_the_command_says(command, tmp_path):
    model = write_model(tmp_path / "odd.onnx", "g (float[2] x) => (float[2] y) { y = Odd (x) }")
    with pytest.raises(wherry.CompileError) as caught:
        wherry.compile(model)
    assert f"error: {caught.value}\n" == command.error("compile", model, "-o", tmp_path / "o.so")
    with pytest.raises(wherry.CompileError, match="'<bytes>'"):
        wherry.compile(b"no model")
    with pytest.raises(wherry.UsageError, match="'colour' is not a keyword"):
        wherry.compile(model, colour="blue")
    with pytest.raises(wherry.Error, match="arm46"):
        wherry.compile(model, target="arm46")
    with pytest.raises(wherry.UsageError, match="target="):
        wherry.compile(model, "riscv64-linux")
    with pytest.raises(wherry.UsageError, match="int is not a model"):
        wherry.compile(3)


def test_a_module_is_saved_loaded_and_pickled(rows, tmp_path):
    inputs = rows.inputs()
    rows.module.save(path := tmp_path / "-rows.so")
    copies = [wherry.load(path), wherry.load(path.read_bytes())]
    copies.append(pickle.loads(pickle.dumps(rows.module)))
    # What was loaded is out of reach of whatever takes its path.
    wherry.compile(DIGITS).save(path)
    for module in copies:
        assert_outputs_match(module.run(inputs), rows.expected(inputs))
    with pytest.raises(wherry.UsageError, match=r"only be saved as a \.so"):
        copies[0].save(tmp_path / "rows.a")
    with pytest.raises(wherry.Error, match="cannot write"):
        copies[0].save(tmp_path / "absent/rows.so")
    assert [file.name for file in tmp_path.iterdir()] == ["-rows.so"]


def test_what_is_no_module_is_refused_by_its_own_name(rows, tmp_path):
    (tmp_path / "short.so").write_bytes(bytes(rows.module)[:200])
    for path in (tmp_path / "absent.so", tmp_path, rows.model, tmp_path / "short.so"):
        with pytest.raises(wherry.ModuleError) as caught:
            wherry.load(path)
        assert str(path) in caught.value.message
    with pytest.raises(wherry.ModuleError, match=r"(?s)digits\.onnx.*riscv64-linux"):
        wherry.compile(DIGITS, target="riscv64-linux").run(normal(1, 1, 8, 8))


def test_bare_metal_is_saved_as_a_library_unless_the_model_has_changed(tmp_path):
    (model := tmp_path / "digits.onnx").write_bytes(DIGITS.read_bytes())
    module = wherry.compile(model, target="cortex-m4")
    module.save(tmp_path / "reader.a")
    assert " T reader_run" in subprocess.check_output(["nm", tmp_path / "reader.a"], text=True)
    assert f"ARENA_BYTES {module.info['arena_bytes']}" in (tmp_path / "reader.h").read_text()
    with pytest.raises(wherry.ModuleError, match="only a board runs"):
        module.run(normal(1, 1, 8, 8))
    write_model(model, SUM)
    with pytest.raises(wherry.CompileError, match="has changed"):
        module.save(tmp_path / "reader.a")


def test_check_returns_its_findings_or_raises_them(rows):
    inputs = rows.inputs()
    due = rows.expected(inputs)
    assert wherry.check(onnx.load(rows.model))["layers"]
    assert wherry.check(rows.module, inputs, expect=due)["ok"]
    with pytest.raises(wherry.MismatchError, match="'y' differs from 'expect'") as caught:
        wherry.check(rows.module, list(inputs.values()), expect={**due, "y": due["y"] + 0.01})
    assert caught.value.result["first_difference"] == "y"
    with pytest.warns(RuntimeWarning, match="no value for the output 'best'"):
        wherry.check(rows.module, inputs, expect={"y": due["y"] + 0.01}, atol=0.02)


def test_bench_inspect_and_targets(command, rows):
    timing = wherry.bench(rows.module, rows.inputs(7), threads=1, seconds=0, profile=True)
    assert (timing["macs"], timing["threads"]) == (7 * 24 * 19, 1)
    assert len(timing["layers"]) == len(rows.module.info["kernels"])
    assert wherry.inspect(rows.model, dim={"n": 2})["macs"] == 2 * 24 * 19
    assert wherry.targets() == command.json("targets")


def test_external_weights_are_found_beside_the_model(tmp_path):
    graph = "g (float[1, 64] x) => (float[1, 64] y) { y = MatMul (x, w) }"
    model = write_model(tmp_path / "m.onnx", graph, w=normal(64, 64))
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="weights")
    inputs = {"x": normal(1, 64)}
    assert_outputs_match(wherry.compile(model).run(inputs), onnxruntime_outputs(model, inputs))
