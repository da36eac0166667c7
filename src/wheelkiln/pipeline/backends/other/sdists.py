"""What another backend's sdist needs beside the files that the backend chose for it."""

from pathlib import Path

from wheelkiln import console
from wheelkiln.config import Selection, settings
from wheelkiln.config.environment import is_variable
from wheelkiln.errors import listing
from wheelkiln.pipeline.cell import Cell

# Without these, a build does not just use other tools: the same sources mean something else.
_SETTINGS_THAT_CHANGE_CODE = (
    settings.DEFINES,
    settings.COPTS,
    settings.CONLYOPTS,
    settings.CXXOPTS,
    settings.LINKOPTS,
    settings.C_STANDARD,
    settings.CXX_STANDARD,
    settings.CUDA_ENABLE,
    settings.CUDA_COPTS,
    settings.ROCM_ENABLE,
    settings.ROCM_COPTS,
    settings.ENV,
    settings.BACKEND_ARGS,
    settings.BUILD_REQUIRES,
)


def settings_files(cell: Cell) -> dict[str, Path]:
    """Return wheelkiln.yaml and each config that it uses, by name. No backend knows of them."""
    names = cell.settings_files
    for variant in cell.project.variants:
        names += cell.selecting(Selection(variant)).settings_files
    return {name: cell.root / name for name in names}


def warn_of_settings_that_pip_lacks(cell: Cell) -> None:
    """Warn of the defaults that change the code, since pip calls the backend without wheelkiln."""
    plain = cell.selecting(Selection()).settings
    keys = []
    for setting in _SETTINGS_THAT_CHANGE_CODE:
        entry = plain.entries[setting.key]
        is_declared = any(not is_variable(each.location) for each in entry.effective)
        if is_declared and entry.value != setting.default:
            keys.append(setting.key)
    if keys:
        console.warn(
            f"{cell.project.file}: pip builds the sdist with {cell.project.backend} alone, and so"
            f" without {listing(keys)} from defaults.\n"
            "  Move what every build needs into that backend's own files, or switch to wheelkiln's"
            " backend."
        )
