"""Runs the commands in a docs page, so that the manual cannot drift from the product.

Every ```sh block is run, in order, in one shell. A ```console block is for what cannot run here,
and for sample output. A block after a line `<!-- file: NAME -->` is first written to that file.
"""

import os
import re
import shlex
import subprocess
import sys

from harness import BUILD, ROOT

BLOCK = re.compile(r"^(?:<!-- file: (\S+) -->\n+)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def run_page(page, wherry, folder, env=None, timeout=300):
    """The output of docs/`page`, run in `folder` with `wherry` on PATH and examples/ at hand."""
    script, commands = [], 0
    for name, language, body in BLOCK.findall((ROOT / "docs" / page).read_text()):
        if name:
            script.append(f"printf %s {shlex.quote(body)} >{shlex.quote(name)}\n")
        elif language == "sh":
            script.append(body)
            commands += 1
    assert commands, f"{page} has no sh block"
    if not (folder / "examples").exists():
        (folder / "examples").symlink_to(ROOT / "examples")
    path = os.pathsep.join([str(wherry.path.parent), str(ROOT / ".venv/bin"), os.environ["PATH"]])
    result = subprocess.run(
        ["bash", "-euxo", "pipefail", "-c", "".join(script)],
        cwd=folder,
        env={**wherry.env, "PATH": path, "PYTHONPATH": str(BUILD / "python"), **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert result.returncode == 0, f"{page}\n{result.stdout}\n{result.stderr}"
    return result.stdout


def python_of(page):
    """A page's ```python blocks as one script. A ```pycon block is for what cannot run here."""
    blocks = BLOCK.findall((ROOT / "docs" / page).read_text())
    script = "".join(body for name, language, body in blocks if language == "python" and not name)
    assert script, f"{page} has no python block"
    return script


def run_python(page, wherry, folder):
    """The output of that script, run in `folder` with the package that the build has made."""
    if not (folder / "examples").exists():
        (folder / "examples").symlink_to(ROOT / "examples")
    result = subprocess.run(
        [sys.executable, "-c", python_of(page)],
        cwd=folder,
        env={**wherry.env, "PYTHONPATH": str(BUILD / "python")},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, f"{page}\n{result.stdout}\n{result.stderr}"
    return result.stdout
