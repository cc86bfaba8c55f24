"""Files for the objects that a caller gives, since the compiler is another process."""

import copy
import functools
import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from wherry import _native
from wherry._arrays import Array, as_array
from wherry._keywords import TENSOR_KEYWORDS

StrPath: TypeAlias = str | os.PathLike[str]
Files: TypeAlias = list[str] | dict[str, str]


@functools.cache
def command_path() -> Path:
    """The `wherry` program that came with this package."""
    return Path(_native.install_root(), "bin", "wherry")


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _remove(folder: str, owner: int) -> None:
    # A forked child has copies of its parent's objects, but not of its files.
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


class Workspace:
    """The files that stand for a caller's objects in a call. They last as this does."""

    def __init__(self) -> None:
        self._folder: Path | None = None
        #: What messages should say in place of each path.
        self.names: dict[str, str] = {}

    def reserve(self, suffix: str, name: str) -> Path:
        if self._folder is None:
            self._folder = Path(tempfile.mkdtemp(prefix="wherry-"))
            weakref.finalize(self, _remove, str(self._folder), os.getpid())
        path = self._folder / f"{len(self.names)}.given{suffix}"
        self.names[str(path)] = self.names[path.name] = name
        return path

    def tensor_file(self, value: Any, name: str) -> str:
        """A path stands for the file's contents, as it does for -i."""
        if is_path(value):
            return str(os.path.abspath(value) if os.path.exists(value) else os.fspath(value))
        path = self.reserve(".npy", f"the array for {name}")
        np.save(path, storable(value, name))
        return str(path)

    def archive(self, values: Mapping[str, Any], name: str) -> Path:
        path = self.reserve(".npz", name)
        write_archive(path, values)
        return path

    def files(self, values: Any, name: str = "input") -> Files:
        """For one tensor, a list of them or a dict."""
        if isinstance(values, Mapping):
            return {key: self.tensor_file(value, key) for key, value in values.items()}
        values = [] if values is None else values if isinstance(values, list | tuple) else [values]
        return [self.tensor_file(value, f"{name} {index}") for index, value in enumerate(values)]

    def keywords(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """A copy that the caller's later changes leave alone, with files in place of arrays."""
        keywords = {
            key: self.files(value, key) if key in TENSOR_KEYWORDS else copy.copy(value)
            for key, value in options.items()
        }
        if isinstance(shapes := keywords.get("shape"), Mapping):
            keywords["shape"] = {name: _spelt(sizes) for name, sizes in shapes.items()}
        return keywords

    def named(self, message: str) -> str:
        for path in sorted(self.names, key=len, reverse=True):
            message = message.replace(path, self.names[path])
        return message


def _spelt(sizes: Any) -> Any:
    """A shape that has a name or None among its sizes, as --shape takes it."""
    if not isinstance(sizes, list | tuple) or not any(isinstance(s, str | None) for s in sizes):
        return sizes
    return "".join(f"{size}," for size in sizes)


def storable(value: Any, name: str) -> Array:
    """The .npy format has no bfloat16. Every one is a float32, and is converted back."""
    array = as_array(value, f"the value of {name!r}")
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def write_archive(path: Path, values: Mapping[str, Any]) -> None:
    """As numpy.savez, whose own parameters would clash with a tensor that is called "file"."""
    import zipfile

    with zipfile.ZipFile(path, "w") as archive:
        for name, value in values.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, storable(value, name))
