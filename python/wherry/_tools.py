"""The commands that measure and transform. Each returns what its `--json` prints."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from wherry._command import StrPath, Workspace, storable, write_archive
from wherry._errors import UsageError
from wherry._module import Module
from wherry._source import is_torch_model, model_file


def file_words(workspace: Workspace, model: Any, inputs: Any = None) -> list[StrPath]:
    """FILE, and -i for each input. A PyTorch module is exported with these as its examples."""
    if isinstance(model, Module):
        words: list[StrPath] = [model._file.path]
        workspace.names[model._file.path] = model._file.name
    else:
        words = [model_file(workspace, model, inputs if is_torch_model(model) else None)]
    if isinstance(inputs, Mapping):
        words += [f"--input={name}={workspace.tensor_file(v, name)}" for name, v in inputs.items()]
    elif inputs is not None:
        for index, value in enumerate(inputs if isinstance(inputs, list | tuple) else [inputs]):
            words.append(f"--input={workspace.tensor_file(value, f'input {index}')}")
    return words


def check(model: Any, inputs: Any = None, *, expect: Any = None, **options: Any) -> dict[str, Any]:
    """Compares every layer with the reference, or the outputs with `expect`.

    `inputs` is an array, a list of them or a dict, and a path stands for its file. Without any,
    they are seeded. A difference raises `MismatchError`. `options` are the flags of `wherry check`.
    """
    workspace = Workspace()
    if isinstance(expect, Mapping):
        expect = workspace.archive(expect, "expect")
    elif expect is not None:
        expect = workspace.tensor_file(expect, "expect")
    flags = workspace.flags({"expect": expect, **options})
    return dict(workspace.json(["check", *file_words(workspace, model, inputs), *flags]))


def bench(model: Any, inputs: Any = None, **options: Any) -> dict[str, Any]:
    """Times a model or a module. `options` are the flags of `wherry bench`."""
    workspace = Workspace()
    flags = workspace.flags(options)
    return dict(workspace.json(["bench", *file_words(workspace, model, inputs), *flags]))


def inspect(model: Any, **options: Any) -> dict[str, Any]:
    """What a model or a module takes, gives and costs. `options` are those of `wherry inspect`."""
    workspace = Workspace()
    flags = workspace.flags(options)
    return dict(workspace.json(["inspect", *file_words(workspace, model), *flags]))


def targets() -> list[dict[str, Any]]:
    """The presets that `target=` takes."""
    return list(Workspace().json(["targets"]))


def quantize(
    model: Any, output: StrPath, *, calibrate: StrPath | Iterable[Any], **options: Any
) -> dict[str, Any]:
    """Writes an int8 ONNX model, and returns what each layer and output loses by that.

    `calibrate` is a folder of inputs, or the inputs themselves: each an array, or a dict of them
    by name. `options` are the flags of `wherry quantize`.
    """
    workspace = Workspace()
    example = None
    if not isinstance(calibrate, str | os.PathLike):
        if isinstance(calibrate, Mapping) or not isinstance(calibrate, Iterable):
            raise UsageError("calibrate takes several inputs, not one", "give a list, or a folder")
        samples, calibrate = calibrate, workspace.reserve("", "calibrate")
        calibrate.mkdir()
        for index, sample in enumerate(samples):
            example = sample if index == 0 and is_torch_model(model) else example
            file = calibrate / f"{index:06}{'.npz' if isinstance(sample, Mapping) else '.npy'}"
            workspace.names[str(file)] = f"sample {index}"
            if isinstance(sample, Mapping):
                write_archive(file, sample)
            else:
                np.save(file, storable(sample, f"sample {index}"))
    flags = workspace.flags({"calibrate": calibrate, "output": output, **options})
    return dict(workspace.json(["quantize", model_file(workspace, model, example), *flags]))
