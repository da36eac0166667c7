"""The environment's layer of settings."""

from collections.abc import Iterator, Mapping
from typing import Any

from wheelkiln.config import settings, values
from wheelkiln.config.layers import Assignment
from wheelkiln.config.settings import Setting
from wheelkiln.config.yamlfile import Scalar
from wheelkiln.errors import Located, Location, Problems
from wheelkiln.gpu.nvidia import dialects

# Where several variables give one setting, the first that is set counts.
VARIABLES: dict[str, Setting[Any]] = {
    "CC": settings.CC,
    "CXX": settings.CXX,
    "CPPFLAGS": settings.COPTS,
    "CFLAGS": settings.CONLYOPTS,
    "CXXFLAGS": settings.CXXOPTS,
    "LDFLAGS": settings.LINKOPTS,
    "CUDA_HOME": settings.CUDA_ROOT,
    "CUDA_PATH": settings.CUDA_ROOT,
    "MAX_JOBS": settings.JOBS,
    "SOURCE_DATE_EPOCH": settings.SOURCE_DATE_EPOCH,
    **dict.fromkeys(dialects.VARIABLES, settings.CUDA_CAPABILITIES),
    "TFCI_WHL_SIZE_LIMIT": settings.SIZE_LIMIT,
    "TFCI_WHL_SIZE_LIMIT_ENABLE": settings.ENFORCE_SIZE_LIMIT,
}


def is_variable(location: Location) -> bool:
    return location.source.startswith("$")


def environment_assignments(environ: Mapping[str, str], problems: Problems) -> Iterator[Assignment]:
    """An empty variable counts as unset."""
    given: set[str] = set()
    for name, setting in VARIABLES.items():
        if (text := environ.get(name, "").strip()) and setting.key not in given:
            given.add(setting.key)
            location = Location(f"${name}")
            with problems.gathering():
                yield Assignment(setting, _value(name, text, location), location, setting.merge)


def _value(name: str, text: str, location: Location) -> Any:
    setting = VARIABLES[name]
    if name in dialects.VARIABLES:
        text = " ".join(dialects.VARIABLES[name](text, location))
    if isinstance(setting.shape, values.Flags):
        return tuple(Located(flag, location) for flag in values.split_command(text, location))
    return setting.shape.read(Scalar(text, location, quoted=True), setting.key)
