"""Fills in {cuda}, {torch} and the like in a setting."""

import re

from wheelkiln.config import settings
from wheelkiln.config.resolve import Settings
from wheelkiln.config.settings import Setting
from wheelkiln.errors import ConfigError, suggestion

_FRAMEWORKS = (settings.TORCH_VERSION, settings.JAX_VERSION, settings.TENSORFLOW_VERSION)


def filled(resolved: Settings, setting: Setting[str], toolkit: tuple[int, ...] = ()) -> str:
    """`toolkit` is the version of CUDA that the build has found, if any."""
    cuda = list(map(str, toolkit[:2])) or resolved[settings.CUDA_VERSION].split(".")
    known = {  # Each has its text, and the setting that gives it one.
        "cuda": ("".join(cuda) if len(cuda) > 1 else "", settings.CUDA_VERSION),
        "cuda_major": (cuda[0], settings.CUDA_VERSION),
    }
    for version in _FRAMEWORKS:
        minor = ".".join(resolved[version].split(".")[:2])
        known[version.key.partition(".")[0]] = (minor, version)

    def text_of(found: re.Match[str]) -> str:
        at = resolved.location(setting)
        if found[1] not in known:
            message = f"{setting.key} has the unknown placeholder {found[0]}."
            raise ConfigError(message, suggestion(found[1], known, list_all=True), at=at)
        text, source = known[found[1]]
        if not text:
            message = f"{setting.key} has {found[0]}, which has no value in this build."
            raise ConfigError(message, f"Set {source.key} to a MAJOR.MINOR version.", at=at)
        return text

    return re.sub(r"\{([^{}]*)\}", text_of, resolved[setting])
