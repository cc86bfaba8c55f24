"""The figures of bench/gpu_launches.py, which stand in for a phone's speed."""

import subprocess
import sys

import numpy as np
import pytest

from fill import GRAPHS, fill
from harness import ROOT
from harness.models import normal, write_model


def figures_of(model):
    script = ROOT / "bench/gpu_launches.py"
    said = subprocess.check_output([sys.executable, script, model], text=True)
    heading, _, row = ([cell.strip() for cell in line.split("|")] for line in said.splitlines()[:3])
    return dict(zip(heading, row, strict=True))


def test_what_is_counted(vulkan, tmp_path):
    """Two products too small to fill anything, and between them a root that the CPU takes."""
    graph = """g (float[3, 8] x) => (float[3, 8] y) {
        a = MatMul(x, w)  t = Transpose(a)  wide = Cast<to=11>(t)  root = Sqrt(wide)
        b = Cast<to=1>(root)  u = Transpose(b)  y = MatMul(u, w) }"""
    model = write_model(tmp_path / "m.onnx", graph, w=normal(8, 8))
    np.savez(model.with_suffix(".inputs.npz"), x=normal(3, 8))
    figures = figures_of(model)
    assert figures["in small launches"] == "100.0%"
    assert (figures["launches"], figures["on the CPU"], figures["waits"]) == ("2", "1", "2")
    assert int(figures["registers"]) > 0
    assert float(figures["bytes loaded"]) > 0


@pytest.mark.slow
@pytest.mark.parametrize("name", GRAPHS)
def test_a_network_is_full_and_light_and_never_stalls(vulkan, tmp_path, name):
    model = fill(GRAPHS[name], tmp_path)
    figures = figures_of(model)
    model.unlink()
    assert float(figures["in small launches"].rstrip("%")) <= 5
    assert int(figures["registers"]) <= 64
    assert figures["waits"] == "1"
    assert figures["spills"] == figures["atomic stores"] == figures["on the CPU"] == "0"
