"""Work that spans devices: tuning, and a matrix of models by devices.

Each takes any `concurrent.futures` executor. A task carries all that it needs and returns all that
it found, so an executor may run it anywhere, and again if its worker dies.
"""

import os
import tempfile
import time
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wherry._command import StrPath, Workspace, is_path, replace_file
from wherry._errors import Error, UsageError
from wherry._tools import bench, check, file_words

if TYPE_CHECKING:
    from concurrent.futures import Executor

#: The most work that a dead worker takes with it.
SLICE_SECONDS = 60


def _tune(model: Any, inputs: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    workspace = Workspace()
    flags = workspace.flags(options)
    return dict(workspace.json(["tune", *file_words(workspace, model, inputs), *flags]))


def _tune_slice(
    model: Any, inputs: Any, records: bytes, options: Mapping[str, Any]
) -> tuple[dict[str, Any], bytes]:
    with tempfile.TemporaryDirectory(prefix="wherry-") as folder:
        (file := Path(folder, "records")).write_bytes(records)
        return _tune(model, inputs, {**options, "output": file}), file.read_bytes()


def _replace(path: Path, contents: bytes) -> None:
    replace_file(path, lambda draft: draft.write_bytes(contents))


def _portable(value: Any) -> Any:
    """With every path in it absolute, as a worker has a working directory of its own."""
    if isinstance(value, Mapping):
        return {name: _portable(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_portable(each) for each in value]
    return os.path.abspath(value) if is_path(value) else value


def _portable_options(options: Mapping[str, Any]) -> dict[str, Any]:
    files = "inputs", "tuning", "freeze", "token_file"
    return {key: _portable(value) if key in files else value for key, value in options.items()}


def tune(
    model: Any,
    records: StrPath,
    inputs: Any = None,
    *,
    on: str | Sequence[str] = "local",
    budget: float = 300,
    executor: "Executor | None" = None,
    **options: Any,
) -> dict[str, Any]:
    """Adds to the file `records`, which `tuning=` then takes. `options` are as for `wherry tune`.

    With an `executor`, `on` may list several devices of one kind, which share the search.
    """
    devices = [on] if isinstance(on, str) else list(on)
    if not devices or (executor is None and len(devices) > 1):
        raise UsageError("tuning takes one device, or several and an executor", "see on=")
    if executor is None:
        return _tune(
            model, inputs, {**options, "on": devices[0], "budget": budget, "output": records}
        )

    file, model = Path(records), _portable(model)
    inputs, options = _portable(inputs), _portable_options(options)
    known = file.read_bytes() if file.is_file() else b""
    _replace(file, known)
    deadline = time.monotonic() + budget
    totals = {"trials": 0, "candidates": 0, "devices": len(devices), "finished": False}

    def submit(device: str, **more: Any) -> Any:
        return executor.submit(_tune_slice, model, inputs, known, {**options, "on": device, **more})

    while not totals["finished"] and (left := deadline - time.monotonic()) > 0:
        slices = [
            (device, submit(device, budget=min(left, SLICE_SECONDS), shard=f"{k}/{len(devices)}"))
            for k, device in enumerate(devices, 1)
        ]
        found, settled = [], True
        for device, future in slices:
            try:
                summary, measured = future.result()
            except Error as error:
                devices.remove(device)
                if not devices:
                    raise
                warnings.warn(f"tuning goes on without {device}: {error}", stacklevel=2)
                settled = False
                continue
            found.append(measured)
            _replace(file, b"".join(found))
            totals["trials"] += summary["trials"]
            totals["candidates"] += summary["candidates"]
            # What one shard adopts opens candidates in the others.
            settled &= summary["finished"] and summary["trials"] == 0
        known, totals["finished"] = b"".join(found) or known, settled

    summary, known = submit(devices[0], budget=0).result()
    _replace(file, known)
    return {**summary, **totals}


def _cell(model: Any, device: str, options: Mapping[str, Any]) -> dict[str, Any]:
    shared = {key: value for key, value in options.items() if key not in ("seconds", "profile")}
    try:
        check(model, on=device, **shared)
        return {"error": None, **bench(model, on=device, **options)}
    except Error as error:
        return {"error": str(error)}


def _column(models: Mapping[str, Any], device: str, options: Mapping[str, Any]) -> list[Any]:
    return [
        {"model": name, "on": device, **_cell(m, device, options)} for name, m in models.items()
    ]


def matrix(
    models: Mapping[str, Any] | Sequence[StrPath],
    devices: Sequence[str],
    *,
    executor: "Executor | None" = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """Checks and then times every model on every device, with the flags of `wherry bench`.

    Each row has "model", "on", "error" (None, or why it failed) and what `bench` returns. A device
    runs one model at a time.
    """
    if is_path(models) or isinstance(devices, str):
        raise UsageError("matrix takes several models and several devices", "give lists")
    named = models if isinstance(models, Mapping) else {os.fspath(m): m for m in models}
    named, options = _portable(named), _portable_options(options)
    if executor is None:
        return [row for device in devices for row in _column(named, device, options)]
    columns = [executor.submit(_column, named, device, options) for device in devices]
    return [row for column in columns for row in column.result()]
