"""What ordinary scripts use of ONNX Runtime, so that `import wherry as ort` moves one over."""

import contextlib
import enum
import functools
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, Unpack

from wherry._arrays import Array, as_array
from wherry._errors import (
    CompilerCrashError,
    Error,
    InputError,
    NeedsSizesError,
    NeedsValuesError,
    UsageError,
)
from wherry._instance import Instance, thread_count
from wherry._keywords import ModelKeywords
from wherry._module import Module, ModuleFile
from wherry._signature import TensorInfo, require_fit
from wherry._source import Recipe, model_file
from wherry._workspace import Workspace

PROVIDER = "CPUExecutionProvider"
#: How many modules a session keeps, if it must compile one for each set of shapes or values.
KEPT_VARIANTS = 32


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class RunOptions:
    """Takes any attribute, and none has an effect."""


class SessionOptions:
    """Takes any attribute. The thread count and the overrides of dimensions have an effect."""

    def __init__(self) -> None:
        self.intra_op_num_threads = 0
        self.inter_op_num_threads = 0
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
        self.execution_mode = ExecutionMode.ORT_SEQUENTIAL
        self.log_severity_level = 2
        self._dims: dict[str, int] = {}
        self._entries: dict[str, str] = {}

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        self._dims[name] = value

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]


def get_available_providers() -> list[str]:
    return [PROVIDER]


def get_device() -> str:
    return "CPU"


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


def _node_arg(tensor: TensorInfo) -> NodeArg:
    element = {"float32": "float", "float64": "double"}.get(tensor.dtype.name, tensor.dtype.name)
    return NodeArg(tensor.name, f"tensor({element})", list(tensor.shape))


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
        self._threads = thread_count(self._settings.intra_op_num_threads or None) or None
        self._workspace = Workspace()
        self._model = model_file(self._workspace, path_or_bytes)
        if unknown := options.keys() - ModelKeywords.__annotations__.keys():
            raise UsageError(f"{min(unknown)!r} is not a keyword of InferenceSession")
        self._keywords = self._workspace.keywords(options)
        if dims := getattr(self._settings, "_dims", None):
            self._keywords["dim"] = {**dims, **(options.get("dim") or {})}
        self._general: _Variant | None = None
        self._variants: dict[Any, _Variant] = {}
        #: The inputs whose values some variant holds as constants.
        self._frozen: set[str] = set()
        self._lock = threading.Lock()
        with contextlib.suppress(NeedsSizesError, NeedsValuesError):
            self._general = self._compile({})

    def _compile(self, arrays: Mapping[str, Array]) -> _Variant:
        workspace = Workspace()
        workspace.names.update(self._workspace.names)
        keywords = dict(self._keywords)
        if arrays:
            shapes = {name: array.shape for name, array in arrays.items()}
            keywords["shape"] = shapes | dict(keywords.get("shape") or {})
        recipe = Recipe(workspace, self._model, keywords, workspace.files(arrays))
        return _Variant(Module(ModuleFile.compiled(recipe, ".so")))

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
        outputs = variant.module._run(variant.idle, self._threads, signature.bind((), feed))
        return [outputs[signature.output_position(name)] for name in names] if names else outputs

    @functools.cached_property
    def _proto(self) -> Any:
        try:
            import onnx
        except ImportError:
            raise Error("reading this from the model needs onnx", "pip install onnx") from None
        return onnx.load(self._model, format="protobuf", load_external_data=False)

    def _declared(self, values: Any) -> list[NodeArg]:
        from onnx import TensorProto

        def described(value: Any) -> NodeArg:
            tensor = value.type.tensor_type
            shape = [
                size.dim_value if size.HasField("dim_value") else size.dim_param or None
                for size in tensor.shape.dim
            ]
            element = TensorProto.DataType.Name(tensor.elem_type).lower()
            return NodeArg(value.name, f"tensor({element})", shape)

        return list(map(described, values))

    def get_inputs(self) -> list[NodeArg]:
        if self._general:
            return list(map(_node_arg, self._general.module.inputs))
        weights = {tensor.name for tensor in self._proto.graph.initializer}
        return self._declared(v for v in self._proto.graph.input if v.name not in weights)

    def get_outputs(self) -> list[NodeArg]:
        if self._general:
            return list(map(_node_arg, self._general.module.outputs))
        return self._declared(self._proto.graph.output)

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

    def get_session_options(self) -> Any:
        return self._settings
