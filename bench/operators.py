#!/usr/bin/env python3
"""Time each ONNX operator beside ONNX Runtime, at a usual size and at ten times it."""

import argparse
import json
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

import engines
from engines import Arrays, LeftOut, Run
from operator_cases import FAMILIES, Case
from report import publish, table

WHERRY = engines.BUILD / "bin/wherry"
SIZES = 1, 10
GOAL = 1.25
ROUNDS = 5
DOMAINS = {"com.microsoft": 1, "ai.onnx.ml": 3}


class Measurement(NamedTuple):
    seconds: float
    peer_seconds: float
    arena_bytes: int | None
    """None where it depends on the inputs."""

    @property
    def ratio(self) -> float:
        return self.seconds / self.peer_seconds


def nodes_of(case: Case) -> list[onnx.NodeProto]:
    return [onnx.parser.parse_node(text) for text in case.nodes.split(";")]


def name_of(case: Case) -> str:
    return nodes_of(case)[-1].op_type + (f" ({case.note})" if case.note else "")


def write(case: Case, size: int, path: Path) -> Arrays:
    """Writes the model, and gives its inputs."""
    graph, inputs = helper.make_graph(nodes_of(case), "case", [], []), {}
    for name, given in case.operands(size).items():
        if not re.search(rf"\b{name}\b", case.nodes):
            continue
        value = np.asarray(given)
        value = value.astype(np.float32) if value.dtype == np.float64 else value
        if name.isupper():
            graph.initializer.append(numpy_helper.from_array(value, name))
            continue
        inputs[name] = value
        shape = [f"n{at}" if case.free and n > 2 else n for at, n in enumerate(value.shape)]
        dtype = helper.np_dtype_to_tensor_dtype(value.dtype)
        graph.input.append(helper.make_tensor_value_info(name, dtype, shape))
    outputs = [name for node in graph.node for name in node.output if name.startswith("y")]
    graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
    opsets = [helper.make_opsetid(*pair) for pair in {"": case.opset, **DOMAINS}.items()]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
    return inputs


def check(case: Case, ours: list[Any], theirs: list[Any]) -> None:
    """Floats within a thousandth of the largest, requantised bytes a step, and the rest equal."""
    for got, due in zip(ours, theirs, strict=True):
        np.testing.assert_equal((got.shape, got.dtype), (due.shape, due.dtype))
        largest = float(np.abs(due[np.isfinite(due)]).max(initial=0))
        allowed = 1e-3 * largest if due.dtype.kind == "f" else 0
        if not case.random:
            np.testing.assert_allclose(
                got.astype(float), due, rtol=0, atol=1 if "QLinear" in case.nodes else allowed
            )


def least_seconds(runs: list[Run], seconds: float) -> list[float]:
    """The engines take turns, and each one's fastest call counts."""
    best = [float("inf")] * len(runs)
    for _ in range(ROUNDS):
        for at, run in enumerate(runs):
            now = time.perf_counter()
            end = now + seconds / ROUNDS
            while now < end:
                run()
                start, now = now, time.perf_counter()
                best[at] = min(best[at], now - start)
    return best


def measure(case: Case, size: int, folder: Path, seconds: float) -> Measurement:
    model, module = folder / "case.onnx", folder / f"{time.monotonic_ns()}.so"
    inputs = write(case, size, model)
    try:
        theirs = engines.onnxruntime()(model, inputs, 1)
        due = [value.copy() for value in theirs()]
    except Exception as error:
        raise LeftOut(str(error)) from error
    if case.expected:
        due = [case.expected(*inputs.values())]
    subprocess.run([WHERRY, "compile", model, "-o", module], check=True, capture_output=True)
    info = subprocess.run([WHERRY, "inspect", module, "--json"], check=True, capture_output=True)
    ours = engines.wherry()(module, inputs, 1)
    check(case, ours()[: len(due)], due)
    module.unlink()
    our_seconds, peer_seconds = least_seconds([ours, theirs], seconds)
    return Measurement(our_seconds, peer_seconds, json.loads(info.stdout)["arena_bytes"])


def without_a_case() -> list[str]:
    """Of the operators that docs/operators.md lists."""
    page = (Path(__file__).resolve().parents[1] / "docs/operators.md").read_text()
    cells = re.findall(r"^\| (`.*?) \|", page[page.index("## The default domain") :], re.MULTILINE)
    timed = {node.op_type for make in FAMILIES.values() for it in make() for node in nodes_of(it)}
    return sorted(set(re.findall(r"`(\w+)`", " ".join(cells))) - timed)


def summary(results: dict[str, dict[str, list[Measurement]]]) -> str:
    rows = [["operators", "cases", "usual size", "at 10×", "the slowest", "its ratio"]]
    slow, growing = [], []
    for family, cases in results.items():
        worst = {name: max(it.ratio for it in both) for name, both in cases.items()}
        means = [
            statistics.geometric_mean(both[at].ratio for both in cases.values()) for at in (0, 1)
        ]
        name = max(worst, key=worst.__getitem__)
        figures = [f"{x:.2f}" for x in (*means, worst[name])]
        rows.append([family, str(len(cases)), *figures[:2], name, figures[2]])
        for name, (usual, large) in cases.items():
            if worst[name] > GOAL:
                slow.append(f"{name} {usual.ratio:.1f} and {large.ratio:.1f}")
            # An arena that small is mostly its alignment.
            if (large.arena_bytes or 0) > max(usual.arena_bytes or 0, 4096) * SIZES[1] * GOAL:
                growing.append(name)
    return (
        f"{table(rows)}\n\nOver {GOAL} at either size: {'; '.join(slow) or 'none'}. "
        f"Planned arenas that grow faster than the inputs: {', '.join(growing) or 'none'}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern for 'FAMILY: CASE'")
    parser.add_argument("--write", type=Path, metavar="PAGE", help="put the table in this page")
    parser.add_argument("--seconds", type=float, default=0.02, help="for each engine and size")
    arguments = parser.parse_args()
    results: dict[str, dict[str, list[Measurement]]] = {}
    with tempfile.TemporaryDirectory() as folder:
        for family, make in FAMILIES.items():
            for case in make():
                name = name_of(case)
                if not re.search(arguments.only, f"{family}: {name}"):
                    continue
                try:
                    both = [measure(case, n, Path(folder), arguments.seconds) for n in SIZES]
                except LeftOut as reason:
                    print(f"{name}: ONNX Runtime cannot run it: {reason}", flush=True)
                    continue
                results.setdefault(family, {})[name] = both
                cells = (f"{it.seconds * 1e6:9.1f} µs {it.ratio:5.2f}×" for it in both)
                print(f"{name:36}", *cells, flush=True)
    print(f"\nWithout a case: {', '.join(without_a_case())}\n")
    publish(arguments.write, "operators", summary(results))


if __name__ == "__main__":
    main()
