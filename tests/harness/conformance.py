"""ONNX's own node tests, from the `onnx` package, run through compiled code.

`make conformance` runs them all and rewrites docs/operators.md. To run some:

    PYTHONPATH=tests .venv/bin/python -m harness.conformance 'test_lstm*' 'test_resize*'
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from harness.command import Wherry

PLAIN_TYPES = {
    TensorProto.DataType.Value(name)
    for name in re.findall(
        r"\w+", "BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT16 FLOAT DOUBLE"
    )
}
RANDOM = re.compile("Bernoulli|Multinomial|Random.*")
BY_SHAPE = "random, judged by type and shape"
#: The tests of these kinds must pass.
SUPPORTED = None, "bfloat16", BY_SHAPE
# The eligible tests that must be refused. Every other one must pass.
REFUSED_TESTS = {
    # They drop at random, and an input says whether to.
    "test_training_dropout",
    "test_training_dropout_default",
    "test_training_dropout_default_mask",
    "test_training_dropout_mask",
    # They use opset 1.
    "test_not_2d",
    "test_not_3d",
    "test_not_4d",
}
SECONDS = 120
PASSED, REFUSED, WRONG, CRASHED = "passed", "refused", "wrong", "crashed"


@cache
def node_tests():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return collect_testcases(None)


def operator_of(case):
    """What a test is about. One that is named `X_expanded` holds the function body of test X's."""
    plain = plain_tests()[case.name.split("_expanded")[0]]
    return plain.model.graph.node[-1].op_type


@cache
def plain_tests():
    return {case.name: case for case in node_tests() if "_expanded" not in case.name}


def why_ineligible(case):
    """None for a test of ONNX's two main domains that is deterministic and has plain tensors."""
    graph = case.model.graph
    plain = plain_tests()[case.name.split("_expanded")[0]]
    if any(node.domain not in ("", "ai.onnx", "ai.onnx.ml") for node in plain.model.graph.node):
        return "another domain"
    if RANDOM.fullmatch(operator_of(case)):
        return BY_SHAPE
    if operator_of(case) == "ImageDecoder":
        return "ImageDecoder"
    types = [value.type for value in (*graph.input, *graph.output)]
    if not all(kind.HasField("tensor_type") for kind in types):
        return "sequences or optionals as inputs or outputs"
    others = {kind.tensor_type.elem_type for kind in types} - PLAIN_TYPES
    if others == {TensorProto.BFLOAT16}:
        return "bfloat16"
    if others:
        return "strings" if TensorProto.STRING in others else "types of 2 to 8 bits, or complex"
    return None


@dataclass
class Outcome:
    case: object
    verdict: str
    detail: str = ""

    def __str__(self):
        return f"{self.case.name}: {self.verdict}: {self.detail}"


def array_of(value):
    """NumPy's files have no bfloat16, so Wherry's hold float32 in its place."""
    array = numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)
    is_bfloat16 = array.dtype == helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)
    return array.astype(np.float32) if is_bfloat16 else array


def difference(case, got, due, declared):
    """Floats get the test's own tolerance, plus a millionth of the largest finite magnitude."""
    if (got.dtype, got.shape) != (due.dtype, due.shape):
        return f"{got.dtype} {got.shape} is not {due.dtype} {due.shape}"
    if why_ineligible(case) == BY_SHAPE:
        return None
    if due.dtype.kind == "f":
        got, due = got.astype(np.float64), due.astype(np.float64)
        atol = case.atol + 1e-6 * np.abs(due[np.isfinite(due)]).max(initial=0)
        # As in ONNX's own runner, bfloat16 gets two steps of its precision.
        rtol = max(case.rtol, 2**-6) if declared == TensorProto.BFLOAT16 else case.rtol
        right = np.isclose(got, due, rtol=rtol, atol=atol, equal_nan=True)
    else:
        right = got == due
    if right.all():
        return None
    return f"{(~right).sum()} of {right.size}: {got[~right][:4]} is not {due[~right][:4]}"


def run_case(wherry, case):
    graph = case.model.graph
    inputs, outputs = case.data_sets[0]
    plain = PLAIN_TYPES | {TensorProto.BFLOAT16}
    given = {
        info.name: array_of(value)
        for info, value in zip(graph.input, inputs, strict=True)
        if info.type.tensor_type.elem_type in plain
    }
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(case.model, Path(folder, "model.onnx"))
        np.savez(Path(folder, "inputs.npz"), **given)
        command = "run", "model.onnx", "-o", "outputs.npz", *(["-i", "inputs.npz"] if given else [])
        try:
            result = wherry(*command, status=None, cwd=folder, timeout=SECONDS)
        except subprocess.TimeoutExpired:
            return Outcome(case, CRASHED, f"it took over {SECONDS} s")
        if result.returncode != 0:
            # A refusal is one error that names a cause, and does not blame the compiler.
            clear = result.returncode == 1 and result.stderr.startswith("error: ")
            clear = clear and not re.search("fault in Wherry|crashed|signal", result.stderr)
            return Outcome(case, REFUSED if clear else CRASHED, " ".join(result.stderr.split()))
        made = dict(np.load(Path(folder, "outputs.npz")))
    for info, due in zip(graph.output, outputs, strict=True):
        declared = info.type.tensor_type.elem_type
        if problem := difference(case, made[info.name], array_of(due), declared):
            return Outcome(case, WRONG, f"{info.name}: {problem}")
    return Outcome(case, PASSED)


def run_cases(wherry, cases):
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(lambda case: run_case(wherry, case), cases))


def verdicts_for(case):
    """Those that it may get. A test of a kind that Wherry leaves out need not pass."""
    if case.name in REFUSED_TESTS:
        return {REFUSED}
    return {PASSED} if why_ineligible(case) in SUPPORTED else {PASSED, REFUSED}


def faults_of(outcomes):
    return [str(o) for o in outcomes if o.verdict not in verdicts_for(o.case)]


def main():
    from harness.operator_page import page_of

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    group = parser.add_mutually_exclusive_group()
    group.add_argument("patterns", nargs="*", default=["*"], help="the names of the tests to run")
    group.add_argument("--write", type=Path, metavar="PAGE", help="write the page of operators")
    options = parser.parse_args()
    cases = [case for case in node_tests() if any(fnmatch(case.name, p) for p in options.patterns)]
    with tempfile.TemporaryDirectory() as folder:
        outcomes = run_cases(Wherry(folder), cases)
    faults = faults_of(outcomes)
    print(*faults, f"{sum(o.verdict == PASSED for o in outcomes)} of {len(cases)} pass", sep="\n")
    if options.write:
        options.write.write_text(page_of(outcomes))
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
