"""--state: against ONNX Runtime with the state fed back by hand."""

import numpy as np
import pytest

from harness.models import assert_outputs_match, normal, onnxruntime_runner, write_model
from harness.toolchains import QUICK, run

STEPS = (np.arange(12, dtype=np.float32) / 4 - 1).reshape(3, 1, 4)

APP = r"""
#include <cstdio>
#include <wherry/runtime.hpp>

int main(int, char** argv) {
  wherry::Instance model(wherry::Module::load(argv[1]));
  for (int stream = 0; stream < 2; ++stream) {
    for (int step = 0; step < 3; ++step) {
      float x[4];
      for (int i = 0; i < 4; ++i)
        x[i] = (step * 4 + i) / 4.0f - 1;
      model.set_input("x", x);
      try {
        model.cancel();
        model.run();
        return 1;
      } catch (const wherry::RuntimeError&) {
      }
      model.run();
      for (float y : model.output<float>("y"))
        std::printf("%.8f\n", y);
    }
    model.reset();
  }
}
"""

FIRMWARE = r"""
#include "cell.h"
#include <stdio.h>

static _Alignas(CELL_ARENA_ALIGN) uint8_t arena[CELL_ARENA_BYTES];
static _Alignas(CELL_STATE_ALIGN) uint8_t state[CELL_STATE_BYTES];

static int stop_at_the_end(void* calls, size_t layer, const void* data, size_t bytes) {
  ++*(int*)calls;
  return data && bytes && layer == CELL_LAYER_COUNT - 1;
}

int main(void) {
  for (int stream = 0; stream < 2; ++stream) {
    cell_reset(state);
    for (int step = 0; step < 3; ++step) {
      float x[CELL_INPUT0_ELEMENTS], y[CELL_OUTPUT0_ELEMENTS];
      int calls = 0;
      for (int i = 0; i < 4; ++i)
        x[i] = (float)(step * 4 + i) / 4 - 1;
      if (cell_run_hooked(arena, state, x, y, stop_at_the_end, &calls) != CELL_STOPPED ||
          calls != CELL_LAYER_COUNT || cell_run(arena, state, x, y) != CELL_OK)
        return 1;
      for (int i = 0; i < 4; ++i)
        printf("%.8f\n", (double)y[i]);
    }
  }
  return 0;
}
"""


def by_hand(model, first):
    runner, state, results = onnxruntime_runner(model), first, []
    for x in STEPS:
        outputs = runner({"h": state, "x": x})
        state = outputs["next"]
        results.extend(outputs["y"].ravel())
    return {"y": np.float32(results * 2)}


@pytest.mark.parametrize("target", ["host", "vulkan"])
def test_an_instance_carries_state_until_it_is_reset(wherry, recurrent, app, tmp_path, target):
    wherry("compile", recurrent, "-t", target, "--state", "next=h", "-o", tmp_path / "m.so")
    printed = np.float32(app(APP, "./m.so").split())
    assert_outputs_match({"y": printed}, by_hand(recurrent, np.zeros((1, 4), np.float32)))


def test_a_cache_starts_empty_and_grows(wherry, app, tmp_path):
    graph = """g (float[past,4] h, float[1,4] x) => (float[1,4] y, float[all,4] next) {
        next = Concat<axis=0>(h, x)
        y = ReduceMean<axes=[0]>(next)
    }"""
    model = write_model(tmp_path / "m.onnx", graph)
    wherry("compile", model, "--state", "next=h", "-o", tmp_path / "m.so")
    printed = np.float32(app(APP, "./m.so").split())
    assert_outputs_match({"y": printed}, by_hand(model, np.zeros((0, 4), np.float32)))
    assert wherry.run(model, {"x": STEPS[0]}, "--state", "next=h")["next"].shape == (1, 4)


@pytest.mark.parametrize(("target", "gcc", "qemu"), QUICK, ids=[row[0] for row in QUICK])
def test_firmware_keeps_state_in_its_own_buffer(wherry, recurrent, tmp_path, target, gcc, qemu):
    flags = ["-t", target, "--dim", "batch=1", "--state", "next=h"]
    wherry("compile", recurrent, *flags, "-o", tmp_path / "cell.a")
    (tmp_path / "main.c").write_text(FIRMWARE)
    run(*gcc, "-O2", "-Wall", "-Wextra", "main.c", "cell.a", cwd=tmp_path)
    printed = np.float32(run(*qemu, tmp_path / "a.out", cwd=tmp_path).split())
    assert_outputs_match({"y": printed}, by_hand(recurrent, np.zeros((1, 4), np.float32)))


