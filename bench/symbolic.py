#!/usr/bin/env python3
"""Time one module of MiniLM with symbolic sizes, beside static modules and ONNX Runtime."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import engines
from deploy import compile_cost, shape_flags
from report import publish, table
from subjects import Subject, minilm_file, minilm_inputs
from timing import median_milliseconds, turn, wait_until_idle


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--lengths", nargs="+", type=int, default=[9, 13, 37, 128, 384], metavar="N"
    )
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], metavar="N")
    parser.add_argument("--seconds", type=float, default=1.5, help="for each engine and row")
    parser.add_argument("--write", type=Path, metavar="PAGE", help="rewrite the table in this page")
    args = parser.parse_args()
    model = minilm_file()

    times = ["symbolic ms", "static ms", "ONNX Runtime ms"]
    rows = [["length", "threads", *times, "symbolic / static", "× ONNX Runtime"]]
    with tempfile.TemporaryDirectory() as folder:
        general, special = Path(folder, "symbolic.so"), Path(folder, "static.so")
        compile_cost(model, general)
        for length in args.lengths:
            inputs = minilm_inputs(length)
            compile_cost(model, special, *shape_flags(inputs))
            subject = Subject("minilm", model, inputs, engines.onnxruntime()(model, inputs, 1)())
            for threads in args.threads:
                runs = {
                    "symbolic": engines.wherry()(general, inputs, threads),
                    "static": engines.wherry()(special, inputs, threads),
                    "peer": engines.onnxruntime()(model, inputs, threads),
                }
                for run in runs.values():
                    subject.check(run())
                wait_until_idle()
                turns = {name: partial(turn, run) for name, run in runs.items()}
                ours, fixed, peer = median_milliseconds(turns, args.seconds, 5).values()
                figures = (f"{x:.2f}" for x in (ours, fixed, peer, ours / fixed, peer / ours))
                rows.append([str(length), str(threads), *figures])
    publish(args.write, "symbolic", table(rows))


if __name__ == "__main__":
    main()
