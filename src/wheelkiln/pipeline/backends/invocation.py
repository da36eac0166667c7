"""Says a build's settings in the words of scikit-build-core, meson-python or setuptools."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wheelkiln.config import settings
from wheelkiln.config.resolve import Settings
from wheelkiln.config.settings import Setting
from wheelkiln.config.values import texts
from wheelkiln.errors import ConfigError, Problems
from wheelkiln.gpu.nvidia.capabilities import Code, dotted
from wheelkiln.native.drivers import nvcc
from wheelkiln.native.flags import MODE_FLAGS, macro_flags, standard
from wheelkiln.toolchain import choice, cudasearch
from wheelkiln.toolchain.cudacompilers import Cuda, clang_toolkit_flags

# What is done to the finished wheel, or is read before any backend runs.
_FOR_ANY_BACKEND = (
    *(settings.SIZE_LIMIT, settings.ENFORCE_SIZE_LIMIT, settings.NAME_SUFFIX),
    *(settings.DEPENDENCIES, settings.MANYLINUX, settings.COMPRESSION, settings.SOURCE_DATE_EPOCH),
    *(settings.LOCAL_VERSION, settings.ENV, settings.BACKEND_ARGS, settings.BUILD_REQUIRES),
)  # fmt: skip
_COMPILER_CHOICES = (settings.CC, settings.CXX, settings.TOOLCHAIN, settings.HOST_COMPILER)


class Translation:
    """A setting that nothing here has taken is refused, so none is ignored."""

    def __init__(self, root: Path, resolved: Settings, folder: Path) -> None:
        self.root, self.resolved, self.folder = root, resolved, folder
        self.env = {"SOURCE_DATE_EPOCH": str(resolved[settings.SOURCE_DATE_EPOCH])}
        self.config_settings: dict[str, list[str]] = defaultdict(list)
        self.files: dict[Path, str] = {}
        self.cuda: Cuda | None = None
        self.description = ""
        self._taken: set[Setting[Any]] = set(_FOR_ANY_BACKEND)

    def take(self, setting: Setting[Any]) -> Any:
        """Its value if the user set it, and otherwise None: the project's own default holds."""
        self._taken.add(setting)
        return self.resolved[setting] if self.resolved.location(setting) else None

    def add_flags(self, variable: str, *flags: str) -> None:
        if flags:
            self.env[variable] = f"{self.env.get(variable, '')} {shlex.join(flags)}".strip()

    def finish(self, backend: str) -> None:
        problems = Problems()
        for setting in settings.BY_KEY.values():
            if setting not in self._taken and self.resolved[setting] != setting.default:
                problems.add(
                    f"{setting.key} cannot be passed on to {backend}.",
                    self.resolved.location(setting),
                    "Remove it, and say it in that backend's own way, with env or backend_args.",
                )
        problems.raise_any()
        self.env |= {name: value or "" for name, value in self.resolved[settings.ENV].items()}
        for argument in self.resolved[settings.BACKEND_ARGS]:
            key, _, value = argument.partition("=")
            self.config_settings[key].append(value)


def translate(root: Path, resolved: Settings, backend: str, folder: Path) -> Translation:
    result = Translation(root, resolved, folder)
    if dialect := _DIALECTS.get(backend.partition(".")[0]):
        _compilers(result)
        _flags(result)
        dialect(result)
    result.finish(backend)
    return result


def _compilers(to: Translation) -> None:
    switch = to.take(settings.CUDA_ENABLE)
    has_cuda = switch == "on" or (
        switch == "auto" and cudasearch.is_available(to.root, to.resolved)
    )
    to.env["WHEELKILN_CUDA"] = str(int(has_cuda))
    # TensorRT is asked for on behalf of targets, and such a project declares none.
    to.take(settings.TENSORRT_ENABLE)
    if not has_cuda:
        for setting in (s for key, s in settings.BY_KEY.items() if key.startswith("cuda.")):
            to.take(setting)
    if to.resolved[settings.CPU] == os.uname().machine:
        to.take(settings.CPU)
    is_named = [to.take(setting) for setting in _COMPILER_CHOICES]
    if not (
        has_cuda
        or any(is_named)
        or to.resolved[settings.MANYLINUX]
        or to.resolved[settings.LAUNCHER]
    ):
        return
    toolchain = choice.choose(to.root, to.resolved, {"c", "c++", *(["cuda"] if has_cuda else [])})
    to.cuda, to.description = toolchain.cuda, f"Using {toolchain}"
    for variable, language in (("CC", "c"), ("CXX", "c++")):
        to.add_flags(variable, *toolchain.host.compilers[language].command)
    if toolchain.host.recipe:
        to.add_flags("LDFLAGS", "-static-libstdc++", "-static-libgcc", "-Wl,--exclude-libs,ALL")
    if to.cuda:
        _cuda(to, to.cuda)


