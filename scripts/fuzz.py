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
FLAGS = ["-use_counters=0", "-reload=0"]
SANITIZER = {"ASAN_OPTIONS": "malloc_context_size=0:quarantine_size_mb=16"}


def edges_in(log: Path) -> int:
    """0 while the corpus is being loaded."""
    counts = re.findall(rb" cov: (\d+)", log.read_bytes().partition(b"INITED")[2])
    return int(counts[-1]) if counts else 0


def cpu_seconds(pid: int) -> float:
    """A fuzzer that other work has starved is not flat, so this is the clock."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def write_dictionary(program: Path, corpus: Path, path: Path) -> None:
    """The words that are quoted in the files which the corpus reaches, as keys and operators are.

    Each is also given with its length before it, as GGUF and protobuf hold a string.
    """
    command = [str(program), *FLAGS, "-runs=0", "-print_coverage=1", str(corpus)]
    log = subprocess.run(command, capture_output=True, env=os.environ | SANITIZER).stderr
    files = set(re.findall(rb"^COVERED_FUNC: .* (/\S+):\d+$", log, re.MULTILINE))
    sources = b"".join(Path(os.fsdecode(file)).read_bytes() for file in files)
    words = sorted(set(re.findall(rb'(?<!#include )"([\w.<>|=%#-]{2,48})"', sources)))
    entries = [
        len(word).to_bytes(n, "little") + word if n else word for word in words for n in (0, 1, 8)
    ]
    path.write_text(
        "".join('"\\x{}"\n'.format(entry.hex(" ").replace(" ", "\\x")) for entry in entries)
    )


def fuzz(name: str, program: Path, flat_seconds: float, timeout: int) -> bool:
    corpus, log = BUILD / "corpus" / name, BUILD / f"{name}.log"
    corpus.mkdir(parents=True, exist_ok=True)
    dictionary = BUILD / f"{name}.dict"
    write_dictionary(program, corpus, dictionary)
    command = [str(program), *FLAGS, f"-timeout={timeout}", f"-artifact_prefix={BUILD}/{name}-"]
    command += [f"-dict={dictionary}"] if dictionary.stat().st_size else []
    with (
        log.open("w") as out,
        subprocess.Popen([*command, corpus], stderr=out, env=os.environ | SANITIZER) as fuzzer,
    ):
        edges, risen = 0, 0.0
        while cpu_seconds(fuzzer.pid) - risen < flat_seconds:
            time.sleep(1)
            if fuzzer.poll() is not None:
                print(f"{name}: found a fault; see {log}", flush=True)
                return False
            if (now := edges_in(log)) > edges or not now:
                edges, risen = now, cpu_seconds(fuzzer.pid)
        fuzzer.terminate()
    print(f"{name}: {edges:,} edges after {risen:.0f} CPU seconds, and then no more", flush=True)
    return True


def main() -> int:
    programs = {path.name.removesuffix("_fuzzer"): path for path in BUILD.glob("tests/*/*_fuzzer")}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=sorted(programs), help="default: all")
    parser.add_argument("--flat", type=float, default=600, help="CPU seconds with no new edge")
    parser.add_argument("--timeout", type=int, default=20, help="seconds that one input may take")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()
    if not args.names or not set(args.names) <= set(programs):
        parser.error(f"`make fuzz` builds the fuzzers; there are: {' '.join(sorted(programs))}")
    with ThreadPoolExecutor(args.jobs) as pool:
        runs = [
            pool.submit(fuzz, name, programs[name], args.flat, args.timeout) for name in args.names
        ]
    return 0 if all(run.result() for run in runs) else 1


if __name__ == "__main__":
    sys.exit(main())
