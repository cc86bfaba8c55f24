"""What ordinary scripts use of ONNX Runtime, so that `import wherry as ort` moves one over."""

import contextlib
import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any, Unpack

from wherry import _native
from wherry._arrays import Array, as_array
from wherry._binding import IOBinding, OrtValue, arrays_of, type_text
from wherry._errors import (
    CompilerCrashError,
    Error,
    InputError,
    NeedsSizesError,
    NeedsValuesError,
    UsageError,
)
from wherry._functions import take_functions
from wherry._instance import Instance
from wherry._keywords import ModelKeywords
from wherry._module import Module, ModuleFile
from wherry._session_options import PROVIDER, SessionOptions
from wherry._signature import TensorInfo, require_fit
from wherry._source import Recipe, model_file
from wherry._workspace import Workspace

#: How many modules a session keeps, if it must compile one for each set of shapes or values.
KEPT_VARIANTS = 32


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


def _stated_sizes(tensor: TensorInfo, ports: Sequence[Mapping[str, Any]]) -> Sequence[Any]:
    """Those in the model's file. It may have none, as for a tensor at a cut."""
    shape = next((port["shape"] for port in ports if port["name"] == tensor.name), None)
    return shape if shape is not None and len(shape) == len(tensor.shape) else ()


def _dimension_names(
    inputs: Sequence[TensorInfo], ports: Sequence[Mapping[str, Any]]
) -> dict[Any, str | None]:
    """The file's name for each of the module's symbols, which is None if it has none."""
    names: dict[Any, Any] = {}
    for tensor in inputs:
        for size, stated in zip(tensor.shape, _stated_sizes(tensor, ports) or tensor.shape):  # noqa: B905
            names.setdefault(size, size if isinstance(stated, int) else stated)
    return names


def _node_args(
    tensors: Sequence[TensorInfo], ports: Sequence[Mapping[str, Any]], names: Mapping[Any, Any]
) -> list[NodeArg]:
    def described(tensor: TensorInfo) -> NodeArg:
        stated = _stated_sizes(tensor, ports) or [None] * len(tensor.shape)
        shape = [
            size if isinstance(size, int) else name if isinstance(name, str) else names.get(size)
            for size, name in zip(tensor.shape, stated, strict=True)
        ]
        return NodeArg(tensor.name, type_text(tensor.dtype.name), shape)

    return list(map(described, tensors))


def _keys_of(port: Mapping[str, Any]) -> list[int | str]:
    return [key if "string" in port["dtype"] else int(key) for key in port["keys"]]


@dataclass
class _Variant:
    module: Module
    idle: list[Instance] = field(default_factory=list)


