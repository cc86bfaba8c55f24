"""What a server and a tracker do with a peer that has no right to them, or that talks nonsense."""

import contextlib
import os
import re
import signal
import socket
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import BUILD
from harness.lab import wait_until

HELLO, WRITE, GREET, OK, ERROR = 1, 7, 32, 128, 129
VERSION, STRANGER = 2, 60_123


@pytest.mark.parametrize("token", ["", "sesamf"])
def test_a_wrong_token_or_none_loads_and_lists_nothing(wherry, digits, lab, token):
    tracker = lab.tracker(token="sesame")
    server = lab.server("--tracker", tracker.address, "--key", "pi", token="sesame")
    for command in (
        ["check", digits, "--on", f"tcp://{server.address}"],
        ["check", digits, "--on", f"tracker://{tracker.address}/pi"],
        ["devices", "--on", f"tcp://{server.address}"],
        ["devices", "--on", f"tracker://{tracker.address}"],
    ):
        error = wherry.error(*command, env={"WHERRY_TOKEN": token})
        assert "the token is wrong" in error
        assert command[-1].split("/")[2] in error
    assert not lab.store.exists()


@pytest.mark.parametrize("program", [["wherry-server"], ["wherry", "tracker"]])
def test_listening_beyond_loopback_needs_a_token(wherry, program):
    # In a network of its own, so that a fault here would expose nothing.
    if subprocess.run(["unshare", "-rn", "true"], capture_output=True).returncode != 0:
        pytest.skip("cannot make a network namespace here")
    command = ["unshare", "-rn", BUILD / "bin" / program[0], *program[1:], "--listen", "0.0.0.0:0"]
    result = subprocess.run(command, env=wherry.env, capture_output=True, text=True, timeout=30)
    assert (result.returncode, result.stdout) == (1, "")
    assert "listening on 0.0.0.0:0 needs a token" in result.stderr


@pytest.mark.parametrize(
    "on", ["ssh://-oProxyCommand=x", "ssh://a;b", "ssh://$(x)@pi", "ssh://pi:22 x", "tcp://a b:1"]
)
def test_an_address_that_a_program_would_act_on_is_refused(wherry, on):
    assert " is not " in wherry.error("devices", "--on", on, status=2, env={"PATH": ""})


def test_names_stay_text(wherry, check_digits, digits, board, lab, tmp_path):
    name = "$(touch${IFS}made);`id`'\"*"
    wherry("compile", digits, "-o", tmp_path / f"{name}.so")
    check_digits("--on", "ssh://pi", file=tmp_path / f"{name}.so", env=board.env)
    stored = [path.name for path in (board.system.home / "modules").iterdir()]
    assert stored
    assert all(re.fullmatch("[0-9a-f]{64}|index", name) for name in stored)

    tracker, key = lab.tracker(), f"../{name}"
    lab.server("--tracker", tracker.address, "--key", key)
    check_digits("--on", f"tracker://{tracker.address}/{key}")
    assert wherry.json("devices", "--on", f"tracker://{tracker.address}")[0]["key"] == key


def header(kind, length):
    return struct.pack("<2sHQ", b"Wh", kind, length)


def call(link, kind, *numbers):
    """A request as docs/protocol.md spells it, and the body of its reply."""
    link.sendall(message(kind, *numbers))
    mark, reply, length = struct.unpack("<2sHQ", link.recv(12, socket.MSG_WAITALL))
    body = link.recv(length + 4, socket.MSG_WAITALL)
    assert (mark, reply, body[-4:]) == (b"Wh", OK, b"rry\n")
    return body[:-4]


def open_session(server):
    link = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    call(link, GREET, VERSION, 1)
    call(link, HELLO, VERSION)
    return link


@contextlib.contextmanager
def as_a_stranger():
    """The sockets that are made or accepted meanwhile are another user's."""
    if os.geteuid() != 0:
        pytest.skip("only root can act as another user")
    try:
        os.seteuid(STRANGER)
    except OSError as error:
        pytest.skip(f"there is no other user here: {error}")
    try:
        yield
    finally:
        os.seteuid(0)


