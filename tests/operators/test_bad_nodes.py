"""Nodes whose attributes or operands make no sense get an error, and never a crash."""

import random
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest
from onnx import AttributeProto, TensorProto, helper

from harness.conformance import node_tests, why_ineligible
from harness.models import write_model


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        (
            "y = LSTM<hidden_size=5>(x, x, x)",
            "input 1 has the shape [2, 3, 4], but needs [1, 20, 4]",
        ),
        ('y = RNN<activations=["Wave"]>(x, w, r)', "the activation 'Wave' is not supported"),
        ('y = Einsum<equation="ab->a">(x)', "the term 'ab' does not fit the shape [2, 3, 4]"),
        ('y = Einsum<equation="a.c->a">(x)', "malformed"),
        ('y = Einsum<equation="abc->ad">(x)', "label 'd'"),
        (
            f"y = Scan<num_scan_inputs={-(2**63)}, body=b (a) => (c) {{ c = Abs(a) }}>(x)",
            "scan inputs",
        ),
        ("y = Det(x)", "not square"),
        ("y = DFT(x)", "must have 1 or 2"),
        ("y = Attention<q_num_heads=3, kv_num_heads=1>(x, x, x)", "4 features do not split into 3"),
        ("y = RandomNormalLike<dtype=6>(x)", "it draws floats"),
        ("y = SplitToSequence(x)", "only tensors can pass"),
        ("s = SplitToSequence(x)\n y = Relu(s)", "input 0 is a sequence"),
    ],
)
def test_the_error_names_the_cause(wherry, tmp_path, nodes, cause):
    graph = f"g (float[2, 3, 4] x, float[1, 2, 4] w, float[1, 2, 2] r) => (float y) {{ {nodes} }}"
    assert cause in wherry.error("inspect", write_model(tmp_path / "model.onnx", graph, 23))


def damage(model, dice):
    """Changes one attribute, or one input's rank, size, type or presence."""
    node = model.graph.node[0]
    schema = onnx.defs.get_schema(node.op_type, domain=node.domain)
    numbers = [-(2**63), -7, -1, 0, 1, 2, 3, 5, 2**31, 2**63 - 1]
    kinds = {name: int(attribute.type) for name, attribute in schema.attributes.items()}
    names = sorted(n for n in kinds if kinds[n] in (AttributeProto.INT, AttributeProto.INTS))
    if names and dice.random() < 0.4:
        name = dice.choice(names)
        kept = [attribute for attribute in node.attribute if attribute.name != name]
        value = dice.choices(numbers, k=dice.randint(1, 4))
        del node.attribute[:]
        one = kinds[name] == AttributeProto.INT
        node.attribute.extend([*kept, helper.make_attribute(name, value[0] if one else value)])
        return
    tensor = dice.choice(model.graph.input).type.tensor_type
    dims = tensor.shape.dim
    change = dice.choice(["more", "fewer", "size", "size", "free", "type", "missing"])
    if change == "type":
        tensor.elem_type = dice.choice([TensorProto.BOOL, TensorProto.INT64, TensorProto.FLOAT])
    elif change == "missing":
        node.input[dice.randrange(len(node.input))] = ""
    elif change == "more" or not dims:
        dims.add(dim_value=dice.choice([0, 1, 2]))
    elif change == "fewer":
        del dims[dice.randrange(len(dims)) :]
    elif change == "free":
        dice.choice(dims).dim_param = "n"
    else:
        dice.choice(dims).dim_value = dice.choice([0, 1, 7])


@pytest.mark.parametrize("rounds", [1, pytest.param(6, marks=pytest.mark.slow)])
def test_damaged_node_tests_are_imported_or_refused(wherry, tmp_path, rounds):
    by_operator = {}
    for case in node_tests():
        graph = case.model.graph
        if len(graph.node) == 1 and graph.input and not why_ineligible(case):
            by_operator.setdefault(graph.node[0].op_type, []).append(case)

    def attempt(name):
        dice, model = random.Random(name), onnx.ModelProto()
        model.CopyFrom(dice.choice(by_operator[name.split("-")[0]]).model)
        damage(model, dice)
        onnx.save(model, tmp_path / f"{name}.onnx")
        return wherry("inspect", tmp_path / f"{name}.onnx", status=None, timeout=60)

    with ThreadPoolExecutor(2) as pool:
        results = list(
            pool.map(attempt, [f"{op}-{n}" for op in by_operator for n in range(rounds)])
        )
    assert {result.returncode for result in results} == {0, 1}
    assert [result.stderr for result in results if "fault in Wherry" in result.stderr] == []
