"""What bwrap needs to confine a daemon that lets anybody in."""

import ctypes
import errno
import os
import socket
from pathlib import Path


def write_filter_against_vsock(file):
    allow, refuse, equal = 0x7FFF0000, 0x50000 | errno.EAFNOSUPPORT, 4
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(library.seccomp_init(allow))
    first_is_vsock = (ctypes.c_uint64 * 3)(equal << 32, socket.AF_VSOCK, 0)
    call = library.seccomp_syscall_resolve_name(b"socket")
    assert library.seccomp_rule_add_array(rules, refuse, call, 1, first_is_vsock) == 0
    assert library.seccomp_export_bpf(rules, file.fileno()) == 0
    library.seccomp_release(rules)
    file.seek(0)


def root_with(data, writable):
    """bwrap's arguments for this machine's files, a /dev with no hardware, and `data` as /data."""
    words = ["--dev", "/dev", "--bind", data, "/data"]
    for entry in Path("/").iterdir():
        if entry.is_symlink():
            words += ["--symlink", entry.readlink(), entry]
        elif entry.name not in ("data", "dev") and os.access(entry, os.X_OK):
            words += ["--bind" if entry.name == "proc" else "--ro-bind", entry, entry]
    return [*words, "--bind", writable, writable]
