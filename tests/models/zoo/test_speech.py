"""Whisper-tiny, on the reading that Debian's pocketsphinx-testdata carries and on eSpeak NG."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import snapshot_download
from scipy.signal import resample_poly

from harness import ROOT
from harness.whisper import RATE, read_wav, write_wav

READING = Path("/usr/share/pocketsphinx/test/data/librivox")
SAID = {
    "de": "Guten Morgen. Heute ist das Wetter schön, und wir gehen spazieren.",
    "es": "Buenos días, señoras y señores. Hoy vamos a hablar de la historia de España.",
}


@pytest.fixture(scope="module")
def folder():
    return snapshot_download("openai/whisper-tiny", allow_patterns=["*.json", "*.safetensors"])


@pytest.fixture(scope="module")
def sentences():
    return [read_wav(path) for path in sorted(READING.glob("*.wav"))]


@pytest.fixture
def transcribe(wherry, folder, tmp_path):
    def run(sound, rate=RATE):
        return wherry.json("transcribe", folder, "-i", write_wav(tmp_path / "x.wav", sound, rate))

    return run


def words(text):
    return re.findall(r"\w+", text.lower())


def test_it_gives_the_transcript_of_transformers(transcribe, folder, sentences, tmp_path):
    sounds = {"one": sentences[0], "short": sentences[1], "all": np.concatenate(sentences)}
    for language, text in SAID.items():
        subprocess.check_call(["espeak-ng", "-v", language, "-w", tmp_path / "said.wav", text])
        sound = resample_poly(read_wav(tmp_path / "said.wav") / 2, RATE, 22050)
        sounds[language] = np.round(sound * 32768) / 32768
    np.savez(tmp_path / "sounds.npz", **sounds)
    script = [ROOT / ".venv-torch/bin/python", Path(__file__).with_name("transcribe.py")]
    due = json.loads(subprocess.check_output([*script, folder, tmp_path / "sounds.npz"]))
    assert "young man" in due["short"]["text"]
    for name, sound in sounds.items():
        found = transcribe(sound)
        assert {key: found[key] for key in due[name]} == due[name]
        assert found["language"] == (name if name in SAID else "en")


@pytest.mark.parametrize("rate", [22050, 44100, 48000])
def test_another_rate_gives_the_same_words(transcribe, sentences, rate):
    stereo = np.stack([resample_poly(sentences[2], rate, RATE)] * 2, 1) * [1, 0.5]
    assert words(transcribe(stereo, rate)["text"]) == words(transcribe(sentences[2])["text"])


@pytest.mark.parametrize("lead", [0, 1.7, 40])
def test_a_long_recording_has_each_word_once(transcribe, sentences, lead):
    """Its 30th second falls inside a sentence. Rare words are spelled this way and that, so the
    test is on the common ones, of which every second has some."""
    order = [0, 1, 2, 3, 4, 2, 0, 4, 1, 3, 3, 1, 0, 2, 4]
    sound = np.concatenate([np.zeros(round(lead * RATE)), *(sentences[each] for each in order)])
    read = re.findall(r"<s>(.*)</s>", (READING / "transcription").read_text())
    due, found = words(" ".join(read[each] for each in order)), words(transcribe(sound)["text"])
    common = {"john", "consider", "power", "young", "rather", "selfish", "married", "woman",
              "respectable", "even", "himself", "made", "much", "still", "unless"}  # fmt: skip
    assert [word for word in found if word in common] == [word for word in due if word in common]
    assert abs(len(found) - len(due)) <= 0.05 * len(due)


@pytest.mark.parametrize("loudness", [0, 0.001])
def test_a_quiet_room_has_no_text(transcribe, loudness):
    assert transcribe(np.random.default_rng(0).normal(0, loudness, 5 * RATE))["text"] == ""
