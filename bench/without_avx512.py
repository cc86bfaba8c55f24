"""Makes an x86 CPU look like one with AVX2 alone, to libraries that choose kernels as they load.

ONNX Runtime and XNNPACK have no setting for that. Linux can make CPUID fault in one thread. The
fault's handler lets the instruction run as a single step, and the step's handler clears the newer
features from its answer.
"""

import ctypes
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_int, c_uint64, c_void_p
from pathlib import Path

ARCH_PRCTL, ARCH_SET_CPUID, SA_SIGINFO, TRAP_FLAG = 158, 0x1012, 4, 1 << 8
# Places in a ucontext_t, in 64-bit words.
RBX, RDX, RAX, RCX, RIP, FLAGS = 16, 17, 18, 19, 21, 22
CPUID = b"\x0f\xa2"
# The bits of AVX-512, AVX-VNNI, AVX10 and AMX, by leaf and subleaf.
HIDDEN = {
    (7, 0): {
        RBX: [16, 17, 21, 26, 27, 28, 30, 31],
        RCX: [1, 6, 11, 12, 14],
        RDX: [2, 3, 8, 22, 23, 24, 25],
    },
    (7, 1): {RAX: [4, 5, 21], RDX: [4, 10, 19]},
}

Handler = ctypes.CFUNCTYPE(None, c_int, c_void_p, ctypes.POINTER(c_uint64))


class Action(ctypes.Structure):
    _fields_ = (
        ("handler", Handler),
        ("mask", c_uint64 * 16),
        ("flags", c_int),
        ("restorer", c_void_p),
    )


libc = ctypes.CDLL(None)
asked: list[tuple[int, int]] = []


def cpu_flags() -> set[str]:
    found = re.search(r"^flags\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return set(found[1].split()) if found else set()


def needed() -> bool:
    return bool(cpu_flags() & {"avx512f", "avx_vnni"})


def possible() -> bool:
    return "avx2" in cpu_flags() and (not needed() or "cpuid_fault" in cpu_flags())


def allow_cpuid(allowed: bool) -> None:
    if libc.syscall(ARCH_PRCTL, ARCH_SET_CPUID, int(allowed)) != 0:
        raise OSError("this system cannot make CPUID fault")


def handle(number: int, _info: int, context: "ctypes._Pointer[c_uint64]") -> None:
    if number == signal.SIGTRAP:
        for register, bits in HIDDEN.get(asked.pop(), {}).items():
            context[register] &= ~sum(1 << bit for bit in bits)
        context[FLAGS] &= ~TRAP_FLAG
        allow_cpuid(False)
    elif ctypes.string_at(context[RIP], len(CPUID)) == CPUID:
        asked.append((context[RAX] & 0xFFFFFFFF, context[RCX] & 0xFFFFFFFF))
        context[FLAGS] |= TRAP_FLAG
        allow_cpuid(True)
    else:
        libc.signal(number, None)


# Threads that start inside the block keep faulting, so the handler stays.
action = Action(Handler(handle), flags=SA_SIGINFO)


@contextmanager
def hidden() -> Iterator[None]:
    for number in signal.SIGSEGV, signal.SIGTRAP:
        libc.sigaction(int(number), ctypes.byref(action), None)
    allow_cpuid(False)
    try:
        yield
    finally:
        allow_cpuid(True)
