"""What users have stored still opens. stored/formatN.so is formatN.onnx, compiled for x86-64 by
the first release that wrote that format. It must never be compiled again."""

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
