"""This machine's GPUs, and the double (tests/gpu/double.h) that has one pass for another."""

import shutil
import subprocess
from dataclasses import dataclass

import pytest

from harness import BUILD
from harness.command import Wherry

APIS = ["vulkan", "opencl"]
DOUBLE = BUILD / "tests/gpu/libgpu_double.so"


def tool(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


def through_double(device="", fault=""):
    libraries = {f"WHERRY_{api.upper()}_LIBRARY": str(DOUBLE) for api in APIS}
    return libraries | {"DOUBLE_DEVICE": device, "DOUBLE_FAULT": fault}


def assert_valid_spirv(folder):
    """Of every kernel that --dump-ir wrote there."""
    kernels = list(folder.glob("*.spv"))
    for kernel in kernels:
        subprocess.run([tool("spirv-val"), "--target-env", "vulkan1.0", kernel], check=True)
    return len(kernels)


@dataclass
class Gpu:
    wherry: Wherry
    api: str
    name: str
    target: str  # The value of gpu= that it reports.

    def on_cpu(self, module):
        """The layers that stay on the CPU, each with its schedule and the cause."""
        kernels = self.wherry.json("inspect", module)["kernels"]
        assert {kernel["device"] for kernel in kernels} <= {"cpu", self.api}
        return {k["name"]: k["schedule"] for k in kernels if k["device"] == "cpu"}
