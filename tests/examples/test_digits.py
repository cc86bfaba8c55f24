import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from sklearn.datasets import load_digits

from harness import ROOT
from harness.models import assert_outputs_match, onnxruntime_outputs

FOLDER = ROOT / "examples/digits"


def test_the_demo_reads_a_seven_here_and_on_four_emulated_devices(wherry):
    command = [sys.executable, FOLDER / "demo.py"]
    text = subprocess.check_output(command, env=wherry.env, text=True, timeout=300)
    assert re.search(r"probabilities: float32 \[1, 10\]\n +7 ", text)
    rows = re.findall(r"^(\S+) +7 +yes, .* [\d.]+ KiB +[\d,]+$", text, re.MULTILINE)
    assert rows == [
        "aarch64-linux",
        "riscv64-linux-rvv",
        "hexagon-v68",
        "cortex-m4,board=mps2-an386",
    ]


def test_held_out_digits_match_onnxruntime(wherry):
    for picture in load_digits().images[-3:]:
        inputs = {"image": (picture[None, None] / 16).astype(np.float32)}
        actual = wherry.run(FOLDER / "digits.onnx", inputs)
        assert_outputs_match(actual, onnxruntime_outputs(FOLDER / "digits.onnx", inputs))


@pytest.mark.slow
def test_training_again_gives_a_model_that_reads_digits(wherry, tmp_path):
    shutil.copy(FOLDER / "train.py", tmp_path)
    text = subprocess.check_output([sys.executable, tmp_path / "train.py"], text=True, timeout=300)
    assert int(text.split()[0]) > 0.9 * 360
    top = wherry("run", tmp_path / "digits.onnx", "-i", tmp_path / "seven.png", "--top", 1).stdout
    assert top.splitlines()[1].split()[0] == "7"
