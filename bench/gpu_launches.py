#!/usr/bin/env python3
"""Count what decides a network's speed on a phone's GPU, with no GPU.

Each network is compiled, and run through the tests' mock driver, which lists the launches and the
waits and executes nothing. Mesa's AMD compiler gives the registers. docs/performance.md says what
each column means.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import engines
import spirv
from engines import BUILD
from fill import GRAPHS
from report import publish, table
from subjects import Catalog

FULL = 4096
"""The invocations that it takes to fill a phone's GPU."""
WHERRY = BUILD / "bin/wherry"


@dataclass
class Kernel:
    code: spirv.Summary
    registers: int
    spills: int


@dataclass
class Launch:
    name: str
    schedule: str
    kernel: Kernel
    invocations: int
    macs: float


@dataclass
class Trace:
    launches: list[Launch]
    waits: int
    moved_bytes: int
    on_cpu: list[str]


def compile_for_amd(files: list[Path]) -> list[tuple[int, int]]:
    """The vector registers that each kernel takes on an RDNA 2 card, and those that it spills."""
    drivers = sorted(Path("/usr/share/vulkan/icd.d").glob("radeon_icd*.json"))
    if not drivers:
        sys.exit("error: Mesa's AMD driver is missing\nhint: install mesa-vulkan-drivers")
    env = {"VK_ICD_FILENAMES": str(drivers[0]), "RADV_FORCE_FAMILY": "navi21"}
    said = subprocess.run(
        [BUILD / "tests/gpu/gpu_compile_kernels", *files],
        env=os.environ | env | {"RADV_DEBUG": "shaderstats,nocache"},
        capture_output=True,
        text=True,
        check=True,
    ).stderr
    registers, spills = (
        map(int, re.findall(rf"^{what}: (\d+)", said, re.MULTILINE))
        for what in ("VGPRs", "Spilled VGPRs")
    )
    return list(zip(registers, spills, strict=True))


def calls_of(module: Path, inputs: engines.Arrays, folder: Path) -> tuple[list[str], list[str]]:
    """What the driver is asked in the first run, and in the second."""
    os.environ.update(
        WHERRY_VULKAN_LIBRARY=str(BUILD / "tests/gpu/libgpu_double.so"),
        WHERRY_GPU_CACHE="off",
        DOUBLE_TRACE=str(folder),
    )
    run, log = engines.wherry()(module, inputs, 1), folder / "calls"
    runs = []
    for _ in range(2):
        log.write_text("")
        run()
        runs.append(log.read_text().splitlines())
    return runs[0], runs[1]


def launches_of(
    layer: dict[str, Any], made: list[tuple[str, int]], kernels: dict[str, Kernel]
) -> list[Launch]:
    """The multiply-adds go to the kernel that makes them, which may be launched in pieces. It is
    the middle one of Winograd's three, and the first where a second joins partial results."""
    distinct = list(dict.fromkeys(kernel for kernel, _ in made))
    main = distinct[(len(distinct) - 1) // 2]
    each = layer["macs"] / sum(count for kernel, count in made if kernel == main)
    return [
        Launch(
            layer["name"],
            layer["schedule"],
            kernels[kernel],
            count,
            each * count * (kernel == main),
        )
        for kernel, count in made
    ]


def trace(model: Path, gpu: str, flags: list[str]) -> Trace:
    inputs = dict(np.load(model.with_suffix(".inputs.npz")))
    shapes = [
        f"--shape={name}={'x'.join(map(str, x.shape))}" for name, x in inputs.items() if x.ndim
    ]
    with tempfile.TemporaryDirectory() as name:
        folder, module = Path(name), Path(name, "model.so")
        options = ["-t", f"host,gpu={gpu}", *shapes, *flags]
        subprocess.run(
            [WHERRY, "compile", model, *options, "-o", module], check=True, stdout=sys.stderr
        )
        layers = json.loads(subprocess.check_output([WHERRY, "inspect", module, "--json"]))[
            "kernels"
        ]
        first, second = calls_of(module, inputs, folder)
        files = sorted(folder.glob("*.spv"))
        kernels = {
            file.stem: Kernel(spirv.summarize(file.read_bytes()), *counts)
            for file, counts in zip(files, compile_for_amd(files), strict=True)
        }
    made: dict[int, list[tuple[str, int]]] = {}
    for _, kernel, layer, groups in (call.split() for call in first if call != "wait"):
        invocations = int(groups) * kernels[kernel].code.group_size
        made.setdefault(int(layer), []).append((kernel, invocations))
    launches = [it for at, own in made.items() for it in launches_of(layers[at], own, kernels)]
    return Trace(
        launches,
        second.count("wait"),
        sum(layer["moved_bytes"] for layer in layers),
        [f"{it['name']}: {it['schedule']}" for it in layers if it["device"] == "cpu"],
    )


def summary_of(found: Trace) -> dict[str, str]:
    launches = found.launches
    macs = sum(it.macs for it in launches) or 1
    small = sum(it.macs for it in launches if it.invocations < FULL)
    loaded = sum(it.macs * it.kernel.code.bytes_a_product for it in launches)
    return {
        "launches": str(len(launches)),
        "in small launches": f"{small / macs:.1%}",
        "invocations": f"{np.median([it.invocations for it in launches]):,.0f}",
        "bytes loaded": f"{loaded / macs:.2f}",
        "bytes moved": f"{found.moved_bytes / macs:.3f}",
        "waits": str(found.waits),
        "atomic stores": str(sum(it.kernel.code.atomics > 0 for it in launches)),
        "on the CPU": str(len(found.on_cpu)),
        "registers": str(max(it.kernel.registers for it in launches)),
        "spills": str(max(it.kernel.spills for it in launches)),
    }


def details_of(found: Trace) -> str:
    heading = ["layer", "schedule", "multiply-adds", "invocations", "bytes loaded", "atomics"]
    rows = [[*heading, "registers", "spills"]]
    for it in found.launches:
        code = it.kernel.code
        counts = [code.atomics, it.kernel.registers, it.kernel.spills]
        sizes = [f"{it.macs:,.0f}", f"{it.invocations:,}", f"{code.bytes_a_product:.2f}"]
        rows.append([it.name[-40:], it.schedule, *sizes, *map(str, counts)])
    return "\n".join([table(rows), *(f"on the CPU: {layer}" for layer in found.on_cpu)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to the compiler.")
    add = parser.add_argument
    add("models", nargs="*", help=f"{', '.join(GRAPHS)}, or X.onnx with X.inputs.npz beside it")
    add("--gpu", default="vulkan", help="the target's gpu=, such as vulkan+mali")
    add("--layers", action="store_true", help="also print a row for each launch")
    add("--write", type=Path, metavar="PAGE", help="rewrite the table in this page")
    args, flags = parser.parse_known_args()
    summaries = {}
    for name in args.models or GRAPHS:
        model = Catalog().filled(name) if name in GRAPHS else Path(name)
        found = trace(model, args.gpu, flags)
        if args.layers:
            print(f"{details_of(found)}\n", flush=True)
        summaries[model.stem] = summary_of(found)
    heading = ["model", *next(iter(summaries.values()))]
    rows = [[name, *summary.values()] for name, summary in summaries.items()]
    publish(args.write, "launches", table([heading, *rows]))


if __name__ == "__main__":
    main()
