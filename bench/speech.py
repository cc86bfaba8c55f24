#!/usr/bin/env python3
"""Whisper-tiny from samples to text, beside ONNX Runtime and whisper.cpp."""

import argparse
import difflib
import os
import re
import sys
import tempfile
import wave
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

# NumPy's one product, in ONNX Runtime's front end, must not take a thread more.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from huggingface_hub import snapshot_download

import speech_peers
from engines import BUILD
from report import publish, table
from speech_peers import Array, Transcribe
from timing import median_milliseconds, turn

#: Debian's pocketsphinx-testdata has these five sentences of Jane Austen, read aloud.
RECORDINGS = Path("/usr/share/pocketsphinx/test/data/librivox")
THREADS, ROUNDS = (1, 2), 5
#: Of the words. whisper.cpp approximates GELU, and suppresses other tokens.
LEAST_AGREEMENT = 0.9


def sentences() -> list[Array]:
    sounds = []
    for path in sorted(RECORDINGS.glob("*.wav")):
        with wave.open(str(path)) as file:
            sounds.append(
                np.frombuffer(file.readframes(file.getnframes()), "<i2") / np.float32(32768)
            )
    return sounds


def require_agreement(texts: dict[str, str]) -> None:
    words = {engine: re.findall(r"\w+", text.lower()) for engine, text in texts.items()}
    for engine, said in words.items():
        if difflib.SequenceMatcher(None, words["ONNX Runtime"], said).ratio() < LEAST_AGREEMENT:
            sys.exit(f"error: {engine} and ONNX Runtime hear different words: {texts}")


def measure(engines: dict[str, Transcribe], sound: Array) -> list[str]:
    """The cells of one row. The calls that are compared also warm each engine up."""
    require_agreement({name: transcribe(sound) for name, transcribe in engines.items()})
    runs: dict[str, Callable[[], Any]] = {
        name: partial(run, sound) for name, run in engines.items()
    }
    times = median_milliseconds({name: partial(turn, run) for name, run in runs.items()}, 0, ROUNDS)
    ours, *peers = times["Wherry"], times["ONNX Runtime"], min(times["plain"], times["flash"])
    return [*(f"{each:.0f}" for each in (ours, *peers)), f"{min(peers) / ours:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", type=Path, metavar="PAGE", help="put the table in this page")
    page = parser.parse_args().write
    sys.path.insert(0, str(BUILD / "python"))
    import wherry

    folder = Path(
        snapshot_download("openai/whisper-tiny", allow_patterns=["*.json", "*.safetensors"])
    )
    model, sounds = speech_peers.Whisper(folder), sentences()
    rows = [["speech", "threads", "Wherry, ms", "ONNX Runtime", "whisper.cpp", "lead"]]
    with tempfile.TemporaryDirectory() as scratch:
        ggml = model.write_ggml(Path(scratch, "whisper.bin"))
        for threads in THREADS:
            with wherry.Transcriber(folder, threads=threads) as ours:
                engines: dict[str, Transcribe] = {
                    "Wherry": lambda x: str(ours.transcribe(x, rate=16000, language="en")["text"]),
                    "ONNX Runtime": speech_peers.onnxruntime(model, threads),
                    "plain": speech_peers.WhisperCpp(ggml, threads, flash_attention=False),
                    "flash": speech_peers.WhisperCpp(ggml, threads, flash_attention=True),
                }
                for sound in sounds[0], np.concatenate(sounds):
                    rows.append(
                        [f"{len(sound) / 16000:.0f} s", str(threads), *measure(engines, sound)]
                    )
    publish(page, "speech", table(rows))


if __name__ == "__main__":
    main()
