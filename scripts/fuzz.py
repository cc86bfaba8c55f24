#!/usr/bin/env python3
"""Run each fuzzer until its coverage is flat. A corpus is kept, so a second run goes on from it."""

import argparse
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILD = Path(__file__).resolve().parent.parent / "build-fuzz"
#: Recording who allocated what, and how often each edge ran, took over half of the time. A fuzzer
#: that is run by hand on a finding gives the full report.
FLAGS = ["-timeout=20", "-use_counters=0", "-reload=0"]
SANITIZER = {"ASAN_OPTIONS": "malloc_context_size=0:quarantine_size_mb=16"}


def edges_in(log: Path) -> int:
    """0 while the corpus is being loaded."""
    counts = re.findall(rb" cov: (\d+)", log.read_bytes().partition(b"INITED")[2])
    return int(counts[-1]) if counts else 0


def fuzz(name: str, program: Path, flat_seconds: float) -> bool:
    corpus, log = BUILD / "corpus" / name, BUILD / f"{name}.log"
    corpus.mkdir(parents=True, exist_ok=True)
    command = [str(program), *FLAGS, f"-artifact_prefix={BUILD}/{name}-", str(corpus)]
    with (
        log.open("w") as out,
        subprocess.Popen(command, stderr=out, env=os.environ | SANITIZER) as fuzzer,
    ):
        edges, start = 0, time.monotonic()
        risen = start
        while time.monotonic() - risen < flat_seconds:
            time.sleep(1)
            if fuzzer.poll() is not None:
                print(f"{name}: found a fault; see {log}", flush=True)
                return False
            if (now := edges_in(log)) > edges or not now:
                edges, risen = now, time.monotonic()
        fuzzer.terminate()
    print(f"{name}: {edges:,} edges after {risen - start:.0f} s, and then no more", flush=True)
    return True


def main() -> int:
    programs = {path.name.removesuffix("_fuzzer"): path for path in BUILD.glob("tests/*/*_fuzzer")}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=sorted(programs), help="default: all")
    parser.add_argument("--flat", type=float, default=600, help="seconds with no new edge")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()
    if not args.names or not set(args.names) <= set(programs):
        parser.error(f"`make fuzz` builds the fuzzers; there are: {' '.join(sorted(programs))}")
    with ThreadPoolExecutor(args.jobs) as pool:
        sound = list(pool.map(lambda name: fuzz(name, programs[name], args.flat), args.names))
    return 0 if all(sound) else 1


if __name__ == "__main__":
    sys.exit(main())
