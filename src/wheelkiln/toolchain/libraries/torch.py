"""PyTorch, installed or fetched. It is never imported."""

from pathlib import Path

from wheelkiln.config import placeholders, settings
from wheelkiln.errors import Located
from wheelkiln.toolchain.libraries import cuda, torchcuda, torchstable
from wheelkiln.toolchain.libraries.frameworks import Framework, same_minor, value_in, version_in
from wheelkiln.toolchain.libraries.model import Context, Dependency, KnownLibrary, including

_CMAKE_CONFIG = "share/cmake/Torch/TorchConfig.cmake"
_FRAMEWORK = Framework(
    name="torch",
    package="torch",
    distributions="torch",
    files=rf"torch/(include/.*|version\.py|{_CMAKE_CONFIG})",
    libraries=r"torch/lib/lib(c10|c10_cuda|torch|torch_cpu|torch_cuda|torch_python)\.so",
)
# CUDA's own operators for 16-bit floats would make those of at::Half ambiguous.
_CUDA_MACROS = (
    "__CUDA_NO_HALF_OPERATORS__",
    "__CUDA_NO_HALF_CONVERSIONS__",
    "__CUDA_NO_BFLOAT16_CONVERSIONS__",
    "__CUDA_NO_HALF2_OPERATORS__",
)


def _locate(dep: Located, context: Context) -> Dependency:
    """Find the torch that the build is against, and return what compiling and linking need."""
    resolved = context.settings
    torchstable.check_setting(resolved)
    index = _index_url(context)
    package = _FRAMEWORK.find_package(dep, context, index=index)

    cuda_version = value_in(package / "version.py", r"""(?m)^cuda\b[^=\n]*= *['"]([\d.]+)""")
    how_to_choose = ": torch.version and torch.index choose it"
    _FRAMEWORK.require_same_cuda(cuda_version, dep, context, how_to_choose)

    version = version_in(package / "version.py", "__version__", dep)
    # libtorch_python is built for one version of Python, so an abi3 wheel cannot link it.
    torch = _for_cpu(package, version, links_python=not resolved[settings.ABI3])
    torch = torch._replace(cuda_version=cuda_version)
    if cuda_version and context.toolkit:
        headers = (*cuda.includes(context.toolkit), *torchcuda.includes(package, context, index))
        libraries = (str(package / "lib/libc10_cuda.so"), str(package / "lib/libtorch_cuda.so"))
        torch = torch._replace(
            includes=torch.includes + headers, libraries=torch.libraries + libraries
        )
    if resolved[settings.TORCH_STABLE]:
        return torchstable.restricted(torch, package, version, resolved)
    return torch


def _index_url(context: Context) -> str:
    """Return torch.index with its placeholders filled, or nothing if no torch is fetched."""
    if not context.settings[settings.TORCH_VERSION]:
        return ""
    cuda_version = context.toolkit.version if context.toolkit else ()
    return placeholders.filled(context.settings, settings.TORCH_INDEX, cuda_version)


def _for_cpu(package: Path, version: str, *, links_python: bool) -> Dependency:
    """Describe the torch in the directory `package`, without its libraries for CUDA."""
    # Only releases that had a choice of string ABI state it.
    string_abi = value_in(package / _CMAKE_CONFIG, r"_GLIBCXX_USE_CXX11_ABI=([01])") or "1"
    cxx_standard = value_in(package / _CMAKE_CONFIG, r"CXX_STANDARD (\d+)") or "0"
    stems = ["c10", "torch", "torch_cpu"]
    if links_python:
        stems.append("torch_python")
    return Dependency(
        includes=(str(package / "include"), str(package / "include/torch/csrc/api/include")),
        defines={"_GLIBCXX_USE_CXX11_ABI": string_abi, "TORCH_API_INCLUDE_EXTENSION_H": None},
        module_name_macro="TORCH_EXTENSION_NAME",
        cuda_macros=_CUDA_MACROS,
        nvcc_options=("--expt-relaxed-constexpr",),
        cxx_standard=int(cxx_standard),
        libraries=tuple(str(package / f"lib/lib{stem}.so") for stem in stems),
        rpaths=("torch/lib",),
        shares_cxx_runtime=True,
        registers_operators=True,
        requirements=(same_minor("torch", version),),
        unbundled=("libshm.so", "libgomp*"),
        versions={"torch": version},
        description=f"torch {version} ({package})",
    )


LIBRARY = KnownLibrary(
    "torch",
    _locate,
    is_python_package=True,
    to_install=_FRAMEWORK.to_install,
    release=_FRAMEWORK.version_setting,
    adds_requirement=True,
    file_stem="torch.*|c10.*",
    unbundled=("libtorch*", "libc10*"),
    usage=including("(torch|ATen)/"),
)
