"""Operators with state, control flow or boxes, over several runs, against LiteRT."""

import subprocess
from functools import partial

import numpy as np
import pytest
from scipy import stats

from harness.tflite import Graph, Model, Reference, assert_same, next_state, table
from harness.tflite_state import FAMILIES, handle, initialize, stream
from harness.tflite_table import F32, FLOAT, I8, model_of, random_model

SLOW = "dynamic_range", "integer_variants", "boxes", "bidirectional", "other_cells", "basic_bytes"


@pytest.mark.parametrize(
    "family", [pytest.param(f, marks=pytest.mark.slow if f in SLOW else []) for f in FAMILIES]
)
def test_three_runs_follow_litert(wherry, tmp_path, family):
    model, steps = model_of(FAMILIES[family])
    path, feeds, state = model.save(tmp_path / "model.tflite"), model.main.feeds, {}
    wherry("compile", path, "-o", tmp_path / "model.so")
    reference = Reference(path)
    for _ in range(3):
        ours = wherry.run(tmp_path / "model.so", {**feeds, **state})
        assert_same(ours, reference(feeds), steps)
        state = next_state(ours)
    assert bool(state) == (family != "boxes")


def test_random_operators_follow_the_seed(wherry, tmp_path):
    model = random_model()
    path, feeds = model.save(tmp_path / "model.tflite"), model.main.feeds
    wherry("compile", path, "-o", module := tmp_path / "model.so")
    first = wherry.run(module, feeds, "--seed", "5")
    assert stats.kstest(first["RANDOM_UNIFORM"].ravel(), "uniform").pvalue > 1e-3
    assert stats.kstest(first["RANDOM_STANDARD_NORMAL"].ravel(), "norm").pvalue > 1e-3
    assert stats.chisquare(np.bincount(first["classes"][0]), [400, 2400, 1200]).pvalue > 1e-3
    assert_same(wherry.run(module, feeds, "--seed", "5"), first)
    for other in (
        wherry.run(module, feeds, "--seed", "6"),
        wherry.run(module, feeds | next_state(first)),
    ):
        assert not (other["RANDOM_UNIFORM"] == first["RANDOM_UNIFORM"]).any()
    wherry("check", path)


def test_a_small_file_cannot_ask_for_a_huge_variable(wherry, tmp_path):
    def build(g):
        state = g.tensor(F32, (2**28, 6), is_variable=True)
        operands = [g.input((2, 5)), g.weights((6, 5)), g.weights((6, 6)), g.weights((6,)), state]
        return g.op("RNN", operands, FLOAT, "RNN")

    path = model_of([("rnn", build, 0)])[0].save(tmp_path / "model.tflite")
    assert "the limit of 1 GiB" in wherry.error("inspect", path)


@pytest.fixture
def streaming(tmp_path):
    model, _ = model_of([("conv", partial(stream, dtype=I8), 0)])
    return model.save(tmp_path / "stream.tflite")


def test_state_is_a_pair_with_the_variables_name(wherry, streaming):
    info = wherry.json("inspect", streaming)
    (x, before), (_, after) = info["inputs"], info["outputs"]
    assert (before["name"], after["name"]) == ("state_in/conv/history", "state_out/conv/history")
    assert before["shape"] == after["shape"] == [1, 4, 3]
    assert before["scale"] == x["scale"]
    assert bytes.fromhex(before["initial"]) == bytes(range(12))
    wherry("check", streaming)
    assert "cannot change" in wherry.error(
        "inspect", streaming, "--shape", f"{before['name']}=1x5x3"
    )


def test_a_c_program_resets_the_state_to_the_models_own(wherry, streaming, tmp_path):
    wherry("compile", streaming, "-o", tmp_path / "net.a")
    (tmp_path / "main.c").write_text("""
        #include "net.h"
        #include <stdio.h>
        static _Alignas(NET_ARENA_ALIGN) uint8_t arena[NET_ARENA_BYTES];
        int main(void) {
          _Alignas(NET_STATE_ALIGN) int8_t state[NET_STATE_BYTES];
          int8_t x[6] = {0}, y[18];
          net_reset(state);
          int status = net_run(arena, state, x, y);
          printf("%d %d %.9g %d", y[11], state[0], NET_INPUT0_SCALE, NET_OUTPUT0_ZERO_POINT);
          return status;
        }""")
    subprocess.run(["clang-22", "-Wall", "-Werror", "main.c", "net.a"], cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "a.out"], text=True).split()
    assert printed == ["11", "6", f"{np.float32(5 / 255):.9g}", "-26"]


def test_a_variable_is_a_constant_only_if_no_signature_changes_it(wherry, tmp_path):
    model = Model()
    g = model.main
    initialize(g, "gain", [2, 3], dtype=F32)
    gain = g.op("READ_VARIABLE", [handle(g, "gain")], FLOAT)
    g.output(g.op("MUL", [g.input((2,)), gain], {**FLOAT, "name": "y"}, "Mul"))
    path = model.save(tmp_path / "fixed.tflite")
    assert_same(wherry.run(path, g.feeds), Reference(path)(g.feeds))
    assert len(wherry.json("inspect", path)["inputs"]) == 1

    setter = Graph(model)
    setter.op(
        "ASSIGN_VARIABLE", [handle(setter, "gain"), setter.parameter(F32, (2,), name="to")], []
    )
    model.root.signatureDefs = [
        table("SignatureDef", signature_key="set", subgraph_index=setter.number)
    ]
    path = model.save(tmp_path / "settable.tflite")
    state = next_state(wherry.run(path, {"to": np.float32([5, 7])}, "--signature", "set"))
    (x,) = g.feeds.values()
    np.testing.assert_array_equal(
        wherry.run(path, {**g.feeds, **state})["y"], x * np.float32([5, 7])
    )
