import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import wherry
from harness.whisper import RATE, Whisper, chirps, text_of, write_wav

pytestmark = pytest.mark.filterwarnings("ignore:the text from")

MODEL = Whisper()
SOUNDS = [chirps(2.5, 0), chirps(2.5, 1)]


@pytest.fixture(scope="module")
def folder(private_cache, tmp_path_factory):
    return MODEL.save(tmp_path_factory.mktemp("speech") / "whisper")


def test_one_call_gives_what_the_command_prints(command, folder, tmp_path):
    wav = write_wav(tmp_path / "sound.wav", SOUNDS[0])
    found = wherry.transcribe(folder, wav, language="fr")
    assert found["text"] == text_of(MODEL.greedy(SOUNDS[0], "fr", "transcribe"))
    assert found == command.json("transcribe", folder, "-i", wav, "--language", "fr")


def test_a_transcriber_takes_sound_in_any_form_and_remembers_none(folder, tmp_path):
    sounds, due = [], []
    for sound in SOUNDS:
        contents = write_wav(tmp_path / "sound.wav", sound).read_bytes()
        arrays = sound, (sound * 32768).astype(">i2"), np.stack([sound * 2, sound * 0]).T
        sounds += [(contents, None), (io.BytesIO(contents), None), *((x, RATE) for x in arrays)]
        due += [MODEL.greedy(sound, MODEL.language(sound), "transcribe")] * 5
    with (
        wherry.Transcriber(wherry.compile(folder), threads=1) as whisper,
        ThreadPoolExecutor(3) as pool,
    ):
        found = pool.map(lambda each: whisper.transcribe(each[0], rate=each[1])["tokens"], sounds)
        assert list(found) == due
        assert whisper.transcribe(np.zeros((0, 2)), rate=44100)["text"] == ""
    with pytest.raises(wherry.UsageError, match="closed"):
        whisper.transcribe(SOUNDS[0], rate=RATE)


def test_mistakes_leave_it_usable(folder):
    whisper = wherry.Transcriber(folder)
    for kind, words, sound, keywords in [
        (wherry.UsageError, "need a rate", SOUNDS[0], {}),
        (wherry.UsageError, "its own rate", "sound.wav", {"rate": RATE}),
        (wherry.UsageError, "not a keyword", SOUNDS[0], {"rate": RATE, "beams": 5}),
        (wherry.InputError, "frames, channels", np.zeros((2, RATE)), {"rate": RATE}),
        (wherry.InputError, "int64", np.zeros(9, np.int64), {"rate": RATE}),
        (wherry.InputError, "NaN", np.full(9, np.nan), {"rate": RATE}),
        (wherry.InputError, "not a WAV", b"OggS", {}),
    ]:
        with pytest.raises(kind, match=words):
            whisper.transcribe(sound, **keywords)
    found = whisper.transcribe(SOUNDS[0], rate=RATE, translate=True)
    assert found["tokens"] == MODEL.greedy(SOUNDS[0], "de", "translate")
