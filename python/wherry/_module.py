"""Compiled modules, and running them in this process."""

import functools
import os
import tempfile
import weakref
from pathlib import Path
from typing import Any

from wherry import _native
from wherry._arrays import Array
from wherry._errors import InputError, ModuleError, UsageError
from wherry._functions import Functions, needed
from wherry._instance import Instance
from wherry._seed import SEED_INPUT, SEED_OUTPUT
from wherry._signature import method_position, signatures_of
from wherry._source import Recipe
from wherry._workspace import StrPath, is_path

_SUFFIXES = {b"\x7fELF": ".so", b"\0asm": ".wasm", b"MZ": ".dll", b"\xcf\xfa\xed\xfe": ".dylib"}


class ModuleFile:
    """An open module or firmware image. Its path may be replaced or removed."""

    def __init__(self, source: StrPath | bytes, name: str) -> None:
        self.name = name
        try:
            if isinstance(source, bytes):
                self._descriptor = os.memfd_create("wherry")
            else:
                self._descriptor = os.open(source, os.O_RDONLY | os.O_NONBLOCK)
            weakref.finalize(self, os.close, self._descriptor).atexit = False
            if isinstance(source, bytes):
                with open(self._descriptor, "wb", closefd=False) as memory:
                    memory.write(source)
            self._version = _, _, head = self._version_now()
        except OSError as problem:
            raise ModuleError(f"cannot read {name!r}: {problem.strerror}") from None
        self.suffix = next((x for magic, x in _SUFFIXES.items() if head.startswith(magic)), "")
        if not self.suffix:
            raise ModuleError(
                f"{name!r} is not a compiled module", "if it is a model, use wherry.compile"
            )
        if self.suffix == ".so" and head[16:18] != b"\x03\x00":
            self.suffix = ".elf"
        try:
            self.description = _native.describe_module(self.path)
        except ModuleError as error:
            raise ModuleError(error.message.replace(self.path, name), error.hint) from None

    def _version_now(self) -> tuple[int, int, bytes]:
        """A module's checksums are in its first bytes."""
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns, os.pread(self._descriptor, 1024, 0)

    @property
    def path(self) -> str:
        """One that our children can open too."""
        if self._version_now() != self._version:
            raise ModuleError(
                f"{self.name!r} has been written over since it was loaded", "load it again"
            )
        return f"/proc/{os.getpid()}/fd/{self._descriptor}"

    @functools.cached_property
    def image(self) -> _native.Image:
        return _native.Image(self.path, self.name)

    @classmethod
    def compiled(cls, recipe: Recipe, suffix: str) -> "ModuleFile":
        with tempfile.TemporaryDirectory(prefix="wherry-") as folder:
            recipe.write(path := Path(folder, f"model{suffix}"))
            return cls(path, recipe.name)


