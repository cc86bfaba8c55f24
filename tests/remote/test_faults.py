"""Each fault gives one clear error, leaves nothing running, and leaves the device usable."""

import contextlib
import os
import signal
import subprocess
import time

import numpy as np
import pytest

from harness.lab import Network, cpu_seconds, require, wait_until
from harness.models import normal, write_model
from harness.shell_devices import SshBoard

on_each = pytest.mark.parametrize(
    "device", ["tcp", "tracker", "ssh", "adb", "fronted"], indirect=True
)


@contextlib.contextmanager
def spin(wherry, spinning, on, env, workers, prefix=()):
    """A client whose run is under way, and the process that does the running."""
    command = [*prefix, wherry.path, "bench", spinning, "--threads", "1", "--on", on]
    with subprocess.Popen(
        command, env=wherry.env | env, stderr=subprocess.PIPE, text=True
    ) as client:
        try:
            yield client, *wait_until(lambda: [w for w in workers() if cpu_seconds(w) > 0.1])
        finally:
            client.kill()


def error_of(client, seconds):
    error = client.communicate(timeout=seconds)[1]
    assert client.returncode == 1
    assert error.startswith("error: ")
    return error


@pytest.fixture
def recovers(device, check_digits):
    def check():
        wait_until(lambda: not device.workers())
        check_digits("--on", device.on, env=device.env)

    return check


@on_each
def test_a_module_that_crashes(wherry, crashing, device, recovers, tmp_path):
    np.save(tmp_path / "x.npy", normal(2, 8))
    flags = ["-i", tmp_path / "x.npy", "--on", device.on]
    error = wherry.error("bench", crashing, *flags, env=device.env, timeout=30)
    assert device.on in error
    assert "killed by signal 4" in error
    assert "hint: the module crashed" in error
    recovers()


@on_each
def test_a_module_that_spins(wherry, spinning, device, recovers):
    flags = ["--on", device.on, "--threads", 1, "--timeout", 0.3]
    if device.on.startswith("tracker"):  # The same limit holds in the queue.
        wherry("doctor", "--on", device.on, env=device.env)
        wait_until(lambda: wherry.json("devices", "--on", device.on, env=device.env)[0]["free"])
    error = wherry.error("bench", spinning, *flags, env=device.env, timeout=30)
    assert "no answer within 0.3 s" in error
    assert "raise --timeout" in error
    recovers()


@on_each
def test_a_killed_worker(wherry, spinning, device, recovers):
    with spin(wherry, spinning, device.on, device.env, device.workers) as (client, worker):
        os.kill(worker, signal.SIGKILL)
        error = error_of(client, 30)
    assert "killed by signal 9" in error
    assert "ran out of memory" in error
    recovers()


@on_each
def test_a_killed_client(wherry, spinning, device, recovers):
    with spin(wherry, spinning, device.on, device.env, device.workers) as (client, _):
        client.kill()
    recovers()


def test_an_unplugged_phone(wherry, spinning, adb):
    phone = adb.plug()
    with spin(wherry, spinning, "adb://", adb.env, phone.system.servers) as (client, _):
        adb.unplug(phone)
        error = error_of(client, 30)
    assert "lost the connection to adb://" in error
    assert "\nhint: " in error
    wait_until(lambda: not phone.system.servers())


@pytest.mark.slow
def test_a_server_that_stops_answering_leaves_the_list(wherry, check_digits, lab):
    tracker = lab.tracker()
    stopped, _ = (lab.server("--tracker", tracker.address, "--key", key) for key in ("a", "b"))

    def keys():
        return [
            row["key"] for row in wherry.json("devices", "--on", f"tracker://{tracker.address}")
        ]

    wait_until(lambda: keys() == ["a", "b"])
    stopped.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: time.sleep(0.5) or keys() == ["b"])
    stopped.process.send_signal(signal.SIGCONT)
    wait_until(lambda: keys() == ["a", "b"])
    check_digits("--on", f"tracker://{tracker.address}/a")


@pytest.fixture(scope="module")
def heavy(tmp_path_factory):
    """A model with a megabyte of weights."""
    graph = "g (float[1, 512] x) => (float[1, 512] y) { y = MatMul(x, w) }"
    return write_model(tmp_path_factory.mktemp("heavy") / "heavy.onnx", graph, w=normal(512, 512))


def test_a_full_disk_under_a_server(wherry, check_digits, heavy, lab):
    mount = f"mount -t tmpfs -o size=256k small {lab.folder}"
    require("a small disk", "unshare", "-rm", "sh", "-c", mount)
    server = lab.server(prefix=["unshare", "-rm", "sh", "-c", f'{mount} && exec "$@"', "sh"])
    error = wherry.error("check", heavy, "--on", f"tcp://{server.address}")
    assert f"cannot store the module in {lab.store}: no space left" in error
    check_digits("--on", f"tcp://{server.address}")


@pytest.mark.parametrize(
    ("kilobytes", "due"), [(8, "cannot copy the server to"), (512, "cannot store the module in")]
)
def test_a_full_disk_on_a_board(wherry, heavy, board, kilobytes, due):
    board.system.remount(f"size={kilobytes}k")
    error = wherry.error("check", heavy, "--on", "ssh://pi", env=board.env)
    assert f"{due} {board.system.home}" in error
    assert "make room on the device" in error
    wait_until(lambda: not board.system.servers())


@pytest.fixture
def network():
    with Network() as network:
        yield network


def test_a_cut_link_to_a_lent_device(wherry, spinning, digits, network, lab):
    env = {"WHERRY_TOKEN": "sesame"}
    tracker = lab.tracker(env=env, prefix=network.near, host=network.NEAR)
    flags = ["--tracker", tracker.address, "--key", "pi"]
    server = lab.server(*flags, env=env, prefix=network.far, host="0.0.0.0")
    on = f"tracker://{tracker.address}/pi"

    def near(*args):
        command = [*network.near, wherry.path, *args, "--on", on]
        return subprocess.check_output(command, env=wherry.env | env, text=True, timeout=60)

    with spin(wherry, spinning, on, env, server.workers, network.near) as (client, _):
        network.cut()
        error = error_of(client, 30)
    assert f"lost the connection to {on}" in error
    assert f"the device is {network.FAR}:{server.port}" in error
    wait_until(lambda: not server.workers())
    wait_until(lambda: "pi" not in near("devices"))
    network.mend()
    wait_until(lambda: "pi" in near("devices"))
    near("check", digits)


@pytest.mark.slow
def test_a_cut_link_to_a_board(wherry, spinning, digits, network, tmp_path):
    if not network.as_root:
        pytest.skip("sshd cannot drop its privileges in a user namespace")
    with contextlib.closing(SshBoard(tmp_path / "board", network)) as board:
        servers = board.system.servers
        with spin(wherry, spinning, "ssh://pi", board.env, servers, network.near) as (client, _):
            network.cut()
            try:
                error = error_of(client, 40)
            finally:
                network.mend()
        assert "lost the connection to ssh://pi" in error
        assert "not responding" in error
        command = [*network.near, wherry.path, "check", digits, "--on", "ssh://pi"]
        subprocess.run(command, env=wherry.env | board.env, check=True, timeout=60)
        wait_until(lambda: not servers(), seconds=60)
