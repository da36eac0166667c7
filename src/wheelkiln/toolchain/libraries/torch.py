"""PyTorch, installed or fetched. It is never imported."""

from pathlib import Path

from wheelkiln.config import placeholders, settings
from wheelkiln.errors import Located
from wheelkiln.toolchain.libraries import cuda, torchcuda, torchstable
from wheelkiln.toolchain.libraries.frameworks import Framework, same_minor, value_in, version_in
from wheelkiln.toolchain.libraries.model import Context, Dependency, KnownLibrary, including

_CMAKE_CONFIG = "share/cmake/Torch/TorchConfig.cmake"
_FRAMEWORK = Framework(
    "torch",
    "torch",
    settings.TORCH_VERSION,
    files=rf"torch/(include/.*|version\.py|{_CMAKE_CONFIG})",
    libraries=r"torch/lib/lib(c10|c10_cuda|torch|torch_cpu|torch_cuda|torch_python)\.so",
)
# CUDA's own operators for 16-bit floats would make those of at::Half ambiguous.
_CUDA_MACROS = (
    *("__CUDA_NO_HALF_OPERATORS__", "__CUDA_NO_HALF_CONVERSIONS__"),
    *("__CUDA_NO_BFLOAT16_CONVERSIONS__", "__CUDA_NO_HALF2_OPERATORS__"),
)


def _locate(dep: Located, context: Context) -> Dependency:
    resolved, toolkit = context.settings, context.toolkit
    torchstable.check_setting(resolved)
    home = _FRAMEWORK.home(dep, context, index=(index := _index(context)))
    built_for = value_in(home / "version.py", r"""(?m)^cuda\b[^=\n]*= *['"]([\d.]+)""")
    how = ": torch.version and torch.index choose it"
    _FRAMEWORK.require_toolkit_for(built_for, dep, context, how)
    version = version_in(home / "version.py", "__version__", dep)
    found = _for_cpu(home, version, has_python=not resolved[settings.ABI3])
    if built_for and toolkit:
        libraries = (str(home / f"lib/lib{stem}_cuda.so") for stem in ("c10", "torch"))
        headers = (*cuda.includes(toolkit), *torchcuda.includes(home, context, index))
        found = found._replace(
            includes=(*found.includes, *headers), libraries=(*found.libraries, *libraries)
        )
    if resolved[settings.TORCH_STABLE]:
        return torchstable.restricted(found, home, version, resolved)
    return found


def _index(context: Context) -> str:
    if not context.settings[settings.TORCH_VERSION]:
        return ""
    toolkit = context.toolkit.version if context.toolkit else ()
    return placeholders.filled(context.settings, settings.TORCH_INDEX, toolkit)


def _for_cpu(home: Path, version: str, *, has_python: bool) -> Dependency:
    # Only releases that had a choice of string ABI state it.
    abi = value_in(home / _CMAKE_CONFIG, r"_GLIBCXX_USE_CXX11_ABI=([01])") or "1"
    stems = ["c10", "torch", "torch_cpu"] + ["torch_python"] * has_python
    return Dependency(
        includes=(str(home / "include"), str(home / "include/torch/csrc/api/include")),
        copts=(f"-D_GLIBCXX_USE_CXX11_ABI={abi}", "-DTORCH_API_INCLUDE_EXTENSION_H"),
        libraries=tuple(str(home / f"lib/lib{stem}.so") for stem in stems),
        rpaths=("torch/lib",),
        requirements=(same_minor("torch", version),),
        unbundled=("libshm.so", "libgomp*"),
        description=f"torch {version} ({home})",
        module_name_macro="TORCH_EXTENSION_NAME",
        shares_cxx_runtime=True,
        cuda_macros=_CUDA_MACROS,
        nvcc_options=("--expt-relaxed-constexpr",),
        cxx_standard=int(value_in(home / _CMAKE_CONFIG, r"CXX_STANDARD (\d+)") or 0),
        versions={"torch": version},
        registers_operators=True,
    )


TORCH = KnownLibrary(
    "torch",
    _locate,
    is_python_package=True,
    to_install=_FRAMEWORK.to_install,
    release=_FRAMEWORK.version,
    adds_requirement=True,
    file_stem="torch.*|c10.*",
    unbundled=("libtorch*", "libc10*"),
    usage=including("(torch|ATen)/"),
)
