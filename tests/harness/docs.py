"""Runs the commands in a docs page, so that the manual cannot drift from the product.

Every ```sh block is run, in order, in one shell. A ```console block is for what cannot run here,
and for sample output. A block after a line `<!-- file: NAME -->` is first written to that file.
"""

import os
import re
import shlex
import subprocess

from harness import ROOT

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
        env={**wherry.env, "PATH": path, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert result.returncode == 0, f"{page}\n{result.stdout}\n{result.stderr}"
    return result.stdout
