"""The real parts that scripts/parts.sh unpacks."""

import pytest

from harness import ROOT


def part(name):
    """Its folder. Skips the test where it could not be had."""
    folder = ROOT / ".venv/parts" / name
    if not folder.with_suffix(".done").exists():
        pytest.skip(f"needs the real {name}, which `scripts/parts.sh {name}` unpacks")
    return folder
