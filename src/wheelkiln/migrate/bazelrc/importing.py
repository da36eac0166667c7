"""Imports a .bazelrc into configs/."""

from pathlib import Path

from wheelkiln.config.catalogue import Catalogue, yaml_file
from wheelkiln.errors import ConfigError, Location, Problems
from wheelkiln.files import write_if_changed
from wheelkiln.migrate.bazelrc.conversion import Import, convert
from wheelkiln.migrate.bazelrc.reading import Reader


def import_bazelrc(root: Path, file: Path, *, force: bool) -> Import:
    reader = Reader(file.absolute().parent)
    reader.read(file.absolute())
    imported = convert(reader, Catalogue.built_in_names())
    if not imported.files:
        raise ConfigError("has no options to import.", at=Location(str(file)))
    directory, problems = root / "configs", Problems()
    paths = {
        name: yaml_file(directory, name) or directory / f"{name}.yaml" for name in imported.files
    }
    for name, path in paths.items():
        if not force and path.exists() and path.read_bytes() != imported.files[name].encode():
            location = Location(f"configs/{path.name}")
            message = "exists, with other content."
            problems.add(message, "Move it away, or add --force.", at=location)
    problems.raise_any()
    for name, path in paths.items():
        write_if_changed(path, imported.files[name])
    return imported
