"""The real parts that scripts/parts.sh unpacks."""

import pytest

from harness import ROOT

PARTS = ROOT / ".venv/parts"


def part(name):
    """Its folder. Skips the test where it could not be had."""
    folder = PARTS / name
    if not folder.with_suffix(".done").exists():
        pytest.skip(f"needs the real {name}, which `scripts/parts.sh {name}` unpacks")
    return folder
