"""--weights: float models become small ones that stay near the float reference."""

import re

import gguf
import numpy as np
import pytest
from ml_dtypes import bfloat16

from harness import ROOT
from harness.chat import Talker
from harness.language import CONFIGS, Model, scores, stepped
from harness.whisper import TOKENS, WINDOW, Whisper, chirps, write_wav

slow = pytest.mark.slow
Q4_0 = gguf.GGMLQuantizationType.Q4_0
#: No multiples of a block.
RAGGED = {"hidden_size": 72, "intermediate_size": 100, "head_dim": 16}
#: Over the error of plain rounding. At 8 bits the activations, which are rounded too, add as much
#: again, and in so small a model chance decides a fifth of either.
ALLOWED = {"int8": 2, "int4": 1.2}


def error_of(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def plainly_rounded(tensors, weights, picks=lambda name: True):
    """As in GGUF's Q4_0 and Q8_0: a block's largest magnitude is its lowest code."""
    half, rounded = {"int8": 128, "int4": 8}[weights], dict(tensors)
    for name, matrix in tensors.items():
        if matrix.ndim == 2 and picks(name):
            rounded[name] = matrix = np.float64(matrix)
            for block in np.split(matrix, range(32, matrix.shape[1], 32), axis=1):
                scale = np.take_along_axis(block, np.abs(block).argmax(1)[:, None], 1) / -half
                block[...] = np.minimum(np.rint(block / scale), half - 1) * scale
    return rounded


def assert_near(logits, model, weights, rows=slice(None)):
    due = model.logits()
    plain = Model(model.config, plainly_rounded(model.weights, weights)).logits()
    assert 1e-3 < error_of(logits, due[rows]) < ALLOWED[weights] * error_of(plain, due)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    model = Model.seeded("llama", **RAGGED).rounded(bfloat16)
    return model, model.write_folder(tmp_path_factory.mktemp("llama"), shards=2)


@pytest.mark.parametrize(
    ("name", "weights"),
    [
        pytest.param(name, weights, marks=[] if (name, weights) == ("phi3", "int8") else slow)
        for name in CONFIGS
        for weights in ALLOWED
        if name != "gemma3_of_six_layers"
    ],
)
def test_each_architecture_stays_near_its_floats(wherry, tmp_path, name, weights):
    model = Model.seeded(name, **RAGGED)
    made = scores(wherry, model.write_folder(tmp_path), "--weights", weights)
    assert_near(made["logits"], model, weights)


def test_the_methods_share_one_rounded_copy(wherry, llama, tmp_path):
    model, folder = llama
    wherry("compile", folder, "--weights", "int8", "-o", module := tmp_path / "model.so")
    rows, logits = stepped(wherry, module)
    assert_near(logits, model, "int8", rows)
    assert "compiled already" in wherry.error("inspect", module, "--weights", "int8", status=2)


@slow
@pytest.mark.parametrize(("weights", "bits", "of_table"), [("int4", 4.5, 6.5), ("int8", 8.5, 8.5)])
def test_the_size_is_as_documented(wherry, tmp_path, weights, bits, of_table):
    sizes = {"hidden_size": 256, "intermediate_size": 512, "vocab_size": 2048}
    model = Model.seeded("llama", **sizes, num_key_value_heads=4)
    table = model.weights["model.embed_tokens.weight"].size
    others = sum(weight.size for weight in model.weights.values() if weight.ndim == 2) - table
    info = wherry.json("inspect", model.write_folder(tmp_path), "--weights", weights, "-t", "host")
    due = (others * bits + table * of_table) / 8
    assert due <= max(method["weight_bytes"] for method in info["methods"]) < 1.02 * due


def test_inputs_that_are_large_are_found_with_no_samples(wherry, tmp_path):
    """As in trained models, a few features are many times the others."""
    model = Model.seeded("llama", hidden_size=128, num_hidden_layers=1)
    model.weights["model.layers.0.post_attention_layernorm.weight"][5::32] *= 30
    model.weights["model.layers.0.self_attn.o_proj.weight"] *= 0.01
    model.weights["model.layers.0.mlp.up_proj.weight"][7::32] *= 30
    plain = plainly_rounded(model.weights, "int4", lambda name: "_proj" in name)
    file = model.write_gguf(tmp_path / "model.gguf", lambda _, matrix: (np.float16(matrix), None))
    made, due = scores(wherry, file, "--weights", "int4")["logits"], model.logits()
    # Searching for scales alone gains about 6%.
    assert error_of(made, due) < 0.8 * error_of(Model(model.config, plain).logits(), due)


@slow
@pytest.mark.parametrize("factor", [1e-7, 1e7])
def test_weights_beyond_the_range_of_float16(wherry, tmp_path, factor):
    model = Model.seeded("llama", num_hidden_layers=1)
    model.weights["model.layers.0.mlp.up_proj.weight"] *= factor
    model.weights["model.layers.0.mlp.down_proj.weight"] /= factor
    made = scores(wherry, model.write_folder(tmp_path), "--weights", "int8")
    assert_near(made["logits"], model, "int8")


@pytest.mark.parametrize(
    "flags",
    [
        "--method decode",
        pytest.param("-t x86-64", marks=slow),
        pytest.param("-t raspberry-pi-5 --on qemu", marks=slow),
        pytest.param("-t riscv64-linux-rvv --on qemu", marks=slow),
        pytest.param("-t cortex-m7 --on qemu", marks=slow),
        pytest.param("-t hexagon-v68 --on qemu", marks=slow),
        pytest.param("--on node", marks=slow),
        pytest.param("-t vulkan", marks=slow),
        pytest.param("-t opencl", marks=slow),
    ],
)
def test_check_passes_and_says_what_rounding_cost(wherry, tmp_path, flags):
    # From seven layers on, all three numbers of bits are in use.
    model = Model.seeded("llama", **RAGGED, num_hidden_layers=7)
    result = wherry("check", model.write_folder(tmp_path), "--weights", "int4", *flags.split())
    assert "match the reference" in result.stdout
    assert 2 < float(re.search(r"'logits' differs by ([\d.]+)%", result.stderr)[1]) < 60


@slow
def test_chat_and_bench_take_it(wherry, tmp_path):
    talker, flags = Talker.seeded(tmp_path), ("--weights", "int4")
    wherry("compile", talker.folder, *flags, "-o", tmp_path / "model.so")
    asked = "--prompt", "one", "--temperature", 0, "--max-tokens", 8
    said = wherry.json("chat", talker.folder, *flags, *asked)
    assert said["tokens"] and said == wherry.json("chat", tmp_path / "model.so", *asked)
    rates = wherry.json("bench", talker.folder, *flags, "--prefill", 4, "--decode", 2)
    assert rates["decode_tokens_per_s"] > 0


@pytest.mark.parametrize("weights", ["int8", pytest.param("int4", marks=slow)])
def test_whisper_stays_near_its_floats(wherry, tmp_path, weights):
    model, sound, flags = Whisper(), chirps(2.5, 0), ("--weights", weights)
    folder, start = model.save(tmp_path / "whisper"), [TOKENS["startoftranscript"]]
    samples = np.float32(np.pad(sound, (0, WINDOW - len(sound))))
    heard = wherry.run(folder, {"samples": samples}, "--method", "encode", *flags)
    given = {name.removeprefix("next_"): value for name, value in heard.items()}
    made = wherry.run(folder, {"tokens": np.int32(start), **given}, "--method", "decode", *flags)
    due = model.logits(model.encode(sound), start)
    plain = Whisper(plainly_rounded(model.weights, weights, lambda name: "positions" not in name))
    of_plain = error_of(plain.logits(plain.encode(sound), start), due)
    assert 1e-3 < error_of(made["logits"], due) < ALLOWED[weights] * of_plain


@slow
def test_transcribe_takes_it(wherry, tmp_path):
    model, sound = Whisper(), chirps(2.5, 1)
    wav = write_wav(tmp_path / "sound.wav", sound)
    said = wherry.json("transcribe", model.save(tmp_path / "w"), "-i", wav, "--weights", "int8")
    assert said["tokens"][:3] == model.greedy(sound, "en", "transcribe")[:3]


def test_where_it_cannot_apply_the_cure_is_named(wherry, llama, tmp_path):
    def refusal(file, weights="int4", status=2):
        flags = "--weights", weights, "-o", tmp_path / "model.so"
        return wherry.error("compile", file, *flags, status=status)

    assert "use int8 or int4" in refusal(llama[1], "q4_0")
    assert "`wherry quantize " in refusal(next((ROOT / "examples").rglob("*.onnx")))
    model = Model.seeded("llama")
    file = model.write_gguf(tmp_path / "q.gguf", lambda _, m: (gguf.quantize(m, Q4_0), Q4_0))
    assert "quantised already, to Q4_0\nhint: leave out --weights" in refusal(file)
    model.weights["model.layers.1.mlp.up_proj.weight"][3, 4] = np.nan
    said = refusal(model.write_folder(tmp_path / "nan"), status=1)
    assert "'model.layers.1.mlp.up_proj.weight' cannot be rounded: a weight is NaN" in said
