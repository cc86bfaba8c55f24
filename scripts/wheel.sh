#!/usr/bin/env bash
# Leaves one wheel in dist/. It runs on any Linux whose glibc is as new as this machine's, and its
# name says so.
set -euo pipefail
cd "$(dirname "$0")/.."

tag=$(.venv/bin/python -c '
import platform, sys
python = f"cp{sys.version_info.major}{sys.version_info.minor}"
glibc = platform.libc_ver()[1].replace(".", "_")
print(f"{python}-{python}-manylinux_{glibc}_{platform.machine()}")')
rm -f dist/wherry-*.whl
.venv/bin/python -m pip wheel --disable-pip-version-check --no-build-isolation --no-deps \
  --config-settings "wheel.tags=$tag" --wheel-dir dist .
du -h dist/wherry-*.whl
