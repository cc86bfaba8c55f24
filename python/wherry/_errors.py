"""The exceptions. Each carries what the command line would print after `error:` and `hint:`."""

from collections.abc import Sequence
from typing import Any


class Error(Exception):
    """Any failure of Wherry's. `message` names the thing and the cause, and `hint` the cure."""

    __module__ = "wherry"

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __init_subclass__(cls) -> None:
        # Tracebacks and pickles then use the public name.
        if cls.__module__ == __name__:
            cls.__module__ = "wherry"

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}" if self.hint else self.message


class UsageError(Error, ValueError):
    """An option is unknown, or makes no sense."""


class CompileError(Error):
    """The model cannot be read, or cannot be compiled as was asked."""


class CompilerCrashError(CompileError):
    """The compiler died. That is a fault in Wherry, whatever the model."""


class NeedsSizesError(CompileError):
    """The model compiles only once its free sizes are fixed with `shape=` or `dim=`."""


class NeedsValuesError(CompileError):
    """The model compiles only once `inputs` are given values with `freeze=`."""

    def __init__(self, message: str, hint: str = "", inputs: Sequence[str] = ()) -> None:
        super().__init__(message, hint)
        self.inputs = list(inputs)


class ModuleError(Error):
    """The file is no module, is damaged, or is for another kind of device."""


class InputError(Error, ValueError):
    """A tensor's name, type, shape or value does not fit the model."""


class DeviceError(Error):
    """The device cannot be reached, has refused a request, or has failed."""


class MismatchError(Error):
    """`check` found a difference. `result` is what it would have returned."""

    def __init__(self, message: str, hint: str = "", result: dict[str, Any] | None = None) -> None:
        super().__init__(message, hint)
        self.result = result or {}
