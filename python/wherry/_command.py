"""Runs the `wherry` command. Keyword arguments become its flags, so none is listed here."""

import functools
import json
import os
import re
import shutil
import subprocess
import tempfile
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from wherry import _native
from wherry._arrays import Array, as_array
from wherry._errors import Error, MismatchError, NeedsValuesError, UsageError

StrPath: TypeAlias = str | os.PathLike[str]


@functools.cache
def command_path() -> Path:
    """The `wherry` program that came with this package."""
    return Path(_native.install_root(), "bin", "wherry")


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def replace_file(path: Path, write: Callable[[Path], object]) -> None:
    """All at once, so that nothing is lost and a program may have the old file mapped."""
    path = Path(os.path.realpath(path))
    try:
        with tempfile.TemporaryDirectory(prefix=".wherry-", dir=path.parent) as folder:
            write(draft := Path(folder, "draft"))
            draft.replace(path)
    except OSError as problem:
        raise Error(f"cannot write {str(path)!r}: {problem.strerror}") from None


def _remove(folder: str, owner: int) -> None:
    # A forked child has copies of its parent's objects, but not of its files.
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


class Workspace:
    """The files that stand for a caller's objects on a command line. They last as this does."""

    def __init__(self) -> None:
        self._folder: Path | None = None
        #: What messages should say in place of each path.
        self.names: dict[str, str] = {}

    def reserve(self, suffix: str, name: str) -> Path:
        if self._folder is None:
            self._folder = Path(tempfile.mkdtemp(prefix="wherry-"))
            weakref.finalize(self, _remove, str(self._folder), os.getpid())
        path = self._folder / f"{len(self.names)}.given{suffix}"
        self.names[str(path)] = name
        return path

    def tensor_file(self, value: Any, name: str) -> str:
        """A path stands for the file's contents, as it does for -i."""
        if is_path(value):
            return str(os.path.abspath(value))
        path = self.reserve(".npy", f"the array for {name}")
        np.save(path, storable(value, name))
        return str(path)

    def archive(self, values: Mapping[str, Any], name: str) -> Path:
        path = self.reserve(".npz", name)
        write_archive(path, values)
        return path

    def flags(self, options: Mapping[str, Any]) -> list[str]:
        """A dict or a list of text repeats its flag, and a list of numbers is one value."""
        words = []
        for key, value in options.items():
            flag = "--" + key.replace("_", "-")
            if value is None or value is False:
                continue
            if key == "self_test" and not isinstance(value, Mapping | list | tuple):
                words.append(f"{flag}={self.tensor_file(value, key)}")
            elif value is True:
                words.append(flag)
            elif isinstance(value, Mapping):
                words += [
                    f"{flag}={name}={self._setting(key, name, v)}" for name, v in value.items()
                ]
            elif isinstance(value, list | tuple | set) and all(map(is_path, value)):
                words += [f"{flag}={os.fspath(text)}" for text in value]
            else:
                words.append(f"{flag}={_spelt(value, ',')}")
        return words

    def _setting(self, key: str, name: str, value: Any) -> str:
        if key in ("freeze", "self_test"):
            return self.tensor_file(value, name)
        if key == "dim" and isinstance(value, range):
            value = (value.start, value.stop - 1)
        return _spelt(value, {"dim": "..", "shape": "x"}.get(key, ","))

    def run(self, words: Sequence[StrPath], failure: type[Error] = Error) -> str:
        """The command's standard output. If its work fails, that is raised as a `failure`."""
        try:
            # If a signal's handler raises meanwhile, this kills the command.
            result = subprocess.run(
                [command_path(), *words], stdin=subprocess.DEVNULL, capture_output=True, check=False
            )
        except OSError as problem:
            hint = "install the package again"
            raise Error(f"cannot start '{command_path()}': {problem.strerror}", hint) from None
        output, log = os.fsdecode(result.stdout), os.fsdecode(result.stderr)
        for path in sorted(self.names, key=len, reverse=True):
            log = log.replace(path, self.names[path])
        notes, *report = re.split(r"^error: ", log, maxsplit=1, flags=re.MULTILINE)
        if notes.strip():
            warnings.warn(notes.strip().removeprefix("note: "), RuntimeWarning, stacklevel=3)
        if result.returncode == 0:
            return output
        if not report:
            raise failure(f"`wherry {words[0]}` ended with status {result.returncode}")
        message, _, hint = report[0].rstrip("\n").partition("\nhint: ")
        found = json.loads(output) if output.startswith("{") else {}
        if "needs_values" in found:
            raise NeedsValuesError(message, hint, found["needs_values"])
        if found.get("ok") is False:
            raise MismatchError(message, hint, found)
        raise (UsageError if result.returncode == 2 else failure)(message, hint)

    def json(self, words: Sequence[StrPath], failure: type[Error] = Error) -> Any:
        return json.loads(self.run([*words, "--json"], failure))


def _spelt(value: Any, separator: str) -> str:
    if is_path(value):
        return str(os.fspath(value))
    if isinstance(value, Sequence) or getattr(value, "ndim", 0) > 0:
        return separator.join(map(str, value))
    return str(value)


def storable(value: Any, name: str) -> Array:
    """The .npy format has no bfloat16. Every one is a float32, which the command converts back."""
    array = as_array(value, f"the value of {name!r}")
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def write_archive(path: Path, values: Mapping[str, Any]) -> None:
    """As numpy.savez, whose own parameters would clash with a tensor that is called "file"."""
    import zipfile

    with zipfile.ZipFile(path, "w") as archive:
        for name, value in values.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, storable(value, name))
