"""Our description of the file format agrees with the one in LiteRT's package."""

import inspect
import re
import subprocess

import pytest

from harness import ROOT
from harness.tflite import schema

RENAMED = {"Activation": "ActivationFunctionType"}
SLOT = re.compile(r"def (\w+?)Add(\w+)\(.*\):\s+builder\.Prepend(\w+)Slot\((\d+), .*, (\S+)\)")
ELEMENT = re.compile(r"def (\w+?)Start(\w+)Vector\(.*\):\s+return builder\.StartVector\((\d+),")


def fields(source):
    """The type, position and default of each field, and the size of each list's elements."""
    slots = {(t, f.lower()): (k, n, float(d)) for t, f, k, n, d in SLOT.findall(source)}
    return slots | {(t, f.lower(), "element"): size for t, f, size in ELEMENT.findall(source)}


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("schema")
    ours = ROOT / "compiler/import/tflite/schema.fbs"
    subprocess.run(["flatc", "--python", "-o", folder, ours], check=True)
    return {file.stem: file.read_text() for file in folder.rglob("[A-Z]*.py")}


def test_fields(generated):
    ours, theirs = fields("".join(generated.values())), fields(inspect.getsource(schema))
    assert len(ours) > 150
    assert ours == {key: theirs.get(key) for key in ours}


def test_enumerations(generated):
    members = [
        (name, member, int(number))
        for name, source in generated.items()
        for member, number in re.findall(r"^    (\w+) = (\d+)$", source, re.MULTILINE)
    ]
    assert len(members) > 250
    for name, member, number in members:
        assert getattr(getattr(schema, RENAMED.get(name, name)), member) == number, member
