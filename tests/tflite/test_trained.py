"""Trained models on real inputs, against LiteRT's reference kernels."""

import re

import flatbuffers
import numpy as np
import pytest

from harness.tflite import Reference, assert_same, micro_outputs, schema

TINY = ["ad01_int8", "kws_int8", "resnet8_int8", "vww_96_int8"]
MODELS = [*TINY, "mobilenet_v1_025_128_uint8", "resnet8_float"]
SLOW = "vww_96_int8", "mobilenet_v1_025_128_uint8"


def sample(shared, name):
    path = shared / "models/real" / f"{name}.tflite"
    return path, dict(np.load(path.with_suffix(".inputs.npz")))


def with_logits(path, folder):
    """The model with the operand of its softmax as one more output, and the steps that each output
    may be from LiteRT's."""
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    graph = model.subgraphs[0]
    last = graph.operators[-1]
    steps = {graph.tensors[graph.outputs[0]].name.decode(): 0}
    if last.builtinOptionsType == schema.BuiltinOptions.SoftmaxOptions:
        graph.outputs = [*graph.outputs, last.inputs[0]]
        steps = {graph.tensors[at].name.decode(): int(at != last.inputs[0]) for at in graph.outputs}
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    (folder / path.name).write_bytes(builder.Output())
    return folder / path.name, steps


@pytest.mark.parametrize(
    "name", [pytest.param(m, marks=pytest.mark.slow if m in SLOW else []) for m in MODELS]
)
def test_all_before_the_softmax_is_bit_for_bit(wherry, shared, tmp_path, name):
    path, inputs = sample(shared, name)
    model, steps = with_logits(path, tmp_path)
    ours = wherry.run(model, inputs, "--dump-ir", tmp_path)
    assert_same(ours, dict(np.load(path.with_suffix(".outputs.npz"))), steps)
    if name in TINY:
        assert_same(ours, micro_outputs(model, inputs), steps)
    assert_same(wherry.run(model, inputs, "--round-once"), Reference(model)(inputs), steps)
    (kernels,) = tmp_path.glob("*-kernels.mlir")
    assert bool(re.search(r"[ x<(]f(32|64)\b", kernels.read_text())) == name.endswith("float")


@pytest.mark.slow
@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55", "riscv32", "hexagon-v68"])
@pytest.mark.parametrize("name", TINY)
def test_other_targets_give_the_same_bits(wherry, shared, tmp_path, name, target):
    path, inputs = sample(shared, name)
    model, steps = with_logits(path, tmp_path)
    there = "-t", target, "--on", "qemu"
    ours = wherry.run(model, inputs, *there)
    assert_same(ours, micro_outputs(model, inputs), steps)
    assert_same(ours, wherry.run(model, inputs))
    assert_same(wherry.run(model, inputs, *there, "--round-once"), Reference(model)(inputs), steps)


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("kws_int8", "cortex-m0"),
        ("resnet8_float", "cortex-m0"),
        *(
            pytest.param(name, target, marks=pytest.mark.slow)
            for name, target in [
                ("resnet8_int8", "sifive-e31"),
                ("resnet8_float", "sifive-e31"),
                ("mobilenet_v1_025_128_uint8", "cortex-m0"),
            ]
        ),
    ],
)
def test_only_a_float_model_calls_soft_float_routines(wherry, shared, tmp_path, name, target):
    wherry("compile", sample(shared, name)[0], "-t", target, "-o", tmp_path / "net.s")
    routines = r"\b__(aeabi_(c?[fdh]|u?[il]2[fd])\w*|[a-z]+[sdh]f[a-z]*\d?)\b"
    assert bool(re.search(routines, (tmp_path / "net.s").read_text())) == name.endswith("float")


def test_a_batch_is_the_stored_one_unless_asked(wherry, shared, tmp_path):
    path, inputs = sample(shared, "ad01_int8")
    assert wherry.json("inspect", path)["outputs"][0]["shape"] == [1, 640]
    for flags in ["--dim", "batch=3"], ["--shape", "input_1=3x640"]:
        assert wherry.json("inspect", path, *flags)["outputs"][0]["shape"] == [3, 640]
    wherry("compile", path, "--dim", "batch=1..8", "--round-once", "-o", tmp_path / "model.so")
    batch = {"input_1": np.concatenate([np.roll(inputs["input_1"], by) for by in range(5)])}
    assert_same(wherry.run(tmp_path / "model.so", batch), Reference(path)(batch))


@pytest.mark.parametrize(
    ("name", "best"),
    [("resnet8_int8", 3), pytest.param("mobilenet_v1_025_128_uint8", 286, marks=pytest.mark.slow)],
)
def test_a_picture_of_a_cat_is_one(wherry, shared, tmp_path, name, best):
    path, _ = sample(shared, name)
    wherry("run", path, "-i", path.with_name("chelsea.png"), "-o", tmp_path / "out.npz")
    assert [scores.argmax() for scores in np.load(tmp_path / "out.npz").values()] == [best]
    wherry("check", path, "-i", path.with_name("chelsea.png"))
