"""What a module takes and gives, and how a call's arguments are matched to that."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wherry._arrays import FLOATS, Array, as_array, conform, dtype_named
from wherry._errors import InputError, UsageError
from wherry._seed import SEED_INPUT


@dataclass(frozen=True)
class TensorInfo:
    """An input or output. A size is a number, an expression, or None if the data decides it.

    Where the model says so, an integer q stands for the number `(q - zero_point) * scale`.
    """

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...]
    scale: float | None = None
    zero_point: int | None = None

    def __str__(self) -> str:
        sizes = ", ".join("?" if size is None else str(size) for size in self.shape)
        return f"{self.name!r} {self.dtype.name} [{sizes}]"


def _size(size: int | str) -> int | str | None:
    if isinstance(size, int):
        return size
    # The description gives a symbol's bounds in braces, and starts a late one with __.
    return None if re.search(r"\b__", size) else re.sub(r"\{.*?\}", "", size)


def _tensor(entry: dict[str, Any]) -> TensorInfo:
    dtype, shape = dtype_named(entry["dtype"]), tuple(map(_size, entry["shape"]))
    return TensorInfo(entry["name"], dtype, shape, entry.get("scale"), entry.get("zero_point"))


class Signature:
    """Of one method."""

    def __init__(self, description: dict[str, Any]) -> None:
        states = description.get("states", [])
        self.method: str = description["method"]
        self.inputs = tuple(map(_tensor, description["inputs"]))
        self.outputs = tuple(map(_tensor, description["outputs"]))
        self.states = tuple(map(_tensor, states))
        self.input_names = [tensor.name for tensor in self.inputs]
        self.output_names = [tensor.name for tensor in self.outputs]
        #: The names of the inputs that read a state, and the state that each output gives.
        self.state_inputs = {s["name"] for s in states if s["input"] is not None}
        written = [s for s in states if s["output"] is not None]
        self.state_of_output = {self.output_names[s["output"]]: s["name"] for s in written}
        #: Of a model that draws random numbers, whether it gives each operator a seed itself.
        self.repeatable = any(s["name"] == SEED_INPUT and int(s["initial"], 16) for s in states)
        self._ends = [(s["input"], s["output"]) for s in written]

    def wanted(self, values: Sequence[Any]) -> list[Any]:
        """None for each output to return, and False for state that the caller does not feed."""
        wanted: list[Any] = [None] * len(self.outputs)
        for read, written in self._ends:
            if read is None or values[read] is None:
                wanted[written] = False
        return wanted

    def bind(self, unnamed: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        """A value for each input. Named ones bind first, and the rest in the model's order.

        State that is not given is None.
        """
        # Asking for a dict first spares the usual call the slower question.
        if len(unnamed) == 1 and isinstance(given := unnamed[0], (dict, Mapping)):
            if named and (twice := named.keys() & given.keys()):
                raise self._mistake(f"the input {min(twice)!r} is given twice")
            unnamed, named = (), {**given, **named} if named else given
        names = self.input_names
        if not named and len(unnamed) == len(names):
            return list(unnamed)
        if not unnamed and len(named) == len(names):
            try:
                return [named[name] for name in names]
            except KeyError:
                pass
        return self._bind_mixed(unnamed, named)

    def _bind_mixed(self, unnamed: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        for name in named:
            if name not in self.input_names:
                raise self._mistake(f"the model has no input called {name!r}")
        left = [name for name in self.input_names if name not in named]
        if len(unnamed) > len(left):
            given = len(unnamed) + len(named)
            raise self._mistake(f"{given} inputs were given, and the model has {len(self.inputs)}")
        if len(unnamed) <= len(plain := [name for name in left if name not in self.state_inputs]):
            left = plain
        values = {**named, **dict(zip(left, unnamed, strict=False))}
        known = values.keys() | self.state_inputs
        if missing := [tensor for tensor in self.inputs if tensor.name not in known]:
            raise self._mistake(f"no value was given for {_listed(missing)}")
        return [values.get(name) for name in self.input_names]

    def _mistake(self, message: str) -> InputError:
        return InputError(message, f"the model's inputs are: {_listed(self.inputs)}")

    def conform(self, index: int, value: object) -> Array:
        wanted = self.inputs[index]
        subject = f"input {wanted.name!r}"
        if wanted.scale is not None and as_array(value, subject).dtype.name in FLOATS:
            limits = np.iinfo(wanted.dtype)
            raise InputError(
                f"{subject} is quantised to {wanted.dtype.name}, and was given floats",
                f"give numpy.clip(numpy.round(x / {wanted.scale}) + {wanted.zero_point}, "
                f"{limits.min}, {limits.max}).astype('{wanted.dtype.name}')",
            )
        return conform(value, wanted.dtype, subject)

    def output_position(self, name: str) -> int:
        if name not in self.output_names:
            raise InputError(
                f"the model has no output called {name!r}",
                f"the model's outputs are: {_listed(self.outputs)}",
            )
        return self.output_names.index(name)

    def state_position(self, name: str) -> int:
        for position, state in enumerate(self.states):
            if state.name == name:
                return position
        raise InputError(
            f"the module has no state called {name!r}", f"its states are: {_listed(self.states)}"
        )


def signatures_of(info: dict[str, Any]) -> list[Signature]:
    return [Signature(each) for each in info.get("methods", [info])]


def method_position(signatures: Sequence[Signature], name: str) -> int:
    names = [signature.method for signature in signatures]
    if name not in names:
        raise UsageError(
            f"the module has no method named {name!r}", f"it has {', '.join(map(repr, names))}"
        )
    return names.index(name)


def require_fit(role: str, wanted: TensorInfo, dtype: np.dtype[Any], shape: Sequence[int]) -> None:
    """Checks the type, and the sizes that are fixed. The module itself checks the others."""
    if dtype != wanted.dtype or not (
        len(shape) == len(wanted.shape)
        and all(a == b or not isinstance(b, int) for a, b in zip(shape, wanted.shape, strict=True))
    ):
        raise InputError(f"the {role} is {wanted}, and was given {dtype.name} {list(shape)}")


def _listed(tensors: Sequence[TensorInfo]) -> str:
    return ", ".join(map(str, tensors)) or "none"
