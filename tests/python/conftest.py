"""Here `wherry` is the package, and `command` is what other folders call by that name."""

import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import BUILD, ROOT
from harness.models import normal, onnxruntime_outputs, write_model

sys.path.insert(0, str(BUILD / "python"))
# Python cannot load a sanitized library.
if "WHERRY_SANITIZE:STRING=\n" not in (BUILD / "CMakeCache.txt").read_text():
    collect_ignore_glob = ["test_*.py"]

ROWS = """
rows (float[n, 24] x, float[19] bias) => (float[n, 19] y, int64[n] best) {
  product = MatMul (x, w)
  sum = Add (product, bias)
  y = Softmax (sum)
  best = ArgMax <axis = 1, keepdims = 0> (sum)
}
"""
ENDLESS = """
endless (int64 rounds, float[4] x) => (float[4] y) {
  y = Loop (rounds, , x) <body = g (int64 i, bool c, float[4] a) => (bool d, float[4] b) {
    d = Identity (c)
    b = Cos (a)
  }>
}
"""


@pytest.fixture(scope="session")
def command(wherry):
    return wherry


@pytest.fixture(scope="module", autouse=True)
def private_cache(command):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WHERRY_CACHE", str(command.cache))
        patch.setenv("WHERRY_TOKEN", "")
        yield


@dataclass
class Rows:
    """A model over any number of rows, with ONNX Runtime's answers."""

    model: Path
    module: object

    def inputs(self, count=3, seed=0):
        return {"x": normal(count, 24, seed=seed), "bias": normal(19, seed=seed)}

    def expected(self, inputs):
        return onnxruntime_outputs(self.model, inputs)


@pytest.fixture(scope="module")
def rows(private_cache, tmp_path_factory):
    import wherry

    model = write_model(tmp_path_factory.mktemp("rows") / "rows.onnx", ROWS, w=normal(24, 19))
    return Rows(model, wherry.compile(model))


@pytest.fixture(scope="session")
def endless(tmp_path_factory):
    """A loop that takes as many rounds as it is told to."""
    return write_model(tmp_path_factory.mktemp("endless") / "endless.onnx", ENDLESS)


@pytest.fixture
def script(command, tmp_path):
    """Starts Python on some source, with the package and the harness at hand."""
    started = []

    def start(source, *arguments, python=sys.executable):
        paths = f"{BUILD / 'python'}:{ROOT / 'tests'}"
        process = subprocess.Popen(
            [python, "-c", textwrap.dedent(source), *map(str, arguments)],
            cwd=tmp_path,
            env={**command.env, "PYTHONPATH": paths},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()
        process.stdout.close()


@pytest.fixture
def finished(script):
    """As `script`, but returns the output of one that must succeed."""

    def run(*arguments, **options):
        process = script(*arguments, **options)
        output = process.communicate(timeout=600)[0]
        assert process.returncode == 0, output
        return output

    return run
