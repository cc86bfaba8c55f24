"""What the end-to-end tests share. conftest.py hands most of it out as fixtures."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("WHERRY_BUILD", ROOT / "build"))
