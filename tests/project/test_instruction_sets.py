"""Schedules and rewrites ask what an instruction set offers, and never which one it is."""

import re

from harness import ROOT

SHARED = ["compiler/kernels", "compiler/memory", "compiler/rewrite"]
NAMES = "x86|sse|avx|vnni|arm|aarch|neon|i8mm|cortex|helium|mve|risc|rvv|hexagon|hvx"
# A word of an identifier, in any case; or a way to find out, or to call an instruction directly.
NAMING = re.compile(
    rf"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:{NAMES})(?![a-z])"
    r"|\bFamily\b|\.family\b|\.features\b|\.has\(|\.needs\(|\bintrinsic\("
)


def names_in(source):
    """A comment may give an instruction set as an example."""
    return NAMING.findall(re.sub(r"//.*", "", source))


def test_shared_code_names_no_instruction_set():
    files = [
        file
        for folder in SHARED
        for pattern in ("*.cpp", "*.h")
        for file in (ROOT / folder).rglob(pattern)
    ]
    assert len(files) > 50
    assert {file.name: found for file in files if (found := names_in(file.read_text()))} == {}


def test_a_name_would_be_noticed():
    assert names_in("hasHvx(k) || kNeonDot || p.has(name) // RVV") == ["Hvx", "Neon", ".has("]
    assert names_in("warm(passes)") == []
