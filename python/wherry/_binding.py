"""ONNX Runtime's OrtValue and IOBinding, for tensors in this machine's memory."""

import ctypes
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from wherry._arrays import Array, as_array, dense, dtype_named, tensor_type
from wherry._errors import DeviceError, InputError

#: As ONNX numbers them.
ELEMENT_TYPES = {
    **dict(enumerate(["float32", "uint8", "int8", "uint16", "int16", "int32", "int64"], 1)),
    **dict(enumerate(["bool", "float16", "float64", "uint32", "uint64"], 9)),
    16: "bfloat16",
}


def type_text(dtype: str) -> str:
    element = {"float32": "float", "float64": "double"}.get(dtype, dtype)
    return f"tensor({element})"


def _require_cpu(device: str) -> None:
    if device != "cpu":
        raise DeviceError(
            f"an OrtValue cannot be on the device {device!r}",
            'give "cpu"; for tensors that stay on a GPU, use wherry.compile and instance.tensor',
        )


def _tensor_type(element: Any, shape: Sequence[int]) -> tuple[np.dtype[Any], tuple[int, ...]]:
    if isinstance(element, int):
        if element not in ELEMENT_TYPES:
            raise InputError(f"there can be no tensor of ONNX's element type {element}")
        element = dtype_named(ELEMENT_TYPES[element])
    return tensor_type(element, shape)


def _array_at(address: int, element: Any, shape: Sequence[int]) -> Array:
    """The caller keeps that memory alive."""
    dtype, sizes = _tensor_type(element, shape)
    size = math.prod(sizes) * dtype.itemsize
    if not address and size:
        raise InputError("a tensor cannot be bound to a null pointer")
    memory = memoryview((ctypes.c_byte * size).from_address(address)) if size else None
    return np.ndarray(sizes, dtype, memory)


class OrtValue:
    """A dense array, which is shared with the one that it was made from."""

    def __init__(self, array: Array) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Any, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        _require_cpu(device_type)
        return cls(dense(as_array(numpy_obj, "an OrtValue")))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        _require_cpu(device_type)
        dtype, sizes = _tensor_type(element_type, shape)
        return cls(np.zeros(sizes, dtype))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        return cls.ortvalue_from_numpy(data)

    def numpy(self) -> Array:
        return self._array

    def update_inplace(self, data: Any) -> None:
        self._write(data._array if isinstance(data, OrtValue) else data, "the OrtValue")

    def _write(self, value: Any, subject: str) -> None:
        new, old = as_array(value, "the value"), self._array
        if (new.dtype, new.shape) != (old.dtype, old.shape):
            raise InputError(
                f"{subject} is {old.dtype.name} {list(old.shape)}, "
                f"and cannot take {new.dtype.name} {list(new.shape)}"
            )
        if not old.flags.writeable:
            raise InputError(f"{subject} is an array that cannot be written")
        np.copyto(old, new)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return type_text(self._array.dtype.name)

    def element_type(self) -> int:
        return next(n for n, name in ELEMENT_TYPES.items() if name == self._array.dtype.name)

    def data_ptr(self) -> int:
        return int(self._array.ctypes.data)

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()


def arrays_of(feed: Mapping[str, Any]) -> dict[str, Any]:
    return {name: x.numpy() if isinstance(x, OrtValue) else x for name, x in feed.items()}


class IOBinding:
    """Inputs, and places for outputs, that serve any number of `run_with_iobinding`."""

    def __init__(self, session: Any) -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        #: None for an output that gets a new array in each run.
        self._places: dict[str, OrtValue | None] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        self._inputs[name] = as_array(arr_on_cpu, f"input {name!r}")

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue.numpy()

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _require_cpu(device_type)
        self._inputs[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _require_cpu(device_type)
        if buffer_ptr is None:
            self._places[name] = None
        elif element_type is None or shape is None:
            raise InputError(f"the buffer for {name!r} needs an element_type and a shape")
        else:
            self._places[name] = OrtValue(_array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._places[name] = ortvalue

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._places.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """The CPU's memory is never behind."""

    synchronize_outputs = synchronize_inputs

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were bound."""
        values = {name: place or self._results.get(name) for name, place in self._places.items()}
        if missing := [name for name, value in values.items() if value is None]:
            raise InputError(f"{missing[0]!r} has no value yet", "call run_with_iobinding first")
        return list(filter(None, values.values()))

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [value.numpy().copy() for value in self.get_outputs()]

    def _run(self) -> None:
        if not self._places:
            raise InputError("no output is bound", "call bind_output for each that you want")
        # Results are copied afterwards, so that a state's input and output may be one buffer.
        arrays = self._session.run(list(self._places), self._inputs)
        for (name, place), array in zip(self._places.items(), arrays, strict=True):
            if place:
                place._write(array, f"the place bound to {name!r}")
            else:
                self._results[name] = OrtValue(array)
