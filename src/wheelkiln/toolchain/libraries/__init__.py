"""Libraries from outside the project, by the names that `deps` gives them."""

from collections.abc import Iterable, Mapping
from importlib import import_module
from pathlib import Path

from wheelkiln.config import Settings, Target, settings
from wheelkiln.config.layers import Assignment
from wheelkiln.config.setting import Merge
from wheelkiln.errors import ConfigError, Located, Location, suggestion
from wheelkiln.toolchain.libraries import bindings, cuda, pkgconfig, rocm, tensorrt
from wheelkiln.toolchain.libraries.model import Context, Dependency, KnownLibrary, including

_OPENMP = KnownLibrary(
    "openmp",
    lambda _dep, _context: Dependency(uses_openmp=True),  # It comes with the compiler.
    file_stem="g?omp|iomp5",
    usage=including(r"omp\.h|#\s*pragma\s+omp"),
)


def _known_libraries() -> list[KnownLibrary]:
    """Return all that `deps` can name. A framework is the LIBRARY of the module of its name."""
    frameworks = [import_module(f"{__name__}.{name}").LIBRARY for name in settings.FRAMEWORKS]
    return [
        *frameworks,
        *bindings.LIBRARIES,
        _OPENMP,
        *cuda.LIBRARIES,
        rocm.RUNTIME,
        tensorrt.TENSORRT,
    ]


KNOWN = {library.name: library for library in _known_libraries()}
# These are patterns of the shared libraries that no wheel may bundle.
UNBUNDLED = tuple(pattern for library in KNOWN.values() for pattern in library.unbundled)
# A binary that a newer gcc builds needs this source, to share an older libstdc++ with a framework.
FOR_OLDER_LIBSTDCXX = str(Path(__file__).with_name("libstdcxx.cpp"))


def condition_of(name: str) -> str:
    """Return what must be on for an entry of `deps`: cuda, rocm, tensorrt, or nothing."""
    library = KNOWN.get(name.lower())
    return library.condition if library else ""


def used_by(targets: Iterable[Target]) -> list[KnownLibrary]:
    """Return the known libraries that the targets depend on, sorted by name.

    A library of the project hides a known one of its name.
    """
    own_names = set()
    dep_names: set[str] = set()
    for target in targets:
        own_names.add(target.name)
        dep_names.update(dep.text.lower() for dep in target.deps)
    return [KNOWN[name] for name in sorted(dep_names - own_names) if name in KNOWN]


def frameworks_to_import(resolved: Settings) -> list[KnownLibrary]:
    """Return the frameworks whose release a setting names, and which another backend can get."""
    frameworks = []
    for library in KNOWN.values():
        if library.release and library.release_package and resolved[library.release]:
            frameworks.append(library)
    return frameworks


def with_cxx_standard(resolved: Settings, dependencies: Iterable[Dependency]) -> Settings:
    """Return the settings with cxx_standard raised to the newest that a dependency needs.

    It holds for all targets alike. A standard that the user has set is left alone.
    """
    setting = settings.CXX_STANDARD
    needed = max((dependency.cxx_standard for dependency in dependencies), default=0)
    if resolved.location(setting) or needed <= int(setting.default):
        return resolved
    return resolved.after(Assignment(setting, str(needed), Location("deps"), Merge.LAST))


def with_shared_openmp(dependencies: Mapping[str, Dependency]) -> dict[str, Dependency]:
    """Return the dependencies, with rpaths for OpenMP if a framework brings its runtime.

    That runtime is not bundled, so a target that does not use the framework must find it too.
    """
    shared = dict(dependencies)
    if _OPENMP.name in shared:
        rpaths = [rpath for each in dependencies.values() for rpath in each.openmp_rpaths]
        shared[_OPENMP.name] = shared[_OPENMP.name]._replace(rpaths=tuple(rpaths))
    return shared


def locate(dep: Located, context: Context, own_libraries: Iterable[str]) -> Dependency:
    """Find the known library or pkg-config package that an entry of `deps` names.

    `own_libraries` are the project's, which the error for an unknown name may suggest.
    """
    library = KNOWN.get(dep.text.lower())
    if library:
        return library.locate(dep, context)
    dependency = pkgconfig.find(dep.text, context)
    if dependency:
        return dependency
    if pkgconfig.program(context):
        verdict = "pkg-config does not know it"
    else:
        verdict = "there is no pkg-config to ask"
    message = f"{dep.text} is no library of this project, no known library, and {verdict}."
    raise ConfigError(message, suggestion(dep.text, (*own_libraries, *KNOWN)), at=dep.location)
