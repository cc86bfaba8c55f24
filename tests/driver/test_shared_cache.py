"""Real compiles that race for one cache, or are killed while they fill it."""

import os
import signal
import subprocess

import pytest

from harness import ROOT
from harness.command import Wherry
from harness.lab import processes, wait_until
from harness.models import assert_outputs_match, normal, onnxruntime_outputs

DIGITS = ROOT / "examples/digits/digits.onnx"


@pytest.fixture
def fresh(tmp_path):
    return Wherry(tmp_path / "cache")


def start(wherry, output, *flags):
    command = [wherry.path, "compile", DIGITS, "-o", output, *flags]
    return subprocess.Popen(command, env=wherry.env, stdout=subprocess.DEVNULL)


def assert_sound(wherry):
    inputs = {"image": normal(1, 1, 8, 8)}
    assert_outputs_match(wherry.run(DIGITS, inputs), onnxruntime_outputs(DIGITS, inputs))
    assert sorted(path.suffix for path in wherry.cache.rglob("*.*")) == [".so", ".xxh3"]


@pytest.mark.parametrize("place", [0.01, 0.5, 0.99, None])
def test_a_damaged_entry_is_rebuilt(fresh, place):
    assert_sound(fresh)
    (entry,) = fresh.cache.rglob("model.so")
    sound = entry.read_bytes()
    at = int(len(sound) * (place or 0.5))
    entry.write_bytes(sound[:at] + (bytes([sound[at] ^ 64]) + sound[at + 1 :] if place else b""))
    assert_sound(fresh)
    assert entry.read_bytes() == sound


def test_compiles_that_race_all_get_the_module(fresh, tmp_path):
    outputs = [tmp_path / f"{index}.so" for index in range(4)]
    assert [racer.wait() for racer in [start(fresh, path) for path in outputs]] == [0] * 4
    assert len({path.read_bytes() for path in outputs}) == 1
    assert_sound(fresh)


@pytest.mark.parametrize("victim", ["wherry", "wherry-compiler"])
def test_a_compile_that_is_killed_halfway_leaves_nothing(fresh, tmp_path, victim):
    def compilers():
        parent = f"PPid:\t{command.pid}\n"
        return processes(lambda folder: parent in (folder / "status").read_text())

    # The first dump shows that the compiler is at work, and stopping it keeps it so.
    for attempt in range(20):
        dumps = tmp_path / f"ir{attempt}"
        command = start(fresh, tmp_path / "digits.so", "--dump-ir", dumps)
        wait_until(dumps.exists)
        if found := compilers():
            os.kill(found[0], signal.SIGSTOP)
            break
        command.wait()
        subprocess.run(["rm", "-r", fresh.cache, tmp_path / "digits.so"], check=True)
    os.kill(command.pid if victim == "wherry" else found[0], signal.SIGKILL)
    assert command.wait() == (-signal.SIGKILL if victim == "wherry" else 1)
    wait_until(lambda: not processes(lambda folder: folder.name == str(found[0])))
    assert not list(tmp_path.glob("*digits.so*"))
    assert_sound(fresh)
