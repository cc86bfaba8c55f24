"""Timing engines against each other on a machine whose speed drifts."""

import statistics
import time
from collections.abc import Callable, Mapping

from engines import Run

Turn = Callable[[float], list[float]]
"""Calls an engine for that many seconds, and gives the seconds of each call."""

# An engine this many times slower than the fastest gets only one turn.
FAR_BEHIND = 3


def wait_until_idle() -> None:
    """Every engine's workers spin for a while after a run, and would slow the next engine."""
    for _ in range(200):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.001:
            return


def turn(run: Run, seconds: float) -> list[float]:
    """The first call, which wakes workers and fills caches, counts only if it takes the turn."""
    times: list[float] = []
    now = time.perf_counter()
    end = now + seconds
    while not times or now < end:
        run()
        start, now = now, time.perf_counter()
        times.append(now - start)
    wait_until_idle()
    return times[1:] or times


def median_milliseconds(turns: Mapping[str, Turn], seconds: float, rounds: int) -> dict[str, float]:
    """The engines take turns, in rotating order, so that a slow spell is shared among them."""
    times: dict[str, list[float]] = {engine: [] for engine in turns}
    order = list(turns)
    for _ in range(rounds):
        for engine in order:
            times[engine] += turns[engine](seconds / rounds)
        best = min(map(statistics.median, times.values()))
        order = [name for name in [*order[1:], order[0]] if min(times[name]) < FAR_BEHIND * best]
    return {engine: statistics.median(each) * 1e3 for engine, each in times.items()}
