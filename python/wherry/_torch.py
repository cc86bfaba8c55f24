"""PyTorch's modules reach the compiler as ONNX, through PyTorch's own exporter."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from wherry._errors import CompileError, UsageError


def export(model: Any, example_inputs: Any, dynamic_shapes: Any, path: Path) -> None:
    """Writes the module as it is in evaluation mode, and leaves it in the mode that it was in."""
    if find_spec("onnxscript") is None:
        raise CompileError("PyTorch's ONNX exporter needs onnxscript", "pip install onnxscript")
    if isinstance(model, torch.jit.ScriptModule):
        raise UsageError(
            "PyTorch's exporter does not take TorchScript", "give the module before it is scripted"
        )
    is_module = isinstance(model, torch.nn.Module)
    if example_inputs is None and is_module:
        raise UsageError(
            "a PyTorch module needs example inputs", "write wherry.compile(module, (image,))"
        )
    args, kwargs = model.example_inputs if example_inputs is None else _arguments(example_inputs)
    modes = {part: part.training for part in model.modules()} if is_module else {}
    try:
        if is_module:
            model.eval()
        with torch.no_grad():
            names = _names_of((model if is_module else model.module())(*args, **kwargs))
        program = torch.onnx.export(
            model,
            args,
            kwargs=kwargs,
            output_names=names,
            dynamic_shapes=dynamic_shapes,
            dynamo=True,
            verbose=False,
        )
        _make_way(program.model.graph)
        program.save(path, external_data=True)
    except Exception as problem:
        cause = str(problem.__cause__ or problem).strip().partition("\n")[0]
        raise CompileError(
            f"PyTorch cannot export {type(model).__name__}: {cause}",
            "the exception above has the details; torch.onnx.export must accept the module",
        ) from problem
    finally:
        for part, training in modes.items():
            part.training = training


def _make_way(graph: Any) -> None:
    """The exporter names the outputs as asked, even if other values have those names already."""
    outputs = {value.name: value for value in graph.outputs}
    for value in [*graph.initializers.values(), *(y for node in graph for y in node.outputs)]:
        if outputs.get(value.name, value) is not value:
            value.name += " (inner)"


def _arguments(inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    def tensor(value: Any) -> Any:
        return torch.tensor(value) if isinstance(value, np.ndarray) else value

    if isinstance(inputs, Mapping):
        return (), {name: tensor(value) for name, value in inputs.items()}
    return tuple(map(tensor, inputs if isinstance(inputs, tuple | list) else [inputs])), {}


def _names_of(result: Any) -> list[str] | None:
    """Fields keep their names. Otherwise they are `output`, or `output_0`, `output_1` and so on."""
    if isinstance(result, torch.Tensor):
        return ["output"]
    if hasattr(result, "_asdict"):
        result = result._asdict()
    if isinstance(result, tuple | list):
        result = {f"output_{index}": value for index, value in enumerate(result)}
    if isinstance(result, Mapping) and all(map(torch.is_tensor, result.values())):
        return list(map(str, result))
    return None
