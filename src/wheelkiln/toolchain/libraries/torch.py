"""PyTorch, from the build's environment."""

import json
from typing import Any

from wheelkiln import process
from wheelkiln.cache import Files, cached
from wheelkiln.config import settings
from wheelkiln.errors import ConfigError, Located
from wheelkiln.toolchain.compilers import parse_version
from wheelkiln.toolchain.libraries.model import Context, Dependency, KnownLibrary, including

_ASK_TORCH = (
    "import json, torch;"
    "print(json.dumps([torch.__version__, torch.version.cuda, torch.compiled_with_cxx11_abi()]))"
)
# CUDA's own operators for 16-bit floats would make those of at::Half ambiguous.
_CUDA_MACROS = (
    *("__CUDA_NO_HALF_OPERATORS__", "__CUDA_NO_HALF_CONVERSIONS__"),
    *("__CUDA_NO_BFLOAT16_CONVERSIONS__", "__CUDA_NO_HALF2_OPERATORS__"),
)


def _locate(dep: Located, context: Context) -> Dependency:
    home = context.env.package_folder("torch", dep.location)

    def ask() -> tuple[Any, Files]:
        answer = process.check((context.env.executable, "-P", "-c", _ASK_TORCH)).splitlines()[-1]
        return json.loads(answer), [home / "version.py"]

    version, cuda, has_new_abi = cached(("torch", home), ask)
    stems = ["c10", "torch", "torch_cpu"] + ["torch_python"] * (not context.settings[settings.ABI3])
    if cuda and context.toolkit:
        if parse_version(cuda)[0] != context.toolkit.version[0]:
            message = f"this torch is built for CUDA {cuda}, but the toolkit is {context.toolkit}."
            hint = f"Add --set cuda.version={parse_version(cuda)[0]}"
            raise ConfigError(message, hint, at=dep.location)
        stems += ["c10_cuda", "torch_cuda"]
    return Dependency(
        includes=(str(home / "include"), str(home / "include/torch/csrc/api/include")),
        copts=(f"-D_GLIBCXX_USE_CXX11_ABI={int(has_new_abi)}", "-DTORCH_API_INCLUDE_EXTENSION_H"),
        libraries=tuple(str(home / f"lib/lib{stem}.so") for stem in stems),
        run_paths=("torch/lib",),
        requirements=(_requirement(version),),
        unbundled=("libshm.so", "libgomp*"),
        module_name_macro="TORCH_EXTENSION_NAME",
        shares_cxx_runtime=True,
        cuda_macros=_CUDA_MACROS,
        nvcc_options=("--expt-relaxed-constexpr",),
    )


def _requirement(version: str) -> str:
    """Its C++ ABI changes with each minor release, and from one snapshot to the next."""
    from packaging.version import Version

    found = Version(version)
    return f"torch=={found.public if found.is_prerelease else f'{found.major}.{found.minor}.*'}"


TORCH = KnownLibrary(
    "torch",
    _locate,
    is_python_package=True,
    adds_requirement=True,
    file_stem="torch.*|c10.*",
    unbundled=("libtorch*", "libc10*"),
    usage=including("(torch|ATen)/"),
)
