#!/usr/bin/env python3
"""Time Wherry on Vulkan beside IREE and ncnn, and on OpenCL beside its own CPU code.

docs/performance.md has the method.
"""

import argparse
import contextlib
import importlib.metadata
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

import engines
from engines import BUILD
from fill import GRAPHS
from report import publish, table
from subjects import FLOAT_TOLERANCE, Catalog

PEERS = {"iree": ("IREE", "iree-base-compiler"), "ncnn": ("ncnn", "ncnn")}
PATIENCE_SECONDS = 60
TABLES = {"vulkan": ["vulkan", *PEERS], "opencl": ["opencl", "cpu"]}


class Engine:
    """A process of gpu_engines.py. If it cannot run the model, `failure` says how."""

    def __init__(self, name: str, model: Path, log: IO[bytes]) -> None:
        command = [
            sys.executable,
            str(Path(__file__).with_name("gpu_engines.py")),
            name,
            str(model),
        ]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, text=True)
        assert self.process.stdin and self.process.stdout
        self.requests, self.answers = self.process.stdin, self.process.stdout
        patience = threading.Timer(PATIENCE_SECONDS, self.process.kill)
        patience.start()
        self.failure = "" if "ready\n" in self.answers else "fails"
        patience.cancel()

    def seconds(self) -> float:
        print(file=self.requests, flush=True)
        return float(self.answers.readline())

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


@contextlib.contextmanager
def started(name: str, model: Path) -> Iterator[Engine]:
    """An engine whose answer has been checked. Only a peer may fail."""
    inputs = dict(np.load(model.with_suffix(".inputs.npz")))
    due = engines.onnxruntime()(model, inputs, 1)()[0].ravel()
    with tempfile.TemporaryFile() as log, contextlib.closing(Engine(name, model, log)) as engine:
        if not engine.failure:
            got = np.load(model.with_suffix(f".{name}.npy")).ravel()
            if (
                got.shape != due.shape
                or not np.abs(got - due).max() <= FLOAT_TOLERANCE * abs(due).max()
            ):
                engine.failure = "wrong"
        if engine.failure:
            # It may still be spinning, which would slow the others.
            engine.close()
            log.seek(0)
            print(log.read().decode(errors="replace")[:1000], file=sys.stderr)
            if name not in PEERS:
                sys.exit(f"error: Wherry on {name}: {engine.failure} on {model.stem}")
        yield engine


def measure(source: Path, names: list[str], rounds: int) -> dict[str, float | str]:
    """Each engine's median in ms, or its failure. They take turns, to share any slow spell."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        model = Path(folder, source.name)
        for suffix in ".onnx", ".inputs.npz":
            model.with_suffix(suffix).symlink_to(source.with_suffix(suffix).resolve())
        ready = {name: stack.enter_context(started(name, model)) for name in names}
        times: dict[str, list[float]] = {name: [] for name in names if not ready[name].failure}
        for _ in range(rounds):
            for name, each in times.items():
                turn = [ready[name].seconds()]
                while sum(turn) < 0.2:
                    turn.append(ready[name].seconds())
                each += turn
        return {name: ready[name].failure or statistics.median(times[name]) * 1e3 for name in names}


def row_of(model: Path, api: str, rounds: int) -> list[str]:
    ms = measure(model, TABLES[api], rounds)
    ours, *others = (time for time in ms.values() if isinstance(time, float))
    cells = [time if isinstance(time, str) else f"{time:.1f}" for time in ms.values()]
    return [model.stem, *cells, f"{min(others) / ours:.2f}" if others else "-"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", help=f"{', '.join(GRAPHS)}, or X.onnx with X.inputs.npz beside it")
    add("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    add("--rounds", type=int, default=3, help="each engine's turns, of at least 0.2 s")
    add("--write", type=Path, metavar="PAGE", help="rewrite the tables in this page")
    args = parser.parse_args()
    (machine,) = json.loads(subprocess.check_output([BUILD / "bin/wherry", "devices", "--json"]))
    devices = {gpu["api"]: gpu["name"] for gpu in machine["gpu_devices"] if gpu["preferred"]}
    for api in args.tables:
        if api not in devices:
            sys.exit(f"error: there is no {api} device\nhint: `wherry doctor` says why")
        title = f"On `{devices[api]}`, with {len(os.sched_getaffinity(0))} cores"
        heading = ["model", "OpenCL ms", "CPU ms", "share of the CPU's speed"]
        if api == "vulkan":
            peers = (f"{name} {importlib.metadata.version(it)}" for name, it in PEERS.values())
            title += f", beside {' and '.join(peers)}"
            heading = ["model", "Wherry ms", "IREE ms", "ncnn ms", "× the faster"]
        rows = [heading]
        for name in args.models or GRAPHS:
            model = Catalog().filled(name) if name in GRAPHS else Path(name)
            rows.append(row_of(model, api, args.rounds))
            print(*rows[-1], file=sys.stderr, flush=True)
        publish(args.write, api, f"{title}:\n\n{table(rows)}")


if __name__ == "__main__":
    main()
