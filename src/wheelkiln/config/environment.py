"""The environment's layer of settings."""

from collections.abc import Iterator, Mapping
from typing import Any

from wheelkiln.config import arguments, settings, variables
from wheelkiln.config.layers import Assignment
from wheelkiln.config.settings import Setting
from wheelkiln.config.yamlnodes import Scalar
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
    "ROCM_PATH": settings.ROCM_ROOT,
    "ROCM_HOME": settings.ROCM_ROOT,
    "PYTORCH_ROCM_ARCH": settings.ROCM_TARGETS,
    "MAX_JOBS": settings.JOBS,
    "SOURCE_DATE_EPOCH": settings.SOURCE_DATE_EPOCH,
    **dict.fromkeys(dialects.VARIABLES, settings.CUDA_CAPABILITIES),
    "TFCI_WHL_SIZE_LIMIT": settings.SIZE_LIMIT,
    "TFCI_WHL_SIZE_LIMIT_ENABLE": settings.ENFORCE_SIZE_LIMIT,
}


def is_variable(location: Location) -> bool:
    return location.source.startswith("$")


def variable_at(location: Location) -> str:
    return location.source.removeprefix("$")


def environment_assignments(environ: Mapping[str, str], problems: Problems) -> Iterator[Assignment]:
    """An empty variable counts as unset."""
    given: set[str] = set()
    for name, setting in VARIABLES.items():
        if (text := environ.get(name, "").strip()) and setting.key not in given:
            given.add(setting.key)
            location = Location(f"${name}")
            with problems.gathering():
                yield Assignment(setting, _value(name, text, location), location, setting.merge)


def passed_on_assignments(
    environ: Mapping[str, str], *, to_other_backend: bool
) -> Iterator[Assignment]:
    """An entry of `env` for each variable that the tools read for themselves.

    An empty one counts too: an empty PKG_CONFIG_LIBDIR hides the machine's libraries.
    """
    for name, text in sorted(environ.items()):
        if variables.is_passed_on(name, to_other_backend=to_other_backend):
            yield Assignment(settings.ENV, {name: text}, Location(f"${name}"), settings.ENV.merge)


def _value(name: str, text: str, location: Location) -> Any:
    setting = VARIABLES[name]
    if name in dialects.VARIABLES:
        text = " ".join(dialects.VARIABLES[name](text, location))
    if isinstance(setting.shape, arguments.Flags):
        return tuple(Located(flag, location) for flag in arguments.split_command(text, location))
    return setting.shape.read(Scalar(text, location, quoted=True), setting.key)
