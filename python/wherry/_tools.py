"""The calls that the commands make too. All but `compile` return what their `--json` prints."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from wherry import _native, _progress
from wherry._errors import Error, UsageError
from wherry._functions import take_functions
from wherry._keywords import (
    BenchKeywords,
    CheckKeywords,
    CompileKeywords,
    InspectKeywords,
)
from wherry._module import Module, ModuleFile
from wherry._source import Recipe, is_torch_model, model_file
from wherry._workspace import StrPath, Workspace


def request(
    model: Any, options: Mapping[str, Any], inputs: Any = None, whole: bool = False
) -> tuple[Workspace, StrPath, dict[str, Any]]:
    """What each native call starts with. A PyTorch module is exported with `inputs` as examples.

    A Module stands for its own method, unless the call needs it `whole`.
    """
    workspace = Workspace()
    if isinstance(model, Module):
        workspace.names[model._file.path] = model._file.name
        if model._number and not whole:
            options = {"method": model._signature.method, **options}
        return workspace, model._file.path, workspace.keywords(options)
    file = model_file(workspace, model, inputs if is_torch_model(model) else None)
    return workspace, file, workspace.keywords(options)


def compile(
    model: Any,
    example_inputs: Any = None,
    *,
    dynamic_shapes: Any = None,
    **options: Unpack[CompileKeywords],
) -> Module:
    """Compiles a path, bytes, an `onnx.ModelProto`, or a PyTorch module with example inputs.

    `dynamic_shapes` is as for `torch.export`. `options` are the flags of `wherry compile`:
    `shape={"image": (1, 3, 224, 224)}`, `dim={"batch": 1, "seq": (1, 512)}`,
    `freeze={"axes": array}`, `precision="f16"`, `state={"stateN": "state"}`. Several targets
    give a module with variants, and a dict of models by name gives one with those methods.
    """
    if example_inputs is not None and not is_torch_model(model):
        raise UsageError(
            "example inputs are for a PyTorch module",
            "give a target as target=, and fix sizes with shape= or dim=",
        )
    workspace = Workspace()
    keywords = workspace.keywords(options)
    if keywords.get("package"):
        keywords["target"] = keywords.get("target") or "c"
    # A wrong keyword or target is found before a slow export.
    take_functions(trial := dict(keywords))
    suffix = _native.module_extension(trial)
    if not isinstance(model, Mapping):
        files = [model_file(workspace, model, example_inputs, dynamic_shapes)]
    elif model and "method" not in options and dynamic_shapes is None:
        files = [model_file(workspace, each) for each in model.values()]
        keywords["method"] = [f"{name}={file}" for name, file in zip(model, files, strict=True)]
    else:
        raise UsageError("a dict needs a model for each method, and no method= or dynamic_shapes=")
    functions = take_functions(keywords, files[0])
    recipe = Recipe(workspace, files[0], keywords, [], files[1:])
    return Module(ModuleFile.compiled(recipe, suffix) if suffix else None, recipe, functions)


def check(
    model: Any, inputs: Any = None, *, expect: Any = None, **options: Unpack[CheckKeywords]
) -> dict[str, Any]:
    """Compares every layer with the reference, or the outputs with `expect`.

    `inputs` is an array, a list of them or a dict, and a path stands for its file. Without any,
    they are seeded. A difference raises `MismatchError`. `options` are the flags of `wherry check`.
    """
    workspace, file, keywords = request(model, options, inputs)
    if isinstance(expect, Mapping):
        keywords["expect"] = workspace.archive(expect, "expect")
    elif expect is not None:
        keywords["expect"] = workspace.tensor_file(expect, "expect")
    return _native.check(workspace, file, keywords, workspace.files(inputs))


def bench(model: Any, inputs: Any = None, **options: Unpack[BenchKeywords]) -> dict[str, Any]:
    """Times a model or a module. `options` are the flags of `wherry bench`."""
    workspace, file, keywords = request(model, options, inputs)
    return _native.bench(workspace, file, keywords, workspace.files(inputs))


def inspect(model: Any, **options: Unpack[InspectKeywords]) -> dict[str, Any]:
    """What a model or a module takes, gives and costs. `options` are those of `wherry inspect`.

    Of a model that is refused it warns, and gives what the file declares, with `error` and `hint`.
    """
    workspace, file, keywords = request(model, options)
    take_functions(keywords, Path(file))
    found: dict[str, Any] = _native.inspect_any(workspace, file, keywords)
    if "error" in found:
        found.update({key: workspace.named(found[key]) for key in ("error", "hint")})
        _progress.warn(str(Error(found["error"], found["hint"])))
    return found


def targets() -> list[dict[str, Any]]:
    """The presets that `target=` takes."""
    return _native.targets()
