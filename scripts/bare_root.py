#!/usr/bin/env python3
"""Follow the Dockerfile in bare Debian 12 roots that debootstrap makes. It needs root.

The commit that is checked out is what gets tested. A root that is there already is used again, with
its packages, but never with its sources or its build.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SECURITY = "deb http://security.debian.org/debian-security bookworm-security main\n"
CERTIFICATES = "/etc/ssl/host-certificates.crt"


@dataclass
class Stage:
    base: str
    lines: list[tuple[str, str]] = field(default_factory=list)


def read_stages() -> dict[str, Stage]:
    stages: dict[str, Stage] = {}
    text = re.sub(r"\\\n\s*", "", (ROOT / "Dockerfile").read_text())
    for verb, rest in re.findall(r"^([A-Z]+) (.*)$", text, re.MULTILINE):
        if verb == "FROM":
            base, _, name = rest.split()
            stage = stages[name] = Stage(base)
        else:
            stage.lines.append((verb, rest))
    return stages


@dataclass
class Root:
    folder: Path
    binds: list[str]
    workdir: str = "/"
    env: dict[str, str] = field(default_factory=dict)

    def inside(self, path: str) -> Path:
        return self.folder / path.lstrip("/")

    def bootstrap(self) -> None:
        if not self.inside("bootstrapped").exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            command = ["debootstrap", "--variant=minbase", "bookworm", str(self.folder)]
            # Its mounts must not outlive it, or removing the root would reach through them.
            subprocess.run(["unshare", "--mount", *command], check=True, stdout=subprocess.DEVNULL)
            self.inside("etc/apt/sources.list.d/security.list").write_text(SECURITY)
            self.inside("bootstrapped").touch()
        # The root reaches the network as this machine does.
        for name in ("/etc/resolv.conf", "/etc/hosts"):
            shutil.copyfile(name, self.inside(name))
        self.inside(CERTIFICATES).parent.mkdir(exist_ok=True)
        shutil.copyfile("/etc/ssl/certs/ca-certificates.crt", self.inside(CERTIFICATES))
        self.env = {name: value for name, value in os.environ.items() if "proxy" in name.lower()}
        self.env |= {"PIP_CERT": CERTIFICATES, "DEBIAN_FRONTEND": "noninteractive", "HOME": "/root"}
        self.env["PATH"] = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

    def run(self, command: str) -> None:
        """In namespaces of its own, so that neither a mount nor a process is left behind."""
        print(f"{self.folder.name}# {command}", flush=True)
        steps = [["mount", "--bind", str(self.folder), str(self.folder)]]
        steps.append(["mount", "-t", "proc", "proc", str(self.inside("proc"))])
        for bind in ["/dev", "/sys", *self.binds]:
            source, _, place = bind.partition(":")
            target = self.inside(place or source)
            (target if Path(source).is_dir() else target.parent).mkdir(parents=True, exist_ok=True)
            target.touch()
            steps.append(["mount", "--rbind", source, str(target)])
        env = [f"{name}={value}" for name, value in self.env.items()]
        self.inside(self.workdir).mkdir(exist_ok=True)
        # Tests make user namespaces, which Linux refuses to a process under chroot.
        steps += [["cd", str(self.folder)], ["pivot_root", ".", "mnt"], ["cd", self.workdir]]
        steps += [["umount", "--lazy", "/mnt"], ["env", "-i", *env, "sh", "-c", command]]
        # This shell stays as the first process, to reap orphans.
        script = " && ".join(map(shlex.join, steps)) + "; exit $?"
        start = time.monotonic()
        if subprocess.call(["unshare", "--mount", "--pid", "--kill-child", "sh", "-c", script]):
            sys.exit(f"error: `{command}` failed in {self.folder}")
        print(f"{self.folder.name}: that took {time.monotonic() - start:.0f} s", flush=True)

    def copy(self, source: Path, place: str) -> None:
        shutil.rmtree(self.inside(place), ignore_errors=True)
        if source == ROOT:
            subprocess.run(
                ["git", "clone", "-q", "--no-local", ROOT, self.inside(place)], check=True
            )
        else:
            shutil.copytree(source, self.inside(place))


class Builder:
    """Stages that start from another go on in its root."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.stages = options, read_stages()
        self.done: dict[str, Root] = {}

    def root_of(self, name: str) -> Root:
        if name not in self.done:
            stage = self.stages[name]
            if stage.base in self.stages:
                root = self.root_of(stage.base)
            else:
                root = Root(self.options.folder.resolve() / name, self.options.bind)
                root.bootstrap()
            for verb, rest in stage.lines:
                self.follow(root, verb, rest)
            self.done[name] = root
        return self.done[name]

    def follow(self, root: Root, verb: str, rest: str) -> None:
        match verb, rest.split():
            case "RUN", _:
                root.run(rest)
            case "WORKDIR", [folder]:
                root.workdir = folder
            case "ENV", [setting]:
                name, _, value = setting.partition("=")
                root.env[name] = value.replace(f"${name}", root.env.get(name, ""))
            case "COPY", [source, place]:
                root.copy(ROOT / source, place)
            case "COPY", ["--from=wheel", source, place]:
                root.copy(self.options.dist or self.root_of("wheel").inside(source), place)
            case _:
                sys.exit(f"error: cannot follow `{verb} {rest}`")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", default=["test", "wherry"], help="test and wherry")
    parser.add_argument("--folder", type=Path, default=ROOT / "build-roots", help="of the roots")
    parser.add_argument("--dist", type=Path, help="take the wheel from this folder; build none")
    parser.add_argument("--run", help="then run this command in the last stage's root")
    parser.add_argument(
        "--bind",
        action="append",
        default=[],
        metavar="PATH[:PLACE]",
        help="lend the roots a file or folder, as ~/.cache/ccache or ~/.cache/wherry-lint",
    )
    options = parser.parse_args()
    if os.geteuid() != 0 or not shutil.which("debootstrap"):
        sys.exit("error: this needs root and debootstrap\nhint: sudo apt-get install debootstrap")
    builder = Builder(options)
    if unknown := set(options.stages) - builder.stages.keys():
        parser.error(f"the Dockerfile has no stage {min(unknown)}")
    roots = [builder.root_of(name) for name in options.stages]
    if options.run:
        roots[-1].run(options.run)
    print(f"passed: {', '.join(options.stages)}")


if __name__ == "__main__":
    main()
