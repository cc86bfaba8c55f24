"""Compile a trained model for a device, and run it there.

    module = wherry.compile("pose.onnx")
    heatmaps = module.run(image=image)["heatmaps"]

    with wherry.connect("adb://") as phone:
        outputs = phone.load("pose.onnx").run(image=image)

A keyword that a function does not name is a flag of the command that it stands for:
`max_arena=65536` is `--max-arena 65536`.
"""

from wherry._command import command_path
from wherry._device import Device, DeviceModule, DeviceTensor, connect
from wherry._errors import (
    CompileError,
    DeviceError,
    Error,
    InputError,
    MismatchError,
    ModuleError,
    NeedsValuesError,
    UsageError,
)
from wherry._fleet import matrix, tune
from wherry._instance import GpuTensor, Instance
from wherry._module import Module, compile, load
from wherry._native import VERSION
from wherry._session import (
    ExecutionMode,
    GraphOptimizationLevel,
    InferenceSession,
    NodeArg,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
)
from wherry._signature import TensorInfo
from wherry._tools import bench, check, inspect, quantize, targets

__version__ = VERSION

__all__ = [
    "CompileError",
    "Device",
    "DeviceError",
    "DeviceModule",
    "DeviceTensor",
    "Error",
    "ExecutionMode",
    "GpuTensor",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InputError",
    "Instance",
    "MismatchError",
    "Module",
    "ModuleError",
    "NeedsValuesError",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "TensorInfo",
    "UsageError",
    "bench",
    "check",
    "command_path",
    "compile",
    "connect",
    "get_available_providers",
    "get_device",
    "inspect",
    "load",
    "matrix",
    "quantize",
    "targets",
    "tune",
]
