"""`compile`, `inspect` and `targets`, and the compile cache."""

import re
import shutil
import subprocess

import numpy as np
import onnx
import pytest

from harness import BUILD
from harness.command import Wherry
from harness.models import assert_outputs_match, normal, onnxruntime_outputs, write_model

SCALE = "scale (float[4] x) => (float[4] y) { y = Mul (x, w) }"
# Every operator here is one that a C compiler would leave to libm.
TRANSCENDENTAL = """
math (float[3, 37] x) => (float[3, 37] y) {
  a = Tanh (x)
  b = Erf (a)
  c = Exp (b)
  d = Log (c)
  e = Sigmoid (d)
  f = Pow (e, c)
  g = Floor (x)
  h = Add (f, g)
  y = Softmax (h)
}
"""


@pytest.fixture
def fresh(tmp_path):
    """The command with an empty cache."""
    return Wherry(tmp_path / "cache")


def entries(wherry):
    return {path: path.stat().st_ino for path in wherry.cache.rglob("model.so")}


@pytest.mark.parametrize("target", ["host", "x86-64"])
def test_a_module_is_self_contained_and_needs_no_other_program(fresh, tmp_path, target):
    model, module = write_model(tmp_path / "m.onnx", TRANSCENDENTAL), tmp_path / "m.so"
    fresh("compile", model, "-t", target, "-o", module, env={"PATH": ""})
    listing = subprocess.check_output(["readelf", "-W", "-d", "--dyn-syms", module], text=True)
    assert "wherry_run" in listing
    assert "NEEDED" not in listing
    assert re.findall(r" UND +(\S+)", listing) == []


def test_an_installation_can_be_moved(fresh, small, tmp_path):
    for name in ("bin/wherry", "libexec/wherry/wherry-compiler", "libexec/wherry/wherry-worker"):
        (tmp_path / "moved here" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(BUILD / name, tmp_path / "moved here" / name)
    shutil.copytree(BUILD / "share", tmp_path / "moved here/share")
    fresh.path = tmp_path / "link"
    fresh.path.symlink_to(tmp_path / "moved here/bin/wherry")
    assert_outputs_match(fresh.run(small.model, small.inputs, env={"PATH": ""}), small.expected)
    (tmp_path / "moved here/libexec/wherry/wherry-compiler").unlink()
    assert "moved here" in fresh.error("inspect", small.model)


def test_the_same_source_gives_the_same_bytes_anywhere(fresh, small, tmp_path):
    shutil.copy(small.model, tmp_path / "renamed.onnx")
    fresh("compile", "renamed.onnx", "-o", "other.so", cwd=tmp_path)
    assert (tmp_path / "other.so").read_bytes() == small.module.read_bytes()


def test_the_cache_serves_only_the_same_model_and_options(fresh, tmp_path):
    x, model = normal(4), tmp_path / "m.onnx"
    write_model(model, SCALE, w=np.float32(2))
    fresh("compile", model, "-o", tmp_path / "m.so")
    first = entries(fresh)
    assert len(first) == 1
    np.testing.assert_array_equal(fresh.run(model, {"x": x})["y"], x * 2)
    assert entries(fresh) == first

    write_model(model, SCALE, w=np.float32(3))
    np.testing.assert_array_equal(fresh.run(model, {"x": x})["y"], x * 3)
    fresh("compile", model, "-t", "aarch64-linux", "-o", tmp_path / "m.so")
    assert len(entries(fresh)) == 3
    assert fresh.json("inspect", tmp_path / "m.so")["target"] == "aarch64-linux"


def test_the_cache_notices_new_external_weights(fresh, tmp_path):
    x, model = normal(4), write_model(tmp_path / "m.onnx", SCALE, w=normal(4, seed=1))
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="w", size_threshold=0)
    np.testing.assert_array_equal(fresh.run(model, {"x": x})["y"], x * normal(4, seed=1))
    normal(4, seed=2).tofile(tmp_path / "w")
    np.testing.assert_array_equal(fresh.run(model, {"x": x})["y"], x * normal(4, seed=2))


