"""System libraries, through pkg-config."""

import shlex

from wheelkiln import process
from wheelkiln.toolchain.buildenv import tool_variables
from wheelkiln.toolchain.libraries.model import Context, Dependency


def program(context: Context) -> str | None:
    platform, named = context.settings.platform, context.settings.variables.get("PKG_CONFIG")
    # This machine's pkg-config would answer with this machine's libraries.
    usual = "pkg-config" if platform.is_host else f"{platform.triple}-pkg-config"
    return context.env.which(named or usual)


def find(name: str, context: Context) -> Dependency | None:
    if not (pkg_config := program(context)):
        return None
    env = tool_variables(context.settings)
    compiling, linking = (
        process.run((pkg_config, option, "--", name), cwd=context.env.root, env=env)
        for option in ("--cflags", "--libs")
    )
    if compiling.status or linking.status:
        return None
    copts, linkopts = (tuple(shlex.split(answer.stdout)) for answer in (compiling, linking))
    return Dependency(copts=copts, linkopts=linkopts)
