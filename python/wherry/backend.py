"""ONNX's backend interface, through which its own test runner drives Wherry.

suite = onnx.backend.test.BackendTest(wherry.backend, __name__)
globals().update(suite.include("test_conv").test_cases)
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from wherry._errors import InputError, UsageError
from wherry._session import InferenceSession

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

#: The test runner hands its own settings to `prepare` among the compiler's.
_RUNNER_SETTINGS = {"rtol", "atol"}


class BackendRep(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._inputs = [value.name for value in session.get_inputs()]
        self._outputs = base.namedtupledict("Outputs", [v.name for v in session.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is an array, a list of them or a dict. The result takes names or positions."""
        if kwargs:
            raise UsageError(f"{min(kwargs)!r} is not a keyword of run", "give it to prepare")
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) != len(self._inputs):
                raise InputError(
                    f"{len(values)} inputs were given, and the model has {len(self._inputs)}"
                )
            inputs = dict(zip(self._inputs, values, strict=True))
        return self._outputs(*self._session.run(None, inputs))


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """A module's inputs and outputs are tensors, and never sequences, maps or optionals."""
        values = [*model.graph.input, *model.graph.output]
        kinds = {value.type.WhichOneof("value") for value in values}
        return cls.supports_device(device) and kinds <= {"tensor_type", None}

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """`kwargs` are as for `wherry.compile`."""
        if not cls.supports_device(device):
            raise UsageError(f"{device!r} is not a device", 'use "CPU"; target= can name a GPU')
        options = {key: value for key, value in kwargs.items() if key not in _RUNNER_SETTINGS}
        return BackendRep(InferenceSession(model, **options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        arrays = {name: np.asarray(value) for name, value in inputs.items()}
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in arrays.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opsets = [
            helper.make_opsetid("", kwargs.pop("opset_version", onnx.defs.onnx_opset_version()))
        ]
        opsets += [helper.make_opsetid(node.domain, 1)] if node.domain else []
        graph = helper.make_graph([node], node.op_type, declared, results)
        model = helper.make_model(graph, opset_imports=opsets)
        return cls.prepare(model, device, **kwargs).run(arrays)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
