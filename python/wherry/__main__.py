"""`python -m wherry` is the `wherry` command."""

import os
import sys

from wherry import command_path

os.execv(command_path(), ["wherry", *sys.argv[1:]])
