"""HIP's runtime. It belongs to the user's ROCm, with the driver that it talks to."""

from wheelkiln.errors import Located
from wheelkiln.gpu.amd.libraries import OF_ROCM
from wheelkiln.toolchain.libraries.model import Context, Dependency, KnownLibrary


def _locate(dep: Located, context: Context) -> Dependency:
    from wheelkiln.toolchain.rocm import rocmsearch

    rocm = rocmsearch.find(context.env, context.settings)
    include = str(rocm.root / "include")
    # A compiler with a sysroot of its own does not look there.
    last = ("-idirafter", include) if include == "/usr/include" else ()
    return Dependency(
        includes=(include,), copts=("-D__HIP_PLATFORM_AMD__", *last), libraries=(str(rocm.runtime),)
    )


RUNTIME = KnownLibrary("amdhip64", _locate, "rocm", file_stem="amdhip64", unbundled=OF_ROCM)