def test_the_command_line_gives_state_its_first_value(wherry, recurrent, tmp_path):
    x = normal(5, 4)
    np.save(tmp_path / "x.npy", x)
    flags = ["--state", "next=h", "-i", tmp_path / "x.npy", "-o", tmp_path / "y.npz"]
    wherry("run", recurrent, *flags)
    due = onnxruntime_runner(recurrent)({"h": np.zeros_like(x), "x": x})
    assert_outputs_match(dict(np.load(tmp_path / "y.npz")), due)


@pytest.mark.parametrize(
    ("body", "first"),
    [
        ("next = Concat<axis=1>(h, x)", ["batch", 0, 4]),
        ("next = Add(h, x)", ["batch", 3, 4]),
        ("y = MatMul(h, w) z = Add(y, x) s = ReduceSum(z) next = Add(h, s)", None),
    ],
)
def test_free_sizes_are_inferred(wherry, tmp_path, body, first):
    graph = f"g (float[b,rows,width] h, float[batch,3,4] x) => (float[i,j,k] next) {{ {body} }}"
    model = write_model(tmp_path / "m.onnx", graph, w=normal(7, 4))
    state = wherry.json("inspect", model, "--state", "next=h")["inputs"][0]
    assert state["first_shape"] == (first or [1, 1, 7])
    wherry("check", model, "--state", "next=h")


@pytest.mark.parametrize(
    ("ties", "cause"),
    [
        (["y=h"], "the output 'y' is float32 [1, 2], and the input 'h' is float32 [1, 4]"),
        (["nex*=*"], "ties the output 'next' to 't', which is no input"),
        (["n*=h"], "as many * on each side"),
        (["h=next"], "write it as OUT=IN"),
        (["next=h", "next=h"], "given twice"),
    ],
)
def test_a_wrong_tie_is_refused(wherry, tmp_path, ties, cause):
    graph = "g (float[1,4] h) => (float[1,2] y, float[1,4] next) { y = MatMul(h, w) next = Neg(h) }"
    model = write_model(tmp_path / "m.onnx", graph, w=normal(4, 2))
    flags = [f"--state={tie}" for tie in ties]
    assert cause in wherry.error("compile", model, *flags, "-o", tmp_path / "m.so")


@pytest.mark.parametrize("twin", [False, True])
def test_a_run_that_is_stopped_undoes_its_scatter(wherry, tmp_path, twin):
    graph = """g (float[3,4] h, float[1,4] x) => (float[1,4] y, float[3,4] next) {
        at = ArgMin<axis=0>(h)
        next = ScatterElements<reduction="add">(h, at, x)
        y = ReduceSumSquare<axes=[0]>(next)
    }"""
    due = by_hand(write_model(tmp_path / "m.onnx", graph), np.zeros((3, 4), np.float32))
    flags = ["--state", "next=h"]
    # One output may also give two states.
    if twin:
        graph = graph.replace("x) =>", "x, float[3,4] same) =>").replace("0>(h)", "0>(same)")
        flags += ["--state", "next=same"]
    model = write_model(tmp_path / "m.onnx", graph)
    info = wherry.json("compile", model, *flags, "-o", tmp_path / "cell.a")
    assert info["states"][0]["in_place"] != twin
    (tmp_path / "main.c").write_text(FIRMWARE)
    run("cc", "main.c", "cell.a", cwd=tmp_path)
    assert_outputs_match({"y": np.float32(run("./a.out", cwd=tmp_path).split())}, due)


SEEDED = r"""
#include "noise.h"
#include <stdio.h>

static _Alignas(NOISE_ARENA_ALIGN) uint8_t arena[NOISE_ARENA_BYTES];
static _Alignas(NOISE_STATE_ALIGN) uint8_t state[NOISE_STATE_BYTES];

int main(void) {
  noise_reset(state);
  noise_seed(state, 7);
  for (int step = 0; step < 2; ++step) {
    float y;
    if (noise_run(arena, state, &y) != NOISE_OK)
      return 1;
    printf("%.9f\n", (double)y);
  }
  return 0;
}
"""


@pytest.mark.slow
def test_firmware_seeds_its_random_operators(wherry, tmp_path):
    target, gcc, qemu = QUICK[0]
    graph = "g () => (float[1] y) { y = RandomUniform<shape=[1]>() }"
    model = write_model(tmp_path / "m.onnx", graph)
    wherry("compile", model, "-t", target, "-o", tmp_path / "noise.a")
    (tmp_path / "main.c").write_text(SEEDED)
    run(*gcc, "-O2", "-Wall", "-Wextra", "main.c", "noise.a", cwd=tmp_path)
    first, second = np.float32(run(*qemu, tmp_path / "a.out", cwd=tmp_path).split())
    assert first == pytest.approx(wherry.run(model, {}, "--seed", 7)["y"][0], abs=1e-8)
    assert second != first
