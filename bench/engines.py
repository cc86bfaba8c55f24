"""Wherry and its peers behind one interface, each at its best settings for latency.

All are called from Python, so all pay for that. Calling an engine's function loads its library.
"""

import ctypes
import os
import weakref
from collections.abc import Callable
from ctypes import byref, c_char, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint32, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

BUILD = Path(os.environ.get("WHERRY_BUILD", Path(__file__).resolve().parents[1] / "build"))
RUNTIME = BUILD / "lib/libwherry_runtime.so"

Arrays = dict[str, npt.NDArray[Any]]
Run = Callable[[], list[npt.NDArray[Any]]]
"""One call on fixed inputs, giving the outputs in the model's order."""
Load = Callable[[Path, Arrays, int], Run]
"""From a file, inputs and a number of threads."""


class LeftOut(Exception):
    """A model that cannot be had, or an engine that cannot be timed on it. It says why."""


class Error(ctypes.Structure):
    _fields_ = (("message", c_char * 1024), ("hint", c_char * 512))


class InstanceOptions(ctypes.Structure):
    """The runtime checks `size`, so a change to wherry_instance_options cannot pass unseen."""

    _fields_ = (("size", c_uint32), ("threads", c_uint32), ("others", ctypes.c_uint64 * 14))


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", c_void_p),
        ("byte_offset", ctypes.c_uint64),
    )


DL_CPU = 1
DL_CODES = {"i": 0, "u": 1, "f": 2, "b": 6}


def tensor_of(array: npt.NDArray[Any]) -> DLTensor:
    shape = (c_int64 * array.ndim)(*array.shape)
    code = DL_CODES[array.dtype.kind]
    return DLTensor(array.ctypes.data, (DL_CPU, 0), array.ndim, code, array.itemsize * 8, 1, shape)


