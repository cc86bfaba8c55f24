"""The ways round an operator that Wherry lacks: a cut, and a function of the user's."""

import json
import re
import shlex

import numpy as np
import onnx
import pytest

from harness import tflite
from harness.models import assert_outputs_match, normal, onnxruntime_outputs, write_model
from harness.toolchains import QUICK, run

X, W = np.arange(6, dtype=np.float32).reshape(2, 3) / 3 - 1, normal(2, 2)
BEFORE = np.tanh(X).T
DUE = (BEFORE * BEFORE * 2.5 + BEFORE) @ W

FUNCTION = r"""
#include <string.h>

static const char kSettings[] = "{\"gain\":2.5}";

int square(const wherry_node* node) {
  const wherry_operand *in = node->inputs, *out = node->outputs;
  if (node->input_count != 1 || node->output_count != 1 || in->rank != 2 || in->type != 1 ||
      out->dims[1] != 2 || strcmp(node->attributes, kSettings) != 0 || node->context)
    return 1;
  for (size_t i = 0; i < in->dims[0] * in->dims[1]; ++i)
    ((float*)out->data)[i] = ((float*)in->data)[i] * ((float*)in->data)[i] * 2.5f;
  return 0;
}
"""

FIRMWARE = r"""
#include <stdio.h>

static _Alignas(M_ARENA_ALIGN) uint8_t arena[M_ARENA_BYTES];

int main(void) {
  float x[6], y[6];
  for (int i = 0; i < 6; ++i)
    x[i] = (float)i / 3 - 1;
  if (m_run(arena, x, y) != M_OK)
    return 1;
  for (int i = 0; i < 6; ++i)
    printf("%.8f\n", (double)y[i]);
  return 0;
}
"""

APP = r"""
#include <cstdio>

int main() {
  const wherry_named_function functions[] = {{"square", square}};
  auto module = wherry::Module::load("./m.so");
  float x[6];
  for (int i = 0; i < 6; ++i)
    x[i] = i / 3.0f - 1;
  wherry::Instance model(module, {.functions = functions});
  model.set_input(0, x);
  model.run();
  for (float y : model.output<float>(0))
    std::printf("%.8f\n", y);
  try {
    wherry::Instance failing(module, {.context = x, .functions = functions});
    failing.set_input(0, x);
    failing.run();
  } catch (const wherry::RuntimeError& error) {
    return error.message().ends_with("node 'odd one': its function failed") ? 0 : 2;
  }
  return 1;
}
"""


@pytest.fixture
def strange(tmp_path):
    graph = """g (float[2,n] x) => (float[n,2] y) {
        bent = Tanh(x)
        before = Transpose(bent)
        odd = my.Square<gain=2.5>(before)
        after = Add(odd, before)
        y = MatMul(after, w)
    }"""
    model = onnx.load(write_model(tmp_path / "m.onnx", graph, w=W))
    model.graph.node[2].name = model.graph.node[2].output[0] = "odd one"
    model.graph.node[3].input[0] = "odd one"
    onnx.save(model, tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


def test_the_suggested_cuts_compile_the_parts_around_it(wherry, strange, tmp_path):
    hint = wherry.error("compile", strange, "-o", tmp_path / "m.so")
    first, second = re.search(r"before with (.*) and the part after with (.*?) \(", hint).groups()
    before = wherry.run(strange, {"x": X}, *shlex.split(first))["before"]
    assert_outputs_match({"before": before}, {"before": BEFORE})
    inputs = {"odd one": before * before * 2.5, "before": before}
    outputs = wherry.run(strange, inputs, *shlex.split(second))
    assert_outputs_match(outputs, {"y": DUE})


def test_a_cut_equals_onnxs_own(wherry, network, tmp_path):
    onnx.utils.extract_model(network, tmp_path / "part.onnx", ["active"], ["scores", "second"])
    inputs = {"active": normal(1, 16, 10, 12)}
    outputs = wherry.run(network, inputs, "--inputs", "active", "--outputs", "scores,second")
    assert_outputs_match(outputs, onnxruntime_outputs(tmp_path / "part.onnx", inputs))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--inputs", "odd one", "--shape", "odd one=3x2"], "leaves an input missing"),
        (["--inputs", "after", "--outputs", "before"], "no output of the cut depends on"),
        (["--outputs", "nothing"], "neither an input nor the result"),
        (["--custom", "Square=square"], "like-input"),
        (["--custom", "Square=a b"], "cannot be the name of a C function"),
        (["--outputs", "bent", "--custom", "Cube=cube"], "'Cube', which no output depends on"),
    ],
)
def test_a_wrong_cut_or_binding_is_refused(wherry, strange, tmp_path, flags, cause):
    assert cause in wherry.error("compile", strange, *flags, "-o", tmp_path / "m.so", status=None)


