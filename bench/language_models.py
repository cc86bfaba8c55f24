"""The GGUF files that both engines are given. Each is made once, and kept in build/bench."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  It lets NumPy read bfloat16.
import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from language_engines import BUILD, Client

TYPES = "Q4_0", "Q8_0", "Q4_K_M"
#: Prose that every Debian system has.
TEXT = Path("/usr/share/common-licenses/GPL-3")
#: Llama 3.2 1B's layers, with a smaller vocabulary.
BILLION = {
    "vocab_size": 49152,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500000.0,
}

Tensor = tuple[str, Any, gguf.GGMLQuantizationType | None]


def smollm_folder() -> Path:
    files = ["*.json", "model.safetensors"]
    return Path(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=files))


def text_tokens(file: Path = TEXT) -> list[int]:
    tokenizer = Tokenizer.from_file(str(smollm_folder() / "tokenizer.json"))
    return list(tokenizer.encode(" ".join(file.read_text().split())).ids)


def kept(name: str, make: Callable[[Path], object]) -> Path:
    path = BUILD / "bench" / f"{name}.gguf"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        make(draft := path.with_suffix(".partial"))
        draft.replace(path)
    return path


def write_llama(path: Path, config: dict[str, Any], tensors: Iterable[Tensor]) -> None:
    """It has no tokenizer, since the engines are given tokens."""
    out = gguf.GGUFWriter(path, "llama")
    out.add_tokenizer_model("none")
    for key, add in {
        "vocab_size": out.add_vocab_size,
        "hidden_size": out.add_embedding_length,
        "intermediate_size": out.add_feed_forward_length,
        "num_hidden_layers": out.add_block_count,
        "num_attention_heads": out.add_head_count,
        "num_key_value_heads": out.add_head_count_kv,
        "max_position_embeddings": out.add_context_length,
        "rms_norm_eps": out.add_layer_norm_rms_eps,
        "rope_theta": out.add_rope_freq_base,
    }.items():
        add(config[key])
    for name, data, kind in tensors:
        out.add_tensor(name, data, raw_dtype=kind)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


def write_smollm(path: Path) -> None:
    folder = smollm_folder()
    config = json.loads((folder / "config.json").read_text())
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half = config["hidden_size"] // config["num_attention_heads"] // 2

    def tensors() -> Iterator[Tensor]:
        for name, weight in load_file(folder / "model.safetensors").items():
            # GGUF's llama rotates neighbouring pairs, where Hugging Face's rotates halves.
            if name.split(".")[-2] in ("q_proj", "k_proj"):
                halves = weight.reshape(-1, 2, half, weight.shape[1])
                weight = halves.swapaxes(1, 2).reshape(weight.shape)
            stored = weight.astype(np.float16 if weight.ndim == 2 else np.float32)
            yield str(names.get_name(name, try_suffixes=(".weight",))), stored, None

    write_llama(path, config, tensors())


def smollm(kind: str) -> Path:
    """As llama.cpp quantises it."""

    def quantize(path: Path) -> None:
        with Client("plain") as peer:
            peer.ask("quantize", kept("smollm2-F16", write_smollm), path, kind)

    return kept(f"smollm2-{kind}", quantize)


def seeded_tensors() -> Iterator[Tensor]:
    random, width = np.random.default_rng(0), int(BILLION["hidden_size"])
    feed, shared = int(BILLION["intermediate_size"]), width // 4

    def matrix(name: str, rows: int, depth: int) -> Tensor:
        blocks = random.integers(0, 256, (rows, depth // 32, 18), np.uint8)
        scales = random.uniform(-0.3, 0.3, (rows, depth // 32, 1)) / np.sqrt(depth)
        blocks[..., :2] = scales.astype(np.float16).view(np.uint8)
        return f"{name}.weight", blocks.reshape(rows, -1), gguf.GGMLQuantizationType.Q4_0

    yield matrix("token_embd", int(BILLION["vocab_size"]), width)
    yield "output_norm.weight", np.ones(width, np.float32), None
    heights = {"attn_q": width, "attn_k": shared, "attn_v": shared, "attn_output": width}
    for layer in range(int(BILLION["num_hidden_layers"])):
        for name, rows in (heights | {"ffn_gate": feed, "ffn_up": feed}).items():
            yield matrix(f"blk.{layer}.{name}", rows, width)
        yield matrix(f"blk.{layer}.ffn_down", width, feed)
        for name in "attn_norm", "ffn_norm":
            yield f"blk.{layer}.{name}.weight", np.ones(width, np.float32), None


def billion() -> Path:
    """Seeded Q4_0 weights."""
    return kept("billion-Q4_0", lambda path: write_llama(path, BILLION, seeded_tensors()))
