"""What is not understood is refused by name, and what is damaged gets a clear error."""

import json
import struct

import gguf
import numpy as np
import pytest

from harness.language import LONGROPE, Model

HEAD = "lm_head.weight"


def refusal(wherry, model, *flags, **options):
    message = wherry.error("inspect", model, *flags, timeout=20, **options)
    assert f"'{model}'" in message
    assert "\nhint: " in message
    return message


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("llama", {"model_type": "mamba"}, "architecture, 'mamba', is not"),
        ("llama", {"architectures": ["LlamaForSequenceClassification"]}, "SequenceClassification"),
        ("llama", {"quantization_config": {"quant_method": "awq"}}, "'awq'"),
        ("llama", {"hidden_act": "mish"}, "'hidden_act' = 'mish'"),
        ("llama", {"rope_scaling": {"type": "dynamic"}}, "'rope_scaling.type' = 'dynamic'"),
        ("llama", {"rope_scaling": {"mrope_section": [2, 3]}}, "'rope_scaling.mrope_section'"),
        ("llama", {"partial_rotary_factor": 0.5}, "'partial_rotary_factor' = 0.5"),
        ("llama", {"hidden_size": "64"}, "'hidden_size' is wrong"),
        ("llama", {"num_hidden_layers": 10**9}, "'num_hidden_layers' is wrong"),
        ("llama", {"num_attention_heads": 0}, "'num_attention_heads' is wrong"),
        ("llama", {"num_key_value_heads": 3}, "4 heads cannot share 3"),
        ("llama", {"intermediate_size": 128}, "has the shape [96, 64], where its settings imply"),
        ("llama", {"num_hidden_layers": 3}, "no tensor 'model.layers.2."),
        ("llama", {"num_hidden_layers": 1}, "tensor 'model.layers.1."),
        ("llama", {"tie_word_embeddings": False}, f"no tensor '{HEAD}'"),
        ("llama", {"attention_bias": True}, "no tensor 'model.layers.0.self_attn.q_proj.bias'"),
        ("gemma3", {"use_bidirectional_attention": True}, "'use_bidirectional_attention'"),
        ("gemma3", {"attn_logit_softcapping": 50}, "'attn_logit_softcapping' = 50"),
        ("gemma3", {"layer_types": ["linear_attention"] * 2}, "'layer_types'"),
        ("phi3", {"rope_scaling": {**LONGROPE, "long_factor": [1]}}, "needs 6 factors"),
    ],
)
def test_a_setting_of_a_folder(wherry, tmp_path, name, changes, words):
    model = Model.seeded(name)
    model.config |= changes
    assert words in refusal(wherry, model.write_folder(tmp_path))


def three_bits(out):
    blocks = np.zeros((2, 110), np.uint8)
    out.add_tensor("blk.0.extra.weight", blocks, raw_dtype=gguf.GGMLQuantizationType.Q3_K)


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda out: out.add_string("general.architecture", "rwkv7"), "architecture, 'rwkv7', is"),
        (three_bits, "'blk.0.extra.weight' is of the type 'Q3_K'"),
        (
            lambda out: out.add_tensor("cls.weight", np.ones(4, "f")),
            "tensor 'cls.weight' is no part",
        ),
        (lambda out: out.add_expert_count(8), "'llama.expert_count' = 8"),
        (lambda out: out.add_max_alibi_bias(8), "'llama.attention.max_alibi_bias' = 8"),
        (lambda out: out.add_value_length(8), "'llama.attention.value_length' = 8"),
        (lambda out: out.add_head_count([4, 2]), "'llama.attention.head_count' is wrong"),
        (lambda out: out.add_type("adapter"), "of the type 'adapter'"),
        (lambda out: out.add_uint16("split.count", 3), "one of 3 parts"),
    ],
)
def test_a_setting_or_a_type_of_a_gguf_file(wherry, tmp_path, edit, words):
    file = Model.seeded("llama").write_gguf(tmp_path / "model.gguf", edit=edit)
    assert words in refusal(wherry, file)


def test_a_type_of_safetensors(wherry, tmp_path):
    model = Model.seeded("qwen2")
    model.weights[HEAD] = model.weights[HEAD].astype(np.int8)
    assert f"'{HEAD}' is of the type 'I8'" in refusal(wherry, model.write_folder(tmp_path))


