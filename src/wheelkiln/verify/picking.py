"""Makes sure that the build under test is the one that the launchers load."""

import os
from collections.abc import Sequence

from wheelkiln.audit.loading.frameworks import find_releases
from wheelkiln.audit.loading.packages import list_installed_packages
from wheelkiln.audit.rules.findings import UNVERIFIED, WARNING, Finding
from wheelkiln.verify.contents import Contents
from wheelkiln.verify.environment import Environment
from wheelkiln.verify.loaderlog import Load
from wheelkiln.wheel.builds import Build, find_refusal, pick

NOT_PICKED = "not-picked"


class Picking:
    """Knows which files the tests of one build must load, and which they must not."""

    def __init__(self, environment: Environment, contents: Contents) -> None:
        self._environment = environment
        self._contents = contents
        self._has_launchers = bool(contents.build)

    def prepare(self) -> Finding | None:
        """Return a warning if the installed frameworks lead to another build than this one.

        That happens to a CPU build if the index has only a torch with CUDA. A build that runs
        under that torch then takes the launchers' place, and any other cannot be tested.
        """
        build = self._contents.build
        if not build or len(self._contents.builds) == 1:
            return None
        installed = find_releases(list_installed_packages(self._environment.site_packages))
        picked = pick(self._contents.builds, installed)
        refusals = [find_refusal(build, launcher, installed) for launcher in build.binaries]
        refusal = next(filter(None, refusals), None)
        if refusal:
            message = f"It is not checked: {refusal}, and the index gave another."
            return Finding(UNVERIFIED, message, WARNING)
        if picked == build:
            return None
        self._replace_launchers(build)
        message = (
            f"The release that the index gave picks the build for {picked.label}, so this one was"
            " loaded without its launchers."
        )
        return Finding(NOT_PICKED, message, WARNING)

    def explain_wrong_build(self, member: str, loads: Sequence[Load]) -> str | None:
        """Return how a passed test of `member` missed this build, or None if it did not."""
        build = self._contents.build
        if not build or not self._has_launchers or not loads:
            return None
        path_of = self._environment.path_of
        loaded = {os.path.realpath(load.path) for load in loads if load.path}
        for other in self._contents.builds:
            files = {path_of(built.member) for built in other.binaries.values()}
            if other != build and files & loaded:
                return f"it loads the build for {other.label}."
        if member in build.binaries and path_of(build.binaries[member].member) not in loaded:
            return f"it does not load {build.binaries[member].member}."
        return None

    def _replace_launchers(self, build: Build) -> None:
        """Give the build's binaries their launchers' names too, and remove the other launchers."""
        path_of = self._environment.path_of
        for launcher in {launcher for each in self._contents.builds for launcher in each.binaries}:
            os.unlink(path_of(launcher))
            if launcher in build.binaries:  # The loader takes both names for one library.
                os.symlink(path_of(build.binaries[launcher].member), path_of(launcher))
        self._has_launchers = False
