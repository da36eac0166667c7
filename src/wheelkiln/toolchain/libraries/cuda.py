"""The CUDA runtime and libraries. They are never bundled: the wheel requires NVIDIA's."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from wheelkiln.config import settings
from wheelkiln.errors import ConfigError, Located
from wheelkiln.toolchain.cuda.toolkits import Toolkit
from wheelkiln.toolchain.hosts.compilers import parse_version
from wheelkiln.toolchain.libraries.model import (
    Context,
    Dependency,
    KnownLibrary,
    including,
    macro_version,
    same_major,
    shared_libraries,
)


class _Library(NamedTuple):
    stem: str
    wheel: str
    header: str
    macro: str = ""  # Without one, it has its wheel's or the toolkit's version.
    is_separate: bool = False  # Released apart from the toolkit, with -cuNN in every name.
    includes: tuple[str, ...] = ()  # the libraries whose headers its own include


_LIBRARIES = {
    "cudart": _Library("cudart", "cuda-runtime", "cuda_runtime.h"),
    "cublas": _Library("cublas", "cublas", "cublas_api.h", "CUBLAS_VER"),
    "cublaslt": _Library("cublasLt", "cublas", "cublas_api.h", "CUBLAS_VER"),
    "cufft": _Library("cufft", "cufft", "cufft.h", "CUFFT_VER"),
    "curand": _Library("curand", "curand", "curand.h", "CURAND_VER"),
    "cusolver": _Library(
        "cusolver", "cusolver", "cusolver_common.h", "CUSOLVER_VER", includes=("cublas", "cusparse")
    ),
    "cusparse": _Library("cusparse", "cusparse", "cusparse.h", "CUSPARSE_VER"),
    "nvjitlink": _Library("nvJitLink", "nvjitlink", "nvJitLink.h"),
    "nvrtc": _Library("nvrtc", "cuda-nvrtc", "nvrtc.h"),
    "cudnn": _Library("cudnn", "cudnn", "cudnn_version.h", "CUDNN", is_separate=True),
    "nccl": _Library("nccl", "nccl", "nccl.h", "NCCL", is_separate=True),
}
RUNTIME, _DRIVER, _HEADER_ONLY = "cudart", "cuda_driver", ("cub", "thrust")
_COMPANIONS = {_DRIVER: ("libnvidia-*",), "cudnn": ("libcudnn_*",)}
_PROPOSED_BY_INIT = ("cublas", "cufft", "curand", "cusolver", "cusparse", "cudnn", "nccl")


def _locate(dep: Located, context: Context) -> Dependency:
    name, toolkit = dep.text.lower(), context.toolkit
    assert toolkit
    if name in _HEADER_ONLY:
        return _header_only(name, dep, toolkit)
    if toolkit.cross_cpu and name != RUNTIME:
        raise ConfigError(
            f"{dep.text} cannot be linked in a cross build, which has only CUDA's runtime.",
            f"Build this variant on an {toolkit.cross_cpu} machine,",
            "or move what needs it under `when: x86_64`.",
            at=dep.location,
        )
    if name == _DRIVER:
        return _driver(dep, context, toolkit)
    if name == RUNTIME and context.settings[settings.CUDA_RUNTIME] == "static":
        archive = f"{toolkit.libraries}/libcudart_static.a"
        return Dependency(
            includes=includes(toolkit),
            libraries=(archive,),
            system_libraries=("dl", "rt", "pthread"),
        )
    return _shared(_LIBRARIES[name], dep, context, toolkit)


def includes(toolkit: Toolkit) -> tuple[str, ...]:
    return tuple(filter(os.path.isdir, (toolkit.include, f"{toolkit.include}/cccl")))


def _header_only(name: str, dep: Located, toolkit: Toolkit) -> Dependency:
    if not any(os.path.isdir(f"{directory}/{name}") for directory in includes(toolkit)):
        hint = "Install the toolkit's CCCL package. On PyPI, it is cuda-toolkit[cccl]."
        raise ConfigError(f"{toolkit} has no {name}.", hint, at=dep.location)
    return Dependency(includes(toolkit))


def _driver(dep: Located, context: Context, toolkit: Toolkit) -> Dependency:
    directories = (Path(toolkit.libraries, "stubs"), context.settings.platform.library_directory)
    if not (library := next(shared_libraries(directories, "cuda"), None)):
        hint = (
            "Install the toolkit's driver stubs, or use cudaGetDriverEntryPoint."
            " An older toolchain lacks them: delete its directory, and install it again."
        )
        message = f"libcuda.so is not in {directories[0]} or {directories[1]}."
        raise ConfigError(message, hint, at=dep.location)
    return Dependency(includes(toolkit), libraries=(str(library),))


def _wheel_and_home(library: _Library, toolkit: Toolkit) -> tuple[str, str]:
    major = toolkit.version[0]
    if major >= 13 and not library.is_separate:
        return f"nvidia-{library.wheel}", f"nvidia/cu{major}"
    return f"nvidia-{library.wheel}-cu{major}", f"nvidia/{library.wheel.replace('-', '_')}"


def _layouts(library: _Library, context: Context, toolkit: Toolkit) -> list[tuple[Path, Path]]:
    """The pairs of directories that may hold its headers and its binary."""
    home = _wheel_and_home(library, toolkit)[1]
    layouts = [
        (Path(toolkit.include), Path(toolkit.libraries)),
        *((Path(s, home, "include"), Path(s, home, "lib")) for s in context.env.site_directories),
    ]
    if library.is_separate:
        system = context.settings.platform.library_directory
        layouts += [(Path("/usr/include", sub), system) for sub in ("", system.name)]
    return layouts


def _included_by(library: _Library, context: Context, toolkit: Toolkit) -> Iterator[str]:
    """Before CUDA 13, each wheel has a header directory of its own."""
    for other in (_LIBRARIES[name] for name in library.includes):
        directories = (include for include, _ in _layouts(other, context, toolkit))
        yield from islice((str(f) for f in directories if (f / other.header).exists()), 1)


def _release(wheel: str, include: Path) -> tuple[int, ...]:
    """Of the wheel that holds these headers. It may be newer than the toolkit."""
    records = Path(*include.parts[:-3]).glob(f"{wheel.replace('-', '_')}-*.dist-info")
    return next((parse_version(record.stem.partition("-")[2]) for record in records), ())


def _shared(library: _Library, dep: Located, context: Context, toolkit: Toolkit) -> Dependency:
    wheel, home = _wheel_and_home(library, toolkit)
    for include, directory in _layouts(library, context, toolkit):
        file = next(shared_libraries([directory], library.stem), None)
        if file and (include / library.header).exists():
            stated = macro_version(include / library.header, library.macro)
            version = stated or _release(wheel, include) or toolkit.version
            others = _included_by(library, context, toolkit)
            return Dependency(
                includes=(*includes(toolkit), str(include), *others),
                libraries=(str(file),),
                rpaths=(f"{home}/lib",),
                requirements=(same_major(wheel, version),),
            )
    raise ConfigError(
        f"{dep.text} is not in {toolkit}, nor in this Python environment.",
        f"Install it: pip install {wheel}",
        "and for nox and pip, add that to the setting build_requires.",
        at=dep.location,
    )


def beside_torch(requirement: str) -> str:
    """torch pins NVIDIA's wheels exactly, so a floor at the toolkit's minor version may miss."""
    return re.sub(r"^(nvidia-[\w-]+>=\d+)\.\d+", r"\1", requirement)


def _linked(name: str, stem: str) -> KnownLibrary:
    usage = including(rf"{name}(_v2)?\.h") if name in _PROPOSED_BY_INIT else ""
    unbundled = (f"lib{stem}.so*", *_COMPANIONS.get(name, ()))
    return KnownLibrary(
        name,
        _locate,
        "cuda",
        adds_requirement=True,
        file_stem=stem,
        unbundled=unbundled,
        usage=usage,
    )


LIBRARIES = (
    _linked(_DRIVER, "cuda"),
    *(_linked(name, library.stem) for name, library in _LIBRARIES.items()),
    *(KnownLibrary(name, _locate, "cuda") for name in _HEADER_ONLY),
)
