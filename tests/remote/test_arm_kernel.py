"""The Arm runtimes and servers under a real arm64 kernel, which tells programs less than QEMU's
user mode does, and behind Dropbear and BusyBox."""

import contextlib

import pytest

from harness.arm_board import ArmBoard

# A Raspberry Pi 3 with a 32-bit system, and a recent phone's CPU.
CPUS = {"armhf": "cortex-a53", "arm64": "max,sve=off,sme=off,pauth=off"}
TARGETS = {"armhf": "armv7-linux", "arm64": "aarch64-linux,features=+dotprod,+fullfp16,+i8mm"}
STATIC_SERVER = """exec:sh -c 'ssh pi "cat >s && chmod +x s" <"$0" && exec ssh pi ./s' {elf}"""


@pytest.fixture(scope="module", params=["armhf", pytest.param("arm64", marks=pytest.mark.slow)])
def userland(request):
    return request.param


@pytest.fixture(scope="module")
def pi(userland, tmp_path_factory):
    folder = tmp_path_factory.mktemp(userland)
    with contextlib.closing(ArmBoard(folder, userland, CPUS[userland])) as board:
        yield board


def test_a_model_runs_with_no_options(wherry, check_digits, pi, userland):
    check_digits("--on", "ssh://pi", env=pi.env)
    (said,) = wherry.json("devices", "--on", "ssh://pi", env=pi.env)
    assert (said["target"], said["cores"]) == (TARGETS[userland], 2)
    assert "static" not in pi.shell("ls .cache/wherry/device"), "the one for glibc did not start"


@pytest.mark.slow
def test_the_static_servers_run(check_digits, pi, userland):
    arm = ["armv7-linux", "armv7-linux,abi=softfp", "armv7-linux,abi=soft", "android-armv7"]
    for target in arm if userland == "armhf" else ["aarch64-linux", "android-arm64"]:
        check_digits("-t", target, "--on", STATIC_SERVER, env=pi.env)


@pytest.mark.slow
def test_operator_table(wherry, operator_table, pi):
    for batch in operator_table:
        batch.check(wherry, "--on", "ssh://pi", env=pi.env)
