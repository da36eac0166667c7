"""What a project needs installed in order to build, beside wheelkiln."""

from wheelkiln.config import settings
from wheelkiln.native.conditions import decide
from wheelkiln.pipeline.cell import Cell
from wheelkiln.toolchain import libraries


def for_sdist(cell: Cell) -> list[str]:
    version = cell.project.version
    return ["setuptools-scm>=8"] if version and not version.file else []


def for_wheel(cell: Cell) -> list[str]:
    targets = decide(cell.project, cell.settings, cell.env).targets
    has_cython = any(source.text.endswith(".pyx") for t in targets for source in t.sources)
    return [
        *cell.settings[settings.BUILD_REQUIRES],
        *for_sdist(cell),
        *(library.name for library in libraries.used_by(targets) if library.is_python_package),
        *(["cython>=3"] * has_cython),
    ]