def test_a_truncated_cache_entry_is_made_again(fresh, tmp_path):
    x, model = normal(4), write_model(tmp_path / "m.onnx", SCALE, w=np.float32(2))
    fresh.run(model, {"x": x})
    (entry,) = entries(fresh)
    entry.write_bytes(entry.read_bytes()[:-40])
    np.testing.assert_array_equal(fresh.run(model, {"x": x})["y"], x * 2)


def test_dump_ir_writes_each_stage_even_if_the_module_is_cached(wherry, small, tmp_path):
    wherry("compile", small.model, "-o", tmp_path / "m.so", "--dump-ir", tmp_path / "ir")
    files = sorted((tmp_path / "ir").iterdir())
    assert files[0].name == "00-import.mlir"
    assert '"second"' in files[0].read_text()
    stages = {file.stem.split("-", 1)[1]: file for file in files}
    assert "scf.for" in stages["kernels"].read_text()
    assert stages["fuse"].read_text() != stages["import"].read_text()
    assert (tmp_path / "m.so").read_bytes() == small.module.read_bytes()


def test_one_module_runs_at_three_lengths(wherry, symbolic, tmp_path):
    wherry("compile", symbolic, "-o", tmp_path / "m.so")
    for length in (1, 7, 300):
        inputs = {"x": normal(length, 24)}
        actual = wherry.run(tmp_path / "m.so", inputs)
        assert_outputs_match(actual, onnxruntime_outputs(symbolic, inputs))


@pytest.mark.parametrize("flag", ["--shape=x=5x24", "--dim=seq=5"])
def test_a_size_can_be_fixed(wherry, symbolic, tmp_path, flag):
    wherry("compile", symbolic, flag, "-o", tmp_path / "m.so")
    info = wherry.json("inspect", tmp_path / "m.so")
    assert (info["outputs"][0]["shape"], info["macs"]) == ([5, 19], 5 * 24 * 19)


def test_a_bounded_size_bounds_the_arena_and_the_inputs(wherry, symbolic, tmp_path):
    wherry("compile", symbolic, "--dim", "seq=2..8", "-o", tmp_path / "m.so")
    assert isinstance(wherry.json("inspect", tmp_path / "m.so")["arena_bytes"], int)
    inputs = {"x": normal(8, 24)}
    actual = wherry.run(tmp_path / "m.so", inputs)
    assert_outputs_match(actual, onnxruntime_outputs(symbolic, inputs))
    np.save(tmp_path / "x.npy", normal(9, 24))
    assert "seq from 2 to 8" in wherry.error("run", tmp_path / "m.so", "-i", tmp_path / "x.npy")


def test_inspect_gives_the_keys_that_scripts_rely_on(wherry, small):
    model, module = (wherry.json("inspect", file) for file in (small.model, small.module))
    for info in (model, module):
        assert info["inputs"] == [{"name": "image", "dtype": "float32", "shape": [1, 3, 12, 12]}]
        assert info["outputs"] == [{"name": "scores", "dtype": "float32", "shape": [1, 5]}]
        assert info["macs"] == 144 * 8 * 27 + 25 * 6 * 72 + 25 * 4 * 6 + 100 * 5
    assert "host" not in module["target"]
    assert module["weight_bytes"] >= sum(weight.nbytes for weight in small.weights.values())
    assert 0 < module["code_bytes"] < small.module.stat().st_size - module["weight_bytes"]
    assert module["arena_bytes"] > 0
    assert module["stack_bytes"] > 0
    assert {"first", "second", "third", "scores"} <= {k["name"] for k in module["kernels"]}
    assert {kernel["device"] for kernel in module["kernels"]} == {"cpu"}
    assert re.search(
        r"input +image +float32 +\[1, 3, 12, 12\]", wherry("inspect", small.model).stdout
    )


def test_targets_lists_the_same_presets_as_text_and_as_json(wherry):
    names = [preset["name"] for preset in wherry.json("targets")]
    assert {"x86-64-v3", "android-arm64", "sifive-u74", "cortex-m4"} <= set(names)
    assert [line.split()[0] for line in wherry("targets").stdout.splitlines()[1:]] == names
