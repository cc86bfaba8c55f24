"""What long work says meanwhile: notes as warnings, and progress on a terminal or in a notebook."""

import os
import sys
import warnings

_shown = 0
#: Whether notes are dropped.
quiet = False


def show(line: str) -> None:
    """Takes the place of the last line. An empty one wipes it."""
    global _shown
    stream = sys.stderr
    if stream is None or not (stream.isatty() or "ipykernel" in sys.modules):
        return
    if stream.isatty():
        from shutil import get_terminal_size

        # A line that wrapped could not be wiped.
        line = line[: get_terminal_size().columns - 1]
    # A notebook knows carriage returns, but no escape that clears a line.
    stream.write("\r" + line.ljust(_shown) + ("" if line else "\r"))
    stream.flush()
    _shown = len(line)


def warn(text: str) -> None:
    """Blames the first caller outside this package."""
    if quiet:
        return
    level, frame, package = 1, sys._getframe(), os.path.dirname(__file__)
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        level, frame = level + 1, frame.f_back
    warnings.warn(text, RuntimeWarning, stacklevel=level)
