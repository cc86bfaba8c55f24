"""A board behind a real OpenSSH server, and phones that are the real adbd behind the real adb."""

import contextlib
import getpass
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness.lab import processes, require, wait_until
from harness.parts import part
from harness.sandbox import root_with, write_filter_against_vsock


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def make_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


class Userland:
    """What a login finds: a shell, and the applets of one multi-call program, first on its PATH.

    `home` is where Wherry should keep its files.
    """

    def __init__(self, tools, home, shell, applets):
        self.tools, self.home, self.shell = tools, home, shell
        write_script(tools / "sh", f'exec {shell} "$@"')
        for name in ("cat", "chmod", "id", "mkdir", "mv", "rm", "tee", "uname", "wc"):
            write_script(tools / name, f'exec {applets} {name} "$@"')
        write_script(tools / "dd", 'exec busybox dd "$@"')  # Debian's toybox is built without it.

    def servers(self):
        programs = list(self.home.glob("wherry-device*"))
        return processes(lambda folder: any(map((folder / "exe").samefile, programs)))

    def with_mounts(self, what, setup):
        """Each login runs `setup` in user and mount namespaces of its own."""
        require(what, "unshare", "-rm", "/bin/sh", "-ec", setup)
        script = shlex.quote(f"{setup}; exec {self.shell}")
        write_script(self.tools / "sh", f"exec unshare -rm /bin/sh -ec {script}")

    def remount(self, options):
        """Puts `home` on a new disk, mounted with these options."""
        self.home.mkdir(parents=True, exist_ok=True)
        home = shlex.quote(str(self.home))
        self.with_mounts("a disk", f"mount -t tmpfs -o {options} disk {home}")

    def emulate(self, machine):
        """Has the kernel hand that machine's programs to QEMU, for these logins alone."""
        number = {"aarch64": 183, "riscv64": 243}[machine]
        rule = f":{machine}:M:18:\\x{number:02x}\\x00::{shutil.which(f'qemu-{machine}')}:"
        table = self.tools / "binfmt"
        table.mkdir()
        self.with_mounts(
            "a private binfmt_misc",
            f"mount -t binfmt_misc none {table}; printf %s '{rule}' >{table}/register",
        )
        self.claim(machine)

    def claim(self, machine):
        write_script(self.tools / "uname", f"case $1 in -m) echo {machine};; *) echo Linux;; esac")


class SshBoard:
    """`pi` lets us in; `stranger` lacks our key, `unknown` has a new host key, `off` is not there.

    `env` points the client at it, and away from the user's settings. With a `network`, the board
    is at its far end.
    """

    def __init__(self, folder, network=None):
        self.port, self.user = free_port(), getpass.getuser()
        self.host = network.FAR if network else "127.0.0.1"
        self.cache, self.spare = folder / "it's a $cache", folder / "spare"
        self.spare.mkdir(parents=True)
        self.system = Userland(
            folder / "tools", self.cache / "wherry/device", "busybox sh", "busybox"
        )
        for key in ("host", "user", "other"):
            make_key(folder / key)
        (folder / "known").write_text("board " + (folder / "host.pub").read_text())
        self.write_client_settings(folder)
        self.env = {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}

        # Many boards greet every login, which must not upset the protocol.
        write_script(
            folder / "login",
            f"printf 'Welcome'; export XDG_CACHE_HOME={shlex.quote(str(self.cache))}\n"
            f"export TMPDIR={self.spare} PATH={self.system.tools}:/usr/bin:/bin\n"
            'exec /bin/sh -c "$SSH_ORIGINAL_COMMAND"',
        )
        (folder / "sshd_config").write_text(
            f"ListenAddress {self.host}:{self.port}\nHostKey {folder}/host\nPidFile none\n"
            f"AuthorizedKeysFile {folder}/user.pub\nStrictModes no\nPermitUserRC no\n"
            f"AuthenticationMethods publickey\nForceCommand {folder}/login\n"
        )
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        sshd = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
        log = folder / "log"
        log.touch()
        prefix = network.far if network else []
        self.server = subprocess.Popen([*prefix, sshd, "-Df", folder / "sshd_config", "-E", log])
        wait_until(lambda: "Server listening" in log.read_text())

    def write_client_settings(self, folder):
        (folder / "config").write_text(
            f"Host stranger\nIdentityFile {folder}/other\n"
            "Host unknown\nHostKeyAlias unknown\n"
            f"Host off\nPort {free_port()}\n"
            f"Host * !stranger\nIdentityFile {folder}/user\n"
            f"Host *\nHostName {self.host}\nPort {self.port}\nHostKeyAlias board\n"
            f"UserKnownHostsFile {folder}/known\nGlobalKnownHostsFile none\nUpdateHostKeys no\n"
            "IdentitiesOnly yes\nIdentityAgent none\nBatchMode yes\n"
            "KexAlgorithms curve25519-sha256\n"
        )
        write_script(folder / "bin/ssh", f'exec {shutil.which("ssh")} -F {folder}/config "$@"')

    def close(self):
        self.server.terminate()
        self.server.wait()