class InferenceSession:
    """Stands in for ONNX Runtime's. `providers` is ignored, and `options` are as for `compile`.

    A model that compiles only for known sizes, or for known values of some inputs, is compiled
    when it is run, once for each set of those.
    """

    def __init__(
        self,
        path_or_bytes: Any,
        sess_options: Any = None,
        providers: Any = None,
        provider_options: Any = None,
        disabled_optimizers: Any = None,
        **options: Unpack[ModelKeywords],
    ) -> None:
        self._settings = sess_options or SessionOptions()
        self._threads = self._settings.intra_op_num_threads or None
        _native.Settings({"threads": self._threads})  # A wrong count is refused before compiling.
        self._workspace = Workspace()
        self._model = model_file(self._workspace, path_or_bytes)
        if unknown := options.keys() - ModelKeywords.__annotations__.keys():
            raise UsageError(f"{min(unknown)!r} is not a keyword of InferenceSession")
        self._keywords = self._workspace.keywords(options)
        declared = _native.outline(self._workspace, self._model)
        # One set of options may serve several models.
        own = {size for port in declared["inputs"] for size in port["shape"] or ()}
        if dims := {k: v for k, v in getattr(self._settings, "_dims", {}).items() if k in own}:
            self._keywords["dim"] = {**dims, **(options.get("dim") or {})}
        self._maps = {
            port["name"]: _keys_of(port) for port in declared["outputs"] if "keys" in port
        }
        self._functions = take_functions(self._keywords, self._model)
        self._general: _Variant | None = None
        self._variants: dict[Any, _Variant] = {}
        #: The inputs whose values some variant holds as constants.
        self._frozen: set[str] = set()
        self._lock = threading.Lock()
        with contextlib.suppress(NeedsSizesError, NeedsValuesError):
            self._general = self._compile({})
        self._inputs, self._outputs = self._ports(declared)

    def _ports(self, declared: Mapping[str, Any]) -> tuple[list[NodeArg], list[NodeArg]]:
        module = self._general.module if self._general else None
        if module:
            names = _dimension_names(module.inputs, declared["inputs"])
            return (
                _node_args(module.inputs, declared["inputs"], names),
                _node_args(module.outputs, declared["outputs"], names),
            )
        inputs, outputs = (
            [NodeArg(port["name"], type_text(port["dtype"]), port["shape"] or []) for port in side]
            for side in (declared["inputs"], declared["outputs"])
        )
        return inputs, outputs

    def _compile(self, arrays: Mapping[str, Array]) -> _Variant:
        workspace = Workspace()
        workspace.names.update(self._workspace.names)
        keywords = dict(self._keywords)
        if arrays:
            shapes = {name: array.shape for name, array in arrays.items()}
            keywords["shape"] = shapes | dict(keywords.get("shape") or {})
        recipe = Recipe(workspace, self._model, keywords, workspace.files(arrays))
        return _Variant(Module(ModuleFile.compiled(recipe, ".so"), functions=self._functions))

    def _variant_for(self, feed: Mapping[str, Any]) -> _Variant:
        arrays = {name: as_array(feed[name], f"input {name!r}") for name in sorted(feed)}

        def key() -> tuple[Any, ...]:
            return tuple(
                (name, array.shape, name in self._frozen and (array.dtype.name, array.tobytes()))
                for name, array in arrays.items()
            )

        with self._lock:
            variant = self._variants.pop(key(), None) or self._compile(arrays)
            self._frozen |= arrays.keys() - {tensor.name for tensor in variant.module.inputs}
            self._variants[key()] = variant
            if len(self._variants) > KEPT_VARIANTS:
                del self._variants[next(iter(self._variants))]
            return variant

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Array]:
        """The outputs that are named, or with None all of them, in the model's order."""
        if not self._general:
            return self._run_fixed(output_names, input_feed)
        try:
            return self._run(self._general, output_names, input_feed)
        except InputError as error:
            # Code for symbolic sizes may assume more of them than the model does.
            signature = self._general.module._signature
            if all(isinstance(size, int) for tensor in signature.inputs for size in tensor.shape):
                raise
            for index, value in enumerate(signature.bind((), input_feed)):
                if value is None:
                    continue
                array = signature.conform(index, value)
                require_fit("input", signature.inputs[index], array.dtype, array.shape)
            try:
                return self._run_fixed(output_names, input_feed)
            except CompilerCrashError:
                raise
            except Error:
                raise error from None

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: Any = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self.run(output_names, arrays_of(input_dict_ort_values))))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Array], Any, str], object],
        user_data: Any,
        run_options: Any = None,
    ) -> None:
        """Calls `callback(outputs, user_data, error)` on another thread. The error may be ""."""

        def work(feed: Mapping[str, Any]) -> None:
            try:
                outputs, error = self.run(output_names, feed), ""
            except Exception as problem:
                outputs, error = [], str(problem) or repr(problem)
            callback(outputs, user_data, error)

        threading.Thread(target=work, args=[dict(input_feed)]).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: Any = None) -> None:
        iobinding._run()

    def _run_fixed(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]
    ) -> list[Array]:
        variant = self._variant_for(input_feed)
        taken = variant.module._signature.input_names
        feed = {name: value for name, value in input_feed.items() if name in taken}
        return self._run(variant, output_names, feed)

    def _run(
        self, variant: _Variant, names: Sequence[str] | None, feed: Mapping[str, Any]
    ) -> list[Array]:
        signature = variant.module._signature
        outputs: list[Any] = variant.module._run(
            variant.idle, self._threads, signature.bind((), feed)
        )
        for at, output in enumerate(signature.outputs if self._maps else ()):
            if keys := self._maps.get(output.name):
                outputs[at] = [dict(zip(keys, row, strict=True)) for row in outputs[at].tolist()]
        return [outputs[signature.output_position(name)] for name in names] if names else outputs

    @functools.cached_property
    def _proto(self) -> Any:
        try:
            import onnx
        except ImportError:
            raise Error("reading this from the model needs onnx", "pip install onnx") from None
        return onnx.load(self._model, format="protobuf", load_external_data=False)

    def get_inputs(self) -> list[NodeArg]:
        return [replace(x, shape=list(x.shape)) for x in self._inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [replace(y, shape=list(y.shape)) for y in self._outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Weights are compiled in, so there are none."""
        return []

    def get_modelmeta(self) -> SimpleNamespace:
        model = self._proto
        return SimpleNamespace(
            producer_name=model.producer_name,
            graph_name=model.graph.name,
            graph_description=model.graph.doc_string,
            domain=model.domain,
            description=model.doc_string,
            version=model.model_version,
            custom_metadata_map={entry.key: entry.value for entry in model.metadata_props},
        )

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {PROVIDER: {}}

    def set_providers(self, providers: Any = None, provider_options: Any = None) -> None:
        """Has no effect: `target=` says where a session runs."""

    def disable_fallback(self) -> None:
        """There is no other provider to fall back on."""

    enable_fallback = disable_fallback

    def get_session_options(self) -> Any:
        return self._settings
