"""`doctor` stops at the first link that fails and says what to do; `devices` lists a lab."""

import contextlib
import socket
import struct

import pytest

from harness.lab import wait_until
from harness.shell_devices import write_script

RIGHT = "ok  it gives the right answer on the CPU"


def diagnose(wherry, on, env, *flags):
    """The last link that held, and the error."""
    result = wherry("doctor", "--on", on, *flags, env=env, status=1)
    assert result.stderr.startswith("error: ")
    assert "\nhint: " in result.stderr
    return result.stdout.splitlines()[-1].removeprefix("ok  "), result.stderr


@pytest.mark.parametrize("device", ["tls", "tracker", "ssh", "adb", "fronted"], indirect=True)
def test_a_sound_chain(wherry, device):
    assert RIGHT in wherry("doctor", "--on", device.on, env=device.env).stdout.splitlines()


@pytest.mark.parametrize("target", ["", "aarch64-linux", "cortex-m0,board=microbit"])
def test_this_machine_and_emulators(wherry, target):
    flags = ["--on", "qemu", "-t", target] if target else []
    assert RIGHT in wherry("doctor", *flags).stdout.splitlines()


@pytest.mark.parametrize(
    ("on", "package"), [("ssh://pi", "openssh-client"), ("adb://", "adb"), ("qemu", "qemu-user")]
)
def test_a_missing_tool(wherry, on, package):
    held, error = diagnose(wherry, on, {"PATH": ""})
    assert held == "the compiler starts"
    assert f"apt install {package}" in error


@pytest.mark.parametrize(
    ("host", "last", "cure"),
    [
        ("off", "ssh is installed", "runs an SSH server"),
        ("unknown", "the device is reachable", "run `ssh unknown` once"),
        ("stranger", "the device is reachable", "ssh-copy-id stranger"),
    ],
)
def test_a_board_that_does_not_let_us_in(wherry, board, host, last, cure):
    held, error = diagnose(wherry, f"ssh://{host}", board.env)
    assert held.startswith(last)
    assert cure in error


def test_a_user_and_a_port_reach_ssh(wherry, board):
    on = f"ssh://{board.user}@off:{board.port}"
    assert wherry.json("devices", "--on", on, env=board.env)[0]["name"] == on


def test_a_board_of_an_unknown_kind(wherry, board):
    board.system.claim("mips")
    held, error = diagnose(wherry, "ssh://pi", board.env)
    assert held == "it lets us in"
    assert "Linux on 'mips', for which there is no device server" in error


def test_a_board_where_the_server_does_not_start(wherry, adb):
    write_script(
        adb.plug().system.tools / "mv", 'shift; tr "\\0-\\377" " " <"$1" >"$2"; chmod 700 "$2"'
    )
    held, error = diagnose(wherry, "adb://", adb.env)
    assert "was copied to" in held
    assert "the server does not start on adb://" in error


def test_a_board_with_no_usable_home_uses_its_temporary_folder(wherry, board):
    board.cache.touch()
    said = wherry("doctor", "--on", "ssh://pi", env=board.env).stdout
    assert f"was copied to {board.spare}/wherry-" in said
    assert (
        f"is at {board.spare}/wherry-" in wherry("doctor", "--on", "ssh://pi", env=board.env).stdout
    )


def test_a_board_whose_home_is_noexec_uses_its_temporary_folder(wherry, board):
    board.system.remount("noexec")
    assert (
        f"was copied to {board.spare}/wherry-"
        in wherry("doctor", "--on", "ssh://pi", env=board.env).stdout
    )


def test_phones(wherry, adb):
    assert "turn on USB debugging" in diagnose(wherry, "adb://", adb.env)[1]
    assert "`adb devices` lists the serials" in diagnose(wherry, "adb://absent", adb.env)[1]
    locked, old, sound = adb.plug_locked(), adb.plug(api=23), adb.plug()
    assert "name one as adb://SERIAL" in diagnose(wherry, "adb://", adb.env)[1]
    held, error = diagnose(wherry, f"adb://{locked}", adb.env)
    assert held == "the device is reachable"
    assert "allow USB debugging from this computer" in error
    assert "runs Android API 23" in diagnose(wherry, f"adb://{old.serial}", adb.env)[1]
    wherry("doctor", "--on", "adb://", env=adb.env | {"ANDROID_SERIAL": sound.serial})


def test_servers(wherry, lab):
    server = lab.server(token="sesame")
    on = f"tcp://{server.address}"
    assert "the token is wrong" in diagnose(wherry, on, {})[1]
    held, error = diagnose(wherry, on, {"WHERRY_TOKEN": "sesame"}, "-t", "riscv64-linux")
    assert held == "a tiny model compiles for riscv64-linux"
    assert "cannot run on this device" in error
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        on = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert "start `wherry-server` there" in diagnose(wherry, on, {})[1]


def test_devices_counts_free_busy_and_waiting(wherry, lab):
    tracker = lab.tracker()
    on = f"tracker://{tracker.address}"
    for key in ("phone", "pi", "pi"):
        lab.server("--tracker", tracker.address, "--key", key)

    def counts():
        rows = wherry.json("devices", "--on", on)
        return [(row["key"], row["free"], row["busy"], row["waiting"]) for row in rows]

    def message(kind, body):
        return struct.pack("<2sHQ", b"Wh", kind, len(body)) + body + b"rry\n"

    wait_until(lambda: counts() == [("phone", 1, 0, 0), ("pi", 2, 0, 0)])
    with contextlib.ExitStack() as leases:
        for _ in range(3):
            lease = leases.enter_context(socket.create_connection(("127.0.0.1", tracker.port)))
            lease.sendall(message(32, struct.pack("<2I", 2, 2)))
            lease.recv(20, socket.MSG_WAITALL)
            lease.sendall(message(35, struct.pack("<I5sI", 5, b"phone", 60_000)))
        wait_until(lambda: counts() == [("phone", 0, 1, 2), ("pi", 2, 0, 0)])
        rows = [line.split() for line in wherry("devices", "--on", on).stdout.splitlines()]
    here = wherry.json("devices")[0]["target"]
    assert rows == [
        ["key", "free", "busy", "waiting", "target"],
        ["phone", "0", "1", "2", here],
        ["pi", "2", "0", "0", here],
    ]
