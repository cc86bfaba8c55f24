"""A model, however it was given, as a file for the command to read."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wherry._command import StrPath, Workspace, is_path
from wherry._errors import CompileError, UsageError

#: The options that only a library can take.
SELF_TEST = ("self_test", "mean", "std", "resize", "bgr")


def is_torch_model(model: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(model, torch.nn.Module | torch.export.ExportedProgram)


def model_file(
    workspace: Workspace, model: Any, example_inputs: Any = None, dynamic_shapes: Any = None
) -> Path:
    if is_torch_model(model):
        from wherry._torch import export

        path = workspace.reserve(".onnx", type(model).__name__)
        export(model, example_inputs, dynamic_shapes, path)
        return path
    if dynamic_shapes is not None:
        raise UsageError("dynamic_shapes is for a PyTorch module", "use dim= or shape=")
    if is_path(model):
        path = Path(os.path.abspath(model))
        workspace.names[str(path)] = os.fspath(model)
        return path
    if hasattr(model, "SerializeToString"):
        name, contents = "<ModelProto>", _serialized(model)
    elif isinstance(model, bytes | bytearray | memoryview):
        name, contents = "<bytes>", bytes(model)
    elif hasattr(model, "read"):
        name, contents = "<file>", model.read()
    else:
        raise UsageError(
            f"a {type(model).__name__} is not a model",
            "give a path, bytes, an onnx.ModelProto or a torch.nn.Module",
        )
    path = workspace.reserve(".model", name)
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return path


def _serialized(model: Any) -> bytes:
    from google.protobuf.message import EncodeError

    try:
        return bytes(model.SerializeToString())
    except (EncodeError, ValueError) as problem:
        raise CompileError(
            f"the model cannot be serialised: {problem}",
            "if it is over 2 GB, save it with save_as_external_data=True and give its path",
        ) from None


class Recipe:
    """A model and its options, kept so that it can be compiled again to another form."""

    def __init__(self, workspace: Workspace, model: Path, options: Mapping[str, Any]) -> None:
        self._workspace, self._model = workspace, model
        self._flags = workspace.flags({k: v for k, v in options.items() if k not in SELF_TEST})
        self._self_test = workspace.flags({k: options.get(k) for k in SELF_TEST})
        self._version = self._version_now()
        self.name = workspace.names[str(model)]

    def _version_now(self) -> tuple[int, int] | None:
        try:
            status = self._model.stat()
        except OSError:
            return None
        return status.st_size, status.st_mtime_ns

    def _run(self, command: str, *words: str) -> dict[str, Any]:
        if self._version_now() != self._version:
            raise CompileError(
                f"{self.name!r} has changed since this module was compiled", "compile it again"
            )
        found = self._workspace.json([command, self._model, *self._flags, *words], CompileError)
        return dict(found)

    def describe(self) -> dict[str, Any]:
        return self._run("inspect")

    def write(self, output: StrPath) -> None:
        library = Path(output).suffix in (".a", ".o")
        self._run("compile", f"--output={os.fspath(output)}", *(self._self_test if library else []))
