"""Progress, Ctrl-C, and a compiler that dies."""

import contextlib
import os
import pty
import shutil
import signal
import subprocess
import sys

from harness import BUILD
from harness.models import write_model

CRASHES_ONCE = """#!{python}
import os, signal, subprocess, sys
request = sys.stdin.buffer.read()
if b"model.so" in request and not os.path.exists("{mark}"):
    os.mkdir("{mark}")
    os.kill(os.getpid(), signal.SIGKILL)
sys.exit(subprocess.run(["{real}"], input=request).returncode)
"""


def test_a_terminal_shows_progress_and_ctrl_c_cancels(wherry, tmp_path):
    ours, theirs = pty.openpty()
    model = write_model(
        tmp_path / "m.onnx", "g (float[999, 999] x) => (float[999, 999] y) { y = MatMul (x, x) }"
    )
    command = [wherry.path, "bench", model, "--seconds", "3600", "--threads", "1"]
    with subprocess.Popen(
        command, env=wherry.env, stderr=theirs, stdout=subprocess.PIPE
    ) as process:
        os.close(theirs)
        shown = b""
        while b" s)" not in shown:
            shown += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=60)[0], process.returncode) == (b"", 1)
    with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while more := terminal.read(4096):
            shown += more
    assert shown.endswith(b"\r\x1b[Kerror: interrupted\r\n")


def test_a_crash_of_the_compiler_is_not_retried_with_fixed_sizes(wherry, symbolic, tmp_path):
    compiler = "libexec/wherry/wherry-compiler"
    for folder in "bin", "libexec/wherry":
        (tmp_path / folder).mkdir(parents=True)
    shutil.copy(wherry.path, tmp_path / "bin")
    for name in "share", "libexec/wherry/wherry-worker":
        (tmp_path / name).symlink_to(BUILD / name)
    script = CRASHES_ONCE.format(
        python=sys.executable, mark=tmp_path / "died", real=BUILD / compiler
    )
    (tmp_path / compiler).write_text(script)
    (tmp_path / compiler).chmod(0o755)
    command = [tmp_path / "bin/wherry", "check", symbolic]
    first, second = (
        subprocess.run(command, env=wherry.env, capture_output=True, text=True) for _ in range(2)
    )
    assert (first.returncode, second.returncode) == (1, 0)
    assert first.stderr.startswith("error: the compiler was killed by signal 9")
