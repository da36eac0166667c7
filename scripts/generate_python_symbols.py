"""Rewrites the table of the C API's symbols that only some versions of CPython export.

Run it with .venv/bin/python after a new Python has come out and has been added below. It installs
each Python from conda-forge as a toolchain, and reads what its executable exports.
"""

import re
from pathlib import Path

from wheelkiln.binary import formats
from wheelkiln.python import PythonVersion
from wheelkiln.toolchain.install import provision, recipes

PYTHONS = ("3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15")
TABLE = Path(__file__).parents[1] / "src/wheelkiln/audit/loading/python-symbols.txt"
# Private symbols come and go between patch releases, and built-in modules differ between builds.
PUBLIC_SYMBOL = re.compile(r"Py(?!Init_)[A-Z_]\w*")
HEADING = """\
# Each public symbol of CPython that not every version exports, with the versions that lack it.
# scripts/generate_python_symbols.py writes this file.
"""


def read_public_symbols(version: PythonVersion) -> set[str]:
    """Install that Python, and return the symbols of the C API that it exports."""
    recipe = recipes.python_recipe(version)
    provision.install(recipe)
    with (recipe.prefix / "bin/python").open("rb") as file:
        binary = formats.read_binary(file, formats.ELF)
    if not binary or "Py_Initialize" not in binary.exports:
        raise SystemExit(f"The executable of Python {version} does not export the C API.")
    return {symbol for symbol in binary.exports if PUBLIC_SYMBOL.fullmatch(symbol)}


def main() -> None:
    """Write the table. A version has a symbol if its build with or without the GIL does."""
    symbols_by_version: dict[str, set[str]] = {}
    for version in map(PythonVersion.parse, PYTHONS):
        symbols_by_version.setdefault(version.number, set()).update(read_public_symbols(version))

    lines = []
    for symbol in sorted(set().union(*symbols_by_version.values())):
        lacking = [number for number, has in symbols_by_version.items() if symbol not in has]
        if lacking:
            lines.append(f"{symbol} {' '.join(lacking)}\n")
    TABLE.write_text(HEADING + "".join(lines))


if __name__ == "__main__":
    main()
