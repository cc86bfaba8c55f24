"""Archives and objects, linked by Debian's GCC 12 and GNU ld into a user's own program."""

import re

import numpy as np
import onnx
import pytest

from harness.models import assert_outputs_match, normal, onnxruntime_outputs, write_model
from harness.toolchains import QUICK, SLOW, run

# Two models and float arithmetic of its own, so that routines from three sources meet in one link.
PROGRAM = r"""
#include "first.h"
#include "second.h"
#include <stdio.h>

static _Alignas(FIRST_ARENA_ALIGN) uint8_t arena[FIRST_ARENA_BYTES + SECOND_ARENA_BYTES];
static float x[FIRST_INPUT0_ELEMENTS], y[FIRST_OUTPUT0_ELEMENTS], z[SECOND_OUTPUT0_ELEMENTS];

int main(void) {
  for (int i = 0; i < FIRST_INPUT0_ELEMENTS; ++i)
    x[i] = (float)(i % 17) * 0.25f - 2.0f;
  if (first_run(arena + 4, x, y) != FIRST_BAD_ARENA)
    return 1;
  if (first_run(arena, x, y) != FIRST_OK || second_run(arena, y, z) != SECOND_OK)
    return 2;
  for (int i = 0; i < SECOND_OUTPUT0_ELEMENTS; ++i)
    printf("%.8f\n", (double)z[i]);
  return 0;
}
"""


@pytest.mark.parametrize(
    ("target", "gcc", "qemu"),
    [pytest.param(*row, id=row[0]) for row in QUICK]
    + [pytest.param(*row, id=row[0], marks=pytest.mark.slow) for row in SLOW],
)
def test_two_models_link_into_one_program_and_run(wherry, network, tmp_path, target, gcc, qemu):
    graph = "second (float[1,10] y) => (float[1,5] z) { t = MatMul(y, m) z = Sigmoid(t) }"
    second = write_model(tmp_path / "second.onnx", graph, m=normal(10, 5))
    wherry("compile", network, "-t", target, "-o", tmp_path / "first.a")
    wherry("compile", second, "-t", target, "-o", tmp_path / "second.o")
    (tmp_path / "main.c").write_text(PROGRAM)
    run(*gcc, "-O2", "-Wall", "-Wextra", "main.c", "second.o", "first.a", cwd=tmp_path)

    printed = run(*qemu, tmp_path / "a.out", cwd=tmp_path)
    x = (np.arange(192, dtype=np.float32) % 17 * 0.25 - 2).reshape(1, 3, 8, 8)
    due = onnxruntime_outputs(second, onnxruntime_outputs(network, {"x": x}))
    assert_outputs_match({"z": np.array([printed.split()], np.float32)}, due)


@pytest.mark.parametrize("target", ["riscv32", "cortex-m0", "aarch64-linux"])
def test_a_library_shows_its_entries_and_read_only_sections(wherry, network, tmp_path, target):
    wherry("compile", network, "-t", target, "-o", tmp_path / "9 kws-v2.a")
    name = "model_9_kws_v2"
    symbols = run("readelf", "-sW", "9 kws-v2.a", cwd=tmp_path)
    shown = re.findall(r"(?:GLOBAL|WEAK) .* (\S+)$", symbols, re.M)
    assert sorted(shown) == [f"{name}_run", f"{name}_run_hooked"]
    table = run("readelf", "-SW", "9 kws-v2.a", cwd=tmp_path)
    loaded = dict(re.findall(r"\] (\S+) +\w+ +\w+ \w+ \w+ \w+ +(\w*A\w*) ", table))
    loaded.pop(f".rodata.{name}.constants", None)
    assert loaded == {f".text.{name}": "AX", f".rodata.{name}.weights": "A"}


def test_any_tensor_name_gives_a_header_for_c_and_cpp(wherry, tmp_path):
    names = ['/conv/"x" */ /* \\', "größe 温度\n#error ??/", "int"]
    path = write_model(tmp_path / "m.onnx", "g (float[2] a, float b) => (float[2] c) {c=Add(a,b)}")
    model = onnx.load(path)
    for value, name in zip([*model.graph.input, *model.graph.output], names, strict=True):
        value.name = name
    model.graph.node[0].input[:], model.graph.node[0].output[:] = names[:2], names[2:]
    onnx.save(model, path)
    wherry("compile", path, "--name", "odd", "-o", tmp_path / "model.a")
    (tmp_path / "main.c").write_text(r"""
        #include "model.h"
        #include <stdio.h>
        int main(void) {
          static const int shape[] = ODD_INPUT0_SHAPE, scalar[] = ODD_INPUT1_SHAPE;
          int (*entry)(void*, const float*, const float*, float*) = odd_run;
          printf("%s|%s|%s|%d", ODD_INPUT0_NAME, ODD_INPUT1_NAME, ODD_OUTPUT0_NAME, shape[0]);
          return !entry || scalar[0] != 1;
        }
    """)
    for language in (["c", "-std=c89"], ["c", "-std=c17"], ["c++", "-std=c++11"]):
        strict = ["-Wall", "-Wextra", "-pedantic-errors"]
        run("cc", *strict, "-x", *language, "main.c", "-x", "none", "model.a", cwd=tmp_path)
        assert run("./a.out", cwd=tmp_path) == "|".join([*names, "2"])


def test_what_cannot_be_a_library_is_refused_and_nothing_is_written(wherry, network, tmp_path):
    open_sized = write_model(tmp_path / "m.onnx", "g (float[n] x) => (float[n] y) {y = Relu(x)}")
    assert "--dim n=" in wherry.error("compile", open_sized, "-o", tmp_path / "m.a")
    assert "my_net" in wherry.error("compile", network, "--name", "my-net", "-o", tmp_path / "m.a")
    (tmp_path / "m.h").mkdir()
    assert "m.h" in wherry.error("compile", network, "-o", tmp_path / "m.a")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.h", "m.onnx"]


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        ("(int64[?] y) { y = Range(zero, n, one) }", "of the output 'y'"),
        ("(int64[1] y) { r = Range(zero, n, one) y = ReduceSum(r) }", "inside this model"),
    ],
)
def test_a_library_cannot_have_sizes_that_the_data_decides(wherry, tmp_path, graph, cause):
    ends = {"zero": np.array(0), "one": np.array(1)}
    model = write_model(tmp_path / "m.onnx", f"g (int64 n) => {graph}", **ends)
    report = wherry.error("compile", model, "-t", "cortex-m4", "-o", tmp_path / "m.a")
    assert cause in report and "--freeze" in report


@pytest.mark.parametrize("form", ["a", "o"])
def test_only_a_header_of_ours_is_replaced(wherry, network, tmp_path, form):
    library, header = tmp_path / f"net.{form}", tmp_path / "net.h"
    header.write_text("int mine(void);\n")
    assert "net.h', which Wherry did not write" in wherry.error("compile", network, "-o", library)
    assert header.read_text() == "int mine(void);\n" and not library.exists()
    header.unlink()
    for name in ("first", "second"):
        wherry("compile", network, "--name", name, "-o", library)
        assert f"{name}_run" in header.read_text()
