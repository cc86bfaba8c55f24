"""A library may include only what it links, so the CMake files are a true map of the code."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import BUILD, ROOT

INCLUDE = re.compile(r'^#include ["<]([^">]+)[">]', re.MULTILINE)


@dataclass
class Target:
    folder: Path
    sources: set
    links: set


@pytest.fixture(scope="module")
def targets():
    found = {}
    for line in (BUILD / "targets.tsv").read_text().splitlines():
        name, folder, sources, links = line.split("\t")
        paths = {Path(folder, source).resolve() for source in sources.split(";")}
        paths = {path for path in paths if path.is_file() and not path.is_relative_to(BUILD)}
        # nanobind builds its own library, from its package.
        paths = {path for path in paths if "site-packages" not in path.parts}
        found[name] = Target(Path(folder).resolve(), paths, set(re.findall(r"[\w-]+", links)))
    return found


def reachable(name, targets):
    seen, waiting = set(), [name]
    while waiting:
        if (name := waiting.pop()) not in seen:
            seen.add(name)
            waiting.extend(targets[name].links if name in targets else [])
    return seen


def owners(header, targets):
    """The targets that compile the header's source; without one, those of the nearest folder."""
    compiling = {name for name, t in targets.items() if header.with_suffix(".cpp") in t.sources}
    for folder in header.parents:
        compiling = compiling or {name for name, t in targets.items() if t.folder == folder}
    return compiling


def violations(name, targets):
    """Follows includes through the target's headers, since those are compiled as part of it."""
    allowed, seen, waiting = reachable(name, targets), set(), list(targets[name].sources)
    while waiting:
        file = waiting.pop()
        for text in INCLUDE.findall(file.read_text()):
            places = (ROOT / text, ROOT / "runtime/include" / text, file.parent / text)
            header = next((place.resolve() for place in places if place.is_file()), None)
            if header is None:
                linked = not text.startswith(("llvm/", "mlir/", "lld/")) or "LLVM" in allowed
            else:
                linked = bool(owners(header, targets) & allowed)
            if not linked:
                yield f"{file.relative_to(ROOT)} includes {text}, which {name} does not link"
            elif header and header not in seen:
                seen.add(header)
                waiting.append(header)


def test_every_include_is_of_a_linked_library(targets):
    product = [name for name, t in targets.items() if not t.folder.is_relative_to(ROOT / "tests")]
    assert {"wherry", "wherry_base", "wherry_runtime"} <= set(product)
    assert sorted(problem for name in product for problem in violations(name, targets)) == []


def test_a_missing_link_would_be_noticed(targets):
    io = targets["wherry_io"]
    cut = {**targets, "wherry_io": Target(io.folder, io.sources, io.links - {"wherry_onnx_schema"})}
    assert list(violations("wherry_io", cut)) == [
        "io/inputs.cpp includes io/onnx_tensor.h, which wherry_io does not link"
    ]


def test_device_side_code_includes_nothing_of_the_host_side():
    folders = [ROOT / name for name in ("runtime", "boards", "remote/server", "chat")]
    files = [f for folder in folders for f in folder.rglob("*") if f.suffix in (".cpp", ".h")]
    files = [file for file in files if not file.is_relative_to(ROOT / "chat/pack")]
    host_side = "base/", "chat/pack/", "compiler/", "driver/", "io/", "session/", "tools/"
    assert files
    for file in files:
        for text in INCLUDE.findall(file.read_text()):
            assert not text.startswith(host_side), file


def test_only_the_compiler_loads_llvm():
    def loads_llvm(program):
        return "libLLVM" in subprocess.check_output(["ldd", BUILD / program], text=True)

    assert loads_llvm("libexec/wherry/wherry-compiler")
    assert not loads_llvm("bin/wherry")
    assert not loads_llvm("libexec/wherry/wherry-worker")