@pytest.mark.parametrize("name", ["wherry_run", "m_run", "m_hook", "memset", "double"])
def test_a_function_cannot_have_a_name_that_is_taken(wherry, strange, tmp_path, name):
    flags = ["--dim", "n=3", "--custom", f"Square={name},like-input", "-o", tmp_path / "m.o"]
    assert f"'{name}'" in wherry.error("compile", strange, *flags, status=2)


@pytest.mark.parametrize(("target", "gcc", "qemu"), QUICK, ids=[row[0] for row in QUICK])
def test_firmware_links_its_own_function(wherry, strange, tmp_path, target, gcc, qemu):
    flags = ["-t", target, "--dim", "n=3", "--custom", "Square=square,like-input"]
    wherry("compile", strange, *flags, "-o", tmp_path / "m.a")
    (tmp_path / "main.c").write_text('#include "m.h"\n' + FUNCTION + FIRMWARE)
    run(*gcc, "-O2", "-Wall", "-Wextra", "main.c", "m.a", cwd=tmp_path)
    printed = np.float32(run(*qemu, tmp_path / "a.out", cwd=tmp_path).split())
    assert_outputs_match({"y": printed.reshape(3, 2)}, {"y": DUE})


@pytest.mark.parametrize("target", ["host", "opencl"])
def test_an_app_gives_its_function_to_the_instance(wherry, strange, app, tmp_path, target):
    model = onnx.load(strange)
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("odd one", 1, ["n", 2]))
    onnx.save(model, strange)
    wherry("compile", strange, "-t", target, "--custom", "Square=square", "-o", tmp_path / "m.so")
    printed = np.float32(app("#include <wherry/runtime.hpp>\n" + FUNCTION + APP).split())
    assert_outputs_match({"y": printed.reshape(3, 2)}, {"y": DUE})
    assert "'square', which it was not given" in wherry.error("bench", tmp_path / "m.so")


def test_a_function_gets_its_attributes_bytes_unaltered(wherry, strange, tmp_path):
    model, blob = onnx.load(strange), bytes(range(256))
    given = {"blob": blob, "names": ["é".encode(), b"\x83e"], "limits": [np.inf, -np.inf, 0.5]}
    model.graph.node[2].attribute.extend(onnx.helper.make_attribute(*a) for a in given.items())
    onnx.save(model, strange)
    flags = "--dim", "n=3", "--custom", "Square=show,like-input"
    wherry("compile", strange, *flags, "-o", tmp_path / "m.a")
    show = """
        int show(const wherry_node* node) {
          FILE* file = fopen("attributes", "wb");
          fwrite(node->attributes, 1, node->attribute_bytes, file);
          return fclose(file);
        }"""
    (tmp_path / "main.c").write_text('#include "m.h"\n' + FIRMWARE + show)
    run("cc", "main.c", "m.a", cwd=tmp_path)
    run("./a.out", cwd=tmp_path)
    got = json.loads((tmp_path / "attributes").read_bytes().decode("latin-1"))
    assert got["blob"].encode("latin-1") == blob
    assert [name.encode("latin-1") for name in got["names"]] == given["names"]
    assert got["limits"] == given["limits"]


def test_tflite_has_both_ways_too(wherry, tmp_path):
    model = tflite.Model()
    g, like = model.main, {"dtype": "float32", "shape": (3, 2)}
    bent = g.op("TANH", [g.given(X, name="x")], {"dtype": "float32", "shape": (2, 3)})
    before = g.op("TRANSPOSE", [bent, [1, 0]], {**like, "name": "before"})
    odd = g.op("Square", [before], {**like, "name": "odd"}, custom=b'{"gain":2.5}')
    after = g.op("ADD", [odd, before], like, "Add")
    g.output(g.op("BATCH_MATMUL", [after, g.constant(W)], {**like, "name": "y"}, "BatchMatMul"))
    model.save(path := tmp_path / "m.tflite")

    cuts = "before with --outputs before and the part after with --inputs odd --inputs before"
    assert cuts in wherry.error("inspect", path)
    assert_outputs_match(wherry.run(path, {"x": X}, "--outputs", "before"), {"before": BEFORE})
    inputs = {"odd": BEFORE * BEFORE * 2.5, "before": BEFORE}
    assert_outputs_match(wherry.run(path, inputs, "--inputs", "odd,before"), {"y": DUE})

    wherry("compile", path, "--custom", "Square=square", "-o", tmp_path / "m.a")
    (tmp_path / "main.c").write_text('#include "m.h"\n' + FUNCTION + FIRMWARE)
    run("cc", "main.c", "m.a", cwd=tmp_path)
    printed = np.float32(run("./a.out", cwd=tmp_path).split())
    assert_outputs_match({"y": printed.reshape(3, 2)}, {"y": DUE})
