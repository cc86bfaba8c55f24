"""`wherry bench`, and the scripts behind `make bench`. No test here depends on a time."""

import re
import shutil
import subprocess
import sys
from contextlib import closing

import pytest

from compare import load_and_check
from engines import LeftOut
from harness import ROOT
from harness.models import normal, write_model
from liveness import unfused_peak_bytes
from subjects import from_onnx
from worker import Worker


def test_json_has_the_keys_that_scripts_rely_on(wherry, small):
    timing = wherry.json("bench", small.module, "--threads", 2, "--seconds", 0.05)
    assert 0 < timing["min_ms"] <= timing["median_ms"] <= timing["p90_ms"]
    assert timing["runs"] >= 5
    assert timing["threads"] == 2
    assert "instructions" not in timing


def test_an_emulator_counts_instructions_and_disowns_its_times(wherry, small):
    command = ["bench", small.model, "-t", "aarch64-linux", "--on", "qemu"]
    timing = wherry.json(*command)
    assert timing["instructions"] > timing["macs"] / 4, "NEON does four at a time"
    assert "times under emulation mean nothing" in wherry(*command).stdout


def test_profile_has_a_row_a_layer(wherry, small):
    command = ["bench", small.module, "--profile", "--seconds", 0.05]
    kernels = wherry.json("inspect", small.module)["kernels"]
    rows = wherry.json(*command)["layers"]
    assert sum(row["share"] for row in rows) == pytest.approx(1)
    for row, kernel in zip(rows, kernels, strict=True):
        assert row["name"] == kernel["name"]
        assert row["gflops"] * row["median_ms"] == pytest.approx(2e-6 * kernel["macs"])
    heading, *lines = wherry(*command).stdout.split("\n\n")[0].splitlines()
    assert heading.split()[-3:] == ["ms", "share", "GFLOP/s"]
    assert [line.split()[0] for line in lines] == [kernel["name"] for kernel in kernels]


def test_the_unfused_peak_counts_what_is_alive_at_once(tmp_path):
    graph = """
    residual (float[100] x) => (float[200] y) {
      a = Relu (x)
      b = Neg (a)
      c = Concat <axis = 0> (b, b)
      d = Concat <axis = 0> (a, a)
      y = Add (c, d)
    }"""
    model = write_model(tmp_path / "m.onnx", graph)
    assert unfused_peak_bytes(model, {"x": normal(100)}) == 4 * (100 + 200 + 200)


@pytest.mark.usefixtures("unsanitized")
def test_a_wrong_answer_is_never_timed(small):
    subject = from_onnx(small.model)
    subject.expected[0] *= 1.001
    with closing(Worker("wherry", 1, avx2=False, patience=60)) as worker:
        worker.wait_for_library()
        with pytest.raises(LeftOut, match="is off by"):
            load_and_check(worker, subject, small.module)


@pytest.mark.usefixtures("unsanitized")
@pytest.mark.slow
def test_the_scripts_rewrite_their_tables_and_nothing_else(wherry, small, tmp_path):
    page = shutil.copy(ROOT / "docs/performance.md", tmp_path / "page.md")
    for script, *flags in (
        [
            "compare.py",
            small.model,
            "--seconds",
            "0.02",
            "--threads",
            "2",
            "--peers",
            "onnxruntime",
            "openvino",
        ],
        ["instructions.py", "--targets", "aarch64-linux", "--models", small.model],
    ):
        command = [sys.executable, ROOT / "bench" / script, *flags, "--write", page]
        subprocess.run(command, env=wherry.env, check=True, timeout=300)
    section = re.compile(r"<!-- (?!end)([\w -]+) -->\n(.*?)<!-- end of \1 -->", re.DOTALL)
    tables = dict(section.findall(page.read_text()))
    others = dict(section.findall((ROOT / "docs/performance.md").read_text()))
    changed = {name: text for name, text in tables.items() if text != others[name]}
    assert "| `aarch64-linux` |" in changed.pop("instructions")
    assert "| `raspberry-pi-5` |" not in changed.pop("int8 instructions")
    assert re.search(r"\| OpenVINO +\| +1 \|", changed.pop("peers"))
    assert "OpenVINO" in (tmp_path / "peers.svg").read_text()
    assert sorted(changed) == ["costs", "memory", "size", "speed"]
    assert all(re.search(r"\| small +\| +\d", table) for table in changed.values())
    before = (ROOT / "docs/performance.md").read_text()
    assert section.sub("", page.read_text()) == section.sub("", before)
