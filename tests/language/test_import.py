"""GGUF files and Hugging Face folders become modules that give the reference's logits."""

import json

import gguf
import numpy as np
import pytest
from ml_dtypes import bfloat16

from harness.language import (
    CONFIGS,
    FACTORS,
    FOLDER_CONFIGS,
    TOKENS,
    Model,
    assert_logits_match,
    random_blocks,
    scores,
    stepped,
    transparent,
)

slow = pytest.mark.slow


def quick_among(names, *quick):
    return [name if name in quick else pytest.param(name, marks=slow) for name in names]


@pytest.fixture(scope="module")
def llama(wherry, tmp_path_factory):
    """A model, its sharded folder, and the module that no options make of that."""
    folder, model = tmp_path_factory.mktemp("llama"), Model.seeded("llama").rounded(bfloat16)
    wherry("compile", model.write_folder(folder / "llama", shards=3), "-o", folder / "llama.so")
    return model, folder / "llama", folder / "llama.so"


def test_a_prompt_in_parts_and_then_single_tokens(wherry, llama):
    model, _, module = llama
    rows, logits = stepped(wherry, module)
    assert_logits_match(logits, model.logits()[rows])


@pytest.mark.parametrize(
    "name", quick_among(CONFIGS | FOLDER_CONFIGS, "qwen3_with_listed_windows", "gemma3", "phi3")
)
def test_a_folder_of_each_architecture(wherry, tmp_path, name):
    model = Model.seeded(name)
    assert_logits_match(scores(wherry, model.write_folder(tmp_path))["logits"], model.logits())


@pytest.mark.parametrize("name", quick_among(CONFIGS, "llama_with_biases", "qwen2"))
def test_a_gguf_file_of_each_architecture(wherry, tmp_path, name):
    model = Model.seeded(name)
    made = scores(wherry, model.write_gguf(tmp_path / "model.gguf"))
    assert_logits_match(made["logits"], model.logits())


@slow
@pytest.mark.parametrize("name", ["gemma3", "phi3"])
def test_windows_move_with_the_cache(wherry, tmp_path, name):
    model = Model.seeded(name).rounded(np.float16)
    wherry("compile", model.write_folder(tmp_path / name), "-o", tmp_path / "model.so")
    rows, logits = stepped(wherry, tmp_path / "model.so")
    assert_logits_match(logits, model.logits()[rows])


@slow
def test_a_context_past_the_original_takes_the_long_factors(wherry, tmp_path):
    model = Model.seeded("phi3")
    for file in model.write_folder(tmp_path / "phi3"), model.write_gguf(tmp_path / "phi3.gguf"):
        assert wherry.json("inspect", file)["inputs"][1]["shape"] == [1, 2, "past{0..24}", 16]
        made = scores(wherry, file, "--dim", "past=0..25")
        assert_logits_match(made["logits"], model.logits(context=25))


@slow
@pytest.mark.parametrize("prefix", ["language_model.model.", "model.language_model."])
def test_the_language_model_of_a_gemma_that_also_sees(wherry, tmp_path, prefix):
    model = Model.seeded("gemma3")
    weights = {prefix + name.removeprefix("model."): v for name, v in model.weights.items()}
    weights["vision_tower.head.weight"] = np.ones(3, np.float32)
    Model({"model_type": "gemma3", "text_config": model.config}, weights).write_folder(tmp_path)
    assert_logits_match(scores(wherry, tmp_path)["logits"], model.logits())


@slow
def test_a_product_with_each_type_is_one_with_what_gguf_decodes(wherry, tmp_path):
    """The values of a layer are then the columns of its matrix."""
    stored = {f"blk.{n}.attn_v.weight": random_blocks(t, (32, 512)) for n, t in enumerate(FACTORS)}
    file = transparent(len(stored)).write_gguf(
        tmp_path / "model.gguf", lambda name, matrix: stored.get(name, (matrix, None))
    )
    made = scores(wherry, file, tokens=np.arange(512, dtype=np.int32))
    for layer, (data, kind) in enumerate(stored.values()):
        columns = made[f"next_value.{layer}"][0].mT.reshape(32, 512)
        due = gguf.dequantize(data, kind)
        np.testing.assert_allclose(columns, due, 6e-4, 1e-6 * np.abs(due).max(), err_msg=kind.name)


