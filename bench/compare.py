#!/usr/bin/env python3
"""Time Wherry beside ONNX Runtime and OpenVINO. docs/performance.md has the method."""

import argparse
import json
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import engines
from engines import BUILD, ENGINES, TITLES, Arrays, Run
from fill import GRAPHS, fill
from liveness import unfused_peak_bytes
from report import publish, table

TOLERANCE = 1e-4
MIB = 1 << 20
# A child starts with its parent's peak memory, so a small process stands between.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode and sys.exit(1)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


@dataclass
class Subject:
    """A model, compiled and found to give the right answers."""

    model: Path
    module: Path
    inputs: Arrays
    expected: list[Any]
    info: dict[str, Any]
    compile_seconds: float
    compile_bytes: float
    error: float = 0

    def file_for(self, engine: str) -> Path:
        return self.module if engine == "wherry" else self.model

    def load_and_check(self, engine: str, threads: int) -> Run:
        run = ENGINES[engine]()(self.file_for(engine), self.inputs, threads)
        for got, due in zip(run(), self.expected, strict=True):
            scale = float(np.abs(due).max()) or 1
            error = np.abs(got.astype(float) - due).max() / scale if got.shape == due.shape else 1
            if not error <= TOLERANCE:
                sys.exit(
                    f"error: {TITLES[engine]} is off by {error:.1e} on {self.model.stem}, on "
                    f"{threads} thread(s)\nhint: wherry check {self.model}"
                )
            if engine == "wherry":
                self.error = max(self.error, float(error))
        return run


def output_of(*command: object, **options: Any) -> str:
    result = subprocess.run([*map(str, command)], stdout=subprocess.PIPE, check=False, **options)
    if result.returncode != 0:
        sys.exit(1)
    return str(result.stdout.decode())


def find_model(name: str) -> Path:
    if name not in GRAPHS:
        return Path(name)
    path = BUILD / "bench/models" / f"{name}.onnx"
    return path if path.with_suffix(".inputs.npz").exists() else fill(GRAPHS[name], path.parent)


def compile_cost(model: Path, module: Path, *flags: str) -> tuple[float, float]:
    """The seconds and peak bytes of one compile with an empty cache."""
    with tempfile.TemporaryDirectory() as cache:
        command = [BUILD / "bin/wherry", "compile", model, *flags, "-o", module]
        environment = {**os.environ, "WHERRY_CACHE": cache}
        cost = output_of(sys.executable, "-S", "-c", MEASURE, *command, env=environment).split()
    return float(cost[0]), float(cost[1])


def shape_flags(inputs: Arrays) -> list[str]:
    return [f"--shape={name}={'x'.join(map(str, v.shape))}" for name, v in inputs.items()]


def prepare(model: Path, module: Path, target: str) -> Subject:
    inputs = dict(np.load(model.with_suffix(".inputs.npz")))
    cost = compile_cost(model, module, "-t", target, *shape_flags(inputs))
    info = json.loads(output_of(BUILD / "bin/wherry", "inspect", module, "--json"))
    expected = engines.onnxruntime()(model, inputs, 1)()
    subject = Subject(model, module, inputs, expected, info, *cost)
    subject.load_and_check("wherry", 1)
    return subject


def wait_until_idle() -> None:
    """Every engine's workers spin for a while after a run, and would slow the next engine."""
    for _ in range(200):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.001:
            return


def median_milliseconds(runs: dict[str, Run], seconds: float, rounds: int) -> dict[str, float]:
    """The engines take turns, in rotating order, so that a slow spell is shared among them."""
    times: dict[str, list[float]] = {engine: [] for engine in runs}
    order = list(runs)
    for _ in range(rounds):
        for engine in order:
            wait_until_idle()
            runs[engine]()
            runs[engine]()
            now = time.perf_counter()
            end = now + seconds / rounds
            while now < end:
                runs[engine]()
                start, now = now, time.perf_counter()
                times[engine].append(now - start)
        order = order[1:] + order[:1]
    return {engine: statistics.median(each) * 1e3 for engine, each in times.items()}


def fma_peak(threads: int) -> float:
    """In GFLOP/s, summed over that many copies running at once."""
    wait_until_idle()
    program = BUILD / "bench/fma_peak"
    copies = [subprocess.Popen(program, stdout=subprocess.PIPE) for _ in range(threads)]
    return sum(float(copy.communicate()[0]) for copy in copies)


def speed_table(subjects: list[Subject], threads: int, args: argparse.Namespace) -> str:
    peak, times = 0.0, []
    for subject in subjects:
        peak = max(peak, fma_peak(threads))
        runs = {name: subject.load_and_check(name, threads) for name in ["wherry", *args.peers]}
        times.append(median_milliseconds(runs, args.seconds, args.rounds))

    heading = [f"{TITLES[name]} ms" for name in times[0]]
    heading += [f"× {TITLES[peer]}" for peer in args.peers]
    rows = [["model", *heading, "GFLOP/s", "of peak"]]
    for subject, ms in zip(subjects, times, strict=True):
        rate = 2e-6 * subject.info["macs"] / ms["wherry"]
        cells = [*ms.values(), *(ms[peer] / ms["wherry"] for peer in args.peers)]
        figures = [*(f"{cell:.2f}" for cell in cells), f"{rate:.0f}", f"{rate / peak:.0%}"]
        rows.append([subject.model.stem, *figures])
    means = (statistics.geometric_mean(ms[p] / ms["wherry"] for ms in times) for p in args.peers)
    rows.append(["geometric mean", *[""] * len(times[0]), *(f"{x:.2f}" for x in means), "", ""])
    title = f"{threads} thread{'s' * (threads > 1)}, with an FMA peak of {peak:.0f} GFLOP/s:"
    return f"{title}\n\n{table(rows)}"