class Module:
    """A compiled model, from `compile` or `load`. Any number of threads may share one."""

    def __init__(
        self,
        file: ModuleFile | None,
        recipe: Recipe | None = None,
        functions: Functions | None = None,
    ) -> None:
        self._recipe, self._functions = recipe, dict(functions or {})
        if file:
            self._file, info = file, file.description.json()
        elif recipe:
            info = recipe.describe()
        self._whole, self._signatures = info, signatures_of(info)
        self.methods = tuple(signature.method for signature in self._signatures)
        self.states = self._signatures[0].states
        self.target: str = info["target"]
        self._stand_for(0, info)

    def _stand_for(self, number: int, info: dict[str, Any]) -> None:
        #: What `wherry inspect --json` prints.
        self.info = info
        self._number, self._signature = number, self._signatures[number]
        self.inputs = tuple(x for x in self._signature.inputs if x.name != SEED_INPUT)
        self.outputs = tuple(y for y in self._signature.outputs if y.name != SEED_OUTPUT)
        self._idle: list[Instance] = []

    def method(self, name: str) -> "Module":
        """The same module, standing for another of its `methods`."""
        other, number = Module.__new__(Module), method_position(self._signatures, name)
        vars(other).update(vars(self))
        other._stand_for(number, self._whole.get("methods", [self._whole])[number])
        return other

    @functools.cached_property
    def _file(self) -> ModuleFile:
        """Bare metal has no modules, and needs firmware only if the model is to run on a board."""
        assert self._recipe
        return ModuleFile.compiled(self._recipe, ".elf")

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, side)) for side in (self.inputs, self.outputs))
        return f"<wherry.Module for {self.target}: {inputs} -> {outputs}>"

    def __bytes__(self) -> bytes:
        return Path(self._file.path).read_bytes()

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_method, (bytes(self), self._signature.method, self._functions)

    def save(self, path: StrPath) -> None:
        """Writes the form that the extension picks, or a package, as `wherry compile -o` does."""
        file = vars(self).get("_file")
        if file and Path(path).suffix == file.suffix:
            (_native.copy_wasm if file.suffix == ".wasm" else _native.copy_file)(file.path, path)
        elif self._recipe:
            self._recipe.write(path, saving=True)
        else:
            raise UsageError(
                f"a module that was loaded can only be saved as a {self._file.suffix}",
                "compile the model to get another form",
            )

    def _loaded(self) -> _native.Image:
        file: ModuleFile | None = vars(self).get("_file")
        if not file or file.suffix == ".elf":
            raise ModuleError(
                f"this is firmware for {self.target}, which only a board runs",
                'load it on a device, such as wherry.connect("qemu")',
            )
        return file.image

    def _run(self, idle: list[Instance], threads: int | None, values: list[Any]) -> list[Array]:
        """Runs on one of the `idle` instances, or on a new one that then joins them."""
        for name in self._signature.state_inputs:
            if values[self._signature.input_names.index(name)] is None and name != SEED_INPUT:
                raise InputError(
                    f"no value was given for the state {name!r}, and a module keeps none",
                    "call module.instance() once, and run that; or give the state as an input",
                )
        try:
            instance = idle.pop()
        except IndexError:
            instance = None
        instance = instance or self.instance(threads)
        # One that has failed may have lost its GPU, so it is not used again.
        outputs = instance._runner.run(self._number, values, [None] * len(self._signature.outputs))
        idle.append(instance)
        del outputs[len(self.outputs) :]  # The next seed, which the instance keeps.
        return outputs

    def run(self, /, *inputs: Any, **named: Any) -> dict[str, Array]:
        """The outputs by name, for inputs by position, by keyword or in one dict.

        Any state is an input like the others. An `instance` keeps it for you.
        """
        outputs = self._run(self._idle, None, self._signature.bind(inputs, named))
        return dict(zip(self._signature.output_names, outputs))  # noqa: B905

    def instance(
        self,
        threads: int | None = None,
        *,
        gpu: int | None = None,
        validate: bool = False,
        batch_length: int | None = None,
        gpu_if_faster: bool = False,
        gpu_library: StrPath | None = None,
    ) -> Instance:
        """State, an arena and threads of its own. By default there is a thread for each big core.

        The keywords are for a module for a GPU. They are the flags of `wherry run`, and the path
        of the driver's library.
        """
        on_gpu = {"gpu": gpu, "validate": validate, "batch_length": batch_length}
        on_gpu["gpu_if_faster"] = gpu_if_faster
        settings = _native.Settings({"threads": threads, **on_gpu}), gpu_library or ""
        methods = self._whole.get("methods", [self._whole])
        variants = [v for method in methods for v in [method, *method.get("variants", [])]]
        on_cpu = all(kernel["device"] == "cpu" for v in variants for kernel in v["kernels"])
        has_gpu = any("gpu=" in variant["target"] for variant in variants)
        if (any(on_gpu.values()) or gpu_library) and not has_gpu:
            raise UsageError(
                f"the target {self.target} has no GPU, so the keywords for one can do nothing",
                'compile with target="vulkan" or "opencl"',
            )
        functions = needed(self._whole.get("functions", []), self._functions)
        return Instance(self._loaded(), self._signatures, self._number, settings, on_cpu, functions)


def load(source: StrPath | bytes, *, functions: Functions | None = None) -> Module:
    """Opens a module or firmware, for any target. Running it runs native code: trust it first.

    `functions` are those that --custom named, as Python functions by name.
    """
    if is_path(source):
        return Module(ModuleFile(source, os.fsdecode(source)), functions=functions)
    if not isinstance(source, bytes | bytearray | memoryview):
        raise UsageError(f"a {type(source).__name__} is not a module", "give a path or bytes")
    return Module(ModuleFile(bytes(source), "<bytes>"), functions=functions)


def _load_method(contents: bytes, name: str, functions: Functions | None = None) -> Module:
    return load(contents, functions=functions).method(name)
