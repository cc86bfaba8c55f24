"""The settings, and the calls about the process, that a script for ONNX Runtime opens with."""

import enum
from typing import Any

from wherry import _progress
from wherry._errors import UsageError

PROVIDER = "CPUExecutionProvider"
_WARNING = 2


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class _Options:
    def __init__(self) -> None:
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self._entries: dict[str, str] = {}


class RunOptions(_Options):
    """Takes any attribute, and none has an effect."""

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return self._entries[key]


class SessionOptions(_Options):
    """Takes any attribute. The thread count and the overrides of dimensions have an effect."""

    def __init__(self) -> None:
        super().__init__()
        self.intra_op_num_threads = 0
        self.inter_op_num_threads = 0
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
        self.execution_mode = ExecutionMode.ORT_SEQUENTIAL
        self.execution_order = ExecutionOrder.DEFAULT
        self.enable_cpu_mem_arena = self.enable_mem_pattern = self.enable_mem_reuse = True
        self.enable_profiling = self.use_deterministic_compute = False
        self.optimized_model_filepath = ""
        self._dims: dict[str, int] = {}

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        self._dims[name] = value

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]

    def register_custom_ops_library(self, path: Any) -> None:
        raise UsageError(
            "only ONNX Runtime can load its libraries of operators",
            'give the session a Python function for each, as in custom={"Operator": function}',
        )


def set_default_logger_severity(severity: int) -> None:
    """From 3 on, which is for errors only, notes no longer become warnings."""
    if severity not in range(5):
        raise UsageError(f"the severity cannot be {severity!r}", "give a whole number from 0 to 4")
    _progress.quiet = severity > _WARNING


def set_default_logger_verbosity(verbosity: int) -> None:
    """There is no verbose log to turn on."""


def disable_telemetry_events() -> None:
    """Wherry sends none, whichever of these two is called."""


enable_telemetry_events = disable_telemetry_events


def preload_dlls(*args: Any, **named: Any) -> None:
    """No library has to be loaded first."""


def get_available_providers() -> list[str]:
    return [PROVIDER]


get_all_providers = get_available_providers


def get_device() -> str:
    return "CPU"
