"""Imports a .bazelrc into a project's configs/ directory."""

from pathlib import Path

from wheelkiln.config.catalogue import Catalogue, yaml_file
from wheelkiln.errors import ConfigError, Location, Problems
from wheelkiln.files import write_if_changed
from wheelkiln.migrate.bazelrc.conversion import Conversion, convert_bazelrc
from wheelkiln.migrate.bazelrc.reading import read_bazelrc


def import_bazelrc(root: Path, file: Path, *, force: bool) -> Conversion:
    """Write each config of the .bazelrc `file` into configs/, and return what was converted.

    Unless `force` is set, nothing is written if any of the files exists with other content.
    """
    conversion = convert_bazelrc(read_bazelrc(file), Catalogue.built_in_names())
    if not conversion.files:
        raise ConfigError("has no options to import.", at=Location(str(file)))

    directory = root / "configs"
    problems = Problems()
    text_by_path = {}
    for name, text in conversion.files.items():
        path = yaml_file(directory, name) or directory / f"{name}.yaml"  # It may exist as .yml.
        text_by_path[path] = text
        if not force and path.exists() and path.read_bytes() != text.encode():
            location = Location(f"configs/{path.name}")
            hint = "Move it away, or add --force."
            problems.add("exists, with other content.", hint, at=location)
    problems.raise_any()

    for path, text in text_by_path.items():
        write_if_changed(path, text)
    return conversion
