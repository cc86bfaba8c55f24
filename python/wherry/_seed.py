"""The seed of a model that draws random numbers, which is one of its states."""

import itertools
import secrets
from collections.abc import Iterator

import numpy as np

from wherry._arrays import Array
from wherry._errors import UsageError

SEED_INPUT, SEED_OUTPUT = "state_in/random_seed", "state_out/random_seed"

_chosen: Iterator[int] | None = None


def seed_value(seed: int) -> Array:
    if not isinstance(seed, int | np.integer) or not -(2**63) <= int(seed) < 2**64:
        raise UsageError(f"the seed cannot be {seed!r}", "give a whole number of up to 64 bits")
    return np.array([int(seed) % 2**64], np.uint64).view(np.int64)


def set_seed(seed: int | None) -> None:
    """Makes random operators repeatable, in the sessions and modules that first run after this.

    The next instance starts from `seed`, the one after it from `seed + 1`, and so on. With None,
    each starts from a fresh one again.
    """
    global _chosen
    _chosen = None if seed is None else itertools.count(int(seed_value(seed)[0]))


def first_seed(repeatable: bool) -> int | None:
    """For a new instance. None leaves the model's own."""
    if _chosen:
        return next(_chosen)
    return None if repeatable else secrets.randbits(64)
