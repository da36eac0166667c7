#!/bin/sh
# Installs the wheelkiln that pyproject.toml names (or WHEELKILN_SOURCE, a URL) into the active
# Python, and the toolchains that WHEELKILN_TOOLCHAINS lists.
set -eu

source=${WHEELKILN_SOURCE:-$(python - <<'PYTHON'
import pathlib, re, tomllib
document = tomllib.loads(pathlib.Path("pyproject.toml").read_text(encoding="utf-8-sig"))
for requirement in document.get("build-system", {}).get("requires", ()):
    if found := re.match(r"wheelkiln\s*(\[.*\])?\s*@\s*(\S+)", requirement):
        print(found[2])
PYTHON
)}
if [ -z "$source" ]; then
  echo "Set WHEELKILN_SOURCE to wheelkiln's git+https URL: it is not on PyPI." >&2
  exit 2
fi

toolchains=${WHEELKILN_TOOLCHAINS:-}
builds=$toolchains${VARIANT:-} # Only a job that builds installs toolchains.
python -m pip install --quiet "wheelkiln[publish${builds:+,toolchain}] @ $source"
for name in $toolchains; do
  python -m wheelkiln toolchain install "$name"
done
