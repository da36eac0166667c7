"""What another backend needs for making an sdist, and what that sdist lacks."""

from contextlib import suppress
from pathlib import Path

from wheelkiln import console
from wheelkiln.config import Selection, settings
from wheelkiln.config.environment import is_variable
from wheelkiln.errors import ConfigError, listing
from wheelkiln.pipeline.backends.importing import builds_of_sdist
from wheelkiln.pipeline.cell import Cell
from wheelkiln.toolchain.cuda import cudasearch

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


def toolkit_variables(cell: Cell) -> dict[str, str]:
    """Return CUDA_HOME for the first build with CUDA that has a toolkit here, or else nothing.

    torch's CUDAExtension asks for a toolkit whenever setup.py runs, and does not find one that
    wheelkiln has installed. Other scripts need none for an sdist, so its lack is no error.
    """
    for build in builds_of_sdist(cell):
        if build.settings[settings.CUDA_ENABLE] == "off":
            continue
        with suppress(ConfigError):  # The wheel's build reports a toolkit that is wrongly named.
            for found in cudasearch.find_toolkits(build.env, build.settings):
                return {"CUDA_HOME": found.toolkit.root}
    return {}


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
