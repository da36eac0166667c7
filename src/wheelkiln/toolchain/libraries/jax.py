"""JAX's foreign function interface: the headers in jaxlib. Nothing is linked."""

from wheelkiln.config import settings
from wheelkiln.errors import ConfigError, Located
from wheelkiln.toolchain.libraries.frameworks import Framework, version_in
from wheelkiln.toolchain.libraries.model import Context, Dependency, KnownLibrary, including

_FRAMEWORK = Framework(
    "jaxlib", "jax(lib)?", settings.JAX_VERSION, files=r"jaxlib/(include/.*|version\.py)"
)


def _locate(dep: Located, context: Context) -> Dependency:
    home = _FRAMEWORK.home(dep, context)
    version = version_in(home / "version.py", "_version", dep)
    if not (home / "include/xla/ffi/api/ffi.h").exists():
        message = f"jaxlib {version} has no headers for operators."
        at = context.settings.location(settings.JAX_VERSION) or dep.location
        raise ConfigError(message, "Set jax.version to 0.5 or later.", at=at)
    return Dependency(
        includes=(str(home / "include"),),
        # A handler from newer headers keeps an older jaxlib's whole backend from starting.
        requirements=(f"jax>={version}", f"jaxlib>={version}"),
        description=f"jaxlib {version} ({home})",
        versions={"jaxlib": version},
    )


JAX = KnownLibrary(
    "jax",
    _locate,
    to_install=_FRAMEWORK.to_install,
    release=_FRAMEWORK.version,
    adds_requirement=True,
    usage=including("xla/ffi/"),
)
