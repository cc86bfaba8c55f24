"""Errors name what the user gave, and own up to what the command made up."""

import numpy as np
import pytest

from harness.models import normal, write_model

PICKS = "g (int64[1] i) => (float[1] y) { y = Gather (w, i) }"
FOLDS = """g (float[1, n] x) => (float[1, 7, 13] y) {
  shape = Constant <value = int64[3] {1, 7, 13}> ()
  y = Reshape (x, shape)
}"""


@pytest.mark.parametrize("where", [[], ["-t", "riscv64-linux", "--on", "qemu"]])
def test_a_model_that_was_compiled_on_the_way_keeps_its_name(wherry, tmp_path, where):
    model = write_model(tmp_path / "my picks.onnx", PICKS, w=normal(4))
    np.save(tmp_path / "i.npy", np.array([9]))
    message = wherry.error("run", model, "-i", tmp_path / "i.npy", *where)
    assert f": {model} cannot run on these inputs" in message.replace("'", "")
    assert "made up" not in message


@pytest.mark.parametrize("command", ["check", "bench"])
def test_sizes_that_were_made_up_are_owned_up_to(wherry, tmp_path, command):
    model = write_model(tmp_path / "folds.onnx", FOLDS)
    message = wherry.error(command, model)
    assert "these inputs were made up: 'x' float32 [1, " in message
    assert "hint: give real inputs with -i, or their sizes with --shape or --dim" in message
    wherry(command, model, "--dim", "n=91", *(["--seconds", 0] if command == "bench" else []))
    write_model(model, "g (float[1, n] x) => (float[1, n] y) { y = Odd (x) }")
    assert "made up" not in wherry.error(command, model)


def test_bare_metal_has_nothing_to_load_a_module(wherry, small, tmp_path):
    words = "compile", small.model, "-t", "cortex-m4", "-o", tmp_path / "m.so"
    assert "a .a or .o links into your firmware" in wherry(*words).stderr
    assert wherry.json("inspect", small.model, "-t", "cortex-m4")["arena_bytes"] > 0
