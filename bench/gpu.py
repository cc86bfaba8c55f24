#!/usr/bin/env python3
"""Time Wherry on Vulkan beside IREE and ncnn, and on OpenCL beside its own CPU code.

On a real GPU it also gives the share of that GPU's peak. docs/performance.md has the method.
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
import gpu_share
from engines import BUILD
from fill import GRAPHS
from report import publish, table
from subjects import FLOAT_TOLERANCE, Catalog

PEERS = {"iree": ("IREE", "iree-base-compiler"), "ncnn": ("ncnn", "ncnn")}
PATIENCE_SECONDS = 60
APIS = ["vulkan", "opencl"]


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


def row_of(model: Path, names: list[str], rounds: int) -> list[str]:
    ms = measure(model, names, rounds)
    ours, *others = (time for time in ms.values() if isinstance(time, float))
    cells = [time if isinstance(time, str) else f"{time:.1f}" for time in ms.values()]
    return [model.stem, *cells, f"{min(others) / ours:.2f}" if others else "-"]


def comparison(api: str, device: str, models: list[str], peers: list[str], rounds: int) -> str:
    title = f"On `{device}`, with {len(os.sched_getaffinity(0))} cores"
    names, heading = [api, "cpu"], ["OpenCL ms", "CPU ms", "share of the CPU's speed"]
    if api == "vulkan":
        versions = (f"{PEERS[it][0]} {importlib.metadata.version(PEERS[it][1])}" for it in peers)
        title += f", beside {' and '.join(versions)}"
        names = [api, *peers]
        heading = ["Wherry ms", *(f"{PEERS[it][0]} ms" for it in peers), "× the fastest peer"]
    rows = [["model", *heading]]
    for name in models:
        model = Catalog().filled(name) if name in GRAPHS else Path(name)
        rows.append(row_of(model, names, rounds))
        print(*rows[-1], file=sys.stderr, flush=True)
    return f"{title}:\n\n{table(rows)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", help=f"{', '.join(GRAPHS)}, or X.onnx with X.inputs.npz beside it")
    add("--tables", nargs="+", choices=[*APIS, "peak"], default=[*APIS, "peak"])
    add("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    add("--rounds", type=int, default=3, help="each engine's turns, of at least 0.2 s")
    add("--side", type=int, help="for the peak: the product's side (4096); admits software drivers")
    add("--network", default="resnet50", help="for the peak: a network's name, or X.onnx")
    add("--write", type=Path, metavar="PAGE", help="rewrite the tables in this page")
    args = parser.parse_args()
    (machine,) = json.loads(subprocess.check_output([BUILD / "bin/wherry", "devices", "--json"]))
    devices = {gpu["api"]: gpu for gpu in machine["gpu_devices"] if gpu["preferred"]}
    for api in filter(APIS.__contains__, args.tables):
        if api not in devices:
            sys.exit(f"error: there is no {api} device\nhint: `wherry doctor` says why")
        models = args.models or list(GRAPHS)
        publish(
            args.write, api, comparison(api, devices[api]["name"], models, args.peers, args.rounds)
        )

    parts = []
    for api, gpu in devices.items():
        if "peak" in args.tables and (args.side or "+software" not in gpu["target"]):
            peak, rows = gpu_share.shares(api, gpu["target"], args.network, args.side or 4096)
            title = f"On `{gpu['name']}` through {api}, whose peak is {2e-9 * peak:,.0f} GFLOP/s"
            parts.append(f"{title}:\n\n{table(rows)}")
    if parts:
        publish(args.write, "peak of a GPU", "\n\n".join(parts))


if __name__ == "__main__":
    main()
