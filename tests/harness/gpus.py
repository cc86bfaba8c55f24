"""This machine's GPUs, and the double (tests/gpu/double.h) that has one pass for another."""

import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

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
    """A device as it is, or `posing` as a "phone", a "card" or "unkind", with the code for it."""

    wherry: Wherry
    api: str
    name: str
    target: str  # The value of gpu= that it reports.
    posing: str = ""

    def posing_as(self, kind):
        target = {"": self.target, "card": f"{self.api}+discrete+int64"}.get(kind, self.api)
        return Gpu(self.wherry, self.api, self.name, target, kind)

    @property
    def env(self):
        # To save a program, PoCL compiles each kernel a second time.
        return {"WHERRY_GPU_CACHE": "off"} | (through_double(self.posing) if self.posing else {})

    def compile(self, model, *flags):
        """The module, beside the model. spirv-val accepts each of its kernels."""
        module = model.with_suffix(f".{self.api}.so")
        target = f"host,gpu={self.target}"
        with tempfile.TemporaryDirectory() as dump:
            self.wherry("compile", model, "-t", target, "-o", module, "--dump-ir", dump, *flags)
            if self.api == "vulkan" and not assert_valid_spirv(Path(dump)):
                assert all(kernel["device"] == "cpu" for kernel in self.kernels(module))
        return module

    def run(self, file, inputs, *flags):
        """As Wherry.run, under Vulkan's validation layer."""
        module = file if file.suffix == ".so" else self.compile(file, *flags)
        return self.wherry.run(
            module, inputs, *["--validate"] * (self.api == "vulkan"), env=self.env
        )

    def kernels(self, module):
        return self.wherry.json("inspect", module)["kernels"]

    def on_cpu(self, module):
        """The layers that stay on the CPU, each with its cause."""
        kernels = self.kernels(module)
        assert {kernel["device"] for kernel in kernels} <= {"cpu", self.api}
        causes = {k["name"]: k["schedule"] for k in kernels if k["device"] == "cpu"}
        return {name: text[text.rindex("(") + 1 : -1] for name, text in causes.items()}
