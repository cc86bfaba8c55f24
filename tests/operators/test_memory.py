"""Kernels stay inside the caller's buffers, and read only what they wrote of the arena.

The module's two entry points are called directly, as abi.h describes, in a child process.
"""

import ctypes
import mmap
import multiprocessing

import numpy as np

from harness.cases import tolerance_for
from harness.models import assert_outputs_match

FIELDS = "threads input_dims output_dims arena_bytes inputs outputs arena context parallel_for"
NEEDS_ARENA = 4


class Call(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in [*FIELDS.split(), "after_layer", "error"]]


def before_a_wall(shape, dtype, alignment=1):
    """An array of NaNs whose end is followed by a page that may not be touched."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    wall = -(-(size + alignment) // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, wall + mmap.PAGESIZE), np.uint8)
    memory[:] = 255
    address = ctypes.c_void_p(memory.ctypes.data + wall)
    assert ctypes.CDLL(None).mprotect(address, mmap.PAGESIZE, 0) == 0
    start = (wall - size) // alignment * alignment
    return memory[start : start + size].view(dtype).reshape(shape)


def run_between_walls(module, info, batch):
    inputs = [batch.inputs[tensor["name"]] for tensor in info["inputs"]]
    due = [batch.expected[tensor["name"]] for tensor in info["outputs"]]
    arrays = [before_a_wall(value.shape, value.dtype) for value in inputs + due]
    for array, value in zip(arrays, inputs, strict=False):
        array[...] = value
    addresses = np.array([array.ctypes.data for array in arrays], np.uintp)
    dims = np.zeros(sum(value.ndim for value in due) + 1, np.int64)
    call = Call(threads=1, inputs=addresses.ctypes.data, output_dims=dims.ctypes.data)
    call.outputs = addresses[len(inputs) :].ctypes.data
    library, status = ctypes.CDLL(module), NEEDS_ARENA
    assert library.wherry_plan(ctypes.byref(call)) == 0
    while status == NEEDS_ARENA:
        arena = before_a_wall(call.arena_bytes, np.uint8, 64)
        call.arena = arena.ctypes.data
        status = library.wherry_run(ctypes.byref(call))
    assert status == 0
    for tensor, address, value in zip(info["outputs"], addresses[len(inputs) :], due, strict=True):
        got = np.frombuffer(ctypes.string_at(int(address), value.nbytes), value.dtype)
        name, tolerance = tensor["name"], tolerance_for(value.dtype)
        assert_outputs_match({name: got.reshape(value.shape)}, {name: value}, tolerance)


def test_the_table_runs_between_walls_on_a_dirty_arena(wherry, operator_table, tmp_path):
    for batch in operator_table:
        module = tmp_path / f"{batch.model.stem}.so"
        wherry("compile", batch.model, "-o", module)
        arguments = module, wherry.json("inspect", module), batch
        child = multiprocessing.get_context("fork").Process(
            target=run_between_walls, args=arguments
        )
        child.start()
        child.join()
        assert child.exitcode == 0, batch.model.name
