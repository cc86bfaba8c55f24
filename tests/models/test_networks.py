"""Whole networks, held to ONNX Runtime's answers and to the unfused graph's memory."""

import subprocess
import sys

import numpy as np
import pytest

from fill import GRAPHS, fill
from harness import ROOT
from harness.models import assert_outputs_match, onnxruntime_outputs
from liveness import unfused_peak_bytes

QUICK = {"mobilenet_v3_small", "resnet18"}
# The limit stops the process from mapping memory, which is the runtime's only way to get any.
WITHOUT_MEMORY = """
import resource, sys, numpy, pathlib, engines
module, inputs, load = pathlib.Path(sys.argv[1]), dict(numpy.load(sys.argv[2])), engines.wherry()
run = load(module, inputs, 2)
limits = resource.getrlimit(resource.RLIMIT_DATA)
resource.setrlimit(resource.RLIMIT_DATA, (1, limits[1]))
run()
outputs = run()
try:
    load(module, inputs, 1)
    sys.exit("the limit does not hold")
except (RuntimeError, MemoryError):
    resource.setrlimit(resource.RLIMIT_DATA, limits)
numpy.savez(sys.argv[3], *outputs)
"""


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow) for name in GRAPHS],
)
def model(request, wherry, tmp_path_factory):
    """One of the benchmark's networks, with its inputs and its module beside it."""
    path = fill(GRAPHS[request.param], tmp_path_factory.mktemp(request.param))
    wherry("compile", path, "-o", path.with_suffix(".so"))
    yield path
    path.unlink()
    path.with_suffix(".so").unlink()


@pytest.fixture(scope="module")
def inputs(model):
    return dict(np.load(model.with_suffix(".inputs.npz")))


@pytest.fixture(scope="module")
def expected(model, inputs):
    return onnxruntime_outputs(model, inputs)


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_answers_match(wherry, model, inputs, expected, threads):
    actual = wherry.run(model.with_suffix(".so"), inputs, "--threads", threads)
    assert_outputs_match(actual, expected)


def test_the_arena_is_near_what_the_unfused_graph_keeps_alive(wherry, model, inputs):
    info = wherry.json("inspect", model.with_suffix(".so"))
    on_two_threads = info["arena_bytes"] + info["scratch_bytes"]
    assert on_two_threads <= 1.2 * unfused_peak_bytes(model, inputs)


@pytest.mark.usefixtures("unsanitized")
def test_running_allocates_nothing(model, expected, tmp_path):
    files = [model.with_suffix(".so"), model.with_suffix(".inputs.npz"), tmp_path / "out.npz"]
    command = [sys.executable, "-c", WITHOUT_MEMORY, *files]
    subprocess.run(command, cwd=ROOT / "bench", check=True, timeout=300)
    actual = dict(zip(expected, np.load(files[2]).values(), strict=True))
    assert_outputs_match(actual, expected)
