"""Independent tools that judge what wheelkiln made."""

import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

from support.commands import run
from wheelkiln.cache import cache_directory

REPOSITORY = Path(__file__).parents[2]
EXAMPLE = REPOSITORY / "examples" / "fastops"

USERS_CACHE = cache_directory()  # Read before the tests get a cache of their own.
TOOLCHAINS = USERS_CACHE / "toolchains"

TEST_TOOLS = ".venv/bin/python scripts/install_test_tools.py"
_FROM_THE_DEV_GROUP = "./scripts/nox -s tests installs it"


def find(tool: str) -> Path | None:
    """Looks in the running environment, NVIDIA's wheels included, and then on PATH."""
    nvidia = Path(sysconfig.get_path("platlib"), "nvidia").glob("*/bin")
    directories = (sysconfig.get_path("scripts"), *map(str, nvidia), *os.get_exec_path())
    found = shutil.which(tool, path=os.pathsep.join(directories))
    return Path(found) if found else None


def require(tool_or_condition: object, how_to_get: str) -> Path | None:
    """Skips without it, or fails under WHEELKILN_REQUIRE_TOOLS=1. A tool's name gives its path."""
    tool = tool_or_condition if isinstance(tool_or_condition, str) else None
    path = find(tool) if tool else None
    if not (path if tool else tool_or_condition):
        reason = f"{tool or 'A requirement'} is missing: {how_to_get}"
        if os.environ.get("WHEELKILN_REQUIRE_TOOLS") == "1":
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)
    return path


def require_nvcc() -> None:
    require(find("nvcc") or Path("/usr/local/cuda/bin/nvcc").exists(), _FROM_THE_DEV_GROUP)


def gpu_targets(binary: Path, cuobjdump: Path | None = None) -> set[str]:
    """What cuobjdump finds: `sm_80` for machine code and `ptx_90` for PTX."""
    cuobjdump = cuobjdump or require("cuobjdump", _FROM_THE_DEV_GROUP)
    # -all adds relocatable code, whose cubins it cannot always read.
    listed = run(cuobjdump, "-lelf", binary).stdout + run(cuobjdump, "-lptx", "-all", binary).stdout
    found = re.findall(r"\.sm_(\d+[af]?)\.(cubin|ptx)$", listed, re.MULTILINE)
    return {f"{'ptx' if kind == 'ptx' else 'sm'}_{number}" for number, kind in found}


def readelf(binary: Path, *options: str) -> str:
    return run(require("readelf", "apt-get install binutils"), "--wide", *options, binary).stdout


def uv() -> Path | None:
    return require("uv", _FROM_THE_DEV_GROUP)


def new_venv(directory: Path, *requirements: object) -> Path:
    """A new environment's Python, with `requirements` (or options for `uv pip install`)."""
    python = directory / "bin" / "python"
    run(uv(), "venv", "--quiet", "--no-project", "--python", sys.executable, directory)
    if requirements:
        run(uv(), "pip", "install", "--quiet", "--python", python, *requirements)
    return python


def install_into(site: Path, *requirements: str) -> Path:
    run(uv(), "pip", "install", "-q", "-p", sys.executable, "--target", site, *requirements)
    return site


def copy_example(directory: Path) -> Path:
    leftovers = shutil.ignore_patterns("build", "dist", ".nox", "__pycache__")
    return Path(shutil.copytree(EXAMPLE, directory, ignore=leftovers))


def exported(binary: Path) -> set[str]:
    rows = (line.split() for line in readelf(binary, "--dyn-syms").splitlines())
    return {row[7] for row in rows if len(row) == 8 and row[6].isdigit() and row[4] != "LOCAL"}


def with_toolchain(*names: str) -> dict[str, object]:
    """Variables under which wheelkiln sees the toolchains that this user has installed."""
    for name in names:
        is_there = (TOOLCHAINS / name / ".complete").exists()
        require(is_there, f".venv/bin/wheelkiln toolchain install {name}")
    return {"WHEELKILN_CACHE_DIR": USERS_CACHE}
