"""Sequences whose length is known only at run time, against ONNX Runtime."""

import numpy as np
import pytest

from harness.models import normal

NUMBERS = {"zero": np.array(0), "one": np.array(1), "two": np.array(2), "last": np.array(-1)}
AXES = {"first": np.array([0]), "second": np.array([1])}


def loop(body, start="s = SequenceEmpty()"):
    """`t` is the sequence after `n` rounds, each of which makes `after` of `before`."""
    return f"""{start}
        t = Loop(n, "", s) <body = b (int64 i, bool go, seq(float[]) before)
                                  => (bool more, seq(float[]) after) {{
            more = Identity(go)
            row = Gather(x, i)
            {body} }}>"""


def module(compiled, nodes, *outputs):
    results = ", ".join(f"{'int64' if name == 'count' else 'float'}[] {name}" for name in outputs)
    graph = f"g (float[rows, 2, 3] x, int64 n) => ({results}) {{ {nodes} }}"
    return compiled(graph, **NUMBERS, **AXES)


def test_appended_tensors_become_a_stack(compiled):
    body = "m = SequenceInsert(before, row)\n r = Neg(row)\n after = SequenceInsert(m, r)"
    nodes = f"""{loop(body, "h = Gather(x, last)  s = SequenceConstruct(h)")}
        y = ConcatFromSequence<axis=-1, new_axis=1>(t)
        z = ConcatFromSequence<axis=1>(t)
        count = SequenceLength(t)"""
    model = module(compiled, nodes, "y", "z", "count")
    for n in 0, 3:
        model.agrees(x=normal(4, 2, 3), n=np.array(n))


@pytest.mark.slow
def test_tensors_that_differ_and_a_body_that_reads_them(compiled):
    body = """end = Unsqueeze(i, first)
            part = Slice(row, first, end, second)
            previous = SequenceAt(before, last)
            total = ReduceSum<keepdims=0>(previous)
            item = Add(part, total)
            after = SequenceInsert(before, item)"""
    nodes = f"""{loop(body, "h = Gather(x, last)  s = SequenceConstruct(h)")}
        y = ConcatFromSequence<axis=1>(t)
        z = SequenceAt(t, last)"""
    model = module(compiled, nodes, "y", "z")
    for n in 0, 4:
        model.agrees(x=normal(4, 2, 3), n=np.array(n))


@pytest.mark.slow
def test_a_branch_appends(compiled):
    body = """total = ReduceSum<keepdims=0>(row)
            none = Sub(total, total)
            good = Greater(total, none)
            after = If(good) <
                then_branch = yes () => (seq(float[]) a) { a = SequenceInsert(before, row) },
                else_branch = no () => (seq(float[]) c) { c = Identity(before) }>"""
    model = module(compiled, f"{loop(body)} y = ConcatFromSequence<axis=0, new_axis=1>(t)", "y")
    x = abs(normal(4, 2, 3)) * np.float32([-1, 1, -1, 1])[:, None, None]
    model.agrees(x=x, n=np.array(4))
    assert "its sequence is empty" in model.error(x=x, n=np.array(1))


@pytest.mark.slow
def test_parts_are_inserted_erased_and_mapped_anywhere(compiled):
    nodes = """turned = Transpose<perm=[1, 0, 2]>(x)
        s = SplitToSequence<axis=1>(turned, two)
        item = SequenceAt(s, last)
        t = SequenceInsert(s, item, n)
        u = SequenceErase(t, last)
        v = SequenceMap(u) <body = b (float[] a) => (float[] c) { c = Neg(a) }>
        y = ConcatFromSequence<axis=1>(v)
        rows = SplitToSequence<keepdims=0>(x)
        z = SequenceAt(rows, n)"""
    model = module(compiled, nodes, "y", "z")
    for n in 1, -3:
        model.agrees(x=normal(5, 2, 3), n=np.array(n))
    assert "no such position" in model.error(x=normal(5, 2, 3), n=np.array(4))
