#!/usr/bin/env python3
"""Check the project's format and lints, or with --format rewrite its format.

clang-tidy takes a file's flags from the build's compile_commands.json. Device-side code that the
build compiles by other means takes them from the nearest compile_flags.txt above it, whose paths
start at that file's folder. A file that passed is skipped until it, a header that it read, its
flags or the checks change.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("WHERRY_BUILD", ROOT / "build"))
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "wherry-lint"
SOURCES = (".c", ".cpp")
HEADERS = (".h", ".hpp")


def project_files() -> list[Path]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(command, cwd=ROOT, text=True).split("\0")
    return sorted({ROOT / name for name in names if (ROOT / name).is_file()})


@functools.cache
def llvm_tool(name: str) -> str:
    for candidate in (f"{name}-22", name):
        path = shutil.which(candidate)
        if path and "version 22." in subprocess.check_output([path, "--version"], text=True):
            return path
    sys.exit(f"error: found no {name} of LLVM 22\nhint: install {name}-22")


def succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=ROOT, check=False).returncode == 0


def having(files: list[Path], *suffixes: str) -> list[Path]:
    return [file for file in files if file.suffix in suffixes]


def check_format(files: list[Path], rewrite: bool = False) -> bool:
    results = []
    if native := having(files, *SOURCES, *HEADERS):
        mode = ["-i"] if rewrite else ["--dry-run", "--Werror"]
        results.append(succeeds(llvm_tool("clang-format"), *mode, *native))
    if python := having(files, ".py"):
        ruff = [sys.executable, "-m", "ruff", "--quiet"]
        results.append(succeeds(*ruff, "check", *(["--fix"] if rewrite else []), *python))
        results.append(succeeds(*ruff, "format", *([] if rewrite else ["--diff"]), *python))
    return all(results)


def check_types(files: list[Path]) -> bool:
    scripts = [file for file in having(files, ".py") if not file.is_relative_to(ROOT / "tests")]
    return not scripts or succeeds(sys.executable, "-m", "mypy", "--no-error-summary", *scripts)


@functools.cache
def compile_commands() -> dict[Path, dict[str, str]]:
    """Each source's first entry: one that is built in several ways is checked once."""
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    for entry in [entry for entry in entries if "/Unity/" in entry["file"]]:
        for source in re.findall(r'#include "(.*)"', Path(entry["file"]).read_text()):
            command = entry["command"].replace(entry["file"], source)
            entries.append({**entry, "file": source, "command": command})
    return {Path(entry["file"]).resolve(): entry for entry in reversed(entries)}


def compile_command(source: Path) -> dict[str, str] | None:
    if source in compile_commands():
        return compile_commands()[source]
    for folder in source.parents:
        if folder.is_relative_to(ROOT) and (folder / "compile_flags.txt").exists():
            flags = (folder / "compile_flags.txt").read_text().splitlines()
            flags = ["-std=c++20" * (source.suffix == ".cpp"), *flags]
            command = shlex.join(["clang", *filter(None, flags), "-c", str(source)])
            return {"directory": str(folder), "file": str(source), "command": command}
    return None


def portable(text: str) -> str:
    """The same in every checkout, so that a second one gains from the first one's work."""
    return text.replace(f"{ROOT}/", "")


@functools.cache
def fingerprint(name: str) -> str:
    path = ROOT / name
    if not path.exists():
        return "missing"
    if path.is_relative_to(ROOT):
        return hashlib.sha256(portable(path.read_text(errors="replace")).encode()).hexdigest()
    return f"{path.stat().st_size} {path.stat().st_mtime_ns}"


def read_dependencies(depfile: Path, folder: Path) -> list[str]:
    words = re.findall(r"(?:\\ |[^\s\\])+", depfile.read_text().partition(": ")[2])
    paths = (os.path.realpath(folder / word.replace("\\ ", " ")) for word in words)
    return sorted({portable(path) for path in paths if not path.endswith(".pch")})


@functools.cache
def plugin_options() -> list[str]:
    """Builds the plugin that makes clang-tidy faster, where Clang has its headers."""
    tool, source = Path(llvm_tool("clang-tidy")).resolve(), "scripts/tidy/own_code.cpp"
    headers = tool.parents[1] / "include"
    key = hashlib.sha256(repr([fingerprint(source), fingerprint(str(tool))]).encode()).hexdigest()
    plugin = PASSED / f"{key}.so"
    if not plugin.exists() and (headers / "clang/AST").exists():
        draft = plugin.with_suffix(f".{os.getpid()}")
        flags = ["-std=c++20", "-shared", "-fPIC", f"-isystem{headers}"]
        if succeeds(llvm_tool("clang++"), *flags, source, "-o", draft):
            draft.replace(plugin)
    return [f"--load={plugin}"] if plugin.exists() else []


def tidy(source: Path) -> bool:
    entry = compile_command(source)
    if entry is None:
        print(f"{source}: error: the build does not compile it, and no compile_flags.txt covers it")
        return False
    settings = [portable(str(folder / ".clang-tidy")) for folder in source.parents]
    settings = [name for name in settings if not os.path.isabs(name)] + [llvm_tool("clang-tidy")]
    key = [portable(entry["command"]), *map(fingerprint, [*settings, str(source)])]
    record = PASSED / hashlib.sha256(repr(key).encode()).hexdigest()
    if record.exists():
        inputs = json.loads(record.read_text())
        if all(fingerprint(name) == then for name, then in inputs.items()):
            return True

    with tempfile.TemporaryDirectory(dir=PASSED) as scratch:
        depfile, draft = Path(scratch, "dependencies"), Path(scratch, "record")
        Path(scratch, "compile_commands.json").write_text(json.dumps([entry]))
        options = ["--quiet", *plugin_options(), "-p", scratch, f"--extra-arg=-Wp,-MD,{depfile}"]
        result = subprocess.run(
            [llvm_tool("clang-tidy"), *options, source], capture_output=True, text=True, check=False
        )
        if result.returncode != 0:
            print(result.stdout + result.stderr, end="", flush=True)
            return False
        names = read_dependencies(depfile, Path(entry["directory"]))
        draft.write_text(json.dumps({name: fingerprint(name) for name in names}))
        draft.replace(record)
    return True


def check_tidy(files: list[Path]) -> bool:
    PASSED.mkdir(parents=True, exist_ok=True)
    plugin_options()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return all(list(pool.map(tidy, having(files, *SOURCES))))


CHECKS: dict[str, Callable[[list[Path]], bool]] = {
    "format": check_format,
    "types": check_types,
    "tidy": check_tidy,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", type=Path, nargs="*", help="files or folders; default: all")
    parser.add_argument("--format", action="store_true", help="rewrite the format, and no more")
    parser.add_argument("--only", choices=CHECKS, action="append", help="run this check alone")
    args = parser.parse_args()
    chosen = [path.resolve() for path in args.paths] or [ROOT]
    files = [file for file in project_files() if any(map(file.is_relative_to, chosen))]
    if not files:
        parser.error("none of the project's files is in those paths")
    if args.format:
        return 0 if check_format(files, rewrite=True) else 1
    failed = [name for name in args.only or CHECKS if not CHECKS[name](files)]
    print(f"lint failed: {', '.join(failed)}" if failed else f"lint: {len(files)} files are clean")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
