"""Builds a project that keeps scikit-build-core, meson-python or setuptools as its backend."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from wheelkiln import console
from wheelkiln.cache import digest
from wheelkiln.config import settings
from wheelkiln.errors import ConfigError
from wheelkiln.files import write_if_changed
from wheelkiln.pipeline import frontend
from wheelkiln.pipeline.backends.invocation import Translation, translate
from wheelkiln.pipeline.cell import Cell, owning
from wheelkiln.rewrite import repair
from wheelkiln.rewrite.relabel import repack
from wheelkiln.source.sdist import rewrite_sdist
from wheelkiln.toolchain.libraries import cuda, tensorrt

_UNBUNDLED = (*cuda.UNBUNDLED, *tensorrt.UNBUNDLED, "libtorch*", "libc10*")


def build_wheel(cell: Cell, folder: Path) -> Path:
    _refuse_own_keys(cell)
    cell.catch_forgotten_cuda()
    state = cell.root / cell.build_folder
    told = translate(cell.root, cell.settings, cell.project.backend, state / "backend")
    cell.announce_overrides()
    if told.description:
        console.note(told.description)
    with owning(state), TemporaryDirectory(dir=state) as temporary:
        _prepare_folder(told)
        work = Path(temporary)
        config_settings = {
            k: v[0] if len(v) == 1 else v for k, v in told.config_settings.items() if v
        }
        wheel = frontend.build_foreign(cell, "wheel", work, config_settings, told.env)
        if cell.settings[settings.MANYLINUX] and not wheel.stem.endswith("-any"):
            wheel = repair.audit(cell, wheel, work, _UNBUNDLED)
        return repack(
            wheel,
            work / "unpacked",
            folder,
            cell.identity,
            epoch=cell.settings[settings.SOURCE_DATE_EPOCH],
            compression=cell.settings[settings.COMPRESSION],
            mend=repair.drop_absolute_run_paths if cell.settings[settings.MANYLINUX] else None,
        )


def build_sdist(cell: Cell, folder: Path) -> Path:
    if any(cell.identity):
        location = cell.settings.location
        raise ConfigError(
            f"an sdist by {cell.project.backend} cannot state this, so its wheel would differ.",
            location(settings.NAME_SUFFIX)
            or location(settings.LOCAL_VERSION)
            or location(settings.DEPENDENCIES),
            "Build the sdist without this variant.",
        )
    with TemporaryDirectory() as temporary:
        sdist = frontend.build_foreign(cell, "sdist", Path(temporary), {}, {})
        epoch = cell.settings[settings.SOURCE_DATE_EPOCH]
        return rewrite_sdist(sdist, Path(temporary, "unpacked"), folder, epoch=epoch)


def _refuse_own_keys(cell: Cell) -> None:
    project = cell.project
    words = (
        *(t.name for t in project.targets),
        *project.generate,
        *project.include,
        *project.exclude,
    )
    for location in (
        *(word.location for word in words),
        *([project.version.location] if project.version else ()),
    ):
        raise ConfigError(
            f"this is for wheelkiln's own backend, and pyproject.toml names {project.backend}.",
            location,
            'Remove it, or set build-backend = "wheelkiln.backend" under [build-system].',
        )


def _prepare_folder(told: Translation) -> None:
    """CMake and Meson keep their first settings for ever, so other ones start afresh."""
    seal, seal_file = digest((told.env, told.config_settings)), told.folder.with_suffix(".seal")
    if told.files or not seal_file.exists() or seal_file.read_bytes() != seal.encode():
        shutil.rmtree(told.folder, ignore_errors=True)
    for path, text in {**told.files, seal_file: seal}.items():
        write_if_changed(path, text)