def array_of(tensor: DLTensor) -> npt.NDArray[Any]:
    kind = next(kind for kind, code in DL_CODES.items() if code == tensor.code)
    shape = tensor.shape[: tensor.ndim]
    memory = (c_char * (int(np.prod(shape)) * tensor.bits // 8)).from_address(tensor.data)
    return np.frombuffer(memoryview(memory), f"{kind}{tensor.bits // 8}").reshape(shape)


def wherry() -> Load:
    library = ctypes.CDLL(str(RUNTIME))
    error = Error()

    def call(name: str, *args: object) -> None:
        if getattr(library, f"wherry_{name}")(*args, byref(error)) != 0:
            raise RuntimeError(error.message.decode())

    def load(file: Path, inputs: Arrays, threads: int) -> Run:
        module, instance, index, tensor = c_void_p(), c_void_p(), c_size_t(), DLTensor()
        call("module_load", bytes(file), byref(module))
        options = InstanceOptions(ctypes.sizeof(InstanceOptions), threads)
        call("instance_create", module, byref(options), byref(instance))
        held = {name: np.asarray(value, order="C") for name, value in inputs.items()}
        for name, value in held.items():
            call("module_find_input", module, name.encode(), byref(index))
            call("instance_set_input", instance, index, byref(tensor_of(value)))
        call("instance_prepare", instance)
        count = library.wherry_module_output_count(module)
        library.wherry_module_release(module)
        outputs: list[npt.NDArray[Any]] = []

        def run() -> list[npt.NDArray[Any]]:
            """An output whose shape depends on data has a place only after a run."""
            call("instance_run", instance)
            for position in range(len(outputs), count):
                call("instance_get_output", instance, c_size_t(position), byref(tensor))
                outputs.append(array_of(tensor))
            return outputs

        def close(_inputs_in_use: Arrays) -> None:
            library.wherry_instance_destroy(instance)

        weakref.finalize(run, close, held)
        return run

    return load


def onnxruntime(exact: bool = False) -> Load:
    """Unless it is `exact`, its sums of bytes saturate on an x86 CPU without VNNI."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort

    def load(file: Path, inputs: Arrays, threads: int) -> Run:
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.log_severity_level = 3
        options.add_session_config_entry("session.x64quantprecision", str(int(exact)))
        engine = ort.InferenceSession(file, options, providers=["CPUExecutionProvider"])
        binding = engine.io_binding()
        outputs: list[npt.NDArray[Any]] = []

        def run() -> list[npt.NDArray[Any]]:
            """The first call finds the outputs' shapes. Then all is bound once, as Wherry's is."""
            if outputs:
                engine.run_with_iobinding(binding)
                return outputs
            outputs.extend(engine.run(None, inputs))
            for name, value in inputs.items():
                binding.bind_cpu_input(name, value)
            for stated, value in zip(engine.get_outputs(), outputs, strict=True):
                binding.bind_ortvalue_output(stated.name, ort.OrtValue.ortvalue_from_numpy(value))
            return outputs

        return run

    return load


def openvino() -> Load:
    import openvino as ov

    core = ov.Core()

    def load(file: Path, inputs: Arrays, threads: int) -> Run:
        # Without the precision hint it computes in bf16 wherever the CPU can.
        config = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_HYPER_THREADING": True,
        }
        request = core.compile_model(file, "CPU", config).create_infer_request()
        for name, value in inputs.items():
            request.set_tensor(name, ov.Tensor(value))
        return lambda: list(request.infer(share_outputs=True).values())

    return load


def litert() -> Load:
    from ai_edge_litert.interpreter import Interpreter

    def load(file: Path, inputs: Arrays, threads: int) -> Run:
        # XNNPACK is its default delegate.
        engine = Interpreter(str(file), num_threads=threads)
        engine.allocate_tensors()
        for given in engine.get_input_details():
            engine.set_tensor(given["index"], inputs[given["name"]])
        outputs = [result["index"] for result in engine.get_output_details()]

        def run() -> list[npt.NDArray[Any]]:
            engine.invoke()
            return [engine.get_tensor(index) for index in outputs]

        return run

    return load


def iree() -> Load:
    import iree.runtime as runtime

    def load(file: Path, inputs: Arrays, threads: int) -> Run:
        # The flag is the process's, so a process can have only one number of threads.
        runtime.flags.parse_flags(f"--task_topology_group_count={threads}")
        return iree_on("local-sync" if threads == 1 else "local-task", file, inputs)

    return load


def iree_on(driver: str, file: Path, inputs: Arrays) -> Run:
    import iree.runtime as runtime

    config = runtime.Config(driver)
    module = runtime.VmModule.mmap(config.vm_instance, str(file))
    name = next(name for name in module.function_names if name[0] != "_" and "$" not in name)
    function = runtime.load_vm_module(module, config)[name]
    given = [runtime.asdevicearray(config.device, value) for value in inputs.values()]

    def staged(x: Any) -> npt.NDArray[Any]:
        """Its own `to_host` gives Vulkan an unaligned array to import, and fails."""
        source, device = x._buffer_view.get_buffer(), config.device
        kind = runtime.MemoryType.HOST_LOCAL | runtime.MemoryType.DEVICE_VISIBLE
        use = runtime.BufferUsage.TRANSFER_TARGET | runtime.BufferUsage.MAPPING_SCOPED
        copy = device.allocator.allocate_buffer(int(kind), int(use), source.byte_length())
        progress = device.create_semaphore(0)
        before, after = (runtime.HalFence.create_at(progress, step) for step in (0, 1))
        device.queue_copy(source, copy, wait_semaphores=before, signal_semaphores=after)
        after.wait()
        return np.array(copy.map().asarray(x.shape, x.dtype))

    def run() -> list[npt.NDArray[Any]]:
        results = function(*given)
        each = results if isinstance(results, tuple) else [results]
        return [staged(x) if driver == "vulkan" else x.to_host() for x in each]

    return run


def tvm() -> Load:
    import tvm
    from tvm.runtime.vm import VirtualMachine

    def load(file: Path, inputs: Arrays, threads: int) -> Run:
        os.environ["TVM_NUM_THREADS"] = str(threads)
        function = VirtualMachine(tvm.runtime.load_module(str(file)), tvm.cpu())["main"]
        given = [tvm.runtime.tensor(value) for value in inputs.values()]

        def run() -> list[npt.NDArray[Any]]:
            results = function(*given)
            several = not isinstance(results, tvm.runtime.Tensor)
            return [np.from_dlpack(x) for x in (results if several else [results])]

        return run

    return load


class Engine(NamedTuple):
    title: str
    start: Callable[[], Load]
    package: str
    libraries: list[str]
    """What a program must ship to run a model, as patterns in the folder of packages."""


ENGINES = {
    "wherry": Engine("Wherry", wherry, "", []),
    "onnxruntime": Engine(
        "ONNX Runtime", onnxruntime, "onnxruntime", ["onnxruntime/capi/libonnxruntime.so*"]
    ),
    "openvino": Engine(
        "OpenVINO",
        openvino,
        "openvino",
        [
            f"openvino/libs/lib{name}.so*"
            for name in ["openvino", "openvino_*_cpu_plugin", "openvino_onnx_frontend", "tbb"]
        ],
    ),
    "litert": Engine("LiteRT", litert, "ai-edge-litert", ["ai_edge_litert/libLiteRt.so"]),
    "iree": Engine("IREE", iree, "iree-base-runtime", ["iree/_runtime_libs/iree-run-module"]),
    "tvm": Engine(
        "TVM", tvm, "apache-tvm", ["tvm/lib/libtvm_runtime.so", "tvm_ffi/lib/libtvm_ffi.so"]
    ),
}
PEERS = [name for name in ENGINES if name != "wherry"]
