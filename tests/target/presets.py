"""The presets, read from the manual so that none is either undocumented or untested."""

import re

from harness import ROOT

ROWS = re.findall(
    r"^\| (`[^|(]*)[^|]*\|[^|]*\| ([^|]*) \|[^|]*\|[^|]*\|$",
    (ROOT / "docs/targets.md").read_text(),
    re.MULTILINE,
)
SYSTEMS = {name: system for names, system in ROWS for name in re.findall(r"`([\w-]+)`", names)}
PRESETS = list(SYSTEMS)


def is_bare_metal(target):
    return SYSTEMS[target.split(",")[0]] == "none"