def message(kind, *numbers):
    return header(kind, 4 * len(numbers)) + struct.pack(f"<{len(numbers)}I", *numbers) + b"rry\n"


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
@pytest.mark.parametrize(("start", "service"), [("server", 1), ("tracker", 2)])
def test_with_no_token_only_its_own_user_is_served(lab, host, start, service):
    try:
        socket.create_server((host, 0), family=socket.getaddrinfo(host, 0)[0][0]).close()
    except OSError:
        pytest.skip(f"this machine has no {host}")
    daemon = getattr(lab, start)(host=f"[{host}]" if ":" in host else host)
    with socket.create_connection((host, daemon.port), timeout=30) as own:
        call(own, GREET, VERSION, service)
    with as_a_stranger():
        link = socket.create_connection((host, daemon.port), timeout=30)
    with link, link.makefile("rb") as replies:
        link.sendall(message(GREET, VERSION, service))
        reply = replies.read()
    assert reply[2] == ERROR and b"serves only the user who started it" in reply


def test_a_stranger_who_has_hung_up_is_not_taken_for_root(lab, capfd):
    server = lab.server()
    server.process.send_signal(signal.SIGSTOP)
    with as_a_stranger(), socket.create_connection(("127.0.0.1", server.port)) as link:
        link.sendall(message(GREET, VERSION, 1))
    server.process.send_signal(signal.SIGCONT)
    wait_until(lambda: "serves only the user" in capfd.readouterr().err, seconds=10)


@pytest.mark.parametrize(
    ("user", "version", "due"),
    [
        (as_a_stranger, VERSION, "is not run by this user"),
        (contextlib.nullcontext, 1, "speaks version 1 of Wherry's protocol"),
    ],
)
def test_a_strangers_server_or_an_old_one_is_sent_nothing(wherry, digits, user, version, due):
    with user():
        listener = socket.create_server(("127.0.0.1", 0))
    command = [wherry.path, "check", digits, "--on", f"tcp://127.0.0.1:{listener.getsockname()[1]}"]
    with listener, subprocess.Popen(command, env=wherry.env, stderr=subprocess.PIPE) as client:
        listener.settimeout(30)
        with user():
            link, _ = listener.accept()
        with link, link.makefile("rb") as requests:
            assert requests.read(24) == message(GREET, VERSION, 1)
            link.sendall(message(OK, version))
            assert requests.read() == b""
        assert due in client.communicate(timeout=30)[1].decode()


def is_dropped(link, start, trickle=b""):
    """Whether the peer hangs up within 30 s on `start`, and then `trickle` over and over."""
    with link, contextlib.suppress(ConnectionError):
        link.settimeout(0.2)
        link.sendall(start)
        deadline = time.monotonic() + 30
        while True:
            if time.monotonic() > deadline:
                return False
            with contextlib.suppress(TimeoutError):
                link.sendall(trickle)
                if not link.recv(4096):
                    break
    return True


@pytest.mark.slow
def test_a_message_that_stops_or_trickles_is_given_up(check_digits, lab):
    guarded, tracker, plain = lab.server(token="sesame"), lab.tracker(), lab.server()

    def connect(daemon):
        return socket.create_connection(("127.0.0.1", daemon.port))

    cases = {
        "silence": (connect(guarded), b""),
        "a slow handshake": (connect(guarded), b"\x16\x03\x01\x3f\x00", b"\x01"),
        "a slow greeting": (connect(tracker), header(GREET, 60_000), b"\0"),
        "an endless greeting": (connect(tracker), header(GREET, 2**62), bytes(1 << 16)),
        "half a header": (open_session(plain), b"Wh\x07"),
        "half a body": (open_session(plain), header(WRITE, 1000) + bytes(500)),
    }
    with ThreadPoolExecutor(len(cases)) as pool:
        dropped = pool.map(lambda case: is_dropped(*case), cases.values())
    assert dict(zip(cases, dropped, strict=True)) == dict.fromkeys(cases, True)
    check_digits("--on", f"tcp://{plain.address}")


def test_a_long_message_takes_no_memory(lab):
    server = lab.server()
    with open_session(server) as link:
        link.sendall(header(WRITE, 2**35))
        for _ in range(256):
            link.sendall(bytes(1 << 20))
        for process in [server.process.pid, *server.workers()]:
            peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process}/status").read_text())
            assert int(peak[1]) < 64 << 10