@pytest.mark.parametrize("name", quick_among([*FACTORS, "F16", "BF16"], "Q5_0", "Q4_K"))
def test_each_type_decodes_as_gguf_does(wherry, tmp_path, name):
    """The logits are then the rows of the embeddings."""
    model, kind = transparent(1), gguf.GGMLQuantizationType[name]
    model.weights["lm_head.weight"] = model.weights["model.embed_tokens.weight"]
    floats = np.random.default_rng(0).standard_normal((512, 512), np.float32)
    data = random_blocks(name, (512, 512))[0] if name in FACTORS else gguf.quantize(floats, kind)
    file = model.write_gguf(
        tmp_path / "model.gguf",
        lambda tensor, matrix: (data, kind) if tensor == "token_embd.weight" else (matrix, None),
    )
    due = gguf.dequantize(data, kind)[TOKENS]
    np.testing.assert_allclose(scores(wherry, file)["logits"], due, 0, 2e-7 * np.abs(due).max())


def test_the_commands_take_a_folder_with_no_options(wherry, llama, tmp_path):
    model, folder, _ = llama
    info = wherry.json("inspect", folder)
    assert [method["method"] for method in info["methods"]] == ["prefill", "decode"]
    assert [(t["name"], t["dtype"], t["shape"]) for t in info["inputs"][1:3]] == [
        (name, "float16", [1, 2, "past{0..64}", 16]) for name in ("key.0", "value.0")
    ]
    assert_logits_match(wherry.run(folder, {"tokens": TOKENS})["logits"], model.logits()[-1])


@slow
@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--method", "decode"],
        ["-t", "x86-64-v3", "-t", "x86-64"],
        ["-t", "raspberry-pi-5", "--on", "qemu"],
        ["-t", "vulkan"],
    ],
    ids=" ".join,
)
def test_check_passes_on_a_quantised_file(wherry, tmp_path, flags):
    kind = gguf.GGMLQuantizationType.Q4_0
    file = Model.seeded("gemma3").write_gguf(
        tmp_path / "model.gguf", lambda _, matrix: (gguf.quantize(matrix, kind), kind)
    )
    wherry("check", file, *flags)


def test_the_methods_share_their_weights_and_a_tied_table_is_stored_once(wherry, llama):
    model, _, module = llama
    stored = sum(weight.nbytes for weight in model.weights.values())
    methods = wherry.json("inspect", module)["methods"]
    table = model.weights["model.embed_tokens.weight"].nbytes
    assert stored <= max(method["weight_bytes"] for method in methods) < stored + table


def test_tokens_past_the_context_or_the_vocabulary_are_refused(wherry, llama, tmp_path):
    np.save(tmp_path / "long.npy", np.zeros(65, np.int32))
    assert "the context holds only 64 tokens" in wherry.error(
        "run", llama[2], "-i", tmp_path / "long.npy"
    )
    np.save(tmp_path / "wild.npy", np.int32([3, 80]))
    assert "out of range" in wherry.error("run", llama[2], "-i", tmp_path / "wild.npy")


@slow
def test_the_cache_sees_every_file_of_a_folder(wherry, tmp_path):
    model = Model.seeded("llama", num_hidden_layers=1)
    first = scores(wherry, model.write_folder(tmp_path, shards=2))["logits"]
    for name in "model.norm.weight", "model.embed_tokens.weight":
        model.weights[name] *= 2
        second = scores(wherry, model.write_folder(tmp_path, shards=2))["logits"]
        assert_logits_match(second, model.logits())
    model.config["rope_theta"] = 7.0
    (tmp_path / "config.json").write_text(json.dumps(model.config))
    assert_logits_match(scores(wherry, tmp_path)["logits"], model.logits())
    assert not np.allclose(first, second)


@slow
def test_the_cache_sees_a_large_file_change_through_a_mapping_that_stays_open(wherry, tmp_path):
    file = tmp_path / "model.gguf"
    mapping = np.memmap(file, np.uint8, "w+", shape=65 << 20)
    for base in 7.0, 100.0:
        model = Model.seeded("qwen3", num_hidden_layers=1, rope_theta=base)
        content = np.fromfile(model.write_gguf(tmp_path / "new.gguf"), np.uint8)
        mapping[: content.size] = content
        assert_logits_match(scores(wherry, file)["logits"], model.logits())
