"""Running a module in this process, on its CPU or its GPU."""

import functools
import math
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from wherry import _native
from wherry._arrays import Array, as_array, conform_to, tensor_type
from wherry._errors import InputError
from wherry._functions import Dispatcher, Functions
from wherry._signature import Signature, require_fit
from wherry._state import Stateful
from wherry._workspace import StrPath


class GpuTensor:
    """A tensor in the memory of this machine's GPU, which any instance there reads and writes."""

    def __init__(
        self, buffer: _native.GpuBuffer, dtype: np.dtype[Any], shape: tuple[int, ...]
    ) -> None:
        self._buffer, self.dtype, self.shape = buffer, dtype, shape

    def __repr__(self) -> str:
        return f"<wherry.GpuTensor {self.dtype.name} {list(self.shape)}>"

    def write(self, value: Any) -> None:
        self._buffer.write(conform_to(self, value))

    def numpy(self) -> Array:
        """A copy in the CPU's memory."""
        array = np.empty(self.shape, self.dtype)
        self._buffer.read(array)
        return array


def _conform(signature: Signature, index: int, value: object) -> Array | _native.GpuBuffer:
    if not isinstance(value, GpuTensor):
        return signature.conform(index, value)
    require_fit("input", signature.inputs[index], value.dtype, value.shape)
    return value._buffer


class Instance(Stateful):
    """The state, and what one run at a time needs, from `Module.instance`. It shares weights."""

    def __init__(
        self,
        image: _native.Image,
        signatures: Sequence[Signature],
        number: int,
        settings: tuple[_native.Settings, StrPath],
        on_cpu: bool,
        functions: Functions,
    ) -> None:
        super().__init__(signatures, number)
        methods = [
            (
                tuple(tensor.dtype for tensor in signature.inputs),
                tuple(tensor.dtype for tensor in signature.outputs),
                functools.partial(_conform, signature),
            )
            for signature in signatures
        ]
        # The collector cannot see through the runner, and a function may refer to this instance.
        self._dispatcher = Dispatcher(functions)
        dispatch = weakref.proxy(self._dispatcher)
        self._runner = _native.Runner(image, *settings, on_cpu, methods, list(functions), dispatch)
        self._choose_seed()

    def _rewind(self, state: int | None, length: int) -> None:
        self._runner.rewind(state, length)

    def _save(self, state: int) -> Array | None:
        return self._runner.save(state, self._signature.states[state].dtype)

    def _restore(self, state: int, value: Array | None) -> None:
        self._runner.restore(state, value)

    @property
    def target(self) -> str:
        """Which of the module's variants it runs."""
        return self._runner.target()

    def run(self, /, *inputs: Any, **named: Any) -> dict[str, Array]:
        """As `Module.run`, but state may be left out, and then goes on from the run before."""
        values = self._signature.bind(inputs, named)
        return self._named(self._runner.run(self._number, values, self._signature.wanted(values)))

    def run_into(self, outputs: Mapping[str, Any], /, *inputs: Any, **named: Any) -> dict[str, Any]:
        """As `run`, but writes the outputs that `outputs` names into those arrays or tensors."""
        values = self._signature.bind(inputs, named)
        given = self._signature.wanted(values)
        for name, value in outputs.items():
            position = self._signature.output_position(name)
            place = value if isinstance(value, GpuTensor) else _writable(name, value)
            require_fit("output", self._signature.outputs[position], place.dtype, place.shape)
            given[position] = place._buffer if isinstance(place, GpuTensor) else place
        written = self._named(self._runner.run(self._number, values, given))
        written.update(outputs)
        return written

    def zeros(self, shape: int | Sequence[int], dtype: DTypeLike = np.float32) -> GpuTensor:
        """A tensor on this instance's GPU."""
        element, sizes = tensor_type(dtype, shape)
        buffer = self._runner.allocate(math.prod(sizes) * element.itemsize, sizes)
        return GpuTensor(buffer, element, sizes)

    def tensor(self, value: Any) -> GpuTensor:
        """A copy of an array on this instance's GPU."""
        array = as_array(value, "the tensor")
        tensor = self.zeros(array.shape, array.dtype)
        tensor.write(array)
        return tensor


def _writable(name: str, value: Any) -> Array:
    array = as_array(value, f"output {name!r}")
    shares = isinstance(value, np.ndarray) or hasattr(value, "__dlpack__")
    if not (shares and array.flags.c_contiguous and array.flags.writeable):
        raise InputError(f"output {name!r} needs an array that is dense and writable")
    return array
