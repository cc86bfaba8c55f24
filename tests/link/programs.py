"""Hand-written programs for the back end: every arithmetic operation, over arrays of hard cases."""

import json
import subprocess
from fractions import Fraction

import numpy as np

from harness import BUILD

TYPES = {
    "f16": np.float16,
    "f32": np.float32,
    "f64": np.float64,
    "i8": np.int8,
    "i32": np.int32,
    "i64": np.int64,
}
COUNT = 1024
LANES = 4


def unsigned(array):
    return array.view(f"u{array.itemsize}")


def truncating_divide(a, b):
    return (a - np.fmod(a, b)) // b


def fused_multiply_add(a, b, c):
    """Exact, then rounded once. NumPy has no such function."""

    def one(x, y, z):
        if not np.isfinite([x, y]).all() or x == 0 or y == 0:
            return x * y + z
        if not np.isfinite(z):
            return z
        exact = Fraction(float(x)) * Fraction(float(y)) + Fraction(float(z))
        info, size = np.finfo(a.dtype), abs(exact)
        power = size.numerator.bit_length() - size.denominator.bit_length()
        power -= size < Fraction(2) ** power
        step = Fraction(2) ** (max(power, info.minexp) - info.nmant)
        size = round(size / step) * step
        return (np.inf if size > Fraction(float(info.max)) else float(size)) * (-1) ** (exact < 0)

    return np.array([one(*three) for three in zip(a, b, c, strict=True)], a.dtype)


def maximum(a, b):
    """As np.maximum, which leaves open which of -0 and +0 it returns."""
    return np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))


def float_operations(t):
    a, b, c, whole = (f"{t}_{name}" for name in ("a", "b", "c", "whole"))
    rows = [
        ("arith.addf", [a, b], t, np.add),
        ("arith.subf", [a, b], t, np.subtract),
        ("arith.mulf", [a, b], t, np.multiply),
        ("arith.divf", [a, b], t, np.divide),
        ("arith.remf", [a, b], t, np.fmod),
        ("arith.maximumf", [a, b], t, maximum),
        ("arith.minimumf", [a, b], t, lambda x, y: -maximum(-x, -y)),
        ("arith.maxnumf", [a, whole], t, np.fmax),
        ("math.copysign", [a, b], t, np.copysign),
        ("math.sqrt", [a], t, np.sqrt),
        ("math.floor", [a], t, np.floor),
        ("math.ceil", [a], t, np.ceil),
        ("math.roundeven", [a], t, np.rint),
        ("math.fma", [a, b, c], t, fused_multiply_add),
        ("arith.truncf", [a], "f16", lambda x: x.astype(np.float16)),
        ("arith.extf", ["f16_a"], t, lambda x: x.astype(TYPES[t])),
    ]
    comparisons = {"olt": np.less, "ole": np.less_equal, "oeq": np.equal, "ogt": np.greater}
    comparisons |= {"oge": np.greater_equal, "uno": lambda x, y: np.isnan(x) | np.isnan(y)}
    rows += [(f"arith.cmpf {name},", [a, b], "i8", due) for name, due in comparisons.items()]
    for i in ("i32", "i64"):
        rows += [
            ("arith.fptosi", [whole], i, lambda x, i=i: x.astype(TYPES[i])),
            ("arith.fptoui", [f"{t}_size"], i, lambda x, i=i: x.astype(np.int64).astype(TYPES[i])),
            ("arith.sitofp", [f"{i}_a"], t, lambda x: x.astype(TYPES[t])),
            ("arith.uitofp", [f"{i}_a"], t, lambda x: unsigned(x).astype(TYPES[t])),
        ]
    return rows


