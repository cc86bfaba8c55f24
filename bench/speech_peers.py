"""Whisper on the peers of bench/speech.py, each from a file that is written here from the model's
Hugging Face folder, so that all engines have the same weights."""

import atexit
import json
import os
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import scipy.fft  # type: ignore[import-untyped, unused-ignore]
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

Array = npt.NDArray[Any]
Transcribe = Callable[[Array], str]
"""From at most 30 s of English, at 16 kHz."""

GGML_NAMES = {
    "layers": "blocks",
    "self_attn_layer_norm": "attn_ln",
    "encoder_attn_layer_norm": "cross_attn_ln",
    "final_layer_norm": "mlp_ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
}


class Whisper:
    def __init__(self, folder: Path) -> None:
        def read(name: str) -> Any:
            return json.loads((folder / f"{name}.json").read_text())

        self.config, self.generation = read("config"), read("generation_config")
        self.filters = np.array(read("preprocessor_config")["mel_filters"], np.float32)
        weights = load_file(folder / "model.safetensors")
        self.weights = {name.removeprefix("model."): value for name, value in weights.items()}
        # A printable byte stands for itself, and the others have the characters from 256 on.
        plain = [*range(33, 127), *range(161, 173), *range(174, 256)]
        others = [byte for byte in range(256) if byte not in plain]
        byte_of = dict(zip(plain, plain, strict=True)) | dict(enumerate(others, 256))
        vocabulary = read("tokenizer")["model"]["vocab"]
        self.pieces = [
            bytes(byte_of[ord(letter)] for letter in piece)
            for piece in sorted(vocabulary, key=vocabulary.get)
        ]

    def log_mel(self, sound: Array) -> Array:
        whole = np.pad(np.pad(sound, (0, 480_000 - len(sound))), 200, "reflect")
        frames = np.lib.stride_tricks.sliding_window_view(whole, 400)[:-1:160]
        spectrum = scipy.fft.rfft(frames * np.hanning(401)[:-1].astype(np.float32))
        logs = np.log10(np.maximum(self.filters @ (np.abs(spectrum) ** 2).T, 1e-10))
        return np.asarray((np.maximum(logs, logs.max() - 8) + 4) / 4)[None]

    def write_ggml(self, path: Path) -> Path:
        """With float16 matrices, as whisper.cpp's own downloads have."""
        sizes = [self.config["vocab_size"]]
        for side, positions in ("encoder", "source"), ("decoder", "target"):
            keys = f"max_{positions}_positions", "d_model", f"{side}_attention_heads"
            sizes += [self.config[key] for key in (*keys, f"{side}_layers")]
        with path.open("wb") as file:
            file.write(
                b"lmgg" + struct.pack("<13i", *sizes, len(self.filters), 1, *self.filters.shape)
            )
            file.write(self.filters.tobytes() + struct.pack("<i", len(self.pieces)))
            file.writelines(struct.pack("<i", len(piece)) + piece for piece in self.pieces)
            for name, value in self.weights.items():
                for ours, theirs in GGML_NAMES.items():
                    name = name.replace(ours, theirs)
                half = value.ndim > 1 and "positional" not in name
                shape = (len(value), 1) if "conv" in name and not half else value.shape
                header = len(shape), len(name), half, *reversed(shape)
                file.write(struct.pack(f"<{len(header)}i", *header) + name.encode())
                file.write(value.astype("<f2" if half else "<f4").tobytes())
        return path


class OnnxGraph:
    """With the fused operators that ONNX Runtime's own converter gives a Whisper."""

    def __init__(self, model: Whisper, side: str) -> None:
        self.model, self.side = model, side
        self.layers = [f"{side}.layers.{n}" for n in range(model.config[f"{side}_layers"])]
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def node(
        self, op: str, *inputs: str | Array, out: tuple[str, ...] = (), **settings: Any
    ) -> str:
        names = []
        for value in inputs:
            names.append(value if isinstance(value, str) else f"constant{len(self.constants)}")
            if not isinstance(value, str):
                self.constants.append(numpy_helper.from_array(value, names[-1]))
        outputs = [f"value{len(self.nodes)}", *out]
        self.nodes.append(helper.make_node(op, names, outputs, **settings))
        return outputs[0]

    def parameters(self, name: str) -> list[Array]:
        names = f"{name}.weight", f"{name}.bias"
        return [self.model.weights[each] for each in names if each in self.model.weights]

    def linear(self, x: str, name: str) -> str:
        weight, *bias = self.parameters(name)
        product = self.node("MatMul", x, weight.T)
        return self.node("Add", product, *bias) if bias else product

    def norm(self, x: str, name: str) -> str:
        return self.node("LayerNormalization", x, *self.parameters(name))

    def attend(
        self, x: str, name: str, keys: str = "", values: str = "", cache: bool = False
    ) -> str:
        normal = self.norm(x, f"{name}_layer_norm")
        operands = [
            given or self.linear(normal, f"{name}.{part}_proj")
            for part, given in zip("qkv", ("", keys, values), strict=True)
        ]
        mixed = self.node(
            "MultiHeadAttention",
            *operands,
            *(["", "", "", f"{name}.k.past", f"{name}.v.past"] if cache else []),
            out=(f"{name}.k", f"{name}.v") if cache else (),
            domain="com.microsoft",
            num_heads=self.model.config[f"{self.side}_attention_heads"],
        )
        return self.node("Add", x, self.linear(mixed, f"{name}.out_proj"))

    def feed_forward(self, x: str, layer: str) -> str:
        inner = self.linear(self.norm(x, f"{layer}.final_layer_norm"), f"{layer}.fc1")
        outer = self.linear(self.node("Gelu", inner, domain="com.microsoft"), f"{layer}.fc2")
        return self.node("Add", x, outer)

    def session(self, inputs: dict[str, Array], outputs: list[str], threads: int) -> Any:
        """Each input has the sizes of its example, and any that is 0 there is free."""
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime as ort

        declared = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(x.dtype), [size or "past" for size in x.shape]
            )
            for name, x in inputs.items()
        ]
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self.nodes, self.side, declared, results, self.constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        # Or else one session's idle threads would spin beside the other's.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        return ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def onnx_encoder(model: Whisper, threads: int) -> Any:
    """Gives the keys and the values that each layer of the decoder attends to."""
    g, x, outputs = OnnxGraph(model, "encoder"), "mel", []
    for stride in 1, 2:
        parameters = g.parameters(f"encoder.conv{stride}")
        x = g.node("Conv", x, *parameters, pads=[1, 1], strides=[stride])
        x = g.node("Gelu", x, domain="com.microsoft")
    x = g.node("Transpose", x, perm=[0, 2, 1])
    x = g.node("Add", x, *g.parameters("encoder.embed_positions"))
    for layer in g.layers:
        x = g.feed_forward(g.attend(x, f"{layer}.self_attn"), layer)
    x = g.norm(x, "encoder.layer_norm")
    heads = np.array([0, 0, model.config["decoder_attention_heads"], -1])
    for layer in OnnxGraph(model, "decoder").layers:
        for part in "kv":
            split = g.node("Reshape", g.linear(x, f"{layer}.encoder_attn.{part}_proj"), heads)
            outputs.append(g.node("Transpose", split, perm=[0, 2, 1, 3]))
    return g.session({"mel": model.log_mel(np.zeros(1, np.float32))}, outputs, threads)


