"""Each architecture, in each kind of file, against transformers or ONNX Runtime."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import snapshot_download

from harness import ROOT
from harness.language import (
    CONFIGS,
    FOLDER_CONFIGS,
    TOKENS,
    Model,
    assert_logits_match,
    scores,
    stepped,
)
from harness.language_reference import head_width
from harness.models import onnxruntime_outputs

NAMES = list(CONFIGS | FOLDER_CONFIGS)
EXPORTS = [("llama", "fp32"), ("llama", "int4"), ("qwen3", "fp32")]


@pytest.fixture(scope="module")
def smollm():
    files = ["*.json", "model.safetensors"]
    return snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=files)


@pytest.fixture(scope="module")
def peer(tmp_path_factory, smollm):
    """The folder that language_peer.py has filled."""
    folder = tmp_path_factory.mktemp("transformers")
    np.save(folder / "tokens.npy", TOKENS)
    for name in NAMES:
        (folder / name).mkdir()
        Model.seeded(name).write_folder(folder / name / "seeded")
    for name, precision in [*EXPORTS, ("phi3", "fp32")]:
        (folder / name / f"genai-{precision}").mkdir()
    script = Path(__file__).with_name("language_peer.py")
    subprocess.run(
        [ROOT / ".venv-torch/bin/python", script, folder, smollm], check=True, timeout=900
    )
    return folder


@pytest.mark.parametrize("name", NAMES)
def test_the_quick_tests_reference(peer, name):
    assert_logits_match(np.load(peer / name / "logits.npy"), Model.seeded(name).logits(), 2e-5)


@pytest.mark.parametrize("name", NAMES)
def test_a_folder_as_transformers_saves_it(wherry, compiled, peer, name):
    rows, logits = stepped(wherry, compiled(peer / name / "saved"))
    assert_logits_match(logits, np.load(peer / name / "logits.npy")[rows])


@pytest.mark.parametrize("name", CONFIGS)
def test_a_gguf_file(wherry, peer, tmp_path, name):
    made = scores(wherry, Model.seeded(name).write_gguf(tmp_path / "model.gguf"))
    assert_logits_match(made["logits"], np.load(peer / name / "logits.npy"))


@pytest.mark.parametrize(("name", "precision"), EXPORTS)
def test_a_folder_from_genai_s_builder(wherry, compiled, peer, name, precision):
    folder, ids = peer / name / f"genai-{precision}", np.int64([TOKENS])
    config = Model.seeded(name).config
    empty = np.zeros((1, config["num_key_value_heads"], 0, head_width(config)), np.float32)
    inputs = {f"past_key_values.{n}.{part}": empty for n in (0, 1) for part in ("key", "value")}
    inputs |= {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    due = onnxruntime_outputs(folder / "model.onnx", inputs)["logits"][0]
    rows, logits = stepped(wherry, compiled(folder))
    # In four bits both round their activations to int8, and not alike.
    assert_logits_match(logits, due[rows], 5e-2 if precision == "int4" else 2e-3)


def test_a_folder_from_genai_s_builder_with_longrope(wherry, compiled, peer):
    """ONNX Runtime cannot rotate so few features, and the builder leaves out Phi-3's window."""
    rows, logits = stepped(wherry, compiled(peer / "phi3/genai-fp32"))
    assert_logits_match(logits, Model.seeded("phi3", sliding_window=None).logits()[rows])


def test_smollm2_s_greedy_text(wherry, peer, smollm):
    for due in json.loads((peer / "greedy.json").read_text()):
        flags = "--prompt", due["question"], "--temperature", 0, "--max-tokens", 48
        said = wherry.json("chat", smollm, *flags)
        assert (said["prompt_tokens"], said["text"]) == (due["prompt"], due["text"])
