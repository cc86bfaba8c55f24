"""An Arm board under QEMU: Debian's arm64 kernel, with BusyBox and Dropbear in 32 or 64 bits."""

import os
import shutil
import subprocess

from harness.lab import wait_until
from harness.parts import part
from harness.shell_devices import free_port, make_key, write_script

INIT = """#!/bin/busybox sh
set -e
/bin/busybox --install -s /bin
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
for module in virtio_ring virtio virtio_mmio failover net_failover virtio_net; do
  insmod /modules/$module.ko
done
ip address add 10.0.2.15/24 dev eth0; ip link set eth0 up
echo root:x:0:0::/root:/bin/sh >/etc/passwd
exec /usr/sbin/dropbear -FERs
"""


class ArmBoard:
    """With `env`, it is ssh://pi. Its network leads nowhere, and only the test's key logs in."""

    def __init__(self, folder, userland, cpu):
        kernel, root, port = part("kernel"), folder / "root", free_port()
        shutil.copytree(part(userland), root, symlinks=True)
        shutil.copytree(kernel, root / "modules", ignore=shutil.ignore_patterns("vmlinuz"))
        for name in ("proc", "sys", "dev", "tmp", "etc/dropbear", "root", "root/.ssh"):
            (root / name).mkdir(0o755, parents=True, exist_ok=True)
        make_key(folder / "key")
        shutil.copy(folder / "key.pub", root / "root/.ssh/authorized_keys")
        (root / "init").write_text(INIT)
        (root / "init").chmod(0o755)
        pack = "find . | busybox cpio -o -H newc -R 0:0 >../initrd"
        subprocess.run(["sh", "-c", pack], cwd=root, check=True)

        settings = f"-F none -l root -p {port} -i {folder}/key -oHostName=127.0.0.1 -oBatchMode=yes"
        settings += f" -oUserKnownHostsFile={folder}/known -oStrictHostKeyChecking=accept-new"
        settings += " -oIdentitiesOnly=yes -oIdentityAgent=none -oGlobalKnownHostsFile=none"
        write_script(folder / "bin/ssh", f'exec {shutil.which("ssh")} {settings} "$@"')
        self.env = {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}

        console = folder / "console"
        console.touch()
        machine = f"-M virt -cpu {cpu} -smp 2 -m 512 -nodefaults -display none -no-reboot"
        # On a busy machine, a core on a thread of its own would spin waiting for the other.
        machine += " -accel tcg,thread=single"
        network = f"-netdev user,id=n,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22"
        network += " -device virtio-net-device,netdev=n"
        boot = ["-kernel", kernel / "vmlinuz", "-initrd", folder / "initrd"]
        boot += ["-serial", f"file:{console}", "-append", "quiet panic=-1 cryptomgr.notests"]
        self.process = subprocess.Popen(
            ["qemu-system-aarch64", *machine.split(), *network.split(), *boot],
            stdin=subprocess.DEVNULL,
        )

        def is_up():
            assert self.process.poll() is None, console.read_text()
            return "Not backgrounding" in console.read_text()

        try:
            wait_until(is_up, seconds=180)
        except BaseException:
            self.close()
            raise

    def shell(self, command):
        return subprocess.check_output(
            ["ssh", "pi", command], env=os.environ | self.env, text=True, timeout=120
        )

    def close(self):
        self.process.kill()
        self.process.wait()