def _cuda(to: Translation, cuda: Cuda) -> None:
    for setting in (settings.CUDA_VERSION, settings.CUDA_ROOT, settings.CUDA_CAPABILITIES):
        to.take(setting)
    toolkit = cuda.toolkit
    to.env |= dict.fromkeys(("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT"), toolkit.root)
    to.env |= dict.fromkeys(("CUDAHOSTCXX", "NVCC_CCBIN"), cuda.compiler.path)
    to.env |= {"CUDACXX": toolkit.nvcc, "PATH": os.path.dirname(toolkit.nvcc)}
    # nvcc from PyPI looks for its libraries in lib64, and has them in lib.
    to.env["LIBRARY_PATH"] = os.pathsep.join(
        filter(None, (toolkit.libraries, os.environ.get("LIBRARY_PATH")))
    )
    to.env["CUDAARCHS"] = ";".join(_spelled(cuda.codes, "{n}{s}-real", "{n}{s}", "{n}{s}-virtual"))
    to.env["TORCH_CUDA_ARCH_LIST"] = ";".join(
        _spelled(cuda.codes, "{d}{s}", "{d}{s}+PTX", "{d}{s}+PTX")
    )


def _spelled(codes: tuple[Code, ...], sass: str, both: str, ptx: str) -> Iterator[str]:
    for number, suffix in dict.fromkeys(code[:2] for code in codes):
        kinds = {code.is_ptx for code in codes if code[:2] == (number, suffix)}
        form = both if len(kinds) == 2 else ptx if True in kinds else sass
        yield form.format(n=number, s=suffix, d=dotted(number))


def _host_flags(to: Translation) -> tuple[str, ...]:
    return (*macro_flags(to.take(settings.DEFINES) or {}), *texts(to.take(settings.COPTS) or ()))


def _flags(to: Translation) -> None:
    to.add_flags("CFLAGS", *_host_flags(to), *texts(to.take(settings.CONLYOPTS) or ()))
    to.add_flags("CXXFLAGS", *_host_flags(to), *texts(to.take(settings.CXXOPTS) or ()))
    to.add_flags("LDFLAGS", *texts(to.take(settings.LINKOPTS) or ()))
    to.env["CPPFLAGS"] = ""  # It is among the flags above already.
    if jobs := to.take(settings.JOBS):
        to.env |= dict.fromkeys(("MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"), str(jobs))
    if tensorrt := to.take(settings.TENSORRT_ROOT):
        to.env["TensorRT_ROOT"] = str(to.root / os.path.expanduser(tensorrt))


def _nvcc_flags(to: Translation, cuda: Cuda) -> tuple[str, ...]:
    to.take(settings.CUDA_COMPRESS)
    return (
        *nvcc.nvcc_compression(to.resolved, cuda),
        *(["-G"] if to.take(settings.CUDA_DEBUG) else []),
        *nvcc.through_nvcc(_host_flags(to)),
        *texts(to.take(settings.CUDA_COPTS) or ()),
    )


def _scikit_build_core(to: Translation) -> None:
    to.config_settings["build-dir"].append(str(to.folder))
    defines: dict[str, object] = {}
    if mode := to.take(settings.MODE):
        kind = {"opt": "Release", "dbg": "Debug", "fastbuild": "None"}[mode]
        to.config_settings["cmake.build-type"].append(kind)
    if (strip := to.take(settings.STRIP)) in ("on", "off"):
        to.config_settings["install.strip"].append(str(strip == "on").lower())
    if abi3 := to.take(settings.ABI3):
        to.config_settings["wheel.py-api"].append(f"cp{abi3.replace('.', '')}")
    for languages, setting in (
        (("C",), settings.C_STANDARD),
        (("CXX", "CUDA"), settings.CXX_STANDARD),
    ):
        for language in languages if (name := to.take(setting)) else ():
            defines[f"CMAKE_{language}_STANDARD"] = name[-2:]
            defines[f"CMAKE_{language}_EXTENSIONS"] = name.lower().startswith("gnu")
    if launcher := to.take(settings.LAUNCHER):
        to.env |= {
            f"CMAKE_{name}_COMPILER_LAUNCHER": ";".join(launcher) for name in ("C", "CXX", "CUDA")
        }
    if to.cuda:
        defines |= _cmake_cuda(to, to.cuda)
    given = shlex.split(os.environ.get("CMAKE_ARGS", ""))
    to.add_flags("CMAKE_ARGS", *given, *(f"-D{name}={value}" for name, value in defines.items()))
    for variable in ("CFLAGS", "CXXFLAGS", "CUDAFLAGS", "LDFLAGS"):
        if unfit := set(to.env.get(variable, "")) & set(";#"):
            message = f"CMake cannot take the {min(unfit)} in {variable}={to.env[variable]}"
            raise ConfigError(
                message, to.resolved.location(settings.DEFINES), "Put that text in a header."
            )


