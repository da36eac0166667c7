"""Finds a system, tarball or pip TensorRT. It is linked, and never bundled."""

from collections.abc import Iterator
from pathlib import Path

from wheelkiln.config import settings
from wheelkiln.errors import ConfigError, Located
from wheelkiln.toolchain.hosts.compilers import dotted, parse_version
from wheelkiln.toolchain.libraries.model import (
    Context,
    Dependency,
    KnownLibrary,
    macro_version,
    same_major,
    shared_libraries,
)

# The full library first, then the two that only run engines.
_FLAVOURS = {
    "nvinfer": "tensorrt",
    "nvinfer_lean": "tensorrt_lean",
    "nvinfer_dispatch": "tensorrt_dispatch",
}
WHERE_HEADERS_ARE = (
    "The target needs deps: [tensorrt], and TensorRT's headers, which no wheel has. They are in"
    " NVIDIA's tarball, and in include/ of github.com/NVIDIA/TensorRT."
    " Name either directory: --set tensorrt.root=DIR"
)


def find(context: Context) -> Dependency | None:
    """One that has headers is preferred. A directory of headers alone goes with any library."""
    named = context.settings[settings.TENSORRT_ROOT]
    roots = [context.env.directory(named)] if named else list(_usual_roots(context))
    own_headers = _headers(roots[0], context) if named else None
    found = list(_libraries(roots, context))
    if own_headers and not found:
        found = list(_libraries(list(_usual_roots(context)), context))
    if found:
        root, library, stem = min(found, key=lambda each: not _headers(each[0], context))
        return _dependency(root, library, stem, own_headers or _headers(root, context), context)
    if named:
        message = f"{roots[0]} is no TensorRT: neither it nor its lib/ has libnvinfer."
        hint = "Name the directory that the tarball unpacks to."
        if own_headers:
            message = f"{roots[0]} has only TensorRT's headers, and no library was found."
            hint = "Install one, as with: pip install tensorrt-dispatch-cu12-libs"
        raise ConfigError(message, hint, at=context.settings.location(settings.TENSORRT_ROOT))
    return None


def _libraries(roots: list[Path], context: Context) -> Iterator[tuple[Path, Path, str]]:
    inside = ("", "lib", "lib64", f"lib/{context.settings.platform.triple}")
    for stem in _FLAVOURS:
        for root in roots:
            if library := next(shared_libraries((root / each for each in inside), stem), None):
                yield root, library, stem


def _headers(root: Path, context: Context) -> Path | None:
    directories = (root / "include", root / f"include/{context.settings.platform.triple}", root)
    return next(
        (directory for directory in directories if (directory / "NvInferVersion.h").exists()), None
    )


def _locate(dep: Located, context: Context) -> Dependency:
    if found := find(context):
        return found
    if not (platform := context.settings.platform).is_host:
        message = f"this target depends on TensorRT, and none for {platform.cpu} was found."
        hint = f"Name the directory of NVIDIA's tarball for {platform.cpu}: --set tensorrt.root=DIR"
        raise ConfigError(message, hint, at=dep.location)
    raise ConfigError(
        "this target depends on TensorRT, and none was found.",
        "Install NVIDIA's packages, or name a tarball's directory: --set tensorrt.root=DIR",
        "or for the runtime alone: pip install tensorrt-dispatch-cu12-libs",
        at=dep.location,
    )


def _usual_roots(context: Context) -> Iterator[Path]:
    for site in context.env.site_directories if context.settings.platform.is_host else ():
        yield from (Path(site, f"{package}_libs") for package in _FLAVOURS.values())
    yield Path("/usr")
    for parent in (Path("/usr/local"), Path("/opt")):
        tarballs = parent.glob("[Tt]ensor[Rr][Tt]*")
        yield from sorted(tarballs, key=lambda path: parse_version(path.name), reverse=True)


def _dependency(
    root: Path, library: Path, stem: str, headers: Path | None, context: Context
) -> Dependency:
    package = _FLAVOURS[stem]
    version = parse_version(library.resolve().name.partition(".so")[2])
    if headers:
        stated = macro_version(headers / "NvInferVersion.h", "NV_TENSORRT")
        if version and stated[:1] != version[:1]:
            message = f"{headers} is from TensorRT {dotted(stated)}, but {library} is not."
            hint = "Install the headers and the library from one release."
            raise ConfigError(message, hint, at=context.settings.location(settings.TENSORRT_ROOT))
        version = stated
    requirements: tuple[str, ...] = ()
    if record := next(root.parent.glob(f"{package}_cu*_libs-*.dist-info"), None):
        name, _, release = record.stem.partition("-")
        version = parse_version(release)
        requirements = (same_major(name.replace("_", "-"), version),)
    return Dependency(
        includes=(str(headers),) if headers else (),
        libraries=(str(library),),
        rpaths=(f"{package}_libs",),
        requirements=requirements,
        description=f"TensorRT {dotted(version)} ({library})",
    )


TENSORRT = KnownLibrary(
    "tensorrt",
    _locate,
    "tensorrt",
    adds_requirement=True,
    file_stem="nvinfer.*",
    unbundled=("libnvinfer*", "libnvonnxparser*"),
)
