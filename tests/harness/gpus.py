"""This machine's GPUs, and the double (tests/gpu/double.h) that has one pass for another."""

import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest

from harness import BUILD
from harness.command import Wherry
from harness.parts import PARTS, part

APIS = ["vulkan", "opencl"]
DOUBLE = BUILD / "tests/gpu/libgpu_double.so"


def tool(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


def through_double(device="", fault=""):
    libraries = {f"WHERRY_{api.upper()}_LIBRARY": str(DOUBLE) for api in APIS}
    return libraries | {"DOUBLE_DEVICE": device, "DOUBLE_FAULT": fault}


def new_lavapipe():
    """The variables that put Mesa 26's driver, and a layer as new, in place of the system's."""
    folder = part("lavapipe")
    return {
        "VK_ICD_FILENAMES": str(folder / "share/vulkan/icd.d/lvp_icd.x86_64.json"),
        "VK_LAYER_PATH": str(folder / "share/vulkan/explicit_layer.d"),
        "LD_LIBRARY_PATH": str(folder / "lib"),
    }


def spirv_tool(name):
    """Debian's is older than cooperative matrices."""
    newer = PARTS / "lavapipe/bin" / name
    return newer if newer.exists() else tool(name)


def assert_valid_spirv(folder):
    """Of every kernel that --dump-ir wrote there. Those with a feature are SPIR-V 1.3."""
    kernels = list(folder.glob("*.spv"))
    for kernel in kernels:
        vulkan = {0: "vulkan1.0", 3: "vulkan1.1"}[kernel.read_bytes()[5]]
        subprocess.run([spirv_tool("spirv-val"), "--target-env", vulkan, kernel], check=True)
    return len(kernels)


@dataclass
class Gpu:
    """A device as it is, or `posing` as a "phone", a "card" or "unkind", with the code for it."""

    wherry: Wherry
    api: str
    name: str
    target: str  # The value of gpu= that it reports.
    posing: str = ""
    driver: dict = field(default_factory=dict)  # The variables that choose it.

    def posing_as(self, kind):
        target = {"": self.target, "card": f"{self.api}+discrete+int64"}.get(kind, self.api)
        return replace(self, target=target, posing=kind)

    def posing_with_features(self):
        """As "unkind", but a phone that has the features of this device, or emulates them."""
        identity = {"DOUBLE_IDENTITY": "0 1 A recent phone"}
        return replace(self.posing_as("unkind"), driver=self.driver | identity)

    @property
    def env(self):
        # To save a program, PoCL compiles each kernel a second time.
        posed = through_double(self.posing) if self.posing else {}
        return {"WHERRY_GPU_CACHE": "off"} | posed | self.driver

    def compile(self, model, *flags, dump=None):
        """The module, beside the model. spirv-val accepts each of its kernels."""
        module = model.with_suffix(f".{self.api}.so")
        target = f"host,gpu={self.target}"
        with tempfile.TemporaryDirectory() as scratch:
            dump = dump or scratch
            self.wherry("compile", model, "-t", target, "-o", module, "--dump-ir", dump, *flags)
            if self.api == "vulkan" and not assert_valid_spirv(Path(dump)):
                assert all(kernel["device"] == "cpu" for kernel in self.kernels(module))
        return module

    def compile_to_text(self, model, *flags):
        """The module, and its kernels as OpenCL C or as SPIR-V's assembly."""
        with tempfile.TemporaryDirectory() as dump:
            module = self.compile(model, *flags, dump=dump)
            texts = [source.read_text() for source in Path(dump).glob("*.cl")]
            for kernel in Path(dump).glob("*.spv"):
                texts.append(subprocess.check_output([spirv_tool("spirv-dis"), kernel], text=True))
        return module, "".join(texts)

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
