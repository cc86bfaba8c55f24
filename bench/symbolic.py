#!/usr/bin/env python3
"""Time one module of MiniLM with symbolic sizes, beside static modules and ONNX Runtime."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

import engines
from compare import Subject, compile_cost, median_milliseconds, shape_flags
from report import publish, table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--lengths", nargs="+", type=int, default=[9, 13, 37, 128, 384], metavar="N"
    )
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], metavar="N")
    parser.add_argument("--seconds", type=float, default=1.5, help="for each engine and row")
    parser.add_argument("--write", type=Path, metavar="PAGE", help="rewrite the table in this page")
    args = parser.parse_args()
    model = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))

    times = ["symbolic ms", "static ms", "ONNX Runtime ms"]
    rows = [["length", "threads", *times, "symbolic / static", "× ONNX Runtime"]]
    with tempfile.TemporaryDirectory() as folder:
        general, special = Path(folder, "symbolic.so"), Path(folder, "static.so")
        compile_cost(model, general)
        for length in args.lengths:
            tokens = np.random.default_rng(length).integers(1000, 30000, (1, length))
            inputs = {
                "input_ids": tokens,
                "attention_mask": np.ones_like(tokens),
                "token_type_ids": np.zeros_like(tokens),
            }
            cost = compile_cost(model, special, *shape_flags(inputs))
            expected = engines.onnxruntime()(model, inputs, 1)()
            static = Subject(model, special, inputs, expected, {}, *cost)
            for threads in args.threads:
                runs = {
                    "symbolic": replace(static, module=general).load_and_check("wherry", threads),
                    "static": static.load_and_check("wherry", threads),
                    "peer": static.load_and_check("onnxruntime", threads),
                }
                ours, fixed, peer = median_milliseconds(runs, args.seconds, 5).values()
                figures = (f"{x:.2f}" for x in (ours, fixed, peer, ours / fixed, peer / ours))
                rows.append([str(length), str(threads), *figures])
    publish(args.write, "symbolic", table(rows))


if __name__ == "__main__":
    main()
