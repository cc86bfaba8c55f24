#!/usr/bin/env python3
"""Time models by default and after `wherry tune`, apart from the tuner's own measurements."""

import argparse
import json
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import engines
from deploy import compile_cost
from engines import BUILD
from report import publish, table
from subjects import Catalog
from timing import median_milliseconds, turn


def row_of(name: str, budget: float, threads: int) -> list[str]:
    subject = Catalog().subject(name)
    with tempfile.TemporaryDirectory() as folder:
        records, turns = Path(folder, "records"), {}
        flags = ["--budget", budget, "--threads", threads, "-o", records, "--json"]
        command = [BUILD / "bin/wherry", "tune", subject.model, *flags]
        found = json.loads(subprocess.check_output([*map(str, command)]))
        for kind, more in {"default": [], "tuned": [f"--tuning={records}"]}.items():
            compile_cost(subject.model, module := Path(folder, f"{kind}.so"), *more)
            run = engines.wherry()(module, subject.inputs, threads)
            subject.check(run())
            turns[kind] = partial(turn, run)
        usual, tuned = median_milliseconds(turns, 3, 20).values()
    counts = [found["candidates"], "yes" if found["finished"] else "no", found["changed"]]
    return [subject.name, *map(str, counts), *(f"{x:.3f}" for x in (usual, tuned, usual / tuned))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "models",
        nargs="*",
        default=["mobilenet_v2", "resnet18_int8", "vit_tiny"],
        help="as for compare.py",
    )
    add("--budget", type=float, default=300, help="the seconds for each model")
    add("--threads", type=int, default=1, metavar="N")
    add("--write", type=Path, metavar="PAGE", help="rewrite the table in this page")
    args = parser.parse_args()
    heading = [
        "candidates",
        "all tried",
        "kernels changed",
        "default ms",
        "tuned ms",
        "default / tuned",
    ]
    rows = [["model", *heading], *(row_of(m, args.budget, args.threads) for m in args.models)]
    title = f"With `--budget {args.budget:g} --threads {args.threads}`:"
    publish(args.write, "tuning", f"{title}\n\n{table(rows)}")


if __name__ == "__main__":
    main()
