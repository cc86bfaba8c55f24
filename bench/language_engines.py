"""Wherry and llama.cpp behind one interface, each in a process of its own.

llama.cpp lives in .venv-torch, so requests and answers are lines of JSON.
"""

import ctypes
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("WHERRY_BUILD", ROOT / "build"))
#: How many tokens of a prompt `wherry chat` passes at a time.
PROMPT_PART = 256

Tokens = NDArray[np.int32]
Logits = NDArray[np.float32]


class Engine(Protocol):
    def load(self, file: str, threads: int, context: int) -> None: ...

    def rewind(self, length: int) -> None: ...

    def feed(self, tokens: Tokens) -> Logits:
        """The logits after the last token."""

    def score(self, tokens: Tokens) -> Logits:
        """The logits after each token."""


class Wherry:
    def __init__(self) -> None:
        sys.path.insert(0, str(BUILD / "python"))
        import wherry

        self.wherry = wherry

    def load(self, file: str, threads: int, context: int) -> None:
        self.instance = self.wherry.load(file).instance(threads)

    def rewind(self, length: int) -> None:
        if length:
            self.instance.rewind(length)
        else:
            self.instance.reset()

    def feed(self, tokens: Tokens) -> Logits:
        method = self.instance.method("prefill" if len(tokens) > 1 else "decode")
        for first in range(0, len(tokens), PROMPT_PART):
            logits: Logits = method.run(tokens=tokens[first : first + PROMPT_PART])["logits"]
        return logits

    def score(self, tokens: Tokens) -> Logits:
        logits: Logits = self.instance.method("score").run(tokens=tokens)["logits"]
        return logits


class LlamaCpp:
    """Through its C API, with its default settings but for those named."""

    def __init__(self, flash_attention: bool) -> None:
        import llama_cpp

        self.api, self.flash_attention = llama_cpp, flash_attention
        self.quiet = llama_cpp.llama_log_callback(lambda *_: None)
        llama_cpp.llama_log_set(self.quiet, None)
        llama_cpp.llama_backend_init()

    def quantize(self, source: str, target: str, kind: str) -> None:
        settings = self.api.llama_model_quantize_default_params()
        settings.ftype = getattr(self.api, f"LLAMA_FTYPE_MOSTLY_{kind}")
        if self.api.llama_model_quantize(source.encode(), target.encode(), ctypes.byref(settings)):
            raise RuntimeError(f"llama.cpp cannot quantise {source} to {kind}")

    def load(self, file: str, threads: int, context: int) -> None:
        api = self.api
        model = api.llama_model_load_from_file(file.encode(), api.llama_model_default_params())
        if not model:
            raise RuntimeError(f"llama.cpp cannot load {file}")
        settings = api.llama_context_default_params()
        settings.n_ctx, settings.n_threads, settings.n_threads_batch = context, threads, threads
        settings.flash_attn_type = int(self.flash_attention)
        self.context = api.llama_init_from_model(model, settings)
        self.vocabulary = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model))

    def rewind(self, length: int) -> None:
        self.api.llama_memory_seq_rm(self.api.llama_get_memory(self.context), 0, length, -1)

    def decode(self, tokens: Tokens, rows: int) -> Logits:
        address = tokens.ctypes.data_as(ctypes.POINTER(ctypes.c_int32))
        batch = self.api.llama_batch_get_one(address, len(tokens))
        wanted = np.int8(np.arange(len(tokens)) >= len(tokens) - rows)
        batch.logits = np.asarray(wanted).ctypes.data_as(ctypes.POINTER(ctypes.c_int8))
        if self.api.llama_decode(self.context, batch):
            raise RuntimeError("llama.cpp cannot decode")
        logits = self.api.llama_get_logits(self.context)
        return np.ctypeslib.as_array(logits, (rows, self.vocabulary))

    def feed(self, tokens: Tokens) -> Logits:
        return self.decode(tokens, 1).ravel()

    def score(self, tokens: Tokens) -> Logits:
        return self.decode(tokens, len(tokens))


def kibibytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())[0])


class Server:
    """What can be asked of an engine."""

    def __init__(self, name: str) -> None:
        self.engine = Wherry() if name == "wherry" else LlamaCpp(name == "flash")
        # This forgets the peak so far.
        Path("/proc/self/clear_refs").write_text("5")
        self.before = kibibytes("VmRSS")

    def quantize(self, source: str, target: str, kind: str) -> None:
        assert isinstance(self.engine, LlamaCpp)
        self.engine.quantize(source, target, kind)

    def load(self, file: str, threads: int, context: int) -> None:
        engine: Engine = self.engine
        engine.load(file, threads, context)

    def seconds(self, kept: int, calls: list[list[int]]) -> list[float]:
        """The time of each call, after the first `kept` tokens."""
        self.engine.rewind(kept)
        times = []
        for call in calls:
            tokens = np.array(call, np.int32)
            start = time.perf_counter()
            self.logits = self.engine.feed(tokens)
            times.append(time.perf_counter() - start)
        # Workers spin for a while, and would slow the next engine.
        time.sleep(0.05)
        return times

    def last_logits(self) -> list[float]:
        return list(map(float, self.logits))

    def perplexity(self, passages: list[list[int]]) -> float:
        losses = []
        for passage in passages:
            self.engine.rewind(0)
            for row, token in zip(
                self.engine.score(np.array(passage, np.int32)), passage[1:], strict=False
            ):
                losses.append(np.log(np.exp(row - row.max()).sum()) + row.max() - row[token])
        return float(np.exp(np.mean(losses, dtype=np.float64)))

    def peak_mebibytes(self) -> float:
        """Above what the process held once the engine's library was loaded."""
        return (kibibytes("VmHWM") - self.before) / 1024


class Client:
    """`name` is wherry, or llama.cpp's attention: plain or flash."""

    def __init__(self, name: str) -> None:
        python = sys.executable if name == "wherry" else ROOT / ".venv-torch/bin/python"
        self.name = name
        self.process = subprocess.Popen(
            [python, __file__, name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.communicate()

    def ask(self, method: str, *arguments: Any) -> Any:
        """Calls that method of Server."""
        assert self.process.stdout
        print(json.dumps([method, *arguments], default=str), file=self.process.stdin, flush=True)
        if not (answer := self.process.stdout.readline()):
            raise RuntimeError(f"the engine '{self.name}' failed at '{method}'")
        return json.loads(answer)


if __name__ == "__main__":
    server = Server(sys.argv[1])
    for line in sys.stdin:
        request, *operands = json.loads(line)
        print(json.dumps(getattr(server, request)(*operands)), flush=True)
