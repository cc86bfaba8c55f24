"""Markdown tables, printed as they are made and written between the markers of a page."""

import re
import sys
from pathlib import Path


def table(rows: list[list[str]]) -> str:
    """The first row is the heading. Every column but the first is aligned to the right."""
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    lines = []
    for row in [rows[0], rule, *rows[1:]]:
        cells = [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def publish(page: Path | None, section: str, text: str) -> None:
    """Prints `text`, and puts it between `<!-- SECTION -->` and `<!-- end of SECTION -->`."""
    print(f"{text}\n", flush=True)
    if page is None:
        return
    start, end = f"<!-- {section} -->", f"<!-- end of {section} -->"
    pattern = re.compile(f"{re.escape(start)}.*?{re.escape(end)}", re.DOTALL)
    contents, count = pattern.subn(lambda _: f"{start}\n{text}\n{end}", page.read_text())
    if count != 1:
        sys.exit(f"error: {page} has no place for this table\nhint: add {start} and {end}, once")
    draft = page.with_suffix(".partial")
    draft.write_text(contents)
    draft.replace(page)
