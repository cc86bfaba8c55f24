#!/usr/bin/env bash
# rename_libraries.sh PREFIX gives the libraries in PREFIX/lib/wherry names of our own. The loader
# knows a library by its name alone, so in a Python process our libcrypto.so.3 would otherwise stand
# in for the one that Python's ssl, or a GPU's driver, was built for.
set -euo pipefail
shopt -s nullglob
cd "$1"

renames=()
for library in lib/wherry/lib*.so*; do
  name=${library##*/}
  own=${name/.so/-wherry.so}
  [[ $name == *-wherry.so* ]] && continue
  mv "$library" "lib/wherry/$own"
  patchelf --set-soname "$own" "lib/wherry/$own"
  patchelf --set-rpath '$ORIGIN' "lib/wherry/$own"
  renames+=(--replace-needed "$name" "$own")
done
for file in lib/wherry/lib*.so* bin/* libexec/wherry/* _native*.so; do
  if [[ -f $file ]] && patchelf --print-needed "$file" >/dev/null 2>&1; then
    patchelf "${renames[@]}" "$file"
  fi
done
