"""Operator cases, and their batching into a few models so that a slow device can run them all."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from harness.models import assert_outputs_match, onnxruntime_outputs


@dataclass
class Weight:
    """Marks an operand as a constant of the model. Any other is an input."""

    value: np.ndarray


@dataclass
class Case:
    """Nodes in ONNX's text syntax, separated by semicolons. Names that start with y are outputs."""

    name: str
    nodes: str
    operands: dict = field(default_factory=dict)
    opset: int = 19
    # ONNX Runtime gives the expected values, unless it lacks the case or departs from the
    # specification there. Then onnx.reference does.
    by_specification: bool = False

    def inputs(self):
        return {
            f"{self.name}/{k}": v for k, v in self.operands.items() if not isinstance(v, Weight)
        }

    def graph_nodes(self):
        nodes = [onnx.parser.parse_node(text) for text in self.nodes.split(";")]
        for node in nodes:
            for names in node.input, node.output:
                names[:] = [f"{self.name}/{name}" if name else "" for name in names]
            node.name = node.output[0]
        return nodes

    def expected(self):
        model = model_of([self])
        if not self.by_specification:
            return onnxruntime_outputs(model.SerializeToString(), self.inputs())
        evaluator = ReferenceEvaluator(model)
        with np.errstate(all="ignore"):
            results = evaluator.run(None, self.inputs())
        return dict(zip(evaluator.output_names, map(np.asarray, results), strict=True))


def model_of(cases):
    """One model that holds all of `cases`, which have one opset, side by side."""
    graph = helper.make_graph([], "cases", [], [])
    for case in cases:
        for node in case.graph_nodes():
            graph.node.append(node)
            outputs = [name for name in node.output if name.startswith(f"{case.name}/y")]
            graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        for name, value in case.inputs().items():
            dtype = helper.np_dtype_to_tensor_dtype(value.dtype)
            graph.input.append(helper.make_tensor_value_info(name, dtype, value.shape))
        for name, operand in case.operands.items():
            if isinstance(operand, Weight):
                graph.initializer.append(
                    numpy_helper.from_array(operand.value, f"{case.name}/{name}")
                )
    opsets = [helper.make_opsetid("", cases[0].opset)]
    opsets += [helper.make_opsetid(name, 1) for name in {node.domain for node in graph.node} - {""}]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9)


@dataclass
class Batch:
    model: Path
    inputs: dict
    expected: dict

    @staticmethod
    def of(cases, path):
        onnx.save(model_of(cases), path)
        inputs = {name: value for case in cases for name, value in case.inputs().items()}
        return Batch(path, inputs, {k: v for case in cases for k, v in case.expected().items()})

    def check(self, wherry, *args, **options):
        """Runs the model with `args`, such as -t and --on, and reports every case that is wrong."""
        self.compare(wherry.run(self.model, self.inputs, *args, **options))

    def compare(self, actual):
        assert sorted(actual) == sorted(self.expected)
        wrong = {}
        for name, due in self.expected.items():
            try:
                assert_outputs_match({name: actual[name]}, {name: due}, tolerance_for(due.dtype))
            except AssertionError as difference:
                wrong[name] = str(difference)
        assert not wrong, f"{sorted(wrong)}\n" + "\n".join(wrong.values())


def tolerance_for(dtype):
    """Relative to an output's largest magnitude. Float16 gets two steps of its own precision."""
    return {np.float16: 2e-3, np.float64: 1e-12}.get(dtype.type, 2e-5)


def batches_of(cases, folder, size=64):
    batches = []
    for opset in sorted({case.opset for case in cases}):
        same = [case for case in cases if case.opset == opset]
        for first in range(0, len(same), size):
            batches.append(
                Batch.of(same[first : first + size], folder / f"opset{opset}_{first}.onnx")
            )
    return batches
