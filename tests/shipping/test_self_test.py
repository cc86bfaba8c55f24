"""NAME_self_test in a user's firmware, with its flash damaged in several ways."""

import numpy as np
import pytest

from harness import ROOT
from harness.decoder import STATE, method_flags, write_methods
from harness.models import normal, write_model
from harness.toolchains import QUICK, run

FIRMWARE = r"""
#include "m.h"
#include <stdio.h>

static _Alignas(M_ARENA_ALIGN) uint8_t memory[M_SELF_TEST_BYTES];

int main(void) {
  const char* wrong = m_self_test(memory);
  puts(wrong ? wrong : "right");
  return 0;
}
"""
IMAGE = normal(1, 3, 10, 12)


class Firmware:
    def __init__(self, wherry, folder, toolchain, model, *flags):
        target, gcc, self.qemu = toolchain
        self.path = folder / "a.out"
        wherry("compile", model, "-t", target, *flags, "-o", folder / "m.a")
        (folder / "main.c").write_text(FIRMWARE)
        run(*gcc, "-O2", "-Wall", "-Wextra", "main.c", "m.a", cwd=folder)
        self.image = self.path.read_bytes()

    def verdict(self, old=b"", new=b""):
        assert not old or self.image.count(old) == 1
        self.path.write_bytes(self.image.replace(old, new))
        return run(*self.qemu, self.path, cwd=self.path.parent).strip()


@pytest.mark.parametrize("toolchain", QUICK, ids=[row[0] for row in QUICK])
def test_it_passes_and_names_the_layer_that_is_wrong(wherry, network, tmp_path, toolchain):
    np.save(tmp_path / "x.npy", IMAGE)
    firmware = Firmware(wherry, tmp_path, toolchain, network, "--self-test", tmp_path / "x.npy")
    assert firmware.verdict() == "right"

    weight = (normal(320, 10) / 18)[17, 3]
    one_bit_off = np.nextafter(weight, np.float32(9))
    assert firmware.verdict(weight.tobytes(), one_bit_off.tobytes()) == "scores"
    # The input is under no checksum, so only the first layer's result can show this.
    pixel = IMAGE[0, 1, 4, 5]
    assert firmware.verdict(pixel.tobytes(), (pixel + 0.5).tobytes()) == "first"


def test_an_integer_model_is_held_to_its_bits_without_floats(wherry, tmp_path):
    samples, model = tmp_path / "samples", tmp_path / "int8.onnx"
    samples.mkdir()
    np.save(samples / "a.npy", np.random.default_rng(0).random((1, 1, 8, 8), np.float32))
    digits = ROOT / "examples/digits/digits.onnx"
    wherry("quantize", digits, "--calibrate", samples, "--integer-io", "-o", model)
    x = np.random.default_rng(1).integers(-128, 100, (1, 1, 8, 8), np.int8)
    np.save(tmp_path / "x.npy", x)
    flags = ["--self-test", tmp_path / "x.npy"]
    firmware = Firmware(wherry, tmp_path, QUICK[2], model, *flags)
    assert firmware.verdict() == "right"
    names = [layer["name"] for layer in wherry.json("inspect", model, "-t", "riscv32")["kernels"]]
    assert firmware.verdict(x.tobytes(), (x + 9).tobytes()) in names[:2]
    assert "sf3" not in run("readelf", "-sW", "m.a", cwd=tmp_path)


def test_a_module_has_none(wherry, network, tmp_path):
    np.save(tmp_path / "x.npy", IMAGE)
    flags = ["--self-test", tmp_path / "x.npy", "-o", tmp_path / "m.so"]
    assert "write a .a or .o" in wherry.error("compile", network, *flags, status=2)


def test_a_huge_element_hides_no_other(wherry, tmp_path):
    graph = "g (float[64] x) => (float[64] y) { y = Mul (x, x) }"
    x = normal(64)
    x[9] = 1e9
    np.save(tmp_path / "x.npy", x)
    model = write_model(tmp_path / "m.onnx", graph)
    firmware = Firmware(wherry, tmp_path, QUICK[0], model, "--self-test", tmp_path / "x.npy")
    assert firmware.verdict() == "right"
    assert firmware.verdict(x[20].tobytes(), (x[20] + 0.1).tobytes()) == "y"


def test_each_method_is_tried_on_a_cache_that_grows(wherry, tmp_path):
    prompt, token, past = normal(1, 3, 8), normal(1, 1, 8), normal(1, 2, 3, 4)
    given = {"encode:x": prompt, "decode:x": token, "past.key": past, "past.value": past + 1}
    flags = ["--dim=batch=1", "--dim=encode:n=3", "--dim=decode:n=1", "--dim=past=0..5"]
    for at, (name, value) in enumerate(given.items()):
        np.save(tmp_path / f"{at}.npy", value)
        flags += ["--self-test", f"{name}={tmp_path}/{at}.npy"]
    methods = method_flags(write_methods(tmp_path))
    firmware = Firmware(wherry, tmp_path, QUICK[0], *methods, "--state", STATE, *flags)
    assert firmware.verdict() == "right"
    for method, x in ("encode", prompt), ("decode", token), ("decode", past):
        element = x.ravel()[5]
        assert firmware.verdict(element.tobytes(), (element + 2).tobytes()).startswith(method + ":")
