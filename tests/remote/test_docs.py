"""The commands of the pages about devices."""

import pytest

from harness.docs import run_page
from harness.shell_devices import free_port

RIGHT = "ok  it gives the right answer on the CPU"


@pytest.fixture
def pi(board, monkeypatch):
    monkeypatch.setenv("PATH", board.env["PATH"])


def test_devices(wherry, pi, tmp_path):
    said = run_page("devices.md", wherry, tmp_path)
    assert RIGHT in said
    assert said.splitlines()[-1] == "class 7"


def test_android(wherry, adb, tmp_path):
    adb.plug()
    said = run_page("android.md", wherry, tmp_path, adb.env)
    assert RIGHT in said
    said = run_page("../examples/android/README.md", wherry, tmp_path)
    assert said.splitlines()[-1] == "That is a 7"


def test_lab(wherry, tmp_path):
    (tmp_path / "tidy.sh").write_text("trap 'kill $(jobs -p)' EXIT; unset BASH_ENV")
    env = {"BASH_ENV": str(tmp_path / "tidy.sh"), "TRACKER": f"127.0.0.1:{free_port()}"}
    assert RIGHT in run_page("lab.md", wherry, tmp_path, env, timeout=120)
