"""Writes the text of METADATA and PKG-INFO, and finds the licence files that it names."""

from copy import copy
from fnmatch import fnmatchcase
from pathlib import Path

from pyproject_metadata import License, Readme, StandardMetadata

from wheelkiln.patterns import relative
from wheelkiln.source.tree import require_files

_USUAL_LICENSES = ("LICEN[CS]E*", "COPYING*", "NOTICE*")


def license_files(root: Path, standard: StandardMetadata) -> tuple[str, ...]:
    if standard.license_files is not None:
        paths = [root / path for path in standard.license_files]
    else:
        # Path.glob ignores case on Windows, and would take license.py.
        found = (f for f in root.iterdir() if any(fnmatchcase(f.name, p) for p in _USUAL_LICENSES))
        paths = [path for path in found if not path.is_dir() and not path.name.endswith("~")]
    if isinstance(standard.license, License) and standard.license.file:
        paths.append(standard.license.file)
    return tuple(require_files(root, (relative(root, path) for path in paths)))


def render(
    standard: StandardMetadata, licenses: tuple[str, ...], *, open_requirements: bool
) -> str:
    standard = copy(standard)
    standard.dynamic_metadata = ["Requires-Dist"] if open_requirements else []
    # PyPI and installers trust an sdist's metadata from 2.2 on; License-File came with 2.4.
    standard.metadata_version = max(standard.auto_metadata_version, "2.4" if licenses else "2.2")
    if isinstance(standard.license, License):
        # Only "\n" is folded into a continuation line; a bare "\r" would start a new header.
        lines = standard.license.text.removeprefix("\ufeff").strip().splitlines()
        standard.license = License("\n".join(lines), None)
    if readme := standard.readme:
        standard.readme = Readme(readme.text.removeprefix("\ufeff"), None, readme.content_type)
    # Added here because the library takes no licence files beside a `license` table.
    standard.license_files = None
    message = standard.as_rfc822()
    for name in licenses:
        message["License-File"] = name
    return message.as_string()
