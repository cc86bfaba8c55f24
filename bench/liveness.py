"""What a model's tensors would need without fusion: the yardstick for the arena."""

import tempfile
from pathlib import Path

import onnx
from onnx import helper

from engines import Arrays, onnxruntime


def unfused_peak_bytes(path: Path, inputs: Arrays) -> int:
    """The most bytes alive at once when each node runs alone, in the file's order.

    Like the arena, it leaves out constants and the model's own inputs and outputs.
    """
    model = onnx.load(path)
    graph = model.graph
    varying = set(inputs)
    last_use: dict[str, int] = {}
    for at, node in enumerate(graph.node):
        last_use.update(dict.fromkeys([*node.input, *node.output], at))
        if node.op_type != "Shape" and varying.intersection(node.input):
            varying.update(filter(None, node.output))

    # Shape inference gives up on computed shapes, so the sizes come from running the model.
    sizes = dict.fromkeys((value.name for value in graph.output), 0)
    between = sorted(varying - inputs.keys() - sizes.keys())
    graph.output.extend(map(helper.make_empty_tensor_value_info, between))
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        onnx.save(model, file.name)
        values = onnxruntime()(Path(file.name), inputs, 1)()[len(sizes) :]
    sizes |= {name: value.nbytes for name, value in zip(between, values, strict=True)}

    peak, alive = 0, set[str]()
    for at, node in enumerate(graph.node):
        alive |= varying.intersection(node.output)
        peak = max(peak, sum(sizes[name] for name in alive))
        alive = {name for name in alive if last_use[name] > at}
    return peak
