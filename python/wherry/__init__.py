"""Compile a trained model for a device, and run it there.

    module = wherry.compile("pose.onnx")
    heatmaps = module.run(image=image)["heatmaps"]

    with wherry.connect("adb://") as phone:
        outputs = phone.load("pose.onnx").run(image=image)

A function's keywords are the flags of the command of its name:
`max_arena=65536` is `--max-arena 65536`.
"""

from wherry._binding import IOBinding, OrtValue
from wherry._chat import Chat, Prompt, Reply, Tokenizer
from wherry._device import Device, DeviceModule, DeviceTensor, connect
from wherry._errors import (
    CompileError,
    CompilerCrashError,
    DeviceError,
    Error,
    InputError,
    MismatchError,
    ModuleError,
    NeedsSizesError,
    NeedsValuesError,
    UsageError,
)
from wherry._fleet import matrix, tune
from wherry._instance import GpuTensor, Instance
from wherry._module import Module, load
from wherry._native import VERSION
from wherry._quantize import quantize
from wherry._seed import set_seed
from wherry._session import InferenceSession, NodeArg
from wherry._session_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    enable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from wherry._signature import TensorInfo
from wherry._speech import Transcriber, transcribe
from wherry._tools import bench, check, compile, inspect, targets
from wherry._workspace import command_path

__version__ = VERSION

__all__ = [
    "Chat",
    "CompileError",
    "CompilerCrashError",
    "Device",
    "DeviceError",
    "DeviceModule",
    "DeviceTensor",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GpuTensor",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InputError",
    "Instance",
    "MismatchError",
    "Module",
    "ModuleError",
    "NeedsSizesError",
    "NeedsValuesError",
    "NodeArg",
    "OrtValue",
    "Prompt",
    "Reply",
    "RunOptions",
    "SessionOptions",
    "TensorInfo",
    "Tokenizer",
    "Transcriber",
    "UsageError",
    "bench",
    "check",
    "command_path",
    "compile",
    "connect",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "inspect",
    "load",
    "matrix",
    "preload_dlls",
    "quantize",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
    "targets",
    "transcribe",
    "tune",
]
