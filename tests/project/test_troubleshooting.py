"""The page of error messages quotes what the product says."""

import re
import subprocess

from harness import ROOT
from harness.docs import run_page


def test_every_message_is_in_the_source():
    listed = ["git", "ls-files", "*.cpp", "*.h", "*.cmake", "*CMakeLists.txt", ":!tests"]
    files = subprocess.check_output(listed, cwd=ROOT, text=True).split()
    # Adjacent string literals are one.
    source = re.sub(r'"\s*\n\s*"', "", "".join((ROOT / name).read_text() for name in files))
    page = (ROOT / "docs/troubleshooting.md").read_text()
    messages = re.findall(r"^\| `([^`]+)` \|", page, re.MULTILINE)
    assert len(messages) > 30
    patterns = {text: r"\$?\{\w*\}".join(map(re.escape, text.split("…"))) for text in messages}
    assert [text for text, pattern in patterns.items() if not re.search(pattern, source)] == []


def test_its_commands_run(wherry, tmp_path):
    assert "gives the right answer" in run_page("troubleshooting.md", wherry, tmp_path)