def integer_operations(t):
    a, b, count = f"{t}_a", f"{t}_b", f"{t}_count"
    return [
        ("arith.muli", [a, b], t, np.multiply),
        ("arith.divsi", [a, b], t, truncating_divide),
        ("arith.remsi", [a, b], t, np.fmod),
        ("arith.divui", [a, b], t, lambda x, y: unsigned(x) // unsigned(y)),
        ("arith.remui", [a, b], t, lambda x, y: unsigned(x) % unsigned(y)),
        ("arith.shli", [a, count], t, np.left_shift),
        ("arith.shrsi", [a, count], t, np.right_shift),
        ("arith.shrui", [a, count], t, lambda x, y: unsigned(x) >> unsigned(y)),
    ]


OPERATIONS = [
    *float_operations("f32"),
    *float_operations("f64"),
    ("arith.extf", ["f32_a"], "f64", lambda x: x.astype(np.float64)),
    ("arith.truncf", ["f64_a"], "f32", lambda x: x.astype(np.float32)),
    *integer_operations("i32"),
    *integer_operations("i64"),
]


def make_inputs(subnormals=True):
    """Every pair of edge values, then seeded ones. Keys start with their type."""
    random = np.random.default_rng(3)
    inputs = {"f16_a": random.integers(0, 1 << 16, COUNT, np.uint16).view(np.float16)}
    for t in ("f32", "f64"):
        info = np.finfo(TYPES[t])
        edges = [0, 0.5, 1, 1.5, 2.5, 2.0**info.nmant - 0.5, 65520, np.inf, np.nan]
        edges += [info.max, info.tiny, info.smallest_subnormal] if subnormals else []
        edges = np.array([*edges, *np.negative(edges)], TYPES[t])
        values = random.standard_normal((3, COUNT)) * 2.0 ** random.integers(-20, 26, (3, COUNT))
        a, b, c = values.astype(TYPES[t])
        a[: edges.size**2], b[: edges.size**2] = (x.ravel() for x in np.meshgrid(edges, edges))
        with np.errstate(all="ignore"):
            c[::2] = -(a * b)[::2]
        whole = values[0].astype(TYPES[t])
        inputs |= {f"{t}_a": a, f"{t}_b": b, f"{t}_c": c}
        inputs |= {f"{t}_whole": whole, f"{t}_size": np.abs(whole)}
    for t in ("i32", "i64"):
        info = np.iinfo(TYPES[t])
        shifts = random.integers(0, info.bits, (3, COUNT), TYPES[t])
        a, b = random.integers(info.min, info.max, (2, COUNT), TYPES[t]) >> shifts[:2]
        a[:2], b[b == 0] = [info.min, info.max], info.min
        b[0] = 1
        inputs |= {f"{t}_a": a, f"{t}_b": b, f"{t}_count": shifts[2]}
    return inputs


def output_name(operation):
    return f"{operation[0]} {' '.join(operation[1])} to {operation[2]}"


def expected_outputs(inputs):
    with np.errstate(all="ignore"):
        return {
            output_name(row): row[3](*(inputs[name] for name in row[1])).astype(TYPES[row[2]])
            for row in OPERATIONS
        }


def assert_same_bits(actual, expected):
    """Any NaN equals any other; nothing else is forgiven, not even the sign of zero."""
    assert sorted(actual) == sorted(expected)
    for name, due in expected.items():
        got = actual[name]
        wrong = np.flatnonzero((unsigned(got) != unsigned(due)) & ((got == got) | (due == due)))
        assert wrong.size == 0, f"{name} at {wrong[:5]}: {got[wrong[:5]]}, not {due[wrong[:5]]}"


def kernel(number, operation, lanes):
    name, operands, result, _ = operation
    source = operands[0].split("_")[0]

    def shaped(t):
        return f"vector<{lanes}x{t}>" if lanes > 1 else t

    def access(t):
        return f"{{alignment = {np.dtype(TYPES[t]).itemsize}}}"

    def element(pointer, t):
        return f"llvm.getelementptr {pointer}[%i] : (!llvm.ptr, i32) -> !llvm.ptr, {t}"

    body = []
    for k in range(len(operands)):
        body.append(f"%p{k} = {element(f'%in{k}', source)}")
        body.append(f"%x{k} = llvm.load %p{k} {access(source)} : !llvm.ptr -> {shaped(source)}")
    applied = f"{name} {', '.join(f'%x{k}' for k in range(len(operands)))} : {shaped(source)}"
    if "cmpf" in name:
        body += [f"%t = {applied}", f"%y = arith.extui %t : {shaped('i1')} to {shaped('i8')}"]
    else:
        body.append(f"%y = {applied}" + (f" to {shaped(result)}" if result != source else ""))
    body.append(f"%q = {element('%out', result)}")
    body.append(f"llvm.store %y, %q {access(result)} : {shaped(result)}, !llvm.ptr")
    parameters = "".join(f"%in{k}: !llvm.ptr, " for k in range(len(operands)))
    return "\n".join(
        [
            f"func.func private @kernel{number}({parameters}%out: !llvm.ptr) {{",
            "%first = arith.constant 0 : i32",
            f"%end = arith.constant {COUNT} : i32",
            f"%step = arith.constant {lanes} : i32",
            "scf.for %i = %first to %end step %step : i32 {",
            *body,
            "}\nreturn\n}",
        ]
    )


def load_pointer(name, array, at):
    return (
        f"%{name}.at = llvm.getelementptr %{array}[{at}] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr\n"
        f"%{name} = llvm.load %{name}.at : !llvm.ptr -> !llvm.ptr"
    )


def entry(name, lines):
    return "\n".join(
        [
            f"func.func @{name}(%call: !llvm.ptr) -> i32 {{",
            *lines,
            "%ok = arith.constant 0 : i32\nreturn %ok : i32\n}",
        ]
    )


def arithmetic_program(inputs, lanes):
    """The numbers given to load_pointer count words in wherry_call."""
    run = [load_pointer("inputs", "call", 4), load_pointer("outputs", "call", 5)]
    run += [load_pointer(name, "inputs", at) for at, name in enumerate(inputs)]
    plan = [load_pointer("dims", "call", 2), f"%count = arith.constant {COUNT} : i64"]
    for at, (_, operands, _, _) in enumerate(OPERATIONS):
        pointers = [f"%{name}" for name in [*operands, f"out{at}"]]
        types = ", ".join(["!llvm.ptr"] * len(pointers))
        run.append(load_pointer(f"out{at}", "outputs", at))
        run.append(f"func.call @kernel{at}({', '.join(pointers)}) : ({types}) -> ()")
        plan.append(f"%d{at} = llvm.getelementptr %dims[{at}] : (!llvm.ptr) -> !llvm.ptr, i64")
        plan.append(f"llvm.store %count, %d{at} : i64, !llvm.ptr")
    kernels = [kernel(at, operation, lanes) for at, operation in enumerate(OPERATIONS)]
    return "\n".join([*kernels, entry("wherry_plan", plan), entry("wherry_run", run)])


def link_arithmetic(output, target, lanes=1):
    """Writes the program that computes OPERATIONS, and returns its description."""

    def tensor(name, t):
        return {"name": name, "dtype": np.dtype(TYPES[t]).name, "shape": [COUNT]}

    inputs = list(make_inputs())
    info = {
        "inputs": [tensor(name, name.split("_")[0]) for name in inputs],
        "outputs": [tensor(output_name(row), row[2]) for row in OPERATIONS],
        "target": target,
        "kernels": [],
    }
    sizes = ["macs", "arena_bytes", "scratch_bytes", "weight_bytes", "code_bytes", "stack_bytes"]
    files = {
        "code.mlir": arithmetic_program(inputs, lanes),
        "info.json": json.dumps(info | dict.fromkeys(sizes, 0)),
        "weights": "\0" * 64,
    }
    for name, text in files.items():
        (output.parent / name).write_text(text)
    command = [BUILD / "tests/link/link_program", *(output.parent / name for name in files)]
    result = subprocess.run([*command, target, output], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)