def test_options_that_cannot_apply(wherry, tmp_path):
    folder = Model.seeded("llama").write_folder(tmp_path)
    assert "prefill, decode, score" in refusal(wherry, folder, "--method", "encode")
    assert "--outputs" in refusal(wherry, folder, "--outputs", "logits", status=2)
    assert "--dim past=0..N" in refusal(wherry, folder, "--dim", "past=8", status=2)


def test_a_file_that_is_cut_short(wherry, tmp_path):
    model = Model.seeded("llama")
    file, folder = model.write_gguf(tmp_path / "model.gguf"), model.write_folder(tmp_path / "model")
    for given, cut in (file, file), (folder, folder / "model.safetensors"):
        whole = cut.read_bytes()
        for length in 4, 20, 300, 1500, len(whole) // 2, len(whole) - 1:
            cut.write_bytes(whole[:length])
            assert "truncated or damaged" in refusal(wherry, given)


def header(version=3, tensors=0, keys=0):
    return b"GGUF" + struct.pack("<IQQ", version, tensors, keys)


def text(name):
    return struct.pack("<Q", len(name)) + name


def listed(name, *dims, kind=0, offset=0):
    return text(name) + struct.pack(f"<I{len(dims)}QIQ", len(dims), *dims, kind, offset)


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (header(version=1), "version 1"),
        (header(version=3 << 24), "big-endian"),
        (header(tensors=2**60), "tensors, and the limit"),
        (header(keys=1) + struct.pack("<Q", 2**63), "middle of its header"),
        (header(keys=1) + text(b"k") + struct.pack("<IIQ", 9, 8, 2**40), "elements in 'k'"),
        (header(keys=1) + text(b"k") + struct.pack("<I", 77), "unknown type"),
        (header(keys=1) + text(b"general.alignment") + struct.pack("<II", 4, 0), "power of two"),
        (header(tensors=1) + listed(b"w", *[2**30] * 4), "over the limit"),
        (header(tensors=1) + listed(b"w", 8, offset=2**64 - 16), "ends before its tensor 'w'"),
        (header(tensors=1) + listed(b"w", 40, kind=2), "not whole blocks of Q4_0"),
        (header(tensors=2) + listed(b"v", 24) + listed(b"w", 24), "overlap"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_gguf_header(wherry, tmp_path, contents, words):
    (tmp_path / "model.gguf").write_bytes(contents + bytes(128))
    assert words in refusal(wherry, tmp_path / "model.gguf")


def entry(shape, offsets):
    return json.dumps({"w": {"dtype": "F32", "shape": shape, "data_offsets": offsets}}).encode()


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"[" * 100_000, "nests more than"),
        (b" " * (9 << 20), "the limit is 8"),
        (b'{"w": ', "stops being JSON"),
        (b'{"w": 3}', "entry for 'w'"),
        (entry([4], [0, 8]), "entry for 'w'"),
        (entry([-4], [0, 16]), "entry for 'w'"),
        (entry([2**40, 2**40], [0, 0]), "over the limit"),
        (entry([4], [2**40, 2**40 + 16]), "ends before its tensor 'w'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_safetensors_header(wherry, tmp_path, contents, words):
    (tmp_path / "config.json").write_text('{"model_type": "llama"}')
    (tmp_path / "model.safetensors").write_bytes(text(contents) + bytes(16))
    assert words in refusal(wherry, tmp_path)


def test_a_folder_that_lacks_a_file(wherry, tmp_path):
    folder = Model.seeded("llama").write_folder(tmp_path / "model", shards=2)
    index, shard = folder / "model.safetensors.index.json", "model-00002-of-00002.safetensors"
    (folder / shard).rename(tmp_path / shard)
    assert f"'{shard}', and there is no such file" in refusal(wherry, folder)
    index.write_text(index.read_text().replace(shard, f"../{shard}"))
    assert "which is no file of the folder" in refusal(wherry, folder)
    index.unlink()
    assert "neither model.safetensors nor" in refusal(wherry, folder)
    (folder / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in refusal(wherry, folder)
    (folder / "config.json").unlink()
    assert "a folder with no config.json" in refusal(wherry, folder)
