"""System libraries, through pkg-config."""

import shlex

from wheelkiln import process
from wheelkiln.toolchain.buildenv import tool_variables
from wheelkiln.toolchain.libraries.model import Context, Dependency


def program(context: Context) -> str | None:
    """Return the path of the pkg-config for the build's platform, or None if there is none."""
    platform = context.settings.platform
    # In a cross build, this machine's pkg-config would answer with this machine's libraries.
    usual = "pkg-config" if platform.is_host else f"{platform.triple}-pkg-config"
    return context.env.which(context.settings.variables.get("PKG_CONFIG") or usual)


def find(name: str, context: Context) -> Dependency | None:
    """Return the flags that pkg-config gives for a package, or None if it does not know it."""
    pkg_config = program(context)
    if not pkg_config:
        return None
    root = context.env.root
    variables = tool_variables(context.settings)
    cflags = process.run((pkg_config, "--cflags", "--", name), cwd=root, env=variables)
    libs = process.run((pkg_config, "--libs", "--", name), cwd=root, env=variables)
    if cflags.status or libs.status:
        return None
    return Dependency(
        copts=tuple(shlex.split(cflags.stdout)), linkopts=tuple(shlex.split(libs.stdout))
    )
