"""Speech to text, with a Whisper."""

import numbers
import struct
import threading
from typing import Any, Self, Unpack

import numpy as np

from wherry import _native
from wherry._arrays import as_array
from wherry._errors import InputError, UsageError
from wherry._keywords import SpeechKeywords, TranscribeKeywords, TranscriberKeywords
from wherry._tools import request
from wherry._workspace import StrPath, is_path

MOST_CHANNELS = 64


def _recording(sound: Any, rate: int | None) -> StrPath | bytes:
    """A path, or the contents of a WAV file."""
    if is_path(sound) or isinstance(sound, bytes | bytearray) or hasattr(sound, "read"):
        if rate is not None:
            raise UsageError("a WAV file gives its own rate", "leave out rate=")
        return sound if is_path(sound) else bytes(sound.read() if hasattr(sound, "read") else sound)
    if not isinstance(rate, numbers.Integral) or not 0 < rate < 1 << 24:
        raise UsageError("samples need a rate", "give how many make a second, as in rate=16000")
    samples = as_array(sound, "the sound")
    channels = samples.shape[1] if samples.ndim == 2 else 1
    if samples.ndim not in (1, 2) or not 0 < channels <= MOST_CHANNELS:
        raise InputError(
            f"the sound has the shape {list(samples.shape)}", "give [frames] or [frames, channels]"
        )
    if samples.dtype.kind == "f":
        code, samples = 3, samples.astype("<f4", copy=False)
    elif samples.dtype.name in ("uint8", "int16", "int32"):
        code, samples = 1, samples.astype(samples.dtype.newbyteorder("<"), copy=False)
    else:
        raise InputError(
            f"the sound is of {samples.dtype.name}", "give floats from -1 to 1, int16 or int32"
        )
    frame, unknown = channels * samples.itemsize, b"\xff" * 4
    layout = struct.pack("<IHHIIHH", 16, code, channels, rate, 0, frame, 8 * samples.itemsize)
    parts = b"RIFF", unknown, b"WAVEfmt ", layout, b"data", unknown, np.ravel(samples).data
    return b"".join(parts)


class Transcriber:
    """Keeps a Whisper on its device from one recording to the next.

    `model` is its Hugging Face folder, or the module made from that. `options` are the flags of
    `wherry transcribe` that concern the model and the device. Threads take turns in one.
    """

    def __init__(self, model: Any, **options: Unpack[TranscriberKeywords]) -> None:
        self._workspace, file, keywords = request(model, options, whole=True)
        # A Module's file lasts only as long as it does.
        self._model, self._lock = model, threading.Lock()
        self._native: _native.Transcriber | None = _native.Transcriber(
            self._workspace, file, keywords
        )
        self._native.load(self._workspace)

    def transcribe(
        self, sound: Any, *, rate: int | None = None, **options: Unpack[SpeechKeywords]
    ) -> dict[str, Any]:
        """What `wherry transcribe --json` prints.

        `sound` is a WAV file's path, bytes or open file, or an array of [frames] or
        [frames, channels] with its `rate`.
        """
        with self._lock:
            if self._native is None:
                raise UsageError("this Transcriber is closed", "make another")
            return self._native.transcribe(self._workspace, _recording(sound, rate), dict(options))

    def close(self) -> None:
        with self._lock:
            self._native = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def transcribe(
    model: Any, sound: Any, *, rate: int | None = None, **options: Unpack[TranscribeKeywords]
) -> dict[str, Any]:
    """One recording, as `Transcriber` does it. `options` are the flags of `wherry transcribe`."""
    workspace, file, keywords = request(model, options, whole=True)
    speech = {key: keywords.pop(key, None) for key in SpeechKeywords.__annotations__}
    recording = _recording(sound, rate)
    return _native.Transcriber(workspace, file, keywords).transcribe(workspace, recording, speech)
