"""What a project needs installed in order to build, beside wheelkiln."""

from wheelkiln.config import settings
from wheelkiln.pipeline.cell import Cell
from wheelkiln.toolchain.libraries.bindings import LOCATORS


def for_sdist(cell: Cell) -> list[str]:
    version = cell.project.version
    return ["setuptools-scm>=8"] if version and not version.file else []


def for_wheel(cell: Cell) -> list[str]:
    from wheelkiln.native.conditions import decide

    targets = decide(cell.project, cell.settings).targets
    outside = {dep.text.lower() for t in targets for dep in t.deps} - {t.name for t in targets}
    has_cython = any(source.text.endswith(".pyx") for t in targets for source in t.sources)
    return [
        *cell.settings[settings.BUILD_REQUIRES],
        *for_sdist(cell),
        *sorted(outside & LOCATORS.keys()),
        *(["cython>=3"] * has_cython),
    ]
