"""`wherry quantize`, with samples, labels and a metric that may be Python's own objects."""

import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, SupportsFloat, TypeAlias, Unpack

import numpy as np

from wherry import _native
from wherry._arrays import Array, dtype_named
from wherry._errors import UsageError
from wherry._keywords import QuantizeKeywords
from wherry._source import is_torch_model, model_file
from wherry._workspace import StrPath, Workspace, is_path, storable, write_archive

#: From one sample's outputs by name, and its position or its file, to a score. More is better.
Metric: TypeAlias = Callable[[dict[str, Array], Any], SupportsFloat]


def _write_samples(workspace: Workspace, samples: Any) -> tuple[Path, Any]:
    """A folder of them, and the first. Only that and one other are ever in memory."""
    if isinstance(samples, Mapping) or not isinstance(samples, Iterable):
        raise UsageError("calibrate takes several inputs, not one", "give a list, or a folder")
    folder, first = workspace.reserve("", "calibrate"), None
    folder.mkdir()
    for index, sample in enumerate(samples):
        first = sample if index == 0 else first
        file = folder / f"{index:06}{'.npz' if isinstance(sample, Mapping) else '.npy'}"
        workspace.names[str(file)] = f"sample {index}"
        if isinstance(sample, Mapping):
            write_archive(file, sample)
        else:
            np.save(file, storable(sample, f"sample {index}"))
    return folder, first


def _scorer(metric: Metric, by_file: bool) -> Callable[[Path, int, list[Any]], float]:
    def score(file: Path, position: int, outputs: list[Any]) -> float:
        arrays: dict[str, Array] = {
            name: np.ndarray(shape, dtype_named(dtype), data)
            for name, dtype, shape, data in outputs
        }
        sample = file if by_file else position
        value = metric(arrays, sample)
        number = np.asarray(value)
        if number.size != 1 or number.dtype.kind not in "biuf" or not math.isfinite(number.item()):
            raise UsageError(
                f"the metric gave {value!r} for sample {sample}",
                "return one finite number, which is larger for a better answer",
            )
        return float(number.item())

    return score


def quantize(
    model: Any,
    output: StrPath,
    *,
    calibrate: StrPath | Iterable[Any],
    metric: Metric | None = None,
    **options: Unpack[QuantizeKeywords],
) -> dict[str, Any]:
    """Writes the smallest ONNX model that keeps within a goal, and returns what it loses.

    `calibrate` is a folder of inputs, or the inputs themselves: each an array, or a dict of them
    by name. `labels` may be a class for each. `metric(outputs, sample)` scores one sample's
    outputs, where more is better and `sample` is its position, or in a folder its path. The mean
    is reported before and after, and `max_drop` limits its fall. `options` are the flags of
    `wherry quantize`.
    """
    if metric is not None and not callable(metric):
        raise UsageError(f"metric cannot be {metric!r}", "give a function of outputs and a sample")
    workspace = Workspace()
    keywords = workspace.keywords(options)
    if keywords.get("labels") is not None:
        keywords["labels"] = workspace.tensor_file(keywords["labels"], "labels")
    folder: Any = calibrate
    example = None
    if not is_path(calibrate):
        folder, example = _write_samples(workspace, calibrate)
    file = model_file(workspace, model, example if is_torch_model(model) else None)
    scorer = None if metric is None else _scorer(metric, is_path(calibrate))
    return _native.quantize(workspace, file, keywords, folder, output, scorer)
