"""The same answers over every transport, through real clients, servers and emulators."""

import contextlib
import os
import subprocess
import sys

import pytest

from harness import BUILD, ROOT
from harness.lab import SerialBoard, wait_until
from harness.models import write_model

NATIVE = ["tcp", "tls", "tracker", "ssh", "adb", "fronted"]
EMULATED = {
    "ssh-riscv64": "riscv64-linux",
    "adb-aarch64": "android-arm64",
}
M4 = "cortex-m4,board=mps2-an386"


@pytest.mark.parametrize(
    "device", [*NATIVE, *(pytest.param(k, marks=pytest.mark.slow) for k in EMULATED)], indirect=True
)
def test_operator_table(wherry, operator_table, device):
    for batch in operator_table:
        batch.check(wherry, "--on", device.on, env=device.env)


@pytest.mark.slow
def test_operator_table_over_a_serial_line(wherry, operator_table, tmp_path):
    machine = ["-M", "virt", "-m", "576M", "-bios", "none"]
    for batch in operator_table:
        wherry("compile", batch.model, "-t", "riscv64,board=virt", "-o", tmp_path / "table.elf")
        board = SerialBoard(tmp_path / "table.elf", "qemu-system-riscv64", *machine)
        with contextlib.closing(board):
            batch.check(wherry, "--on", board.on)


@pytest.mark.parametrize(("device", "target"), EMULATED.items(), indirect=["device"])
def test_the_device_says_what_to_compile_for(wherry, check_digits, device, target):
    (said,) = wherry.json("devices", "--on", device.on, env=device.env)
    assert said["target"].split(",")[0] == target
    check_digits("--on", device.on, env=device.env)


@pytest.mark.parametrize("device", NATIVE, indirect=True)
def test_nothing_is_sent_twice_or_left_running(wherry, check_digits, digits, device):
    def files():
        return {p: p.stat().st_mtime_ns for p in device.store.parent.rglob("*") if p.is_file()}

    check_digits("--on", device.on, env=device.env)
    first = files()
    assert len([path for path in first if len(path.name) == 64]) == 1
    wherry("check", digits, "--on", device.on, env=device.env)
    core = min(os.sched_getaffinity(0))
    flags = ["--on", device.on, "--cores", core, "--seconds", 0]
    timing = wherry.json("bench", digits, *flags, env=device.env)
    assert timing["threads"] == 1
    assert 0 < timing["min_ms"] <= timing["median_ms"]
    assert files() == first
    wait_until(lambda: not device.workers())


@pytest.mark.parametrize("device", ["tracker", "ssh"], indirect=True)
def test_the_example(wherry, device, tmp_path):
    subprocess.run(
        [sys.executable, ROOT / "examples/remote/write_models.py"], cwd=tmp_path, check=True
    )
    command = [BUILD / "examples/remote/add_and_multiply", device.on]
    said = subprocess.check_output(command, cwd=tmp_path, env=wherry.env | device.env, text=True)
    assert "the product is right\naddition: " in said
    assert "\nmatrix product: " in said


@pytest.fixture
def flashed(wherry, digits, tmp_path):
    wherry("compile", digits, "-t", M4, "-o", tmp_path / "digits.elf")
    board = SerialBoard(tmp_path / "digits.elf", "qemu-system-arm", "-M", "mps2-an386")
    with contextlib.closing(board):
        yield board


def test_firmware_outlasts_noise_and_a_reset(wherry, check_digits, digits, flashed):
    os.write(flashed.line, bytes(range(256)) + b"~AT+RESET\r\n}")
    check_digits("--on", flashed.on)
    flashed.reset()
    wherry("check", digits, "--on", flashed.on)
    assert M4 in wherry("doctor", "--on", flashed.on).stdout


def test_a_server_fronts_a_serial_board(check_digits, flashed, lab):
    check_digits("--on", f"tcp://{lab.server('--device', flashed.on).address}")


def test_firmware_for_another_model_is_refused(wherry, flashed, tmp_path):
    other = write_model(tmp_path / "other.onnx", "g (float[4] x) => (float[4] y) { y = Relu(x) }")
    error = wherry.error("check", other, "--on", flashed.on)
    assert "runs firmware for another model" in error
    assert f"wherry compile MODEL -t {M4} -o OUT.elf" in error
