"""What a model's tensors would need without fusion: the yardstick for the arena."""

import math
from pathlib import Path

import onnx
from onnx import helper, shape_inference


def unfused_peak_bytes(path: Path) -> int:
    """The most bytes alive at once when each node runs alone, in the file's order.

    Like the arena, it leaves out constants and the model's own inputs and outputs.
    """
    model = onnx.load(path)
    graph = model.graph
    constants = {tensor.name for tensor in graph.initializer}
    varying = {value.name for value in graph.input} - constants
    last_use: dict[str, int] = {}
    for at, node in enumerate(graph.node):
        last_use.update(dict.fromkeys([*node.input, *node.output], at))
        if node.op_type != "Shape" and varying.intersection(node.input):
            varying.update(node.output)

    sizes = dict.fromkeys((value.name for value in graph.output), 0)
    for value in shape_inference.infer_shapes(model, data_prop=True).graph.value_info:
        tensor = value.type.tensor_type
        if tensor.HasField("shape") and all(dim.HasField("dim_value") for dim in tensor.shape.dim):
            width = helper.tensor_dtype_to_np_dtype(tensor.elem_type).itemsize
            sizes.setdefault(value.name, width * math.prod(d.dim_value for d in tensor.shape.dim))

    peak, alive = 0, set[str]()
    for at, node in enumerate(graph.node):
        alive |= varying.intersection(filter(None, node.output))
        if unknown := alive - sizes.keys():
            raise ValueError(f"{path} does not fix the shape of {min(unknown)!r}")
        peak = max(peak, sum(sizes[name] for name in alive))
        alive = {name for name in alive if last_use[name] > at}
    return peak