def start_up_table(subjects: list[Subject], threads: int, rounds: int) -> str:
    rows = [["model", "Wherry ms", "ONNX Runtime ms", "share"]]
    for subject in subjects:
        archive = subject.model.with_suffix(".inputs.npz")
        times: dict[str, list[float]] = {"wherry": [], "onnxruntime": []}
        for engine in [*times] * rounds:
            words = [engines.__file__, engine, subject.file_for(engine), archive, threads]
            times[engine].append(float(output_of(sys.executable, *words)) * 1e3)
        ours, theirs = map(statistics.median, times.values())
        rows.append([subject.model.stem, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}"])
    return f"On {threads} thread{'s' * (threads > 1)}:\n\n{table(rows)}"


def compile_table(subjects: list[Subject]) -> str:
    rows = [["model", "seconds", "peak MiB", "code KiB", "weights MiB", "error"]]
    for s in subjects:
        cost = [f"{s.compile_seconds:.1f}", f"{s.compile_bytes / MIB:.0f}"]
        sizes = [f"{s.info['code_bytes'] / 1024:.0f}", f"{s.info['weight_bytes'] / MIB:.1f}"]
        rows.append([s.model.stem, *cost, *sizes, f"{s.error:.1e}"])
    return table(rows)


def memory_table(subjects: list[Subject], threads: int) -> str:
    rows = [["model", "arena MiB", "unfused MiB", "ratio"]]
    for subject in subjects:
        arena = subject.info["arena_bytes"] + (threads - 1) * subject.info["scratch_bytes"]
        unfused = unfused_peak_bytes(subject.model, subject.inputs)
        beside = [f"{unfused / MIB:.2f}", f"{arena / unfused:.2f}" if unfused else "-"]
        rows.append([subject.model.stem, f"{arena / MIB:.2f}", *beside])
    return f"On {threads} thread{'s' * (threads > 1)}:\n\n{table(rows)}"


def machine(args: argparse.Namespace) -> str:
    facts = dict(re.findall(r"^(.*?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    cpu = facts.get("model name", platform.machine())
    if "cpu family" in facts:
        cpu += f" (family {facts['cpu family']}, model {facts['model']})"
    virtual = "virtual " * ("hypervisor" in facts.get("flags", ""))
    peers = " and ".join(map(engines.versioned, args.peers))
    return (
        f"{cpu}, {len(os.sched_getaffinity(0))} {virtual}cores, `-t {args.target}`, beside "
        f"{peers}.\nEach time is from {args.seconds:g} s of calls in {args.rounds} turns."
    )


def parse_arguments() -> argparse.Namespace:
    tables = ["speed", "start-up", "compile", "memory"]
    peers = ["onnxruntime", "openvino"]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", help=f"{', '.join(GRAPHS)}, or X.onnx with X.inputs.npz beside it")
    add("--peers", nargs="+", choices=peers, default=peers)
    add("--threads", nargs="+", type=int, default=[1, 2], metavar="N")
    add("--target", default="host", help="Wherry's -t; the peers still use all that the CPU has")
    add("--seconds", type=float, default=3, help="for each engine, model and thread count")
    add("--rounds", type=int, default=5, help="the turns that those seconds are split into")
    add("--tables", nargs="+", choices=tables, default=tables)
    add("--write", type=Path, metavar="PAGE", help="rewrite the tables in this page")
    args = parser.parse_args()
    if min(args.seconds, args.rounds, *args.threads) <= 0:
        parser.error("--seconds, --rounds and --threads are above 0")
    for name in args.models:
        if name not in GRAPHS and not Path(name).with_suffix(".inputs.npz").is_file():
            parser.error(f"{name} is not one of {', '.join(GRAPHS)}, and has no .inputs.npz")
    return args


def main() -> None:
    args = parse_arguments()
    with tempfile.TemporaryDirectory() as folder:
        models = enumerate(map(find_model, args.models or GRAPHS))
        subjects = [prepare(model, Path(folder, f"{at}.so"), args.target) for at, model in models]
        makers = {
            "speed": lambda: "\n\n".join(
                [machine(args), *(speed_table(subjects, n, args) for n in args.threads)]
            ),
            "start-up": lambda: start_up_table(subjects, max(args.threads), args.rounds),
            "compile": lambda: compile_table(subjects),
            "memory": lambda: memory_table(subjects, max(args.threads)),
        }
        for name in args.tables:
            publish(args.write, name, makers[name]())


if __name__ == "__main__":
    main()
