"""What an instance and a module on a device have alike: methods, and state that stays there."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from wherry._arrays import Array, conform
from wherry._errors import InputError, UsageError
from wherry._seed import SEED_INPUT, first_seed, seed_value
from wherry._signature import Signature, method_position, require_fit


class Outputs(dict[str, Any]):
    """A run's outputs. One that is state is not among them, and is copied if it is looked up."""

    __slots__ = ("_fetch",)
    _fetch: Callable[[str], Array]

    def __missing__(self, name: str) -> Array:
        value = self[name] = self._fetch(name)
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Stateful:
    """Stands for one method. The others share its state."""

    def __init__(self, signatures: Sequence[Signature], number: int) -> None:
        self._signatures, self._number, self._signature = signatures, number, signatures[number]
        #: How often the state has changed, in a list that all methods share.
        self._changes = [0]

    def _rewind(self, state: int | None, length: int) -> None:
        raise NotImplementedError

    def _save(self, state: int) -> Array | None:
        raise NotImplementedError

    def _restore(self, state: int, value: Array | None) -> None:
        raise NotImplementedError

    def method(self, name: str) -> Self:
        """Another of the module's methods, on the same state."""
        other = copy.copy(self)
        other._number = method_position(self._signatures, name)
        other._signature = self._signatures[other._number]
        return other

    def state(self, name: str) -> Array:
        """A copy of the state that the input of this name reads."""
        value = self._save(self._signature.state_position(name))
        if value is None:
            raise InputError(f"the state {name!r} has no shape until the first run")
        return value

    def save_state(self) -> dict[str, Array]:
        """A copy of each state, but for any whose shape the first run has yet to decide."""
        values = {s.name: self._save(at) for at, s in enumerate(self._signature.states)}
        return {name: value for name, value in values.items() if value is not None}

    def restore_state(self, saved: Mapping[str, Any]) -> None:
        """Gives these states these values, and any other its first."""
        states = self._signature.states
        values: list[Array | None] = [None] * len(states)
        for name, value in saved.items():
            at = self._signature.state_position(name)
            values[at] = array = conform(value, states[at].dtype, f"state {name!r}")
            require_fit("state", states[at], array.dtype, array.shape)
        self._changes[0] += 1
        for at, checked in enumerate(values):
            self._restore(at, checked)

    def seed(self, seed: int) -> None:
        """Makes the random numbers of the runs that follow repeatable."""
        self._restore(self._signature.state_position(SEED_INPUT), seed_value(seed))
        self._changes[0] += 1

    def _choose_seed(self) -> None:
        draws = any(state.name == SEED_INPUT for state in self._signature.states)
        if draws and (seed := first_seed(self._signature.repeatable)) is not None:
            self.seed(seed)

    def reset(self) -> None:
        """Gives all state its first value again, and random operators a seed as at the start."""
        self.restore_state({})
        self._choose_seed()

    def rewind(self, length: int, name: str | None = None) -> None:
        """Keeps the first `length` rows of each state that grows, or of the one that is named."""
        if not isinstance(length, int | np.integer) or not 0 <= length < 2**31:
            raise UsageError(f"length cannot be {length!r}", "give the number of rows to keep")
        self._rewind(None if name is None else self._signature.state_position(name), int(length))
        self._changes[0] += 1

    def _named(self, results: Sequence[Any]) -> dict[str, Any]:
        """After a run. A result that is False is state, which was left where it is."""
        signature = self._signature
        if not signature.state_of_output:
            return dict(zip(signature.output_names, results))  # noqa: B905
        outputs = Outputs(
            pair
            for pair in zip(signature.output_names, results, strict=True)
            if pair[1] is not False
        )
        changes = self._changes[0] = self._changes[0] + 1

        def fetch(name: str) -> Array:
            state = signature.state_of_output[name]
            if self._changes[0] != changes:
                raise UsageError(
                    f"the output {name!r} is state, which has changed since that run",
                    f"look it up before the next run, or call state({state!r})",
                )
            return self.state(state)

        outputs._fetch = fetch
        return outputs
