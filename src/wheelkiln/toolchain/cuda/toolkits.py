"""Finds CUDA toolkits in system, conda and PyPI layouts, and asks each what it can build."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from wheelkiln import process
from wheelkiln.cache import Files, cached, digest, stamp
from wheelkiln.errors import ConfigError, Location
from wheelkiln.toolchain.buildenv import BuildEnv
from wheelkiln.toolchain.hosts.compilers import Compiler, Version, dotted, parse_version

_REINSTALL = "Install its parts together: from PyPI, through cuda-toolkit[nvcc,cudart,cccl]."


class Toolkit(NamedTuple):
    root: str
    nvcc: str
    version: Version
    target: str  # the directory with include/, which conda keeps apart from bin/
    libraries: str
    architectures: tuple[str, ...]
    newest_host: dict[str, int]
    seed_flags: tuple[str, ...]  # make an object's names follow from {}, and not from its directory
    fingerprint: str
    cross_cpu: str = ""  # that `libraries` are for, if nvcc runs on another

    @property
    def include(self) -> str:
        return f"{self.target}/include"

    def toolchain_for(self, version: str) -> str:
        """The name of the one that builds for the same processor with that CUDA."""
        return f"{'arm-' * bool(self.cross_cpu)}cuda-{version}"

    def accepts(self, host: Compiler) -> bool:
        return host.version[0] <= self.newest_host.get(host.family, host.version[0])

    def __str__(self) -> str:
        return f"CUDA {dotted(self.version)} ({self.root})"


def candidates(env: BuildEnv) -> Iterator[str]:
    """Each nvcc outside wheelkiln's own toolchains, the likeliest choice first."""
    patterns = [
        f"{glob.escape(directory)}/nvidia/cu[0-9]*/bin/nvcc" for directory in env.site_directories
    ]
    if conda := env.variables.get("CONDA_PREFIX"):
        patterns.append(f"{glob.escape(conda)}/bin/nvcc")
    if on_path := env.which("nvcc"):
        patterns.append(glob.escape(on_path))
    patterns += ["/usr/local/cuda/bin/nvcc", "/usr/local/cuda-*/bin/nvcc", "/opt/cuda/bin/nvcc"]
    for pattern in patterns:
        yield from sorted(glob.glob(pattern), key=parse_version, reverse=True)


def probe(nvcc: str, location: Location | None = None) -> Toolkit:
    toolkit = Toolkit(*cached(("toolkit", nvcc), lambda: _ask(nvcc, location)))
    return toolkit._replace(
        version=tuple(toolkit.version),
        architectures=tuple(toolkit.architectures),
        seed_flags=tuple(toolkit.seed_flags),
    )


def _ask(nvcc: str, location: Location | None) -> tuple[Any, Files]:
    version = _release(nvcc, location)
    tools = _tools_directory(nvcc)
    root = tools.parent
    target = _target_directory(root, location)
    runtime_header = target / "include/cuda_runtime_api.h"
    stated = re.search(r"#define\s+CUDART_VERSION\s+(\d+)", _header(runtime_header))
    parts = {"ptxas": _release(tools / "ptxas", location)} if (tools / "ptxas").exists() else {}
    if stated:
        parts["the runtime"] = (int(stated[1]) // 1000, int(stated[1]) % 1000 // 10)
    for nvvm in _nvvm_wheel_versions(root):
        parts["nvvm"] = nvvm
    if odd := [f"{name} is {dotted(v)}" for name, v in parts.items() if v != version]:
        message = f"{root} mixes CUDA versions: nvcc is {dotted(version)}, but {', '.join(odd)}."
        raise ConfigError(message, _REINSTALL, at=location)
    manual = process.run((nvcc, "--help")).stdout
    listed = re.findall(r"'sm_(\d+[af]?)'", manual)
    files = [Path(nvcc), tools / "nvcc", tools / "ptxas", root / "nvvm/bin/cicc", runtime_header]
    toolkit = Toolkit(
        str(root),
        str(tools / "nvcc"),
        version,
        str(target),
        str(_library_directory(target)),
        tuple(sorted(set(listed), key=lambda name: (parse_version(name), name))),
        _newest_hosts(_header(target / "include/crt/host_config.h")),
        _seed_flags(nvcc, manual),
        digest([stamp(file) for file in files]),
    )
    return toolkit[:-1], files  # The last field is a build's choice, and no fact of the toolkit.


def _release(program: str | Path, location: Location | None) -> Version:
    answer = process.run((program, "--version"))
    if not (stated := re.search(r"release (\d+\.\d+)", answer.stdout)):
        raise ConfigError(
            f"{program} does not work.", *answer.output.splitlines()[-3:], at=location
        )
    return parse_version(stated[1])


def _seed_flags(nvcc: str, manual: str) -> tuple[str, ...]:
    seed = ("--frandom-seed={}",) if "--frandom-seed" in manual else ()
    # This option is internal, so it is used only where nvcc is seen to pass it itself.
    if "--orig_src_path_name" not in _dry_run(nvcc):
        return seed
    return (*seed, "-Xcudafe=--orig_src_path_name={}", "-Xcicc=--orig_src_path_name={}")


def _dry_run(nvcc: str) -> str:
    return process.run((nvcc, "--dryrun", "-x", "cu", "-c", os.devnull)).stderr


def _tools_directory(nvcc: str) -> Path:
    """An nvcc on PATH may be a link or a script, so the real one is asked where it is."""
    here = re.search(r"^#\$ _HERE_=(.*)", _dry_run(nvcc), re.MULTILINE)
    return Path(here[1], "nvcc").resolve().parent if here else Path(nvcc).resolve().parent


def _target_directory(root: Path, location: Location | None) -> Path:
    # Debian keeps the programs in /usr/lib/nvidia-cuda-toolkit, and the headers in /usr.
    debian = [root.parents[1]] if root.name == "nvidia-cuda-toolkit" else []
    for directory in (root, *sorted(root.glob("targets/*-linux"), reverse=True), *debian):
        if (directory / "include/cuda_runtime.h").exists():
            return directory
    raise ConfigError(f"{root} has nvcc, but no cuda_runtime.h.", _REINSTALL, at=location)


def _library_directory(target: Path) -> Path:
    directories = (target / "lib64", target / "lib", *target.glob("lib/*-linux-gnu"))
    return next(
        (directory for directory in directories if any(directory.glob("libcudart*"))),
        target / "lib",
    )


def _nvvm_wheel_versions(root: Path) -> list[Version]:
    """cicc cannot say its version, but in PyPI's layout its wheel does."""
    records = (
        root.parents[1].glob("nvidia_nvvm-*.dist-info") if root.parent.name == "nvidia" else ()
    )
    return [parse_version(record.name)[:2] for record in records]


def _header(path: Path) -> str:
    return path.read_text(encoding="latin-1") if path.exists() else ""


def _newest_hosts(host_config: str) -> dict[str, int]:
    gcc = re.search(r"#if __GNUC__ > (\d+)", host_config)
    clang = re.search(r"\(__clang_major__ >= (\d+)\)", host_config)
    return ({"gcc": int(gcc[1])} if gcc else {}) | ({"clang": int(clang[1]) - 1} if clang else {})
