"""A board behind a real OpenSSH server, and phones behind a real adb server, all on loopback.

Each has `env`, which points the client at the test's own server and away from the user's settings.
"""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
import time
from pathlib import Path

from harness.adb_device import AdbDevice


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=15):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


class SshBoard:
    """`pi` lets us in; `stranger` lacks our key, `unknown` has a new host key, `off` is not there.

    Scripts written to `tools` come first on the board's PATH.
    """

    def __init__(self, folder):
        self.port, self.user = free_port(), getpass.getuser()
        self.tools, self.cache, self.spare = (
            folder / "tools",
            folder / "it's a $cache",
            folder / "spare",
        )
        self.spare.mkdir(parents=True)
        self.home = self.cache / "wherry/device"
        for key in ("host", "user", "other"):
            subprocess.run(
                ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True
            )
        (folder / "known").write_text("board " + (folder / "host.pub").read_text())
        self.write_client_settings(folder)
        self.env = {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}

        # Many boards greet every login, which must not upset the protocol.
        write_script(
            folder / "login",
            f"printf 'Welcome'; export XDG_CACHE_HOME={shlex.quote(str(self.cache))}\n"
            f'TMPDIR={self.spare} PATH={self.tools}:/usr/bin:/bin exec sh -c "$SSH_ORIGINAL_COMMAND"',
        )
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nPidFile none\n"
            f"AuthorizedKeysFile {folder}/user.pub\nStrictModes no\nPermitUserRC no\n"
            f"AuthenticationMethods publickey\nForceCommand {folder}/login\n"
        )
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        sshd = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
        self.server = subprocess.Popen(
            [sshd, "-D", "-f", folder / "sshd_config", "-E", folder / "log"]
        )
        wait_until(lambda: accepts(self.port))

    def write_client_settings(self, folder):
        (folder / "config").write_text(
            f"Host stranger\nIdentityFile {folder}/other\n"
            "Host unknown\nHostKeyAlias unknown\n"
            f"Host off\nPort {free_port()}\n"
            f"Host * !stranger\nIdentityFile {folder}/user\n"
            f"Host *\nHostName 127.0.0.1\nPort {self.port}\nHostKeyAlias board\n"
            f"UserKnownHostsFile {folder}/known\nGlobalKnownHostsFile none\nUpdateHostKeys no\n"
            "IdentitiesOnly yes\nIdentityAgent none\nBatchMode yes\nKexAlgorithms curve25519-sha256\n"
        )
        write_script(folder / "bin/ssh", f'exec {shutil.which("ssh")} -F {folder}/config "$@"')

    def close(self):
        self.server.terminate()
        self.server.wait()


class AdbHost:
    """An adb server that knows only the doubles that plug() gives it."""

    def __init__(self, folder):
        self.folder, self.phones = folder, []
        folder.mkdir(exist_ok=True)
        port = free_port()
        self.env = {"HOME": str(folder), "TMPDIR": str(folder), "ANDROID_SERIAL": ""}
        self.env |= {"ADB_SERVER_SOCKET": f"tcp:localhost:{port}"}
        # Left alone, it would look for phones on USB, on the network and at the emulators' ports.
        self.env |= {"ADB_USB": "0", "ADB_MDNS": "0", "ADB_EMU": "0"}
        self.server = subprocess.Popen(
            ["adb", "server", "nodaemon"], env=os.environ | self.env, stderr=subprocess.DEVNULL
        )
        wait_until(lambda: accepts(port))

    def adb(self, *args):
        return subprocess.check_output(
            ["adb", *args], env=os.environ | self.env, text=True, timeout=30
        )

    def plug(self, abi="x86_64", api=30, authorised=True):
        """A phone whose /data/local/tmp is its `storage`."""
        root = self.folder / f"phone{len(self.phones)}"
        write_script(
            root / "bin/getprop", f"case $1 in *.abi) echo {abi};; *.sdk) echo {api};; esac"
        )
        phone = AdbDevice({"PATH": f"{root}/bin:/usr/bin:/bin", "TMPDIR": str(root)}, authorised)
        phone.storage = root
        self.phones.append(phone)
        with subprocess.Popen(
            ["adb", "connect", phone.serial], env=os.environ | self.env, stdout=subprocess.DEVNULL
        ) as connecting:
            state = "device" if authorised else "unauthorized"
            wait_until(lambda: f"{phone.serial}\t{state}" in self.adb("devices"))
            connecting.kill()
        return phone

    def close(self):
        self.server.kill()
        self.server.wait()
        for phone in self.phones:
            phone.unplug()
