#!/usr/bin/env python3
"""Time int8 models beside LiteRT and ONNX Runtime. docs/performance.md has the method."""

import argparse
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

import engines
from compare import compile_cost, find_model, machine, median_milliseconds, shape_flags
from engines import ENGINES, TITLES, Arrays, Run
from fill import GRAPHS
from int8_models import quantize
from qdq_to_tflite import convert
from report import publish, table

Array = npt.NDArray[Any]

PEERS = ["litert", "onnxruntime"]
WITHOUT_TFLITE = {"vit_tiny"}
TRAINED = {
    Path(name).stem: name
    for name in [
        "ad01_int8.tflite",
        "kws_int8.tflite",
        "mobilenet_v1_025_128_uint8.tflite",
        "resnet8_int8.tflite",
        "shufflenet_v2_int8.onnx",
        "vww_96_int8.tflite",
    ]
}
# Of the spread of a trained model's output.
TRAINED_TOLERANCE = 0.1


def distance(a: Array, b: Array) -> float:
    return float(np.sqrt(np.mean((a.astype(float) - b) ** 2))) if a.shape == b.shape else np.inf


@dataclass
class Subject:
    name: str
    files: dict[str, Path]
    """For each engine that can run the model."""
    inputs: Arrays
    expected: Array
    tolerance: float
    """Engines round differently, and one step in a layer changes all the layers after it."""
    converted: bool = False
    """LiteRT's file is a copy of the ONNX one, with its channels last."""

    def load_and_check(self, engine: str, threads: int) -> Run:
        inputs, due = self.inputs, self.expected
        if self.converted and engine == "litert":
            inputs = {name: np.moveaxis(x, 1, -1).copy() for name, x in inputs.items()}
            due = np.moveaxis(due, 1, -1)
        run = ENGINES[engine]()(self.files[engine], inputs, threads)
        # The second call is as the timed ones are: it reads the inputs that the first has left.
        run()
        if not (error := distance(run()[0], due)) <= self.tolerance:
            sys.exit(
                f"error: {TITLES[engine]} is off by {error:.2g} on {self.name}, on {threads} "
                f"thread(s), where {self.tolerance:.2g} is allowed"
            )
        return run


def network(floats: Path) -> Subject:
    name = floats.stem
    model, inputs = quantize(floats), dict(np.load(floats.with_suffix(".inputs.npz")))
    exact, expected = (engines.onnxruntime()(file, inputs, 1)()[0] for file in (floats, model))
    files = {"wherry": model, "onnxruntime": model}
    if name not in WITHOUT_TFLITE:
        files["litert"] = convert(model)
    return Subject(name, files, inputs, expected, 2 * distance(expected, exact), converted=True)


def trained(model: Path) -> Subject:
    inputs = dict(np.load(model.with_suffix(".inputs.npz")))
    (expected,) = np.load(model.with_suffix(".outputs.npz")).values()
    files = {"wherry": model, "litert" if model.suffix == ".tflite" else "onnxruntime": model}
    return Subject(model.stem, files, inputs, expected, TRAINED_TOLERANCE * float(expected.std()))


def speed_table(subjects: list[Subject], threads: int, args: argparse.Namespace) -> str:
    columns = ["wherry", *PEERS]
    rows = [["model", *(f"{TITLES[engine]} ms" for engine in columns), "× the faster"]]
    ratios = []
    for subject in subjects:
        runs = {engine: subject.load_and_check(engine, threads) for engine in subject.files}
        ms = median_milliseconds(runs, args.seconds, args.rounds)
        ratios.append(min(ms[peer] for peer in PEERS if peer in ms) / ms["wherry"])
        cells = [f"{ms[engine]:#.3g}".rstrip(".") if engine in ms else "-" for engine in columns]
        rows.append([subject.name, *cells, f"{ratios[-1]:.2f}"])
    rows.append(
        ["geometric mean", *[""] * len(columns), f"{statistics.geometric_mean(ratios):.2f}"]
    )
    return f"{threads} thread{'s' * (threads > 1)}:\n\n{table(rows)}"


def parse_arguments() -> argparse.Namespace:
    real = Path(__file__).resolve().parents[2] / "shared/models/real"
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", help=f"any of {', '.join([*GRAPHS, *TRAINED])}")
    add("--trained", type=Path, default=real, metavar="FOLDER", help="where the trained ones are")
    add("--threads", nargs="+", type=int, default=[1, 2], metavar="N")
    add("--target", default="host", help="Wherry's -t; the peers still use all that the CPU has")
    add("--seconds", type=float, default=1.5, help="for each engine, model and thread count")
    add("--rounds", type=int, default=5, help="the turns that those seconds are split into")
    add("--write", type=Path, metavar="PAGE", help="rewrite the tables in this page")
    parser.set_defaults(peers=PEERS)
    args = parser.parse_args()
    if min(args.seconds, args.rounds, *args.threads) <= 0:
        parser.error("--seconds, --rounds and --threads are above 0")
    present = [*GRAPHS, *(name for name in TRAINED if (args.trained / TRAINED[name]).exists())]
    for name in args.models or TRAINED:
        if name not in GRAPHS and name not in TRAINED:
            parser.error(f"{name} is not one of {', '.join([*GRAPHS, *TRAINED])}")
        if name not in present and args.models:
            parser.error(f"{name} is not in {args.trained}; name its folder with --trained")
        if name not in present:
            print(f"note: {name} is left out, as it is not in {args.trained}", file=sys.stderr)
    args.models = args.models or present
    return args


def main() -> None:
    args = parse_arguments()
    subjects = [
        network(find_model(m)) if m in GRAPHS else trained(args.trained / TRAINED[m])
        for m in args.models
    ]
    with tempfile.TemporaryDirectory() as folder:
        for at, subject in enumerate(subjects):
            model, module = subject.files["wherry"], Path(folder, f"{at}.so")
            compile_cost(model, module, "-t", args.target, *shape_flags(subject.inputs))
            subject.files["wherry"] = module
        tables = [speed_table(subjects, threads, args) for threads in args.threads]
    publish(args.write, "int8", "\n\n".join([machine(args), *tables]))


if __name__ == "__main__":
    main()
