"""Builds a project that keeps another backend, and rewrites its wheel into the cell's."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from wheelkiln import console
from wheelkiln.cache import digest
from wheelkiln.config import Project, Selection, Target, settings
from wheelkiln.errors import ConfigError
from wheelkiln.files import owned, write_if_changed
from wheelkiln.pipeline.backends.invocation import Invocation
from wheelkiln.pipeline.backends.signatures import compilers_of
from wheelkiln.pipeline.cell import Cell
from wheelkiln.pipeline.frontend import Frontend, Kind
from wheelkiln.pipeline.packing import pack
from wheelkiln.pipeline.record import note_tools
from wheelkiln.rewrite.relabel import Relabel
from wheelkiln.rewrite.repair import Repair
from wheelkiln.source.sdist import rewrite_sdist
from wheelkiln.toolchain.libraries import UNBUNDLED
from wheelkiln.toolchain.python import packages, virtualenvs
from wheelkiln.wheel.archive import open_archive
from wheelkiln.wheel.model import Wheel


class OtherBackend:
    """Any backend of PEP 517. It is always called through `build`."""

    def __init__(self, cell: Cell) -> None:
        self.cell = cell

    def translate(self, call: Invocation) -> None:
        """Takes the settings that this backend has terms for."""

    def build_wheel(self, directory: Path, *, through_build: bool) -> Path:
        cell, call = self.cell, self._invocation()
        given = {k: v[0] if len(v) == 1 else v for k, v in call.config_settings.items() if v}
        with owned(call.directory.parent), TemporaryDirectory(dir=call.directory.parent) as work:
            _prepare_directory(call)
            frontend = Frontend(cell, given, call.variables)
            python, needs = self._provide(frontend, "wheel")
            built = frontend.build(python, "wheel", Path(work))
            versions = packages.versions(needs, virtualenvs.import_directories(cell.env, python))
            note_tools(cell, _compilers(call, built), versions)
            repair = Repair(cell.env, cell.settings, Path(work, "manylinux"), UNBUNDLED)
            with open_archive(built) as archive:
                return pack(cell, Wheel.read(archive), (repair, Relabel(cell.identity)), directory)

    def build_sdist(self, directory: Path, *, through_build: bool) -> Path:
        resolved, backend = self.cell.settings, self.cell.project.backend
        if any(self.cell.identity):
            location = resolved.location(
                settings.NAME_SUFFIX, settings.LOCAL_VERSION, settings.DEPENDENCIES
            )
            message = f"an sdist by {backend} cannot state this setting, so its wheel would differ."
            raise ConfigError(message, "Build the sdist without this variant.", at=location)
        with TemporaryDirectory() as work:
            python, _ = self._provide(frontend := Frontend(self.cell), "sdist")
            sdist = frontend.build(python, "sdist", Path(work))
            epoch = resolved[settings.SOURCE_DATE_EPOCH]
            return rewrite_sdist(sdist, Path(work, "unpacked"), directory, epoch=epoch)

    def sdist_cell(self) -> Cell:
        return self.cell.selecting(Selection())

    def package_paths(self) -> list[str]:
        try:
            return self.cell.project.package_paths()
        except ConfigError:  # Its layout is its backend's business.
            return []

    def has_extensions(self, targets: Sequence[Target]) -> bool:
        return True  # Only its build can tell, so it is assumed.

    def has_sources(self, targets: Sequence[Target], suffix: str) -> bool:
        return True

    def _invocation(self) -> Invocation:
        _refuse_own_keys(self.cell.project)
        self.cell.catch_forgotten_gpu()
        self.translate(call := Invocation(self.cell))
        call.finish()
        self.cell.announce_overrides()
        for warning in call.warnings:
            console.warn(warning)
        if call.toolchain:
            console.note(f"Using {call.toolchain}")
        return call

    def _provide(self, frontend: Frontend, kind: Kind) -> tuple[str, list[str]]:
        """A Python that has the build requirements, and those."""
        needs = [*frontend.declared(), *self.cell.settings[settings.BUILD_REQUIRES]]
        needs += frontend.requirements(frontend.python_with(needs), kind)
        return frontend.python_with(needs), needs


def _compilers(call: Invocation, wheel: Path) -> dict[str, str]:
    """Where the backend or `env` chose them, only the binaries can tell."""
    if call.toolchain and not {"CC", "CXX"} & call.resolved.variables.keys():
        return call.toolchain.versions
    named = "; ".join(compilers_of(wheel))
    return {"compilers": named} if named else {}


def _refuse_own_keys(project: Project) -> None:
    targets = (target.name for target in project.targets)
    for key in (*targets, *project.generate, *project.include, *project.exclude, project.version):
        if key:
            raise ConfigError(
                f"this is for wheelkiln's own backend, and pyproject.toml names {project.backend}.",
                'Remove it, or set build-backend = "wheelkiln.backend" under [build-system].',
                at=key.location,
            )


def _prepare_directory(call: Invocation) -> None:
    """CMake and Meson keep their first settings for ever, so other ones start afresh."""
    stamp, stamp_file = (
        digest((call.variables, call.config_settings)),
        call.directory.with_suffix(".stamp"),
    )
    if call.files or not stamp_file.exists() or stamp_file.read_bytes() != stamp.encode():
        shutil.rmtree(call.directory, ignore_errors=True)
    for path, text in {**call.files, stamp_file: stamp}.items():
        write_if_changed(path, text)
