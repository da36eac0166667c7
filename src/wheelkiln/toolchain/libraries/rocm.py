"""HIP's runtime. It belongs to the user's ROCm, with the driver that it talks to."""

from wheelkiln.errors import Located
from wheelkiln.gpu.amd.libraries import ROCM_LIBRARY_PATTERNS
from wheelkiln.toolchain.libraries.model import Context, Dependency, KnownLibrary, OwnDirectory


def _locate(dep: Located, context: Context) -> Dependency:
    """Find the headers and the runtime library of the ROCm that the settings choose."""
    from wheelkiln.toolchain.rocm import rocmsearch

    rocm = rocmsearch.find(context.env, context.settings)
    include = str(rocm.root / "include")
    return Dependency(
        includes=(include,),
        # A compiler with a sysroot of its own does not look into /usr/include.
        fallback_includes=(include,) if include == "/usr/include" else (),
        defines={"__HIP_PLATFORM_AMD__": None},
        libraries=(str(rocm.runtime),),
    )


RUNTIME = KnownLibrary(
    "amdhip64",
    _locate,
    condition="rocm",
    file_stem="amdhip64",
    unbundled=ROCM_LIBRARY_PATTERNS,
    own_directory=OwnDirectory("ROCm", ("libamdhip64.so*", "libhsa-runtime64.so*")),
)
