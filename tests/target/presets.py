"""The presets, read from the manual so that none is either undocumented or untested."""

import re

from harness import ROOT

SYSTEMS = dict(
    re.findall(
        r"^\| `([a-z0-9-]+)`[^|]*\|[^|]*\| ([^|]*) \|[^|]*\|[^|]*\|$",
        (ROOT / "docs/targets.md").read_text(),
        re.MULTILINE,
    )
)
PRESETS = list(SYSTEMS)


def is_bare_metal(target):
    return SYSTEMS[target.split(",")[0]] == "none"
