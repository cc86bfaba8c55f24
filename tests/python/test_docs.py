"""The Python in the manual."""

import re
import subprocess
import sys

import pytest

from harness import ROOT
from harness.docs import python_of, run_python


def test_the_python_page(command, tmp_path):
    assert "-> 'probabilities' float32" in run_python("python.md", command, tmp_path)
    assert {"digits.h", "digits.html", "digits_int8.onnx"} <= {f.name for f in tmp_path.iterdir()}


def test_the_readme(command, tmp_path):
    assert re.fullmatch(r"\d\n", run_python("../README.md", command, tmp_path))


def test_the_page_for_tvms_users(command, tmp_path):
    assert "instructions" in run_python("from-tvm.md", command, tmp_path)


@pytest.mark.slow
def test_the_types_accept_the_page(tmp_path):
    (tmp_path / "page.py").write_text(python_of("python.md") + "wherry.load(3)\n")
    check = [sys.executable, "-m", "mypy", "--no-error-summary", tmp_path / "page.py"]
    said = subprocess.run(check, cwd=ROOT, capture_output=True, text=True).stdout
    assert re.fullmatch(r'.*Argument 1 to "load" has incompatible type "int".*\n', said), said