# Debian's adbd never asks for a key. This does, for ever, as a phone does until its owner agrees.
LOCKED_PHONE = """
import socket, struct, sys
link, _ = socket.create_server(("127.0.0.1", int(sys.argv[1]))).accept()
packets, auth, token, public_key = link.makefile("rb"), 0x48545541, 1, 3
while head := packets.read(24):
    command, kind, _, length = struct.unpack_from("<4I", head)
    packets.read(length)
    if (command, kind) != (auth, public_key):
        link.sendall(struct.pack("<6I", auth, token, 0, 20, 0, auth ^ 0xFFFFFFFF) + bytes(20))
"""


@dataclass
class Phone:
    serial: str
    system: Userland


class AdbHost(contextlib.ExitStack):
    """`env` points a client at this server. Phones may write anywhere in the parent of `folder`.

    adbd gives a shell to whoever connects, on every address and on vsock. So the server and its
    phones share a network namespace that has only loopback, each phone has a root of its own that
    is mostly read-only, and a seccomp filter denies it vsock, which no namespace confines. Clients
    reach the server through a socket in a private folder.
    """

    def __init__(self, folder):
        super().__init__()
        self.folder, self.adbd, self.next_port = folder, part("adbd"), 6000
        require("a sandbox", "unshare", "-rn", "bwrap", "--dev-bind", "/", "/", "true")
        folder.mkdir(exist_ok=True)
        # A socket's path must be short.
        door = Path(self.enter_context(tempfile.TemporaryDirectory()), "adb")
        self.env = {"HOME": str(folder), "TMPDIR": str(folder), "ANDROID_SERIAL": ""}
        self.env |= {"ADB_SERVER_SOCKET": f"localfilesystem:{door}"}
        # Left alone, it would look for phones on USB, on the network and at the emulators' ports.
        self.env |= {"ADB_USB": "0", "ADB_MDNS": "0", "ADB_EMU": "0"}
        serve = "ip link set lo up && exec adb server nodaemon"
        server = self.start(["unshare", "-rn", "sh", "-c", serve], env=os.environ | self.env)
        self.network = ["nsenter", "-t", str(server.pid), "-n", "-U", "--preserve-credentials"]
        self.sockets = Path(f"/proc/{server.pid}/net")
        wait_until(door.exists)

    def start(self, command, **options):
        quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        process = self.enter_context(subprocess.Popen(command, **quiet, **options))
        self.callback(process.kill)
        return process

    def adb(self, *args):
        return subprocess.check_output(
            ["adb", *args], env=os.environ | self.env, text=True, timeout=30
        )

    def connect(self, state):
        """To what is starting on the next port. Gives its serial."""
        port, self.next_port = self.next_port, self.next_port + 1
        wait_until(lambda: any(f":{port:04X} " in f.read_text() for f in self.sockets.glob("tcp*")))
        serial = f"127.0.0.1:{port}"
        self.start(["adb", "connect", serial], env=os.environ | self.env)
        wait_until(lambda: f"{serial}\t{state}" in self.adb("devices"))
        return serial

    def plug(self, abi="x86_64", api=30, env=None):
        """With Android's own shell and tools, mksh and toybox. With no `abi` it runs Linux."""
        root = self.folder / f"phone{self.next_port}"
        (root / "data/local/tmp").mkdir(parents=True)
        write_script(
            root / "bin/getprop", f"case $1 in *.abi) echo {abi};; *.sdk) echo {api};; esac"
        )
        home = root / ("data/local/tmp/wherry" if abi else "cache/wherry/device")
        system = Userland(root / "bin", home, "mksh", "toybox")
        settings = {"PATH": f"{root}/bin:/usr/bin:/bin", "XDG_CACHE_HOME": str(root / "cache")}
        settings |= {"ADBD_PORT": str(self.next_port)} | (env or {})
        (libraries,) = self.adbd.glob("usr/lib/*/android")
        (loader,) = libraries.parents[3].glob("lib/*/ld-linux*")
        search = f"{libraries}:{libraries.parent}:{loader.parent}"
        with tempfile.TemporaryFile() as rules:
            write_filter_against_vsock(rules)
            sandbox = ["bwrap", "--die-with-parent", "--seccomp", str(rules.fileno())]
            sandbox += root_with(root / "data", self.folder.parent)
            adbd = [loader, "--library-path", search, self.adbd / "usr/sbin/adbd"]
            self.start([*self.network, *sandbox, *adbd], env=settings, pass_fds=[rules.fileno()])
        return Phone(self.connect("device"), system)

    def plug_locked(self):
        self.start([*self.network, sys.executable, "-c", LOCKED_PHONE, str(self.next_port)])
        return self.connect("unauthorized")

    def unplug(self, phone):
        self.adb("disconnect", phone.serial)
