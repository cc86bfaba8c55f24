#!/usr/bin/env python3
"""Language models beside llama.cpp. docs/performance.md has the method."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import language_models
from instructions import wherry
from language_engines import BUILD, Client
from report import publish, table

PEERS = "plain", "flash"
#: Next tokens are timed in turns of so many.
STEPS, TURNS = 8, 3
#: A prompt is repeated until about this many of its tokens have been timed.
TIMED_TOKENS = 384
#: The engines round their activations differently.
LEAST_CORRELATION = 0.98


@dataclass
class Case:
    """Each pair is Wherry's figure and the better of llama.cpp's."""

    model: str
    threads: int
    tokens: int
    prompt: tuple[float, float]
    following: tuple[float, float]
    peak: tuple[float, float]
    #: What a next token reads: the weights and the cache.
    bytes_read: int


def bandwidth(threads: int) -> float:
    return 1e9 * float(subprocess.check_output([BUILD / "bench/read_peak", str(threads)]))


def rates(
    engines: list[Client], kept: int, calls: list[list[int]], turns: int
) -> tuple[float, float]:
    """Tokens a second, in each engine's best turn."""
    least = [np.inf] * len(engines)
    for _ in range(turns):
        times = [statistics.median(engine.ask("seconds", kept, calls)) for engine in engines]
        least = list(map(min, least, times))
    ours, *theirs = (engine.ask("last_logits") for engine in engines)
    if not all(np.corrcoef(ours, logits)[0, 1] > LEAST_CORRELATION for logits in theirs):
        sys.exit("error: Wherry and llama.cpp give different logits")
    return len(calls[0]) / least[0], len(calls[0]) / min(least[1:])


def measure(name: str, file: Path, lengths: list[int], thread_counts: list[int]) -> list[Case]:
    text, cases = language_models.text_tokens(), []
    with tempfile.TemporaryDirectory() as folder:
        module = Path(folder, "model.so")
        wherry("compile", file, "-o", module)
        info = json.loads(wherry("inspect", module, "--json"))
        caches = [tensor["shape"] for tensor in info["inputs"][1:]]
        cached_bytes = sum(2 * heads * width for _, heads, _, width in caches)
        for threads in thread_counts:
            with ExitStack() as stack:
                engines = [stack.enter_context(Client(each)) for each in ("wherry", *PEERS)]
                for engine, path in zip(engines, (module, file, file), strict=True):
                    engine.ask("load", path, threads, max(lengths) + STEPS)
                    engine.ask("seconds", 0, [text[:8], text[8:9]])
                for length in sorted(lengths):
                    prompt = rates(engines, 0, [text[:length]], max(TIMED_TOKENS // length, 1))
                    steps = [[token] for token in text[length : length + STEPS]]
                    following = rates(engines, length, steps, TURNS)
                    ours, *theirs = (engine.ask("peak_mebibytes") for engine in engines)
                    read = info["weight_bytes"] + length * cached_bytes
                    cases.append(
                        Case(name, threads, length, prompt, following, (ours, min(theirs)), read)
                    )
    return cases


def compared(pair: tuple[float, float]) -> list[str]:
    return [*(f"{x:,.{1 if x < 100 else 0}f}" for x in pair), f"{pair[0] / pair[1]:.2f}"]


def speed_table(cases: list[Case]) -> str:
    peaks = {threads: bandwidth(threads) for threads in {case.threads for case in cases}}
    rows = [["model", "threads", "tokens", "prompt", "llama.cpp", "lead"]]
    rows[0] += ["next token", "llama.cpp", "lead", "of bandwidth"]
    for case in cases:
        share = case.bytes_read * case.following[0] / peaks[case.threads]
        sizes = [case.model, str(case.threads), f"{case.tokens:,}"]
        rows.append([*sizes, *compared(case.prompt), *compared(case.following), f"{share:.0%}"])
    prompt, following = (
        statistics.geometric_mean(ours / theirs for ours, theirs in pairs)
        for pairs in ([case.prompt for case in cases], [case.following for case in cases])
    )
    rows.append(["geometric mean", "", "", "", "", f"{prompt:.2f}", "", "", f"{following:.2f}", ""])
    reads = (f"{peaks[n] / 1e9:.1f} GB/s with {n} thread{'s' * (n > 1)}" for n in sorted(peaks))
    return f"{table(rows)}\n\nThe memory's bandwidth was {' and '.join(reads)}."


def memory_table(cases: list[Case]) -> str:
    longest = max((case.tokens, case.threads) for case in cases)
    rows = [["model", "tokens", "peak, MiB", "llama.cpp", "ratio"]]
    for case in cases:
        if (case.tokens, case.threads) == longest:
            rows.append([case.model, f"{case.tokens:,}", *compared(case.peak)])
    return table(rows)


def instruction_table(targets: list[str], tokens: int) -> str:
    rows = [["target", "instructions", "a multiply-add"]]
    prompt = "--method", "prefill", "--shape", f"tokens={tokens}", "--json"
    for target in targets:
        on_target = language_models.smollm("Q4_0"), "-t", target, "--on", "qemu"
        run = json.loads(wherry("bench", *on_target, *prompt))
        count = run["instructions"]
        rows.append([f"`{target}`", f"{count:,}", f"{count / run['macs']:.3f}"])
    return table(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--types", nargs="*", default=language_models.TYPES, help="of SmolLM2's weights")
    add("--tokens", nargs="+", type=int, default=[128, 512, 2048], help="of the prompts")
    add("--threads", nargs="+", type=int, default=[1, 2])
    add("--billion", action="store_true", help="also a seeded model of a billion weights")
    add("--emulate", nargs="+", metavar="TARGET", help="also count a prompt's instructions")
    add("--write", type=Path, metavar="PAGE", help="rewrite the tables in this page")
    args = parser.parse_args()
    cases = []
    for kind in args.types:
        cases += measure(kind, language_models.smollm(kind), args.tokens, args.threads)
    if cases:
        publish(args.write, "language", speed_table(cases))
        publish(args.write, "language memory", memory_table(cases))
    if args.billion:
        cases = measure("Q4_0", language_models.billion(), [min(args.tokens)], args.threads)
        publish(args.write, "language billion", speed_table(cases))
    if args.emulate:
        counts = instruction_table(args.emulate, min(args.tokens))
        publish(args.write, "language instructions", counts)


if __name__ == "__main__":
    main()
