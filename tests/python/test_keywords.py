"""Keywords come from the commands' tables, and none is ever ignored."""

import re
import sys

import numpy as np
import pytest

import wherry
from harness import ROOT
from harness.models import normal
from wherry import _keywords

DIGITS = ROOT / "examples/digits/digits.onnx"
CALLS = {
    "compile": lambda **keywords: wherry.compile(DIGITS, **keywords),
    "inspect": lambda **keywords: wherry.inspect(DIGITS, **keywords),
    "check": lambda **keywords: wherry.check(DIGITS, **keywords),
    "bench": lambda **keywords: wherry.bench(DIGITS, **keywords),
    "tune": lambda **keywords: wherry.tune(DIGITS, "records", **keywords),
    "quantize": lambda **keywords: wherry.quantize(
        DIGITS, "q.onnx", calibrate=[normal(1, 1, 8, 8)], **keywords
    ),
    "matrix": lambda **keywords: wherry.matrix([DIGITS], ["local"], **keywords),
    "load": lambda **keywords: wherry.connect().load(DIGITS, **keywords),
    "instance": lambda **keywords: wherry.compile(DIGITS).instance(**keywords),
    "session": lambda **keywords: wherry.InferenceSession(DIGITS, **keywords),
}


@pytest.fixture(autouse=True)
def elsewhere(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["compile", "inspect", "check", "bench", "tune", "quantize"])
def test_every_flag_is_a_typed_keyword(command, name):
    flags = {
        flag[2:].replace("-", "_") for flag in command("--complete", name, "--").stdout.split()
    }
    keywords = getattr(_keywords, f"{name.title()}Keywords").__annotations__.keys()
    assert keywords <= flags
    assert flags - keywords <= {"help", "json", "output", "calibrate", "expect", "inputs", "tuning"}


@pytest.mark.parametrize("name", sorted(CALLS.keys() - {"instance"}))
@pytest.mark.parametrize("keywords", [{"colour": None}, {"json": True}, {"mean": 0.5}], ids=str)
def test_a_keyword_that_would_do_nothing_is_refused(name, keywords):
    if (name, *keywords) == ("matrix", "mean"):
        assert "mean can do nothing" in CALLS[name](**keywords)[0]["error"]
        return
    with pytest.raises(wherry.UsageError, match=next(iter(keywords))):
        CALLS[name](**keywords)


@pytest.mark.parametrize(
    ("name", "keywords", "cause"),
    [
        ("compile", {"target": "cortex-m4", "bgr": True}, "bgr can do nothing"),
        ("compile", {"resize": "crop"}, "resize can do nothing"),
        ("compile", {"output": "m.so"}, "'output' is not a keyword"),
        ("compile", {"max_arenna": 1}, "did you mean 'max_arena'"),
        ("compile", {"max_arena": 1.5}, "max_arena takes a whole number"),
        ("compile", {"max_arena": True}, "max_arena cannot be True"),
        ("compile", {"round_once": "no"}, "round_once cannot be 'no'"),
        ("compile", {"name": 3}, "name takes text"),
        ("compile", {"name": ["a", "b"]}, "name takes one value"),
        ("compile", {"shape": (1, 1, 8, 8)}, "gives no name"),
        ("compile", {"dim": {"n": (8, 1)}}, "upper bound of dim cannot be 1"),
        ("compile", {"dim": {"n": object()}}, "dim cannot be <object"),
        ("bench", {"seconds": float("nan")}, "seconds takes a number"),
        ("bench", {"token_file": "token"}, "asks for no token"),
        ("bench", {"gpu": 1}, "gpu can do nothing"),
        ("instance", {"gpu": 1}, "has no GPU"),
        ("compile", {"round_once": True}, "not a TFLite model"),
        ("compile", {"weights": "int4"}, "wherry quantize"),
        ("compile", {"weights": "int3"}, "weights cannot be 'int3'"),
        ("load", {"validate": True}, "validate can do nothing"),
        ("check", {"actual": normal(1, 10), "on": "qemu"}, "on can do nothing"),
        ("tune", {"tuning": "other"}, "tuning can do nothing"),
        ("quantize", {"signature": "main"}, "'signature' is not a keyword"),
        ("session", {"self_test": normal(1, 1, 8, 8)}, "'self_test' is not a keyword"),
    ],
)
def test_a_senseless_value_is_named(name, keywords, cause):
    with pytest.raises(wherry.UsageError, match=cause):
        CALLS[name](**keywords)


def test_a_module_refuses_every_option_of_the_compiler(rows):
    values = {"target": "host", "shape": {"x": (1, 24)}, "dim": {"n": 1}, "input": "u8"}
    values |= {"custom": {"Op": "f"}, "precision": "f32", "max_arena": 1, "round_once": True}
    values |= {"max_flash": 1, "weights": "int4"}
    for keyword in _keywords.ModelKeywords.__annotations__.keys() - {"method"}:
        with pytest.raises(
            wherry.UsageError, match=f"compiled already, so {keyword} can do nothing"
        ):
            wherry.inspect(rows.module, **{keyword: values.get(keyword, "word")})


def test_a_notebook_shows_progress_and_wipes_it(monkeypatch, capsys, endless):
    module = wherry.compile(endless)
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    with pytest.raises(wherry.Error, match="no answer within"):
        wherry.bench(module, [np.int64(2**62), normal(4)], timeout=1.5, seconds=0)
    assert re.search(r"\rtiming \(\d+ s\)\r +\r$", capsys.readouterr().err)
