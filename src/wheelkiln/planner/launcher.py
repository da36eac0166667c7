"""Decides which compilers run through a compiler cache or distributor."""

from wheelkiln import process
from wheelkiln.config import settings
from wheelkiln.errors import ConfigError
from wheelkiln.planner.build import Build

Command = tuple[str, ...]


def by_language(build: Build) -> tuple[dict[str, Command], list[str]]:
    """The launcher for each language that it can serve, and why not for the others."""
    if not (named := build.settings[settings.LAUNCHER]):
        return {}, []
    if not (path := build.env.which(named[0], [*build.env.path, process.scripts_directory()])):
        message = f"the launcher {named[0]} was not found."
        hint = "Install it (sccache is on PyPI), or remove the setting."
        raise ConfigError(message, hint, at=build.settings.location(settings.LAUNCHER))
    faults = {language: driver.launcher_fault(path) for language, driver in build.drivers.items()}
    return {language: (path, *named[1:]) for language in faults if not faults[language]}, [
        f"{language.upper()} files are compiled without {named[0]}: {fault}."
        for language, fault in faults.items()
        if fault
    ]
