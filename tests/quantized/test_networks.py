"""Whole int8 networks, beside what the int8 benchmark's peers give."""

from dataclasses import replace

import int8
import pytest

from fill import GRAPHS, fill


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mobilenet_v3_small", "resnet18", "vit_tiny"])
def test_every_engine_passes_the_benchmarks_check(wherry, tmp_path, name):
    subject = int8.network(fill(GRAPHS[name], tmp_path))
    wherry("compile", subject.files["wherry"], "-o", tmp_path / "model.so")
    subject.files["wherry"] = tmp_path / "model.so"
    for engine in subject.files:
        subject.load_and_check(engine, threads=2)
    blank = {name: 0 * x for name, x in subject.inputs.items()}
    with pytest.raises(SystemExit, match="Wherry is off by"):
        replace(subject, inputs=blank).load_and_check("wherry", threads=1)
