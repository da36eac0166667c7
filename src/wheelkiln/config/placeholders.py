"""Fills in {cuda}, {torch} and the like in a setting."""

import re

from wheelkiln.config import settings
from wheelkiln.config.resolve import Settings
from wheelkiln.config.settings import Setting
from wheelkiln.config.values import PLACEHOLDER, PLACEHOLDERS
from wheelkiln.errors import ConfigError, Problems


def with_names_filled(resolved: Settings) -> Settings:
    """Only settings count, never what is installed, so that every machine gives one name."""
    problems = Problems()
    for setting in (settings.NAME_SUFFIX, settings.LOCAL_VERSION):
        if "{" in resolved[setting]:
            with problems.gathering():
                resolved = resolved.rewritten(setting, filled(resolved, setting))
    problems.raise_any()
    return resolved


def filled(resolved: Settings, setting: Setting[str], toolkit: tuple[int, ...] = ()) -> str:
    """`toolkit` is the version of CUDA that the build has found, if any."""

    def text_of(found: re.Match[str]) -> str:
        key, parts, separator = PLACEHOLDERS[found[1]]
        version = resolved[settings.BY_KEY[key]]
        if key == settings.CUDA_VERSION.key:
            version = ".".join(map(str, toolkit)) or _stated_cuda(resolved)
        if len(numbers := re.findall("[0-9]+", version)) < parts:
            raise ConfigError(
                f"{setting.key} has {found[0]}, which has no value in this build.",
                f"Set {key} to a MAJOR.MINOR version, or move {setting.key} into a variant"
                " that does.",
                at=resolved.location(setting),
            )
        return separator.join(numbers[:parts])

    return PLACEHOLDER.sub(text_of, resolved[setting])


def _stated_cuda(resolved: Settings) -> str:
    """`toolchain: cuda-12.9` states it too."""
    version = resolved[settings.CUDA_VERSION]
    named = resolved[settings.TOOLCHAIN].lower().partition("cuda-")[2]
    return named if not version or named.startswith(f"{version}.") else version
