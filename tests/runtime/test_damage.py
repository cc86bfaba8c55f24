"""A module that has been damaged is refused, and one that has only been stripped is not."""

import ctypes
import random
import subprocess

import pytest

from harness import BUILD
from harness.models import assert_outputs_match, normal, write_model

INPUTS, WEIGHTS = {"x": normal(5, 300)}, normal(300, 250)
FORMAT_ERROR = 3


@pytest.fixture(scope="module")
def module(wherry, tmp_path_factory):
    folder = tmp_path_factory.mktemp("damage")
    graph = "g (float[5,300] x) => (float[5,250] y) { y = MatMul(x, w) }"
    wherry("compile", write_model(folder / "m.onnx", graph, w=WEIGHTS), "-o", folder / "m.so")
    return folder / "m.so"


def loaded_stretches(module):
    """The offsets of all that is loaded, from the metadata on, as readelf has them."""
    table = subprocess.check_output(["llvm-readelf-22", "-lW", module], text=True)
    rows = [line.split() for line in table.splitlines() if line.split()[:1] == ["LOAD"]]
    start = module.read_bytes().index(b"\x89Wherry\n") + 16
    return [range(max(int(r[1], 16), start), int(r[1], 16) + int(r[4], 16)) for r in rows]


def test_one_flipped_bit_in_anything_that_is_loaded_is_noticed(module, tmp_path, unsanitized):
    runtime, rng = ctypes.CDLL(BUILD / "lib/libwherry_runtime.so"), random.Random(0)
    contents, path, handle = module.read_bytes(), tmp_path / "bad.so", ctypes.c_void_p()
    for stretch in loaded_stretches(module):
        for at in [stretch[0], stretch[-1], *rng.sample(stretch, 40)]:
            bad = bytearray(contents)
            bad[at] ^= 1 << rng.randrange(8)
            path.write_bytes(bad)
            place = ctypes.byref(handle)
            assert runtime.wherry_module_load(bytes(path), place, None) == FORMAT_ERROR, at
            memory = bytes(bad), ctypes.c_size_t(len(bad)), None
            assert runtime.wherry_module_load_memory(*memory, place, None) == FORMAT_ERROR, at


def test_the_error_names_the_file_and_the_cure(wherry, module, tmp_path):
    bad = bytearray(module.read_bytes())
    bad[loaded_stretches(module)[-1][200_000]] ^= 1
    (tmp_path / "bad.so").write_bytes(bad)
    error = wherry.error("bench", tmp_path / "bad.so")
    assert "bad.so' is damaged: its weights do not match their checksum" in error
    assert "compile it again" in error


@pytest.mark.parametrize("strip", ["strip", "llvm-strip-22"])
def test_a_stripped_module_still_runs(wherry, module, tmp_path, strip):
    subprocess.run([strip, "-o", tmp_path / "small.so", module], check=True)
    assert (tmp_path / "small.so").read_bytes() != module.read_bytes()
    assert_outputs_match(wherry.run(tmp_path / "small.so", INPUTS), {"y": INPUTS["x"] @ WEIGHTS})
