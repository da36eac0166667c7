"""Installs what the tests need from conda-forge: the toolchains, actionlint, gh and other Pythons.

Run it with .venv/bin/python. It takes about 1.3 GB of downloads.
"""

import sys
from pathlib import Path

from wheelkiln.python import PythonVersion
from wheelkiln.toolchain.install import provision, recipes

other_python = "3.12" if sys.version_info[:2] == (3, 11) else "3.11"
tools = recipes.Recipe(f"test-tools-{other_python}", "", ["actionlint", f"python {other_python}.*"])
gh = recipes.Recipe("test-tools-gh", "", ["gh"])

for name, recipe in {"actionlint": tools, f"python{other_python}": tools, "gh": gh}.items():
    provision.install(recipe)
    link = Path(sys.executable).with_name(name)
    link.unlink(missing_ok=True)
    link.symlink_to(recipe.prefix / "bin" / name)
for name in (*(each.name for each in recipes.recipes()), "python-3.14t", "arm-python-3.14t"):
    for recipe in recipes.to_install(name, PythonVersion.running()):
        provision.install(recipe)
