"""Random graphs have their references' answers on every instruction set and GPU API.

Each back end has a few seeds of its own, unless WHERRY_SEEDS=FIRST..END gives them all the same.
"""

import os
from functools import lru_cache

import numpy as np
import pytest

from harness.back_ends import BACK_ENDS
from harness.random_models import random_models

SEEDS_AT_ONCE = 60
# Those that need no emulator take more.
QUICK = {name: 60 if name in ("sse2", "avx2") else 9 for name in BACK_ENDS}
# Graphs that have found a fault. On HVX these read a block past their input's end, and
# on Vulkan this one has a symbolic axis with no stride.
FOUND = {"hvx": [392, 476], "vulkan": [7039]}


def shares():
    """Back ends that have the same seeds are neighbours, so the references run once."""
    if chosen := os.environ.get("WHERRY_SEEDS"):
        first, end = map(int, chosen.split(".."))
        for at in range(first, end, SEEDS_AT_ONCE):
            yield from ((name, range(at, min(at + SEEDS_AT_ONCE, end))) for name in BACK_ENDS)
    else:
        for at, (name, count) in enumerate(QUICK.items()):
            yield name, range(300 * at, 300 * at + count)
            yield from ((name, range(seed, seed + 1)) for seed in FOUND.get(name, []))


@pytest.fixture(scope="module")
def models_for(tmp_path_factory):
    return lru_cache(1)(lambda seeds: random_models(seeds, tmp_path_factory.mktemp("random")))


def faults_of(wherry, back_end, model, folder):
    """A model that fails as a whole is halved, until the graphs that are to blame are found."""
    try:
        return model.faults(back_end.run(wherry, model.path, model.inputs))
    except AssertionError as failure:
        seeds = sorted({graph.seed for graph in model.graphs})
        if len(seeds) == 1:
            return [f"g{seeds[0]}: {model.graphs[0].operators} {failure}"]
        found = []
        for half in seeds[::2], seeds[1::2]:
            found += faults_of(wherry, back_end, *random_models(half, folder), folder)
        return found or [f"{seeds} together: {failure}"]


def case_of(name, seeds):
    """Code that this CPU lacks instructions for is compiled twice."""
    slow = BACK_ENDS[name].in_plain_ir or BACK_ENDS[name].slow
    marks = [pytest.mark.slow] * (slow and "WHERRY_SEEDS" not in os.environ)
    return pytest.param(name, seeds, id=f"{name}-{seeds.start}..{seeds.stop}", marks=marks)


@pytest.mark.parametrize(("name", "seeds"), [case_of(*share) for share in shares()])
def test_random_graphs(wherry, models_for, tmp_path, name, seeds):
    BACK_ENDS[name].skip_if_absent(wherry)
    found = [
        fault
        for model in models_for(seeds)
        for fault in faults_of(wherry, BACK_ENDS[name], model, tmp_path)
    ]
    if found:
        pytest.fail("\n".join(found), pytrace=False)


def test_random_outputs_show_something(models_for):
    """A result that has saturated would be right whatever its kernel did."""
    for model in models_for(range(120)):
        outputs = [due for due, _ in model.expected.values() if due.size >= 16]
        commonest = [np.unique(due, return_counts=True)[1].max() / due.size for due in outputs]
        assert np.median(commonest) < 0.3 and np.mean(np.equal(commonest, 1)) < 0.1
