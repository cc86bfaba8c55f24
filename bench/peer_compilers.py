"""Compile an ONNX model with IREE or TVM: peer_compilers.py PEER MODEL CPU OUTPUT.

CPU is `host` or an LLVM name. Each brings an LLVM of its own, so each gets a process.
"""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

IREE_FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-opt-level=O3",
    "--iree-opt-data-tiling",
    "--iree-llvmcpu-stack-allocation-limit=131072",
]


def iree(model: Path, cpu: str, output: Path) -> None:
    from iree.compiler import compile_file

    imported = model.with_suffix(".mlir")
    importer = [sys.executable, "-m", "iree.compiler.tools.import_onnx"]
    subprocess.run([*importer, model, "-o", imported], check=True)
    flags = [*IREE_FLAGS, f"--iree-llvmcpu-target-cpu={cpu}"]
    compile_file(str(imported), extra_args=flags, output_file=str(output))


def tvm(model: Path, cpu: str, output: Path) -> None:
    """The CPU pipeline, which fuses, with the rules that schedule without tuning."""
    import onnx
    import tvm
    from tvm.relax.frontend.onnx import from_onnx
    from tvm.s_tir import dlight

    cpu = tvm.target.codegen.llvm_get_system_cpu() if cpu == "host" else cpu
    target = tvm.target.Target({"kind": "llvm", "mcpu": cpu, "num-cores": os.cpu_count()})
    stages: Any = tvm.relax.backend.cpu_generic.pipeline
    passes = [
        tvm.relax.transform.DecomposeOpsForInference(),
        *stages.library_dispatch_passes(target),
        *stages.legalize_passes(target),
        dlight.ApplyDefaultSchedule(dlight.cpu.GEMV(), dlight.cpu.Reduction()),
        *stages.dataflow_lower_passes(target),
        *stages.finalize_passes(target),
    ]
    with target, tvm.transform.PassContext(opt_level=3):
        pipeline = tvm.transform.Sequential(passes)
        compiled = tvm.compile(from_onnx(onnx.load(model)), target, relax_pipeline=pipeline)
    compiled.export_library(str(output))


if __name__ == "__main__":
    peer, model, cpu, output = sys.argv[1:]
    try:
        {"iree": iree, "tvm": tvm}[peer](Path(model), cpu, Path(output))
    except Exception as error:
        print(error)
        raise