def _cmake_cuda(to: Translation, cuda: Cuda) -> dict[str, object]:
    defines: dict[str, object] = {"CMAKE_CUDA_ARCHITECTURES": to.env["CUDAARCHS"]}
    if runtime := to.take(settings.CUDA_RUNTIME):
        defines["CMAKE_CUDA_RUNTIME_LIBRARY"] = runtime.title()
    if to.take(settings.CUDA_SEPARABLE):
        defines["CMAKE_CUDA_SEPARABLE_COMPILATION"] = "ON"
    if cuda.by_clang:
        to.take(settings.CUDA_COMPILER)
        to.env["CUDACXX"] = cuda.compiler.path
        own = texts(to.take(settings.CUDA_COPTS) or ())
        to.add_flags("CUDAFLAGS", *clang_toolkit_flags(cuda.toolkit), *_host_flags(to), *own)
    else:
        to.add_flags("CUDAFLAGS", *_nvcc_flags(to, cuda))
    return defines


def _meson_python(to: Translation) -> None:
    to.config_settings["build-dir"].append(str(to.folder))
    options: dict[str, object] = {}
    if mode := to.take(settings.MODE):
        options["buildtype"] = {"opt": "release", "dbg": "debug", "fastbuild": "plain"}[mode]
    for option, language, setting in (
        ("c_std", "c", settings.C_STANDARD),
        ("cpp_std", "c++", settings.CXX_STANDARD),
    ):
        if to.take(setting):
            options[option] = standard(to.resolved, language)
    if jobs := to.take(settings.JOBS):
        to.config_settings["compile-args"].append(f"-j{jobs}")
    if to.cuda:
        options["cuda_args"] = shlex.join(
            (*nvcc.gencodes(to.cuda.codes), *_nvcc_flags(to, to.cuda))
        )
        # Meson links with nvcc, which adds a stub for its own default GPU.
        options["cuda_link_args"] = shlex.join(nvcc.gencodes(to.cuda.codes))
    to.config_settings["setup-args"] += (f"-D{name}={value}" for name, value in options.items())
    _launcher_and_strip(to)


def _setuptools(to: Translation) -> None:
    # setuptools does not notice a changed flag or header, so it is made to compile everything.
    config = f"[build]\nbuild_base = {to.folder}\nforce = 1\n".replace("%", "%%")
    to.files[to.folder / "setup.cfg"] = config
    to.env["DIST_EXTRA_CONFIG"] = str(to.folder / "setup.cfg")
    mode = to.take(settings.MODE)
    for variable, language, setting in (
        ("CFLAGS", "c", settings.C_STANDARD),
        ("CXXFLAGS", "c++", settings.CXX_STANDARD),
    ):
        flags = [f"-std={standard(to.resolved, language)}"] if to.take(setting) else []
        if flags or mode or variable in to.env:
            # The variable replaces Python's own flags, or in older versions follows them.
            own = shlex.split(to.env.pop(variable, ""))
            to.add_flags(
                variable, "-O0", "-g0", "-UNDEBUG", *MODE_FLAGS[mode or "opt"], *flags, *own
            )
    if to.cuda:
        if any(c.is_ptx and c._replace(is_ptx=False) not in to.cuda.codes for c in to.cuda.codes):
            message = "TORCH_CUDA_ARCH_LIST cannot ask for PTX without its machine code."
            raise ConfigError(
                message, to.resolved.location(settings.CUDA_CAPABILITIES), "Write compute_NN."
            )
        _append_to_nvcc(to, _nvcc_flags(to, to.cuda))
    _launcher_and_strip(to)


def _append_to_nvcc(to: Translation, flags: tuple[str, ...]) -> None:
    """nvcc's variable can hold neither a space nor a quote. A file of options can."""
    if any(re.search(r'[\s"\\]', flag) for flag in flags):
        file = to.folder / "nvcc.options"
        if re.search(r'[\s,"]', str(file)):
            message = f"a quoted flag reaches nvcc through {file}, a path that it cannot take."
            raise ConfigError(message, None, "Move the project, or put that text in a header.")
        to.files[file] = " ".join('"{}"'.format(re.sub(r'([\\"])', r"\\\1", f)) for f in flags)
        flags = (f"--options-file={file}",)
    if flags:
        inherited = os.environ.get("NVCC_APPEND_FLAGS", "")
        to.env["NVCC_APPEND_FLAGS"] = " ".join((inherited, *flags)).strip()


def _launcher_and_strip(to: Translation) -> None:
    if launcher := to.take(settings.LAUNCHER):
        to.env |= {name: f"{shlex.join(launcher)} {to.env[name]}" for name in ("CC", "CXX")}
    if to.take(settings.STRIP) == "on":
        to.add_flags("LDFLAGS", "-s")


_DIALECTS = {
    "scikit_build_core": _scikit_build_core,
    "mesonpy": _meson_python,
    "setuptools": _setuptools,
}
