"""What users have stored still opens. Each file in stored/ was compiled by a release that wrote
the format in its name, from format1.onnx or stateful.onnx. It must never be compiled again.

../python/test_stored_state.py runs the two that have state and variants."""

import platform

import pytest

from harness import ROOT
from harness.models import assert_outputs_match, normal, onnxruntime_outputs

STORED = ROOT / "tests/runtime/stored"


@pytest.mark.parametrize("name", ["format1"])
def test_an_old_module_is_described_and_runs(wherry, name):
    module, inputs = STORED / f"{name}.so", {"x": normal(5, 8)}
    info = wherry.json("inspect", module)
    assert [x["name"] for x in info["inputs"] + info["outputs"]] == ["x", "y"]
    assert [kernel["name"] for kernel in info["kernels"]] == ["p", "y"]
    on = "local" if platform.machine() == "x86_64" else "qemu"
    expected = onnxruntime_outputs(module.with_suffix(".onnx"), inputs)
    assert_outputs_match(wherry.run(module, inputs, "--on", on), expected)
    assert len(wherry.json("bench", module, "--profile", "--seconds", 0, "--on", on)["layers"]) == 2


def test_old_firmware_is_described(wherry):
    info = wherry.json("inspect", STORED / "format1.elf")
    assert (info["target"], [k["name"] for k in info["kernels"]]) == ("cortex-m4", ["p", "y"])
