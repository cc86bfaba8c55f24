"""Every way to run a model, given no options, on each kind of processor. Other tests name theirs,
and so would never see what most programs get."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from harness import BUILD, ROOT
from harness.dsp import Dsp
from harness.gpus import APIS
from harness.models import assert_outputs_match, normal, onnxruntime_outputs

HERE = Path(__file__).parent
DIGITS = ROOT / "examples/digits/digits.onnx"
IMAGES = np.abs(normal(2, 1, 1, 8, 8)) / 2


@pytest.fixture(scope="module", params=["host", *APIS, "hexagon-v68"])
def target(request, wherry):
    if request.param in APIS:
        (machine,) = wherry.json("devices")
        if request.param not in [gpu["api"] for gpu in machine["gpu_devices"]]:
            pytest.skip(f"needs a driver for {request.param}")
    return request.param


@pytest.fixture(scope="module")
def module(wherry, target, tmp_path_factory):
    path = tmp_path_factory.mktemp(target) / "digits.so"
    wherry("compile", DIGITS, "-t", target, "-o", path)
    used = {kernel["device"] for kernel in wherry.json("inspect", path)["kernels"]}
    assert {"host": "cpu"}.get(target, target.split("-")[0]) in used
    return path


@pytest.fixture(scope="module")
def sdk(wherry, tmp_path_factory, unsanitized):
    """With both programs built in it."""
    folder = tmp_path_factory.mktemp("sdk")
    wherry("sdk", "-o", folder)
    wherry("sdk", "-t", "hexagon-v68", "-o", folder)
    for compiler, source in ("cc -std=c11", "calls.c"), ("c++ -std=c++20", "calls.cpp"):
        link = ["lib/libwherry_runtime.a", "-pthread", "-ldl", "-o", source.replace(".", "-")]
        subprocess.run(
            [*compiler.split(), "-Iinclude", HERE / source, *link], cwd=folder, check=True
        )
    return folder


@pytest.fixture
def check_ways(wherry, tmp_path):
    """Runs a program of this folder, holds each line to ONNX Runtime, and counts them."""
    due = {
        str(at): onnxruntime_outputs(DIGITS, {"image": image}) for at, image in enumerate(IMAGES)
    }
    due = {at: outputs["probabilities"] for at, outputs in due.items()}

    def check(*command, **env):
        env = wherry.env | Dsp(tmp_path).env() | env
        printed = subprocess.check_output(command, input=IMAGES.tobytes(), env=env, timeout=300)
        lines = [line.split() for line in printed.decode().splitlines()]
        for way, *scores in lines:
            got = np.array(scores, np.float32).reshape(2, 1, 10)
            assert_outputs_match(
                {f"{way} {at}": got[int(at)] for at in due}, {f"{way} {at}": due[at] for at in due}
            )
        return len(lines)

    return check


@pytest.mark.parametrize("program", ["calls-c", "calls-cpp"])
def test_c_and_cpp(check_ways, sdk, target, module, program):
    # As on a board where the DSP's library has been installed beside the system's.
    ways = check_ways(sdk / program, module, ADSP_LIBRARY_PATH=f"{sdk}/lib/dsp;/vendor/dsp/cdsp")
    assert ways == 4 + (program == "calls-c" and target in APIS)


def test_python(check_ways, target, module, unsanitized):
    command = [sys.executable, HERE / "calls.py", DIGITS, target, module]
    assert check_ways(*command, PYTHONPATH=str(BUILD / "python")) == 9


def test_the_command(wherry, target, module, tmp_path):
    inputs = {"image": IMAGES[0]}
    outputs = wherry.run(module, inputs, env=Dsp(tmp_path).env())
    assert_outputs_match(outputs, onnxruntime_outputs(DIGITS, inputs))
