"""Stored modules of formats 1 and 2 run whole: see ../runtime/test_stored.py."""

import platform

import numpy as np
import pytest

import wherry
from harness import ROOT
from harness.models import assert_outputs_match, normal, onnxruntime_runner

STORED = ROOT / "tests/runtime/stored"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the stored modules are for x86-64")
@pytest.mark.parametrize(
    ("name", "options", "variant"),
    [
        ("format1", {}, "x86-64-v3"),
        ("format2", {"gpu": 1}, "x86-64,gpu=vulkan"),
        ("format2", {"gpu_library": "/missing.so"}, "x86-64"),
    ],
)
def test_state_and_variants(name, options, variant):
    instance = wherry.load(STORED / f"{name}-stateful.so").instance(**options)
    assert instance.target == variant
    reference = onnxruntime_runner(STORED / "stateful.onnx")
    state = {"cache": np.zeros((2, 0, 4), np.float32), "h": np.zeros((2, 4), np.float32)}
    for step in range(6):
        if step == 4:
            with pytest.raises(wherry.InputError, match="'h' cannot be rewound"):
                instance.rewind(2)
            instance.rewind(2, "cache")
            state["cache"] = state["cache"][:, :2]
        x = normal(2, 4, seed=step)
        due = reference({"x": x, **state})
        state = {"cache": due.pop("longer"), "h": due.pop("next")}
        assert_outputs_match(instance.run(x), due)
        assert_outputs_match(instance.save_state(), state)
