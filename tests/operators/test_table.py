import platform
from pathlib import Path

import numpy as np
import pytest

from harness.operator_table import CASES

X86_FLAGS = {"x86-64": "sse2", "x86-64-v3": "avx2", "x86-64-v4": "avx512vl"}


def test_case_names_are_distinct():
    assert len({case.name for case in CASES}) == len(CASES) >= 150


@pytest.mark.parametrize("target", ["host", *X86_FLAGS])
def test_table_runs_natively(wherry, operator_table, target):
    flags = Path("/proc/cpuinfo").read_text().split() if platform.machine() == "x86_64" else []
    if target != "host" and X86_FLAGS[target] not in flags:
        pytest.skip(f"this CPU cannot run {target}")
    for batch in operator_table:
        batch.check(wherry, "-t", target)


def test_reference_evaluator_agrees_layer_by_layer(wherry, operator_table, tmp_path):
    for batch in operator_table:
        np.savez(tmp_path / "inputs.npz", **batch.inputs)
        wherry("check", batch.model, "-i", tmp_path / "inputs.npz")
