"""Finds a system, tarball or pip TensorRT. It is linked, and never bundled."""

from pathlib import Path
from typing import NamedTuple

from wheelkiln.config import settings
from wheelkiln.errors import ConfigError, Located
from wheelkiln.platforms import Platform
from wheelkiln.toolchain.hosts.compilers import Version, dotted, parse_version
from wheelkiln.toolchain.libraries.model import (
    Context,
    Dependency,
    KnownLibrary,
    macro_version,
    same_major,
    shared_libraries,
)

# NVIDIA's Python package for each libNAME.so: the full library, then two that only run engines.
_PACKAGE_BY_STEM = {
    "nvinfer": "tensorrt",
    "nvinfer_lean": "tensorrt_lean",
    "nvinfer_dispatch": "tensorrt_dispatch",
}
_VERSION_HEADER = "NvInferVersion.h"

HEADERS_HINT = (
    "The target needs deps: [tensorrt], and TensorRT's headers, which no wheel has. They are in"
    " NVIDIA's tarball, and in include/ of github.com/NVIDIA/TensorRT."
    " Name either directory: --set tensorrt.root=DIR"
)


class _Installation(NamedTuple):
    """One library of TensorRT on this machine, and the headers that go with it."""

    root: Path  # the directory that was searched
    library: Path
    package: str  # NVIDIA's name for this kind of library, such as tensorrt_lean
    headers: Path | None


def find(context: Context) -> Dependency | None:
    """Return the TensorRT in tensorrt.root, or else in the usual places. None if those have none.

    If tensorrt.root is set and gives no TensorRT, raise ConfigError.
    """
    named_root = context.settings[settings.TENSORRT_ROOT]
    if named_root:
        installation = _find_named(context.env.directory(named_root), context)
        return _make_dependency(installation, context)
    installations = _find_installations(_usual_roots(context), context.settings.platform)
    if not installations:
        return None
    return _make_dependency(_prefer_headers(installations), context)


def _find_named(root: Path, context: Context) -> _Installation:
    """Return the TensorRT in the directory that tensorrt.root names, or raise ConfigError.

    If the directory has only headers, they go with a library from the usual places.
    """
    platform = context.settings.platform
    installations = _find_installations([root], platform)
    if installations:
        return installations[0]

    location = context.settings.location(settings.TENSORRT_ROOT)
    headers = _find_headers(root, platform)
    if not headers:
        message = f"{root} is no TensorRT: neither it nor its lib/ has libnvinfer."
        raise ConfigError(message, "Name the directory that the tarball unpacks to.", at=location)
    installations = _find_installations(_usual_roots(context), platform)
    if not installations:
        message = f"{root} has only TensorRT's headers, and no library was found."
        hint = "Install one, as with: pip install tensorrt-dispatch-cu12-libs"
        raise ConfigError(message, hint, at=location)
    return _prefer_headers(installations)._replace(headers=headers)


def _usual_roots(context: Context) -> list[Path]:
    """Return where TensorRT usually is: NVIDIA's wheels, /usr, and tarballs from new to old."""
    roots = []
    if context.settings.platform.is_host:  # Installed wheels are for this machine's architecture.
        for site_directory in context.env.site_directories:
            for package in _PACKAGE_BY_STEM.values():
                roots.append(Path(site_directory, f"{package}_libs"))
    roots.append(Path("/usr"))
    for parent in (Path("/usr/local"), Path("/opt")):
        tarballs = parent.glob("[Tt]ensor[Rr][Tt]*")
        roots += sorted(tarballs, key=lambda path: parse_version(path.name), reverse=True)
    return roots


def _find_installations(roots: list[Path], platform: Platform) -> list[_Installation]:
    """Return the TensorRTs in these directories, the full libraries before the smaller runtimes."""
    installations = []
    for stem, package in _PACKAGE_BY_STEM.items():
        for root in roots:
            directories = (root, root / "lib", root / "lib64", root / "lib" / platform.triple)
            libraries = list(shared_libraries(directories, stem))
            if libraries:
                headers = _find_headers(root, platform)
                installations.append(
                    _Installation(root=root, library=libraries[0], package=package, headers=headers)
                )
    return installations


def _find_headers(root: Path, platform: Platform) -> Path | None:
    """Return the directory in `root` that holds TensorRT's headers, or None."""
    for directory in (root / "include", root / "include" / platform.triple, root):
        if (directory / _VERSION_HEADER).exists():
            return directory
    return None


def _prefer_headers(installations: list[_Installation]) -> _Installation:
    """Return the first installation that has headers, or the very first if none has."""
    for installation in installations:
        if installation.headers:
            return installation
    return installations[0]


def _make_dependency(installation: _Installation, context: Context) -> Dependency:
    """Return what a build needs to compile and link against this TensorRT."""
    version = _checked_version(installation, context)
    requirements: tuple[str, ...] = ()
    # If the library comes from one of NVIDIA's wheels, the built wheel requires that one.
    site_packages = installation.root.parent
    dist_infos = list(site_packages.glob(f"{installation.package}_cu*_libs-*.dist-info"))
    if dist_infos:
        name, _, release = dist_infos[0].stem.partition("-")
        version = parse_version(release)
        requirements = (same_major(name.replace("_", "-"), version),)
    return Dependency(
        includes=(str(installation.headers),) if installation.headers else (),
        libraries=(str(installation.library),),
        rpaths=(f"{installation.package}_libs",),
        requirements=requirements,
        description=f"TensorRT {dotted(version)} ({installation.library})",
    )


def _checked_version(installation: _Installation, context: Context) -> Version:
    """Return the version in TensorRT's headers or, without those, in its library's file name.

    Raise ConfigError if the two have different major versions.
    """
    library = installation.library
    headers = installation.headers
    _, _, suffix = library.resolve().name.partition(".so")
    library_version = parse_version(suffix)
    if not headers:
        return library_version

    header_version = macro_version(headers / _VERSION_HEADER, "NV_TENSORRT")
    if library_version and header_version[:1] != library_version[:1]:
        message = f"{headers} is from TensorRT {dotted(header_version)}, but {library} is not."
        hint = "Install the headers and the library from one release."
        raise ConfigError(message, hint, at=context.settings.location(settings.TENSORRT_ROOT))
    return header_version


def _locate(dep: Located, context: Context) -> Dependency:
    """Return the TensorRT for a target's `deps: [tensorrt]`. Raise ConfigError if there is none."""
    dependency = find(context)
    if dependency:
        return dependency
    platform = context.settings.platform
    if not platform.is_host:
        message = f"this target depends on TensorRT, and none for {platform.cpu} was found."
        hint = f"Name the directory of NVIDIA's tarball for {platform.cpu}: --set tensorrt.root=DIR"
        raise ConfigError(message, hint, at=dep.location)
    raise ConfigError(
        "this target depends on TensorRT, and none was found.",
        "Install NVIDIA's packages, or name a tarball's directory: --set tensorrt.root=DIR",
        "or for the runtime alone: pip install tensorrt-dispatch-cu12-libs",
        at=dep.location,
    )


TENSORRT = KnownLibrary(
    name="tensorrt",
    locate=_locate,
    condition="tensorrt",
    adds_requirement=True,
    file_stem="nvinfer.*",
    unbundled=("libnvinfer*", "libnvonnxparser*"),
)
