"""System libraries, through pkg-config."""

import os
import shlex
import shutil

from wheelkiln import process
from wheelkiln.config import settings
from wheelkiln.toolchain.interpreter import this_cpu
from wheelkiln.toolchain.libraries.model import Context, Dependency


def find(name: str, context: Context) -> Dependency | None:
    # This machine's pkg-config would answer with this machine's libraries.
    prefix = "" if context.cpu == this_cpu() else f"{context.cpu}-linux-gnu-"
    if not (program := shutil.which(os.environ.get("PKG_CONFIG") or f"{prefix}pkg-config")):
        return None
    env = {key: value or "" for key, value in context.settings[settings.ENV].items()}
    compiling, linking = (
        process.run((program, option, "--", name), cwd=context.root, env=env)
        for option in ("--cflags", "--libs")
    )
    if compiling.status or linking.status:
        return None
    return Dependency(
        copts=tuple(shlex.split(compiling.stdout)), linkopts=tuple(shlex.split(linking.stdout))
    )


def verdict() -> str:
    if shutil.which(os.environ.get("PKG_CONFIG") or "pkg-config"):
        return "pkg-config does not know it"
    return "there is no pkg-config to ask"
