"""Reads the core metadata of an sdist."""

import re
import tarfile
import zlib
from pathlib import Path

from wheelkiln.errors import ConfigError, Location
from wheelkiln.files import MAX_INPUT_BYTES


def read_pkg_info(sdist: Path) -> bytes:
    """Return the content of an sdist's PKG-INFO, or no bytes if it has none."""
    try:
        with tarfile.open(sdist) as archive:
            for member in archive:
                if member.isfile() and re.fullmatch(r"[^/]+/PKG-INFO", member.name):
                    file = archive.extractfile(member)
                    assert file
                    return file.read(MAX_INPUT_BYTES)
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise ConfigError(f"is damaged: {error}.", at=Location(str(sdist))) from None
    return b""