def onnx_decoder(model: Whisper, threads: int) -> tuple[Any, dict[str, Array]]:
    """With its inputs: the token, its position, what the encoder gives, and the empty caches."""
    g, config = OnnxGraph(model, "decoder"), model.config
    table = model.weights["decoder.embed_tokens.weight"]
    position = g.node("Gather", *g.parameters("decoder.embed_positions"), "position")
    x = g.node("Add", g.node("Gather", table, "token"), position)
    for layer in g.layers:
        x = g.attend(x, f"{layer}.self_attn", cache=True)
        x = g.feed_forward(g.attend(x, f"{layer}.encoder_attn", f"{layer}.k", f"{layer}.v"), layer)
    logits = g.node("MatMul", g.norm(x, "decoder.layer_norm"), table.T)

    heads = config["decoder_attention_heads"]
    heard = np.zeros((1, heads, config["max_source_positions"], config["d_model"] // heads), "f")
    caches = [f"{layer}.self_attn.{part}" for layer in g.layers for part in "kv"]
    inputs: dict[str, Array] = dict.fromkeys(["token", "position"], np.zeros((1, 1), np.int64))
    inputs |= {f"{layer}.{part}": heard for layer in g.layers for part in "kv"}
    inputs |= {f"{cache}.past": heard[:, :, :0] for cache in caches}
    return g.session(inputs, [logits, *caches], threads), inputs


def onnxruntime(model: Whisper, threads: int) -> Transcribe:
    encoder, (decoder, inputs) = onnx_encoder(model, threads), onnx_decoder(model, threads)
    rules = model.generation
    prompt = [
        rules["decoder_start_token_id"],
        rules["lang_to_id"]["<|en|>"],
        rules["task_to_id"]["transcribe"],
        rules["no_timestamps_token_id"],
    ]

    def transcribe(sound: Array) -> str:
        heard = encoder.run(None, {"mel": model.log_mel(sound)})
        tokens, caches = list(prompt), list(inputs.values())[2 + len(heard) :]
        for at in range(model.config["max_target_positions"] - 1):
            values = np.array([[tokens[at]]]), np.array([[at]]), *heard, *caches
            logits, *caches = decoder.run(None, dict(zip(inputs, values, strict=True)))
            if at + 1 < len(tokens):
                continue
            first = rules["begin_suppress_tokens"] if tokens == prompt else []
            logits[..., rules["suppress_tokens"] + first] = -np.inf
            if (token := int(logits.argmax())) == rules["eos_token_id"]:
                break
            tokens.append(token)
        return b"".join(model.pieces[token] for token in tokens[len(prompt) :]).decode().strip()

    return transcribe


class WhisperCpp:
    """Greedy, without timestamps and without second tries, as the others are."""

    def __init__(self, file: Path, threads: int, flash_attention: bool) -> None:
        import _pywhispercpp  # type: ignore[import-not-found, import-untyped, unused-ignore]

        self.api = api = _pywhispercpp
        api.whisper_log_set(lambda *_: None)
        # It would otherwise let go of that function once Python has gone, and crash.
        atexit.register(api.whisper_log_set, None)
        setting = api.whisper_context_default_params()
        setting.use_gpu, setting.flash_attn = False, flash_attention
        self.context = api.whisper_init_from_file_with_params(str(file), setting)
        self.options = api.whisper_full_default_params(api.WHISPER_SAMPLING_GREEDY)
        self.options.n_threads, self.options.language = threads, "en"
        self.options.no_timestamps, self.options.temperature_inc = True, 0
        self.options.print_progress = False

    def __call__(self, sound: Array) -> str:
        self.api.whisper_full(self.context, self.options, sound, sound.size)
        segments = range(self.api.whisper_full_n_segments(self.context))
        texts = [self.api.whisper_full_get_segment_text(self.context, each) for each in segments]
        return b"".join(texts).decode().strip()

    def __del__(self) -> None:
        self.api.whisper_free(self.context)
