"""Modules of several methods, from the commands, C++ and firmware, against ONNX Runtime."""

import numpy as np
import pytest

from harness.decoder import STATE, Reference, method_flags, write_methods
from harness.dsp import Dsp
from harness.models import assert_outputs_match, normal, onnxruntime_outputs, write_model
from harness.toolchains import QUICK, run

PROMPT = (np.arange(24, dtype=np.float32) / 12 - 1).reshape(1, 3, 8)
TOKENS = [np.float32(np.arange(8) / 8 - step / 4).reshape(1, 1, 8) for step in range(3)]

# Both programs encode the prompt, decode three tokens, rewind the last two and decode the last, go
# back to what they saved after the first, and decode the second.
APP = r"""
#include <cstdio>
#include <wherry/runtime.hpp>

template <typename Work>
bool fails(Work work) {
  try {
    work();
    return false;
  } catch (const wherry::RuntimeError&) {
    return true;
  }
}

int main(int, char** argv) {
  wherry::Module module = wherry::Module::load(argv[1]);
  wherry::Instance encode(module, {.threads = 2}), other(module.method("decode"));
  wherry::Instance decode = encode.method("decode");
  float prompt[24], x[8];
  for (int i = 0; i < 24; ++i)
    prompt[i] = i / 12.0f - 1;
  auto step = [&](wherry::Instance& model, int token) {
    for (int i = 0; i < 8; ++i)
      x[i] = i / 8.0f - token / 4.0f;
    model.set_input("x", x, {1, 1, 8});
    model.set_observer([&](size_t layer, auto) {
      return layer + 1 < wherry_instance_layer_count(model.get());
    });
    if (!fails([&] { model.run(); }))
      std::puts("it was not stopped");
    model.set_observer({});
    model.run();
    for (float y : model.output<float>("y"))
      std::printf("%.8f\n", y);
  };
  encode.set_input("x", prompt, {1, 3, 8});
  encode.run();
  step(decode, 0);
  auto saved = encode.save_state();
  step(decode, 1);
  step(decode, 2);
  encode.rewind(4);
  step(decode, 2);
  other.restore_state(saved);
  step(other, 1);
  for (float k : other.output<float>("present.key"))
    std::printf("%.8f\n", k);
  return module.methods() != std::vector<std::string>{"encode", "decode"} ||
         !fails([&] { decode.rewind(6); }) || !fails([&] { module.method("main"); });
}
"""

FIRMWARE = r"""
#include "lm.h"
#include <stdio.h>
#include <string.h>

static _Alignas(LM_ARENA_ALIGN) uint8_t arena[LM_ARENA_BYTES];
static _Alignas(LM_STATE_ALIGN) uint8_t state[LM_STATE_BYTES], saved[LM_STATE_BYTES];
static float x[LM_DECODE_INPUT0_ELEMENTS], y[LM_DECODE_OUTPUT0_ELEMENTS];

static int stop_at_the_end(void* context, size_t layer, const void* data, size_t bytes) {
  return !context && data && bytes && layer == LM_DECODE_LAYER_COUNT - 1;
}

static int step(int token) {
  for (int i = 0; i < 8; ++i)
    x[i] = (float)i / 8 - (float)token / 4;
  if (lm_decode_run_hooked(arena, state, x, y, stop_at_the_end, NULL) != LM_STOPPED ||
      lm_decode_run(arena, state, x, y) != LM_OK)
    return 1;
  for (int i = 0; i < 8; ++i)
    printf("%.8f\n", (double)y[i]);
  return 0;
}

int main(void) {
  float prompt[LM_ENCODE_INPUT0_ELEMENTS], total[LM_ENCODE_OUTPUT0_ELEMENTS];
  for (int i = 0; i < 24; ++i)
    prompt[i] = (float)i / 12 - 1;
  lm_reset(state);
  if (lm_encode_run(arena, state, prompt, total) || step(0))
    return 1;
  memcpy(saved, state, sizeof state);
  if (step(1) || step(2) || lm_decode_run(arena, state, x, y) != LM_BAD_LENGTH)
    return 2;
  if (lm_rewind(state, 7) != LM_BAD_VALUE || lm_rewind(state, 4) || step(2))
    return 3;
  memcpy(state, saved, sizeof state);
  return step(1);
}
"""


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return write_methods(tmp_path_factory.mktemp("methods"))


def by_hand(models):
    reference = Reference(models)
    reference.run("encode", x=PROMPT)
    results = [reference.run("decode", x=TOKENS[0])["y"]]
    saved = dict(reference.state)
    results += [reference.run("decode", x=x)["y"] for x in TOKENS[1:]]
    reference.rewind(4)
    results.append(reference.run("decode", x=TOKENS[2])["y"])
    reference.state = saved
    results.append(reference.run("decode", x=TOKENS[1])["y"])
    return np.ravel(results), reference.state["past.key"].ravel()


