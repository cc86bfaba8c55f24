"""Installations of the command whose compiler has a fault."""

import shutil
import sys

import numpy as np

from harness import BUILD
from harness.command import Wherry

COMPILER = "libexec/wherry/wherry-compiler"
# Passes each request on to the real compiler. Those to compile meet the fault first.
WRAPPER = """#!{python} -IS
import os, subprocess, sys
request = sys.stdin.buffer.read()
if b"faction\\x04" in request:
    {fault}
sys.exit(subprocess.run([{real!r}], input=request).returncode)
"""


def install(folder, compiler):
    """The command, with these bytes for its compiler."""
    for name in ("bin/wherry", "libexec/wherry/wherry-worker"):
        (folder / name).parent.mkdir(parents=True)
        shutil.copy(BUILD / name, folder / name)
    (folder / "share").symlink_to(BUILD / "share")
    (folder / COMPILER).write_bytes(compiler)
    (folder / COMPILER).chmod(0o755)
    wherry = Wherry(folder / "cache")
    wherry.path = folder / "bin/wherry"
    return wherry


def wrapped(folder, fault):
    script = WRAPPER.format(python=sys.executable, fault=fault, real=str(BUILD / COMPILER))
    return install(folder / "faulty", script.encode())


def dying(folder, when):
    """It dies in that request to compile, and would serve any after it."""
    return wrapped(
        folder,
        f"""with open(__file__ + ".count", "ab") as count:
        if count.write(b".") + os.path.getsize(count.name) == {when}:
            count.flush(), os.kill(os.getpid(), 15)""",
    )


def miscompiled(folder, model, old, new):
    """Its code for `model` has the float `new` in place of `old`. The reference has `old`."""
    old, new = np.float32(old).tobytes(), np.float32(new).tobytes()
    assert old in model.read_bytes()
    other = model.with_name("~" + model.name[1:])
    other.write_bytes(model.read_bytes().replace(old, new))
    return wrapped(folder, f"request = request.replace({bytes(model)!r}, {bytes(other)!r})")
