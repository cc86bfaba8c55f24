#!/usr/bin/env python3
"""`wherry quantize` with no flags, beside its peers. docs/performance.md has the method."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import engines
from engines import BUILD, LeftOut
from instructions import wherry
from quantize_data import TASKS, Run, Task, in_onnxruntime, in_wherry, samples_in, write_samples
from quantize_peers import peers
from report import publish, table
from timing import median_milliseconds, turn

MIB = 1 << 20
#: The model that is also quantised from ten times the samples.
GROWN = "minilm"
#: The peer that makes every layer int8, with no thought for accuracy.
PLAIN = "ONNX Runtime, static"
# The kernel counts a child's peak from before its exec, so a small process must start it.
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


class Made(NamedTuple):
    model: Path
    seconds: float
    peak_bytes: int
    """Of the largest of the command's processes."""


@cache
def quantized(folder: Path, samples: Path) -> Made:
    output = samples.with_name("wherry.onnx")
    words = ["quantize", folder / "model.onnx", "--calibrate", samples, "-o", output]
    with tempfile.TemporaryDirectory() as empty:
        start = time.perf_counter()
        kibibytes = subprocess.check_output(
            [sys.executable, "-c", MEASURE, BUILD / "bin/wherry", *map(str, words)],
            env=os.environ | {"WHERRY_CACHE": empty},
        )
        return Made(output, time.perf_counter() - start, int(kibibytes) << 10)


def by_peer(task: Task, folder: Path, peer: str) -> Path:
    """It is kept with the data, from one run to the next."""
    output = folder / "peers" / f"{peer.lower().replace(', ', '-').replace(' ', '')}.onnx"
    if not output.exists():
        output.parent.mkdir(exist_ok=True)
        draft = output.with_stem("partial")
        peers(task.transformer)[peer](folder / "model.onnx", folder / "calibration", draft)
        draft.replace(output)
    return output


def accuracy_rows(task: Task, folder: Path) -> list[list[str]]:
    ours = quantized(folder, folder / "calibration").model
    entries: list[tuple[str, Path, Callable[[Path], Run]]] = [
        ("**Wherry**", ours, in_wherry),
        ("Wherry, run by ONNX Runtime", ours, partial(in_onnxruntime, exact=False)),
        *((peer, by_peer(task, folder, peer), in_onnxruntime) for peer in peers(task.transformer)),
    ]
    rows = [[task.title, "MiB", *task.figures]]
    for label, model, engine in entries:
        figures = task.score(folder, engine(model)).values()
        rows.append([label, f"{model.stat().st_size / MIB:.3f}", *(f"{x:.4f}" for x in figures)])
    return rows


def milliseconds(models: dict[str, Path], folder: Path, seconds: float) -> dict[str, float]:
    """On one thread and the largest unseen sample, each compiled with no flags."""
    sample = max(samples_in(folder / "unseen"), key=lambda x: sum(v.size for v in x.values()))
    load, turns = engines.wherry(), {}
    with tempfile.TemporaryDirectory() as scratch:
        for label, model in models.items():
            wherry("compile", model, "-o", module := Path(scratch, f"{label}.so"))
            turns[label] = partial(turn, load(module, sample, 1))
        return median_milliseconds(turns, seconds, rounds=5)


def cost_row(name: str, folder: Path, seconds: float) -> list[str]:
    task, made = TASKS[name], quantized(folder, folder / "calibration")
    models = {"float": folder / "model.onnx", "ours": made.model}
    if not task.transformer:
        models["plain"] = by_peer(task, folder, PLAIN)
    times = milliseconds(models, folder, seconds)
    return [
        *making(task, task.calibration, made),
        *(f"{times[label]:.2f}" if label in times else "" for label in ("float", "ours", "plain")),
    ]


def making(task: Task, samples: int, made: Made) -> list[str]:
    return [task.title, str(samples), f"{made.seconds:.1f}", f"{made.peak_bytes / MIB:.0f}"]


def grown_row(task: Task, folder: Path) -> list[str]:
    count = 10 * task.calibration
    with tempfile.TemporaryDirectory() as scratch:
        write_samples(samples := Path(scratch, "samples"), task.samples("calibration", count))
        return [*making(task, count, quantized(folder, samples)), "", "", ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of {', '.join(TASKS)} (all)")
    parser.add_argument("--only", choices=["accuracy", "cost"], help="make one of the two tables")
    parser.add_argument("--folder", type=Path, default=BUILD / "bench/quantize", help="for data")
    parser.add_argument("--seconds", type=float, default=1, help="to time each module for")
    parser.add_argument("--write", type=Path, metavar="PAGE", help="put the tables in this page")
    args = parser.parse_args()
    if unknown := set(args.models) - set(TASKS):
        parser.error(f"there is no model {unknown.pop()}")
    folders = {}
    for name in args.models or TASKS:
        try:
            folders[name] = TASKS[name].prepare(args.folder / name)
        except LeftOut as reason:
            print(f"{name} is left out: {reason}", file=sys.stderr)

    if args.only != "accuracy":
        rows = [
            ["model", "samples", "seconds", "peak MiB", "float ms", "quantised ms", "all int8 ms"]
        ]
        for name, folder in folders.items():
            rows.append(cost_row(name, folder, args.seconds))
            if name == GROWN:
                rows.append(grown_row(TASKS[name], folder))
        publish(args.write, "quantize-cost", table(rows))
    if args.only != "cost":
        tables = [table(accuracy_rows(TASKS[name], folder)) for name, folder in folders.items()]
        publish(args.write, "quantize-accuracy", "\n\n".join(tables))


if __name__ == "__main__":
    main()
