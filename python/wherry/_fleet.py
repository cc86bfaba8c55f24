"""Work that spans devices: tuning, and a matrix of models by devices.

Each takes any `concurrent.futures` executor. A task carries all that it needs and returns all that
it found, so an executor may run it anywhere, and again if its worker dies.
"""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from wherry import _native, _progress
from wherry._errors import Error, UsageError
from wherry._keywords import TENSOR_KEYWORDS, BenchKeywords, CheckKeywords, TuneKeywords
from wherry._source import is_torch_model
from wherry._tools import bench, check, request
from wherry._workspace import StrPath, is_path

if TYPE_CHECKING:
    from concurrent.futures import Executor


def _portable(value: Any) -> Any:
    """With every path in it absolute, as a worker has a working directory of its own."""
    if isinstance(value, Mapping):
        return {name: _portable(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_portable(each) for each in value]
    return os.path.abspath(value) if is_path(value) else value


def _options_on(device: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """For a worker, on one of several devices, which need not all ask for a token."""
    files = TENSOR_KEYWORDS | {"inputs", "tuning", "token_file"}
    own = {key: _portable(value) if key in files else value for key, value in options.items()}
    return own | {"on": device} | ({} if _native.takes_token(device) else {"token_file": None})


def _measure(model: Any, inputs: Any, options: Mapping[str, Any], trial: str) -> str:
    workspace, file, keywords = request(model, options, inputs)
    return _native.measure(workspace, file, keywords, workspace.files(inputs), trial)


def tune(
    model: Any,
    records: StrPath,
    inputs: Any = None,
    *,
    executor: "Executor | None" = None,
    **options: Unpack[TuneKeywords],
) -> dict[str, Any]:
    """Adds to the file `records`, which `tuning=` then takes. `options` are as for `wherry tune`.

    `on` may list several devices of one kind, which share the search. An `executor` compiles and
    measures each trial.
    """
    if not options.get("on", "local"):
        raise UsageError("tuning needs a device", "see on=")
    workspace, file, keywords = request(model, options, inputs)
    submit = None
    if executor:
        if is_torch_model(model):
            import onnx

            model = onnx.load(file)
        model, given = _portable(model), _portable(inputs)
        shared = {key: value for key, value in options.items() if key not in ("budget", "shard")}

        def submit(device: str, trial: str) -> Any:
            return executor.submit(_measure, model, given, _options_on(device, shared), trial)

    return _native.tune(workspace, file, keywords, workspace.files(inputs), records, submit)


def _cell(model: Any, options: dict[str, Any]) -> dict[str, Any]:
    checked = CheckKeywords.__annotations__.keys() | {"inputs"}
    try:
        check(model, **{key: value for key, value in options.items() if key in checked})
        return {"error": None, **bench(model, **options)}
    except Error as error:
        return {"error": str(error)}


def _column(models: Mapping[str, Any], options: dict[str, Any]) -> list[Any]:
    return [{"model": name, "on": options["on"], **_cell(m, options)} for name, m in models.items()]


def matrix(
    models: Mapping[str, Any] | Sequence[StrPath],
    devices: Sequence[str],
    *,
    executor: "Executor | None" = None,
    inputs: Any = None,
    **options: Unpack[BenchKeywords],
) -> list[dict[str, Any]]:
    """Checks and then times every model on every device, with the flags of `wherry bench`.

    Each row has "model", "on", "error" (None, or why it failed) and what `bench` returns. A device
    runs one model at a time.
    """
    if is_path(models) or isinstance(devices, str):
        raise UsageError("matrix takes several models and several devices", "give lists")
    named = models if isinstance(models, Mapping) else {os.fspath(m): m for m in models}
    if unknown := options.keys() - (BenchKeywords.__annotations__.keys() - {"on"}):
        raise UsageError(f"{min(unknown)!r} is not a keyword of matrix", "see `wherry bench`")
    tasks = [(_portable(named), _options_on(on, {**options, "inputs": inputs})) for on in devices]
    if executor is None:
        return [row for task in tasks for row in _column(*task)]
    columns = [executor.submit(_column, *task) for task in tasks]
    rows: list[dict[str, Any]] = []
    try:
        for device, column in zip(devices, columns, strict=True):
            _progress.show(f"waiting for {device}: {len(rows)} of {len(named) * len(devices)} done")
            rows += column.result()
    finally:
        _progress.show("")
        for column in columns:
            column.cancel()
    return rows
