"""docs/operators.md, from the importer's own table and a run of ONNX's node tests."""

import platform
import re
import subprocess
from collections import Counter, defaultdict
from dataclasses import dataclass

import onnx

from harness import BUILD
from harness.conformance import CRASHED, PASSED, REFUSED, WRONG, why_ineligible

TEXT = """\
# ONNX operators

Wherry imports {imported} operators of ONNX's default domain, from opset 7 to {opset}, the
models of `ai.onnx.ml`, and what ONNX Runtime's optimisers and quantisers write. Tensors hold
bools, integers of 8 to 64 bits, float16, bfloat16, float32 or float64, as far as an operator
allows. A model's own functions are inlined. An attribute that Wherry does not know is an error,
and one run reports every node that it cannot import.

An operand that decides a size (a shape, a bound, a scale, `k`) may be computed at run time. One
that decides a rank or names an axis must be a constant or be frozen with `--freeze`, which
`run` does by itself. Sequences and optionals cannot be a model's inputs or outputs. A sequence
whose length depends on the inputs holds tensors of one rank, and a loop copies it in each round
unless it only appends tensors of one shape.

`make conformance` writes this page.

## Random operators

They draw from Philox4x32-10, so a seed gives the same numbers on every target, though not ONNX
Runtime's. The model gains a [state](apps.md#state), the int64 `state_in/random_seed`, which each
run advances.

| from | the first seed | to set it |
| --- | --- | --- |
| commands | fresh for `run`, and otherwise fixed | `--seed 7` |
| Python | fresh for each instance | `wherry.set_seed(7)`, `instance.seed(7)` |
| C | fixed | `wherry_instance_restore_state`; on bare metal, `NAME_seed(state, 7)` |

If every random node has a `seed` attribute, the first seed is always fixed.

## Conformance

The node tests of the `onnx` package, version {version}, each compiled and run by `wherry run`
on {machine} Linux. A float must be within the test's own tolerance plus a millionth of the
output's largest magnitude, and anything else must be exact. As in ONNX's own runner, bfloat16
gets a relative tolerance of 2⁻⁶. A test is eligible unless it falls under one of the other
rows. **{share:.1%} of the eligible tests pass.**

{summary}

The eligible tests that do not pass:

{failures}

## Left out

{excluded}

## The default domain

{operators}

## `ai.onnx.ml`

These are tested against ONNX Runtime, and follow it where the specification is silent. A tree's
thresholds compare exactly, on any target.

{classical}

## `com.microsoft`

These are tested against ONNX Runtime or, where it has no kernel for a CPU, against NumPy.

{microsoft}
"""


@dataclass
class Operator:
    domain: str
    name: str
    imported: bool
    note: str


def importer_table():
    command = [BUILD / "bin/wherry-opt", "--list-operators"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    rows = (line.split("\t") for line in lines)
    return [Operator(domain, name, flag == "true", note) for domain, name, flag, note in rows]


def table(heading, rows):
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def by_note(heading, operators):
    """A row for each note, with the operators that share it."""
    names = defaultdict(list)
    for op in operators:
        names[op.note].append(f"`{op.name}`")
    return table(["operators", heading], [[", ".join(v), k] for k, v in sorted(names.items())])


def reason_of(outcome):
    """What the command said, less the names of the file and the node, and the hint."""
    reason = re.sub(
        r"^error: .*?'[^']*'( cannot run on these inputs)?: (node '[^']*': )?", "", outcome.detail
    )
    return f"{outcome.verdict}: " + (
        reason.split(" hint: ")[0] if outcome.verdict == REFUSED else ""
    )


def page_of(outcomes):
    verdicts, failures = defaultdict(Counter), defaultdict(list)
    for outcome in outcomes:
        kind = why_ineligible(outcome.case) or "eligible"
        verdicts[kind][outcome.verdict] += 1
        if kind == "eligible" and outcome.verdict != PASSED:
            failures[reason_of(outcome)].append(f"`{outcome.case.name}`")

    columns = PASSED, REFUSED, WRONG, CRASHED
    kinds = sorted(verdicts, key=lambda kind: (kind != "eligible", kind))
    operators = importer_table()
    default = [op for op in operators if op.imported and not op.domain]

    def limits_of(domain):
        return by_note("limits", [op for op in operators if op.imported and op.domain == domain])

    return TEXT.format(
        imported=sum(onnx.defs.has(op.name) for op in default),
        opset=onnx.defs.onnx_opset_version(),
        version=onnx.__version__,
        machine=platform.machine(),
        share=verdicts["eligible"][PASSED] / verdicts["eligible"].total(),
        summary=table(
            ["tests", *columns], [[kind, *(verdicts[kind][c] for c in columns)] for kind in kinds]
        ),
        failures=table(["tests", "outcome"], [[", ".join(v), k] for k, v in failures.items()]),
        excluded=by_note("reason", [op for op in operators if not op.imported]),
        operators=limits_of(""),
        classical=limits_of("ai.onnx.ml"),
        microsoft=limits_of("com.microsoft"),
    )
