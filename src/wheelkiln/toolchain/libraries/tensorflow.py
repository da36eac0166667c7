"""TensorFlow, installed or fetched. It is never imported."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from wheelkiln.cache import cache_directory, digest
from wheelkiln.config import Project, Settings, settings
from wheelkiln.errors import ConfigError, Located
from wheelkiln.toolchain.cuda.toolkits import Toolkit
from wheelkiln.toolchain.libraries import cuda
from wheelkiln.toolchain.libraries.frameworks import Framework, same_minor, value_in
from wheelkiln.toolchain.libraries.model import Context, Dependency, KnownLibrary, including
from wheelkiln.toolchain.python import packages

# Each of them provides the same package.
_NAMES = ("tensorflow", "tensorflow-cpu", "tensorflow-aarch64", "tf-nightly", "tf-nightly-cpu")
_LIBRARY, _BUILD_INFO = "libtensorflow_framework.so.2", "python/platform/build_info.py"
_FRAMEWORK = Framework(
    "tensorflow",
    "|".join(_NAMES),
    settings.TENSORFLOW_VERSION,
    files=f"tensorflow/(include/.*|{_BUILD_INFO})",
    libraries=f"tensorflow/{_LIBRARY}",
)


def _locate(dep: Located, context: Context) -> Dependency:
    # Only x86_64 has the wheel without GPU code, which is half the size.
    is_plain = not context.toolkit and context.settings.platform.cpu == "x86_64"
    home = _FRAMEWORK.home(dep, context, "tensorflow-cpu" if is_plain else "tensorflow")
    built_for = value_in(home / _BUILD_INFO, r"""['"]cuda_version['"][,:] *['"]([\d.]+)""")
    _FRAMEWORK.require_toolkit_for(built_for, dep, context)
    name, version = _release(home, dep, context)
    toolkit = context.toolkit
    return Dependency(
        includes=(str(home / "include"), *(_cuda_includes(toolkit) if toolkit else ())),
        copts=(
            *("-D_GLIBCXX_USE_CXX11_ABI=1", "-DEIGEN_MAX_ALIGN_BYTES=64"),
            *(["-DGOOGLE_CUDA=1"] if toolkit else []),
        ),
        libraries=(str(home / _LIBRARY),),
        rpaths=("tensorflow",),
        requirements=tuple(_requirements(name, version, context)),
        description=f"TensorFlow {version} ({home})",
        shares_cxx_runtime=True,
        nvcc_options=("--expt-relaxed-constexpr",),
        versions={name: version},
        registers_operators=True,
    )


def _release(home: Path, dep: Located, context: Context) -> tuple[str, str]:
    """Its distribution and version, which no file of the package itself states."""
    if context.settings[settings.TENSORFLOW_VERSION]:
        return "tensorflow", home.parent.name
    for info in sorted(home.parent.glob("t*.dist-info")):
        name, _, version = info.stem.partition("-")
        if packages.name_of(name) in _NAMES:
            return packages.name_of(name), version
    message = f"{home} comes from none of {', '.join(_NAMES)}, so its version is unknown."
    raise ConfigError(message, "Set tensorflow.version.", at=dep.location)


def _requirements(built_with: str, version: str, context: Context) -> Iterator[str]:
    """On the names that the project chose, since two of them cannot be installed together."""
    if not (stated := _FRAMEWORK.stated(context.project, context.settings)):
        yield same_minor(built_with, version)
    for requirement, _, extra in stated:
        conditions = [f"({requirement.marker})"] if requirement.marker else []
        conditions += [f"extra == {extra!r}"] if extra else []
        yield "; ".join(
            filter(None, (same_minor(requirement.name, version), " and ".join(conditions)))
        )


def _cuda_includes(toolkit: Toolkit) -> tuple[str, ...]:
    """Its headers include CUDA's as third_party/gpus/cuda/include/cuda.h, which its wheel lacks."""
    directory = cache_directory() / "frameworks" / f"cuda-{digest(toolkit.include)[:12]}"
    if not (link := directory / "third_party/gpus/cuda/include").is_symlink():
        link.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            link.symlink_to(toolkit.include)
    return (*cuda.includes(toolkit), str(directory))


def _to_install(project: Project, resolved: Settings) -> list[str]:
    """Never a second of its names, whose files would replace those of the first."""
    if resolved[settings.TENSORFLOW_VERSION]:
        return []
    present = (name for name, found in packages.installed(_NAMES).items() if found.version)
    stated = (each.requirement.name for each in _FRAMEWORK.stated(project, resolved))
    return _FRAMEWORK.to_install(project, resolved, next(present, next(stated, "")))


TENSORFLOW = KnownLibrary(
    "tensorflow",
    _locate,
    is_python_package=True,
    to_install=_to_install,
    release=_FRAMEWORK.version,
    adds_requirement=True,
    file_stem="tensorflow.*",
    unbundled=("libtensorflow_framework.so*", "libtensorflow_cc.so*"),
    usage=including("tensorflow/core/"),
)
