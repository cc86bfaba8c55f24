"""A board behind a real OpenSSH server, and phones behind a real adb server, all on loopback.

Each has `env`, which points the client at the test's own server and away from the user's settings.
"""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

from harness.adb_device import AdbDevice
from harness.lab import processes, require, wait_until


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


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
        for name in ("cat", "chmod", "id", "mkdir", "mv", "rm", "uname", "wc"):
            write_script(tools / name, f'exec {applets} {name} "$@"')
        write_script(tools / "dd", 'exec busybox dd "$@"')  # Debian's toybox is built without it.

    def servers(self):
        return processes(lambda folder: (folder / "exe").readlink().parent == self.home)

    def with_mounts(self, what, setup):
        """Each login runs `setup` in user and mount namespaces of its own."""
        require(what, "unshare", "-rm", "/bin/sh", "-ec", setup)
        script = shlex.quote(f"{setup}; exec {self.shell}")
        write_script(self.tools / "sh", f"exec unshare -rm /bin/sh -ec {script}")

    def shrink_disk(self, kilobytes):
        self.home.mkdir(parents=True, exist_ok=True)
        home = shlex.quote(str(self.home))
        self.with_mounts("a small disk", f"mount -t tmpfs -o size={kilobytes}k small {home}")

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

    With a `network`, the board is at its far end.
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
        """A phone with Android's own shell and tools: mksh and toybox."""
        root = self.folder / f"phone{len(self.phones)}"
        write_script(
            root / "bin/getprop", f"case $1 in *.abi) echo {abi};; *.sdk) echo {api};; esac"
        )
        phone = AdbDevice({"PATH": f"{root}/bin:/usr/bin:/bin", "TMPDIR": str(root)}, authorised)
        phone.system = Userland(root / "bin", root / "wherry", "mksh", "toybox")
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