@pytest.mark.parametrize(
    "targets",
    [["host"], ["vulkan"], ["host,gpu=opencl+software", "host"], ["hexagon-v68"]],
    ids="+".join,
)
def test_methods_share_state_that_is_rewound_and_restored(
    wherry, models, app, tmp_path, monkeypatch, targets
):
    folders = f"{Dsp.library.parent};/vendor/dsp/cdsp"
    for setting in {**Dsp(tmp_path).env(), "ADSP_LIBRARY_PATH": folders}.items():
        monkeypatch.setenv(*setting)
    flags = [*method_flags(models), "--state", STATE, *(f"--target={t}" for t in targets)]
    info = wherry.json("compile", *flags, "-o", tmp_path / "m.so")
    assert [[s["in_place"] for s in m["states"]] for m in info["methods"]] == [
        [False, False],
        [True, True],
    ]
    printed = np.float32(app(APP, "./m.so").split())
    assert_outputs_match({"y": printed}, {"y": np.concatenate(by_hand(models))})


@pytest.mark.parametrize(("target", "gcc", "qemu"), QUICK, ids=[row[0] for row in QUICK])
def test_a_library_has_a_function_for_each_method(wherry, models, tmp_path, target, gcc, qemu):
    sizes = ["--dim", "batch=1", "--dim", "encode:n=3", "--dim", "decode:n=1", "--dim", "past=0..5"]
    flags = [*method_flags(models), "--state", STATE, *sizes, "-t", target]
    wherry("compile", *flags, "-o", tmp_path / "lm.a")
    (tmp_path / "main.c").write_text(FIRMWARE)
    run(*gcc, "-O2", "-Wall", "-Wextra", "main.c", "lm.a", cwd=tmp_path)
    printed = np.float32(run(*qemu, tmp_path / "a.out", cwd=tmp_path).split())
    assert_outputs_match({"y": printed}, {"y": by_hand(models)[0]})


@pytest.mark.parametrize(
    ("target", "output", "on"),
    [("host", "m.so", "local"), ("hexagon-v66", "m.so", "qemu"), ("cortex-m4", "m.elf", "qemu")],
)
def test_the_commands_pick_a_method(wherry, models, tmp_path, target, output, on):
    module = tmp_path / output
    wherry("compile", *method_flags(models), "--state", STATE, "-t", target, "-o", module)
    past = {"past.key": normal(2, 2, 5, 4), "past.value": normal(2, 2, 5, 4, seed=1)}
    for method, inputs in ("encode", {"x": PROMPT}), ("decode", {"x": normal(2, 1, 8), **past}):
        got = wherry.run(module, inputs, "--method", method, "--on", on)
        assert_outputs_match(got, onnxruntime_outputs(models[method], inputs))
    assert wherry.json("inspect", module, "--method", "decode")["method"] == "decode"
    assert wherry.json("bench", module, "--method", "decode", "--seconds", 0, "--on", on)["runs"]
    assert "it has 'encode', 'decode'" in wherry.error("bench", module, "--method", "x", status=2)


@pytest.mark.parametrize(
    "target",
    ["host", "x86-64-v3", "vulkan", "opencl", "raspberry-pi-5", "riscv64-linux", "cortex-m55"],
)
def test_methods_keep_one_copy_of_a_matrix(wherry, tmp_path, target):
    weights = normal(1024, 2048)
    graph = "g (float[n,1024] x) => (float[n,2048] y) { y = MatMul(x, w) }"
    model, module = write_model(tmp_path / "m.onnx", graph, w=weights), tmp_path / "m.so"
    flags = [*method_flags({"one": model, "many": model}), "--dim", "one:n=1", "--dim", "many:n=96"]
    wherry("compile", *flags, "-t", target, "-o", module)
    assert module.stat().st_size < 1.1 * weights.nbytes
    for method, rows in (("one", 1), ("many", 96)) if target in ("host", "vulkan") else ():
        x = normal(rows, 1024)
        assert_outputs_match(wherry.run(module, {"x": x}, "--method", method), {"y": x @ weights})


@pytest.mark.parametrize(
    ("methods", "cause"),
    [
        (["a-b={encode}"], "cannot be the name of a method"),
        (["a={encode}", "A={decode}"], "two methods named 'A'"),
        (["a={encode}", "b"], "has no signatures"),
    ],
)
def test_wrong_methods_are_refused(wherry, models, tmp_path, methods, cause):
    flags = [f"--method={word.format(**models)}" for word in methods]
    assert cause in wherry.error("compile", *flags, "-o", tmp_path / "m.so", status=2)
