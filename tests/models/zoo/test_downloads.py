"""ONNX models as people download them: MiniLM in all its variants, Piper and Kokoro."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download, snapshot_download

from harness import ROOT
from harness.models import assert_outputs_match, onnxruntime_outputs
from harness.whisper import write_wav

MINILM = "Xenova/all-MiniLM-L6-v2"
WORDS = np.array(
    [[101, 1996, 4937, 2938, 2006, 1996, 13523, 102], [101, 7592, 2088, 102, 0, 0, 0, 0]]
)
TOKENS = {"input_ids": WORDS, "attention_mask": np.sign(WORDS), "token_type_ids": 0 * WORDS}
EXACT = ["basic", "extended", "fused", "fused_heads", "q4", "q8", "bnb4"]
#: These round their activations, so that two right runs drift apart.
ROUNDED = ["published", "dynamic_uint8", "fused_int8", "qdq", "qoperator", "fused_fp16", "q4f16"]
SENTENCE = "Please open the window and turn on the light."


@pytest.fixture(scope="module")
def variants(tmp_path_factory):
    """Their folder, and what the plain model gives."""
    folder, model = tmp_path_factory.mktemp("minilm"), hf_hub_download(MINILM, "onnx/model.onnx")
    shutil.copy(hf_hub_download(MINILM, "onnx/model_quantized.onnx"), folder / "published.onnx")
    np.savez(folder / "tokens.npz", **TOKENS)
    script = [ROOT / ".venv-torch/bin/python", Path(__file__).with_name("variants.py")]
    subprocess.check_call([*script, model, folder / "tokens.npz", folder], cwd=folder)
    yield folder, onnxruntime_outputs(model, TOKENS)["last_hidden_state"]
    shutil.rmtree(folder)


@pytest.mark.parametrize("name", EXACT + ROUNDED)
def test_minilm(wherry, compiled, variants, name):
    folder, plain = variants
    model = folder / f"{name}.onnx"
    made, due = wherry.run(compiled(model), TOKENS), onnxruntime_outputs(model, TOKENS)
    if name in EXACT:
        assert_outputs_match(made, due)
        return
    ours, theirs = (np.linalg.norm(each["last_hidden_state"] - plain) for each in (made, due))
    assert ours < 1.25 * theirs < 0.8 * np.linalg.norm(plain)


def phonemes():
    said = subprocess.check_output(["espeak-ng", "-q", "--ipa", "-v", "en-us", SENTENCE], text=True)
    return f"{said.strip()}."


def test_whisper_understands_piper(wherry, compiled, tmp_path):
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    model, settings = (hf_hub_download("rhasspy/piper-voices", name + end) for end in ("", ".json"))
    voice = json.loads(Path(settings).read_text())
    ids = [voice["phoneme_id_map"][each][0] for each in "_".join(f"^{phonemes()}$")]
    inputs = {"input": np.array([ids]), "input_lengths": np.array([len(ids)])}
    module = compiled(model)
    quiet = inputs | {"scales": np.float32([0, 1, 0])}
    assert_outputs_match(wherry.run(module, quiet), onnxruntime_outputs(model, quiet), 1e-3)

    (sound,) = wherry.run(
        module, inputs | {"scales": np.float32([0.667, 1, 0.8])}, "--seed", 1
    ).values()
    said = write_wav(tmp_path / "said.wav", sound.ravel(), voice["audio"]["sample_rate"])
    whisper = snapshot_download("openai/whisper-tiny", allow_patterns=["*.json", "*.safetensors"])
    heard = wherry.json("transcribe", whisper, "-i", said)["text"]
    assert re.findall(r"\w+", heard.lower()) == re.findall(r"\w+", SENTENCE.lower())


def test_quantized_kokoro_sounds_as_in_onnx_runtime(wherry, compiled):
    """Its rounding is chaotic: in ONNX Runtime itself, a change of 1e-6 in one weight tensor moves
    the text encoder's result by 10%. So it is judged by its length and its mean spectrum."""
    model = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx")
    inputs = {
        "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 4, 0]]),
        "style": np.zeros((1, 256), np.float32),
        "speed": np.ones(1, np.float32),
    }
    (made,), (due,) = (
        wherry.run(compiled(model), inputs).values(),
        onnxruntime_outputs(model, inputs).values(),
    )
    assert made.size == pytest.approx(due.size, rel=0.05)
    frames = [sound.reshape(-1, 600) * np.hanning(600) for sound in (made, due)]
    spectra = [np.log(abs(np.fft.rfft(each)).mean(0)) for each in frames]
    assert np.corrcoef(*spectra)[0, 1] > 0.9
