#!python
"""Becomes the program of this script's name in the package, without the wait for an import."""

import os
import signal
import sys
from importlib.util import find_spec

package = find_spec("wherry")
if package is None or package.origin is None:
    sys.exit("error: the wherry package is missing\nhint: install its wheel again")
program = os.path.join(os.path.dirname(package.origin), "bin", os.path.basename(__file__))
# Python ignores these, and a program would inherit that.
for number in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(number, signal.SIG_DFL)
os.execv(program, [program, *sys.argv[1:]])
