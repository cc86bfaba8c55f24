"""A fault in the compiler itself must reach the user."""

import struct

import numpy as np
import pytest

from harness import BUILD
from harness.faulty import COMPILER, dying, install
from harness.models import normal, write_model
from harness.tuning import write_network


def test_a_fault_in_quantised_lowering_is_seen(wherry, tmp_path):
    """The device gives just what the lowered graph says, so only the imported one can show it."""
    graph = "g (float[64] x) => (int8[64] y) { y = QuantizeLinear (x, scale, zero) }"
    grid = {"scale": np.array(0.05, np.float32), "zero": np.array(0, np.int8)}
    model = write_model(tmp_path / "m.onnx", graph, **grid)
    assert wherry.json("check", model)["lowering"] is None

    # The bits of 1.5 * 2^23, which expand-conversions takes from a rounded float.
    sound = (BUILD / COMPILER).read_bytes()
    right, wrong = (struct.pack("d", 0x4B400000 + off)[:7] for off in (0, 2))
    assert right in sound
    faulty = install(tmp_path / "faulty", sound.replace(right, wrong))
    report = faulty.json("check", model, status=1)
    assert all(layer["ok"] for layer in report["layers"])
    assert (report["first_difference"], report["lowering"]["error"]) == ("y", 2)

    np.save(tmp_path / "x.npy", normal(64))
    faulty("run", model, "-i", tmp_path / "x.npy", "-o", tmp_path / "y.npz")
    dump = faulty(
        "check", model, "-i", tmp_path / "x.npy", "--actual", tmp_path / "y.npz", status=1
    )
    assert "the quantised lowering of 'y' differs" in dump.stderr


@pytest.mark.parametrize("command", ["check", "run", "bench"])
def test_a_crash_is_not_retried_with_other_options(symbolic, tmp_path, command):
    np.save(tmp_path / "x.npy", normal(3, 24))
    message = dying(tmp_path, 1).error(command, symbolic, "-i", tmp_path / "x.npy")
    assert "a fault in Wherry" in message


def test_a_crash_ends_tuning(tmp_path):
    words = "tune", write_network(tmp_path), "-o", tmp_path / "records", "--budget", 60
    assert "a fault in Wherry" in dying(tmp_path, 2)(*words, status=1).stderr
