"""Servers, trackers, an emulated board on a serial line, and a network whose cable can be cut."""

import contextlib
import os
import re
import socket
import subprocess
import time
import tty
from pathlib import Path

import pytest

from harness import BUILD


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def require(what, *command):
    """Skips the test where this system refuses `command`."""
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        pytest.skip(f"cannot make {what} here: {result.stderr.strip()}")


def processes(belongs):
    """The live processes for whose folder in /proc `belongs` holds."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if status_of(folder.name)[0] != "Z" and belongs(folder):
                found.append(int(folder.name))
    return found


def status_of(process):
    return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2].split()


def cpu_seconds(process):
    try:
        return int(status_of(process)[11]) / os.sysconf("SC_CLK_TCK")
    except OSError:
        return 0


class Daemon:
    """A running server or tracker."""

    def __init__(self, command, env):
        self.process = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)
        self.address = self.process.stdout.readline().removeprefix("listening on ").strip()
        assert self.address, f"{command} did not start"
        self.port = int(self.address.rpartition(":")[2])

    def workers(self):
        return processes(lambda folder: int(status_of(folder.name)[1]) == self.process.pid)

    def close(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()


class Lab(contextlib.ExitStack):
    """Starts daemons on free ports, and ends them with itself. `prefix` is a wrapping command."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.store = folder, folder / "received"
        folder.mkdir(exist_ok=True)

    def start(self, *command, token="", env=None, prefix=(), host="127.0.0.1"):
        env = os.environ | {"WHERRY_CACHE": str(self.folder), "WHERRY_TOKEN": token} | (env or {})
        daemon = Daemon([*prefix, *command, "--listen", f"{host}:0"], env)
        return self.enter_context(contextlib.closing(daemon))

    def server(self, *flags, **options):
        return self.start(BUILD / "bin/wherry-server", *flags, **options)

    def tracker(self, **options):
        return self.start(BUILD / "bin/wherry", "tracker", **options)


class SerialBoard:
    """QEMU running `firmware`, with its UART on a pseudo-terminal and no semihosting."""

    def __init__(self, firmware, program, *machine):
        self.monitor, theirs = socket.socketpair()
        control = ["-chardev", f"socket,id=m,fd={theirs.fileno()}", "-mon", "m"]
        self.process = subprocess.Popen(
            [
                program,
                *machine,
                "-display",
                "none",
                "-serial",
                "pty",
                *control,
                "-kernel",
                firmware,
            ],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            pass_fds=[theirs.fileno()],
            text=True,
        )
        theirs.close()
        path = re.search(r"/dev/pts/\d+", self.process.stdout.readline())[0]
        self.on = f"serial:{path}"
        # While nobody has the line open, QEMU looks at it only once a second.
        self.line = os.open(path, os.O_RDWR | os.O_NOCTTY)
        tty.setraw(self.line)

    def reset(self):
        self.monitor.sendall(b"system_reset\n")

    def close(self):
        self.process.kill()
        self.process.communicate()
        self.monitor.close()
        os.close(self.line)


class Network(contextlib.ExitStack):
    """Two new network namespaces and a cable. `near` and `far` are prefixes for a command."""

    NEAR, FAR = "192.0.2.1", "192.0.2.2"

    def __init__(self):
        super().__init__()
        self.as_root = (
            subprocess.run(["unshare", "-n", "true"], capture_output=True).returncode == 0
        )
        unshare = ["unshare", "-n" if self.as_root else "-rn"]
        cable = ["ip", "link", "add", "name", "near", "type", "veth", "peer", "name", "far"]
        require("a network namespace with a veth pair", *unshare, *cable)
        self.near, _ = self.hold(unshare)
        self.far, holder = self.hold([*self.near, "unshare", "-n"])
        subprocess.run([*self.near, *cable, "netns", holder], check=True)
        for side, name, address in (self.near, "near", self.NEAR), (self.far, "far", self.FAR):
            self.ip(side, f"link set lo up\naddr add {address}/24 dev {name}\nlink set {name} up")

    def hold(self, unshare):
        pipe = subprocess.PIPE
        holder = subprocess.Popen([*unshare, "sh", "-c", "echo; read _"], stdin=pipe, stdout=pipe)
        assert self.enter_context(holder).stdout.readline()
        user = [] if self.as_root else ["-U", "--preserve-credentials"]
        return ["nsenter", "-t", str(holder.pid), "-n", *user], str(holder.pid)

    def ip(self, side, commands):
        subprocess.run([*side, "ip", "-batch", "-"], input=commands, text=True, check=True)

    def cut(self):
        self.ip(self.far, "link set far down")

    def mend(self):
        self.ip(self.far, "link set far up")
        self.ip(self.near, "neigh flush all")
