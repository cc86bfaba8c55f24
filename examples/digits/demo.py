#!/usr/bin/env python3
"""Compile the digit reader, run and check it here, then run it on four emulated devices."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import numpy.typing as npt

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("WHERRY_BUILD", ROOT / "build"))
MODEL, PICTURE = "examples/digits/digits.onnx", "examples/digits/seven.png"
DEVICES = {
    "aarch64-linux": "digits.so",
    "riscv64-linux-rvv": "digits.so",
    "hexagon-v68": "digits.so",
    "cortex-m4,board=mps2-an386": "digits.elf",
}
ROW = "{:28} {:>6}  {:26} {:>9} {:>12}"


def wherry(*args: str | Path) -> str:
    command = [BUILD / "bin/wherry", *args]
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout


def show(*args: str) -> None:
    print(f"$ wherry {shlex.join(args)}", flush=True)
    print(wherry(*args), flush=True)


def probabilities(file: str | Path, on: str) -> npt.NDArray[np.float32]:
    with tempfile.TemporaryDirectory() as folder:
        wherry("run", file, "--on", on, "-i", PICTURE, "-o", Path(folder, "out.npz"))
        return np.asarray(np.load(Path(folder, "out.npz"))["probabilities"])


def emulate(target: str, file: Path, on_host: npt.NDArray[np.float32]) -> bool:
    """Prints the device's row, and returns whether it agrees with the host."""
    wherry("compile", MODEL, "-t", target, "-o", file)
    result = probabilities(file, "qemu")
    # Logarithms, since a confident answer would hide an error in the other nine classes.
    error = np.abs(np.log(result) - np.log(on_host)).max() / np.abs(np.log(on_host)).max()
    agrees = bool(error <= 1e-4)
    timing = json.loads(wherry("bench", file, "--on", "qemu", "-i", PICTURE, "--json"))
    info = json.loads(wherry("inspect", file, "--json"))
    size = f"{(info['code_bytes'] + info['weight_bytes']) / 1024:.1f} KiB"
    agreement = f"{'yes' if agrees else 'NO'}, " + (
        f"to within {error:.0e}" if error else "exactly"
    )
    print(ROW.format(target, result.argmax(), agreement, size, f"{timing['instructions']:,}"))
    return agrees


def main() -> int:
    module = os.path.relpath(BUILD / "digits.so", ROOT)
    show("compile", MODEL, "-o", module)
    show("run", module, "-i", PICTURE, "--top", "3")
    show("check", MODEL, "-i", PICTURE)
    show("bench", module, "-i", PICTURE, "--threads", "1", "--seconds", "0.2")

    print(
        "The same model with `-t TARGET --on qemu`, which fails an access that the CPU would trap."
    )
    print("Size is code and weights. Hexagon's instructions are packets.\n")
    print(ROW.format("target", "answer", "agrees with the host", "size", "instructions"))
    on_host = probabilities(module, "local")
    with tempfile.TemporaryDirectory() as folder:
        agreed = [emulate(target, Path(folder, name), on_host) for target, name in DEVICES.items()]
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError as failure:
        sys.exit(failure.returncode)
