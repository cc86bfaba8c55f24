"""A small seeded Whisper in a Hugging Face folder, and what it should say, worked out in NumPy."""

import json
import wave

import numpy as np
from safetensors.numpy import save_file
from scipy.special import erf, softmax

RATE, HOP, FRAME = 16000, 160, 400
#: The first tokens are single letters, and Ġ stands for a space.
LETTERS = list("Ġabcdefghijklmnopqrstuvwxyz.,")
CONTROLS = [
    "endoftext",
    "startoftranscript",
    "en",
    "de",
    "fr",
    "translate",
    "transcribe",
    "nospeech",
    "notimestamps",
]
TOKENS = {name: len(LETTERS) + number for number, name in enumerate(CONTROLS)}

CONFIG = {
    "model_type": "whisper",
    "architectures": ["WhisperForConditionalGeneration"],
    "activation_function": "gelu",
    "d_model": 32,
    "encoder_layers": 1,
    "encoder_attention_heads": 2,
    "encoder_ffn_dim": 48,
    "decoder_layers": 2,
    "decoder_attention_heads": 4,
    "decoder_ffn_dim": 40,
    "num_mel_bins": 20,
    "max_source_positions": 150,
    "max_target_positions": 40,
    "vocab_size": len(LETTERS) + len(CONTROLS),
    "scale_embedding": False,
}
GENERATION = {
    "decoder_start_token_id": TOKENS["startoftranscript"],
    "eos_token_id": TOKENS["endoftext"],
    "no_timestamps_token_id": TOKENS["notimestamps"],
    "forced_decoder_ids": [[1, None], [2, TOKENS["transcribe"]]],
    "is_multilingual": True,
    "lang_to_id": {f"<|{code}|>": TOKENS[code] for code in ("en", "de", "fr")},
    "task_to_id": {task: TOKENS[task] for task in ("translate", "transcribe")},
    "suppress_tokens": [TOKENS[name] for name in CONTROLS[1:]],
    "begin_suppress_tokens": [0, TOKENS["endoftext"]],
    "max_length": 40,
}
WINDOW = 2 * HOP * CONFIG["max_source_positions"]


def seeded_weights(seed):
    random, width, weights = np.random.default_rng(seed), CONFIG["d_model"], {}

    def add(name, *shape, gain=1.0, bias=True):
        weights[f"{name}.weight"] = random.normal(0, gain / np.sqrt(np.prod(shape[1:])), shape)
        if bias:
            weights[f"{name}.bias"] = random.normal(0, 0.1, shape[0])

    def add_norm(name):
        add(name, width, gain=0.1)
        weights[f"{name}.weight"] += 1

    add("encoder.conv1", width, CONFIG["num_mel_bins"], 3, gain=3)
    add("encoder.conv2", width, width, 3)
    add("encoder.embed_positions", CONFIG["max_source_positions"], width, gain=3, bias=False)
    add("decoder.embed_positions", CONFIG["max_target_positions"], width, gain=8, bias=False)
    add("decoder.embed_tokens", CONFIG["vocab_size"], width, gain=2, bias=False)
    for side, kinds in ("encoder", ["self_attn"]), ("decoder", ["self_attn", "encoder_attn"]):
        add_norm(f"{side}.layer_norm")
        for number in range(CONFIG[f"{side}_layers"]):
            layer = f"{side}.layers.{number}"
            for kind in kinds:
                add_norm(f"{layer}.{kind}_layer_norm")
                for part in "q", "k", "v", "out":
                    add(f"{layer}.{kind}.{part}_proj", width, width, gain=1.3, bias=part != "k")
            add_norm(f"{layer}.final_layer_norm")
            add(f"{layer}.fc1", CONFIG[f"{side}_ffn_dim"], width)
            add(f"{layer}.fc2", width, CONFIG[f"{side}_ffn_dim"])
    return {f"model.{name}": value.astype(np.float32) for name, value in weights.items()}


def tokenizer():
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": number, "content": f"<|{name}|>", "special": True, **flags}
            for name, number in TOKENS.items()
        ],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": {s: n for n, s in enumerate(LETTERS)}, "merges": []},
    }


def text_of(tokens):
    return "".join(LETTERS[token] for token in tokens).replace("Ġ", " ").strip()


