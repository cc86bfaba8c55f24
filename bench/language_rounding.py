#!/usr/bin/env python3
"""--weights beside llama.cpp's quantiser. docs/performance.md has the method."""

import argparse
import statistics
import tempfile
from contextlib import ExitStack
from pathlib import Path

import language_models
from instructions import wherry
from language_engines import Client
from report import publish, table

TEXTS = {
    "licence": language_models.TEXT,
    "quotations": Path("/usr/share/games/fortunes/literature"),
}
PASSAGES, LENGTH = 3, 512
#: The type of llama.cpp's that each is held to.
PEERS = {"int4": "Q4_0", "int8": "Q8_0"}
PROMPT, STEPS, TURNS = 128, 16, 12


def perplexities(name: str, file: Path) -> list[float]:
    """One for each text. `name` is as for Client."""
    with Client(name) as engine:
        engine.ask("load", file, 1, LENGTH)
        return [
            engine.ask(
                "perplexity", [text[at * LENGTH : (at + 1) * LENGTH] for at in range(PASSAGES)]
            )
            for text in map(language_models.text_tokens, TEXTS.values())
        ]


def rates(modules: list[Path]) -> list[list[float]]:
    """Each module's tokens a second, in a prompt and after it, in its best turn."""
    text = language_models.text_tokens()
    prompt, steps = [text[:PROMPT]], [[token] for token in text[PROMPT : PROMPT + STEPS]]
    best = [[0.0, 0.0] for _ in modules]
    with ExitStack() as stack:
        engines = [stack.enter_context(Client("wherry")) for _ in modules]
        for engine, module in zip(engines, modules, strict=True):
            engine.ask("load", module, 1, PROMPT + STEPS)
        for _ in range(TURNS):
            for engine, own in zip(engines, best, strict=True):
                own[0] = max(own[0], PROMPT / engine.ask("seconds", 0, prompt)[0])
                own[1] = max(own[1], 1 / statistics.median(engine.ask("seconds", PROMPT, steps)))
    return best


def perplexity_table(weights: list[str], scorer: Path) -> str:
    folder = language_models.smollm_folder()
    wherry("compile", folder, "--method", "score", "-o", scorer)
    found = {"bfloat16": perplexities("wherry", scorer)}
    for own in weights:
        wherry("compile", folder, "--weights", own, "--method", "score", "-o", scorer)
        found[f"`--weights {own}`"] = perplexities("wherry", scorer)
        found[f"llama.cpp, {PEERS[own]}"] = perplexities(
            "plain", language_models.smollm(PEERS[own])
        )
    rows = [[name, *(f"{x:.2f}" for x in figures)] for name, figures in found.items()]
    return table([["weights", *TEXTS], *rows])


def speed_table(weights: list[str], scratch: Path) -> str:
    rows, modules = [], []
    for own in weights:
        file = language_models.smollm(PEERS[own])
        modules += [scratch / f"{own}.so", scratch / f"{PEERS[own]}.so"]
        wherry("compile", language_models.smollm_folder(), "--weights", own, "-o", modules[-2])
        wherry("compile", file, "-o", modules[-1])
        rows.append([f"`--weights {own}`", f"{modules[-2].stat().st_size / 2**20:.1f}"])
        rows.append([f"{PEERS[own]} file", f"{file.stat().st_size / 2**20:.1f}"])
    for row, figures in zip(rows, rates(modules), strict=True):
        row.extend(f"{x:,.0f}" for x in figures)
    return table([["weights", "MiB", "prompt", "next token"], *rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    tables = ["perplexity", "speed"]
    parser.add_argument("--weights", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables)
    parser.add_argument(
        "--write", type=Path, metavar="PAGE", help="rewrite the tables in this page"
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if "perplexity" in args.tables:
            text = perplexity_table(args.weights, Path(scratch, "score.so"))
            publish(args.write, "rounded perplexity", text)
        if "speed" in args.tables:
            publish(args.write, "rounded speed", speed_table(args.weights, Path(scratch)))


if __name__ == "__main__":
    main()
