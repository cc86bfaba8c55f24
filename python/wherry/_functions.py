"""Custom operators that are Python functions."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from wherry._arrays import Array, conform, dtype_named
from wherry._errors import InputError, UsageError

#: By the name under which the module calls each.
Functions: TypeAlias = Mapping[str, Callable[..., Any]]


def take_functions(keywords: dict[str, Any], model: Path | None = None) -> Functions:
    """Puts a name in the place of each function in `custom=`."""
    custom = keywords.get("custom")
    if not isinstance(custom, Mapping) or not any(map(callable, custom.values())):
        return {}
    # TFLite states every output's shape. A wrong guess for ONNX is found when the function returns.
    guess = "" if model and _is_tflite(model) else ",like-input"
    functions: dict[str, Callable[..., Any]] = {}
    names = dict(custom)
    for operator, function in custom.items():
        if callable(function):
            name = "my_" + re.sub("[^a-z0-9]", "_", str(operator).lower())
            while name in functions:
                name += "_"
            functions[name], names[operator] = function, name + guess
    keywords["custom"] = names
    return functions


def _is_tflite(model: Path) -> bool:
    try:
        with model.open("rb") as file:
            return file.read(8)[4:] == b"TFL3"
    except OSError:
        return False


def _keywords(attributes: bytes) -> dict[str, Any]:
    """An ONNX node's attributes are a JSON object, and a TFLite operator's options any bytes."""
    try:
        parsed = json.loads(attributes.decode(errors="surrogateescape"))
    except ValueError:
        parsed = None
    return parsed if isinstance(parsed, dict) else {"options": attributes} if attributes else {}


def needed(names: Sequence[str], functions: Functions) -> Functions:
    for name in names:
        if not callable(functions.get(name)):
            raise UsageError(
                f"the module calls the function {name!r}, which it was not given",
                f"load it with functions={{{name!r}: ...}}, "
                "or give custom= a Python function in place of that name",
            )
    return {name: functions[name] for name in names}


class Dispatcher:
    """What the runtime calls for each node of a custom operator."""

    def __init__(self, functions: Functions) -> None:
        self._functions = list(functions.items())

    def __call__(
        self, number: int, inputs: list[Any], outputs: list[Any], attributes: bytes
    ) -> list[Array]:
        name, function = self._functions[number]
        arrays = [np.ndarray(shape, dtype_named(dtype), data) for dtype, shape, data in inputs]
        returned = function(*arrays, **_keywords(attributes))
        several = isinstance(returned, tuple) or (isinstance(returned, list) and len(outputs) > 1)
        values = returned if several else [returned]
        if len(values) != len(outputs):
            raise InputError(f"{name} gave {len(values)} results, and its node has {len(outputs)}")
        results = []
        for at, (value, (dtype, shape)) in enumerate(zip(values, outputs, strict=True)):
            results.append(conform(value, dtype_named(dtype), f"result {at} of {name}"))
            if results[-1].shape != shape:
                raise InputError(
                    f"result {at} of {name} has the shape {list(results[-1].shape)}, "
                    f"and the module expects {list(shape)}",
                    "a result is like the first input, unless the model states its type and shape",
                )
        return results