def log_mel(sound, bands):
    """[frames, bands] of a whole window, on Slaney's scale."""
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(sound, FRAME // 2, "reflect"), FRAME)
    power = np.abs(np.fft.rfft(frames[::HOP][:-1] * np.hanning(FRAME + 1)[:-1])) ** 2
    mels = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    hertz = np.fft.rfftfreq(FRAME, 1 / RATE)
    filters = [
        np.interp(hertz, edges[n : n + 3], [0, 2 / (edges[n + 2] - edges[n]), 0])
        for n in range(bands)
    ]
    logs = np.log10(np.maximum(power @ np.transpose(filters), 1e-10))
    return (np.maximum(logs, logs.max() - 8) + 4) / 4


def gelu(x):
    return x * (1 + erf(x / np.sqrt(2))) / 2


class Whisper:
    """In float64, and with no cache: each token's logits come from all the tokens before it."""

    def __init__(self, weights=None, config=(), generation=()):
        self.weights = weights or seeded_weights(5)
        self.config, self.generation = CONFIG | dict(config), GENERATION | dict(generation)

    def save(self, folder):
        folder.mkdir()
        save_file(self.weights, folder / "model.safetensors", {"format": "pt"})
        files = {"config": self.config, "generation_config": self.generation}
        for name, value in (files | {"tokenizer": tokenizer()}).items():
            (folder / f"{name}.json").write_text(json.dumps(value))
        return folder

    def weight(self, name):
        return self.weights[f"model.{name}"].astype(np.float64)

    def linear(self, x, name):
        bias = 0 if name.endswith("k_proj") else self.weight(f"{name}.bias")
        return x @ self.weight(f"{name}.weight").T + bias

    def norm(self, x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * self.weight(f"{name}.weight") + self.weight(f"{name}.bias")

    def convolve(self, x, name, stride):
        taps = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(1, 1), (0, 0)]), 3, axis=0)
        sums = np.einsum("tck,mck->tm", taps[::stride], self.weight(f"{name}.weight"))
        return gelu(sums + self.weight(f"{name}.bias"))

    def attend(self, x, name, heads, heard=None, causal=False):
        x = self.norm(x, f"{name}_layer_norm")
        source = x if heard is None else heard
        q, k, v = (
            self.linear(rows, f"{name}.{part}_proj").reshape(len(rows), heads, -1)
            for part, rows in zip("qkv", (x, source, source), strict=True)
        )
        scores = np.einsum("mhd,nhd->hmn", q, k) / np.sqrt(q.shape[-1])
        if causal:
            scores = np.where(np.tri(len(x)), scores, -np.inf)
        mixed = np.einsum("hmn,nhd->mhd", softmax(scores, axis=-1), v)
        return self.linear(mixed.reshape(x.shape), f"{name}.out_proj")

    def layers(self, x, side, heard=None):
        heads = self.config[f"{side}_attention_heads"]
        x = x + self.weight(f"{side}.embed_positions.weight")[: len(x)]
        for number in range(self.config[f"{side}_layers"]):
            layer = f"{side}.layers.{number}"
            x = x + self.attend(x, f"{layer}.self_attn", heads, causal=heard is not None)
            if heard is not None:
                x = x + self.attend(x, f"{layer}.encoder_attn", heads, heard)
            inner = self.linear(self.norm(x, f"{layer}.final_layer_norm"), f"{layer}.fc1")
            x = x + self.linear(gelu(inner), f"{layer}.fc2")
        return self.norm(x, f"{side}.layer_norm")

    def encode(self, sound):
        x = log_mel(np.pad(sound, (0, WINDOW - len(sound))), self.config["num_mel_bins"])
        x = self.convolve(self.convolve(x, "encoder.conv1", 1), "encoder.conv2", 2)
        return self.layers(x, "encoder")

    def logits(self, heard, tokens):
        table = self.weight("decoder.embed_tokens.weight")
        head = self.weights.get("proj_out.weight", table)
        return self.layers(table[tokens], "decoder", heard)[-1] @ head.T

    def language(self, sound):
        logits = self.logits(self.encode(sound), [TOKENS["startoftranscript"]])
        return max(("en", "de", "fr"), key=lambda code: logits[TOKENS[code]])

    def greedy(self, sound, *prompt):
        """The tokens of one window, after the control tokens that `prompt` names."""
        heard, said = self.encode(sound), []
        start = [TOKENS[name] for name in ("startoftranscript", *prompt, "notimestamps")]
        while len(start + said) < self.config["max_target_positions"]:
            logits = self.logits(heard, start + said)
            logits[self.generation["suppress_tokens"]] = -np.inf
            logits[[] if said else self.generation["begin_suppress_tokens"]] = -np.inf
            second, best = np.argsort(logits)[-2:]
            assert logits[best] - logits[second] > 5e-3, "too close for float16: take another seed"
            if best == TOKENS["endoftext"]:
                break
            said.append(int(best))
        return said


def chirps(seconds, seed):
    """Gliding tones over faint noise, which 16 bits hold exactly."""
    random = np.random.default_rng(seed)
    count = round(seconds * RATE)
    hertz = np.interp(np.linspace(0, 8, count), range(9), random.uniform(100, 5000, 9))
    sound = 0.3 * np.sin(2 * np.pi * np.cumsum(hertz) / RATE) + random.normal(0, 0.003, count)
    return np.round(sound * 32768) / 32768


def write_wav(path, sound, rate=RATE):
    """`sound` is [frames] or [frames, channels]."""
    with wave.open(str(path), "wb") as file:
        file.setparams((1 if sound.ndim == 1 else sound.shape[1], 2, rate, 0, "NONE", ""))
        file.writeframes(np.round(sound * 32768).astype("<i2").tobytes())
    return path


def read_wav(path):
    """Of one channel of 16 bits."""
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768
