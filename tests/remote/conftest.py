import contextlib
import platform
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import ROOT
from harness.lab import Lab
from harness.models import assert_outputs_match, normal, onnxruntime_outputs, write_model
from harness.shell_devices import AdbHost, SshBoard

TOKEN = "sesame"


@pytest.fixture(autouse=True)
def no_ambient_token(wherry, monkeypatch):
    monkeypatch.setitem(wherry.env, "WHERRY_TOKEN", "")


@pytest.fixture
def lab(tmp_path):
    with Lab(tmp_path / "lab") as lab:
        yield lab


@pytest.fixture
def board(tmp_path):
    with contextlib.closing(SshBoard(tmp_path / "board")) as board:
        yield board


@pytest.fixture
def adb(tmp_path):
    with AdbHost(tmp_path / "adb") as host:
        yield host


@dataclass
class Remote:
    on: str
    env: dict
    store: Path  # Of the modules that it has been sent.
    workers: Callable  # Lists the processes that run them.


@pytest.fixture
def device(request, lab):
    """A device by its transport's name, which may be followed by a machine to emulate."""
    kind, _, machine = request.param.partition("-")
    if kind in ("tcp", "tls"):
        token = TOKEN if kind == "tls" else ""
        server = lab.server(token=token)
        return Remote(f"tcp://{server.address}", {"WHERRY_TOKEN": token}, lab.store, server.workers)
    if kind == "tracker":
        tracker = lab.tracker(token=TOKEN)
        server = lab.server("--tracker", tracker.address, "--key", "pi", token=TOKEN)
        on = f"tracker://{tracker.address}/pi"
        return Remote(on, {"WHERRY_TOKEN": TOKEN}, lab.store, server.workers)
    if kind == "ssh":
        board = request.getfixturevalue("board")
        on, env, system = "ssh://pi", board.env, board.system
    else:
        adb = request.getfixturevalue("adb")
        on, env, system = "adb://", adb.env, adb.plug("arm64-v8a" if machine else "x86_64").system
    if machine:
        system.emulate(machine)
    if kind == "fronted":
        server = lab.server("--device", on, env=env, token=TOKEN)
        on, env = f"tcp://{server.address}", {"WHERRY_TOKEN": TOKEN}
    return Remote(on, env, system.home / "modules", system.servers)


@pytest.fixture(scope="session")
def digits():
    return ROOT / "examples/digits/digits.onnx"


@pytest.fixture(scope="session")
def check_digits(wherry, digits):
    """Runs the digit reader with these arguments, and holds it to ONNX Runtime's answer."""
    inputs = {"image": normal(1, 1, 8, 8) / 4}
    expected = onnxruntime_outputs(digits, inputs)
    return lambda *args, file=digits, **options: assert_outputs_match(
        wherry.run(file, inputs, *args, **options), expected
    )


@pytest.fixture(scope="session")
def spinning(wherry, tmp_path_factory):
    """A module whose one run takes minutes."""
    folder = tmp_path_factory.mktemp("spinning")
    steps = " ".join(f"t{i + 1} = MatMul(t{i}, t{i})" for i in range(200))
    model = write_model(
        folder / "spinning.onnx",
        "g (float[1] x) => (float y) { size = Constant <value_ints = [3072, 3072]> ()"
        f" t0 = Expand(x, size) {steps} y = ReduceMax <keepdims = 0> (t200) }}",
    )
    wherry("compile", model, "-o", folder / "spinning.so")
    return folder / "spinning.so"


@pytest.fixture(scope="session")
def crashing(tmp_path_factory):
    """A module whose code is all ones, which no CPU takes for an instruction.

    It is of format 1, which has no checksum to give that away.
    """
    if platform.machine() != "x86_64":
        pytest.skip("the stored module is for x86-64")
    module = tmp_path_factory.mktemp("crashing") / "crashing.so"
    shutil.copy(ROOT / "tests/runtime/stored/format1.so", module)
    words = subprocess.check_output(["readelf", "-SW", module], text=True).split()
    offset, size = (int(word, 16) for word in words[words.index(".text") + 3 :][:2])
    with module.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * size)
    return module
