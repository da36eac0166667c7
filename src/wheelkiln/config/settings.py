"""Every setting, declared once. Validation, the JSON Schema and the reference page follow it."""

from enum import Enum
from typing import Any, Generic, TypeVar

from wheelkiln.config import arguments, values
from wheelkiln.config.shapes import (
    SWITCH_WORDS,
    Boolean,
    Choice,
    Integer,
    ListOf,
    Shape,
    Text,
    TextOrOff,
)
from wheelkiln.errors import Located
from wheelkiln.sizes import PYPI_DEFAULT_LIMIT

T = TypeVar("T")


class Merge(Enum):
    LAST = "last wins"
    APPEND = "append, in order"
    PER_KEY = "per key, last wins"


class Setting(Generic[T]):
    """One setting, with all the traits that other code asks about."""

    def __init__(
        self,
        key: str,
        shape: Shape[T],
        default: T,
        doc: str,
        merge: Merge = Merge.LAST,
        *,
        for_any_backend: bool = False,
        changes_wheel: bool = True,
    ) -> None:
        self.key, self.shape, self.default, self.doc, self.merge = key, shape, default, doc, merge
        # wheelkiln applies it before or after the backend runs, so no backend needs to know it.
        self.for_any_backend = for_any_backend
        # A setting that cannot change the wheel's bytes is left out of the build record.
        self.changes_wheel = changes_wheel


def _flags(key: str, doc: str) -> Setting[tuple[Located, ...]]:
    return Setting(key, arguments.Flags(), (), doc, Merge.APPEND)


MODES = ("opt", "dbg", "fastbuild")
CPUS = ("x86_64", "aarch64")
_SWITCH = Choice("on", "off", "auto", aliases=SWITCH_WORDS)
_DIRECTORY = Text("a directory", values.ANY_PATH)
_RELEASE = Text(
    "a version such as 2.9 or 2.9.1",
    r"[0-9]+(\.[0-9]+)+((a|b|rc)[0-9]+)?(\.post[0-9]+)?(\.dev[0-9]+)?(\+[a-z0-9]+(\.[a-z0-9]+)*)?|",
    lowers=True,
)

# The setting NAME.version of each framework, by the name that `deps` gives the framework. How to
# build against it is in toolchain/libraries/NAME.py.
FRAMEWORKS: dict[str, Setting[str]] = {}


def _framework(name: str, title: str) -> Setting[str]:
    """Declare a framework, and return the setting that chooses its release."""
    doc = f"The {title} to build against, fetched once into the cache."
    doc += " Without it, the installed one."
    FRAMEWORKS[name] = Setting(f"{name}.version", _RELEASE, "", doc)
    return FRAMEWORKS[name]


# Each has its key, shape and default, and then its meaning.
# fmt: off
MODE = Setting("mode", Choice(*MODES), "opt",
    "opt optimises and strips, dbg keeps debug info, fastbuild does neither.")
CPU = Setting("cpu", Choice(*CPUS, aliases={"arm64": "aarch64", "amd64": "x86_64"}), "",
    "The processor to build for. Without it, this machine's.")
TOOLCHAIN = Setting("toolchain", Text("a name such as cuda-12.9", r"(?a)\w[\w.-]*"), "",
    "Take the compilers from this installed toolchain, or with `system` from none.")
HOST_COMPILER = Setting("host_compiler", Choice("auto", "gcc", "clang"), "auto",
    "The family that compiles C and C++, where cc and cxx name none.")
CC = Setting("cc", arguments.Command(), (), "The C compiler. Without it, one is found.")
CXX = Setting("cxx", arguments.Command(), (), "The C++ compiler. Without it, one is found.")
C_STANDARD = Setting("c_standard",
    Text("a C standard such as 11 or gnu11", r"(?i)(c|gnu)?[0-9][0-9xy]"), "",
    "The C standard. Without it, the compiler's own applies.")
CXX_STANDARD = Setting("cxx_standard",
    Text("a C++ standard such as 17 or gnu++17", r"(?i)(c\+\+|gnu\+\+)?[0-9][0-9a-z]"), "17",
    "The standard for C++ and CUDA sources. Unless it is set, a framework in deps may raise it.")
COPTS = _flags("copts", "Flags for C, C++ and the host side of CUDA.")
CONLYOPTS = _flags("conlyopts", "Flags for C sources.")
CXXOPTS = _flags("cxxopts", "Flags for C++ sources.")
LINKOPTS = _flags("linkopts", "Flags for linking.")
PER_FILE = Setting("per_file", ListOf(values.FileRules(), "a list of rules"), (),
    "Flags for some sources only.", Merge.APPEND)
DEFINES = Setting("defines", arguments.Variables(), {}, "Macros for every source.", Merge.PER_KEY)
ENV = Setting("env", arguments.Variables(), {},
    "Variables for the compilers. It starts with those of the shell that they read, such as CPATH.",
    Merge.PER_KEY,
    for_any_backend=True)
STRIP = Setting("strip", _SWITCH, "auto",
    "Remove symbols and debug info. auto does so in opt mode, unless a flag asks for debug info.")
DEBUG_ARCHIVE = Setting("debug_archive", Boolean(), False,
    "Keep a stripped wheel's debug info in an archive beside it, matched by build id.")
PYTHON_ROOT = Setting("python_root", _DIRECTORY, "",
    "For another cpu: the prefix of a Python installation for it.")
LAUNCHER = Setting("launcher", arguments.Command(), (),
    "A command that runs each compiler, such as sccache.",
    changes_wheel=False)
JOBS = Setting("jobs", Integer(1), 0, "Compilers at once. Without it, as many as fit the machine.",
    changes_wheel=False)

CUDA_ENABLE = Setting("cuda.enable", _SWITCH, "off",
    "Build CUDA code. auto does so if a toolkit is found.")
CUDA_COMPILER = Setting("cuda.compiler", Choice("nvcc", "clang"), "nvcc",
    "What compiles .cu files.")
CUDA_VERSION = Setting("cuda.version",
    Text("a version such as 13 or 12.9", r"[0-9]{1,2}(\.[0-9]{1,2})?"), "",
    "The toolkit version to use.")
CUDA_ROOT = Setting("cuda.root", _DIRECTORY, "", "The toolkit to use: the directory with bin/nvcc.")
CUDA_CAPABILITIES = Setting("cuda.capabilities",
    values.Capabilities(), ("sm_75", "sm_80", "sm_86", "compute_90"),
    "The GPUs to build for.")
CUDA_RUNTIME = Setting("cuda.runtime", Choice("static", "shared"), "static",
    "How the CUDA runtime is linked. shared makes the wheel require NVIDIA's runtime wheel.")
CUDA_COMPRESS = Setting("cuda.compress",
    Choice("default", "none", "speed", "balance", "size"), "default",
    "How GPU code is compressed. speed, balance and size need CUDA 12.8, and driver 550 to run.")
CUDA_SEPARABLE = Setting("cuda.separable", Boolean(), False,
    "Let device code call device code in other files.")
CUDA_DEBUG = Setting("cuda.debug", Boolean(), False, "Give device code debug info.")
CUDA_JOB_MEMORY = Setting("cuda.job_memory", values.Size(), 2 << 30,
    "The memory that one .cu or .hip file needs. It limits how many are compiled at once.")
CUDA_COPTS = _flags("cuda.copts", "Flags for the CUDA compiler itself.")
ROCM_ENABLE = Setting("rocm.enable", _SWITCH, "off",
    "Build HIP code for AMD GPUs. auto does so if a ROCm is found and cuda.enable is not on.")
ROCM_VERSION = Setting("rocm.version",
    Text("a version such as 7 or 6.4", r"[0-9]{1,2}(\.[0-9]{1,2})?"), "",
    "The ROCm version to use.")
ROCM_ROOT = Setting("rocm.root", _DIRECTORY, "", "The ROCm to use: the directory with include/hip.")
ROCM_TARGETS: Setting[tuple[str, ...]] = Setting("rocm.targets", values.AmdTargets(), (),
    "The AMD GPUs to build for, such as gfx942. A build with ROCm must name them.")
ROCM_COMPRESS = Setting("rocm.compress", Boolean(), False,
    "Compress HIP code. Older runtimes cannot load it.")
ROCM_COPTS = _flags("rocm.copts", "Flags for HIP sources.")
TENSORRT_ENABLE = Setting("tensorrt.enable", _SWITCH, "off",
    "Link TensorRT into the targets that depend on it. auto does so if it is found.")
TENSORRT_ROOT = Setting("tensorrt.root", _DIRECTORY, "",
    "The TensorRT to use: a tarball's directory, or one with its library.")
TORCH_VERSION = _framework("torch", "torch")
TORCH_INDEX = Setting("torch.index",
    values.Template("the URL of a package index", r"(?i)((https?|file)://\S+)?"), "",
    "Where torch.version is fetched from. It may hold {cuda}, {cuda_major} and {torch}. "
    "Without it, pip's own index.")
TORCH_STABLE = Setting("torch.stable",
    TextOrOff("off, or a torch version such as 2.10", r"[0-9]{1,2}\.[0-9]{1,2}"), "",
    "Use only the stable ABI of this torch, so that one wheel serves it and all later ones.")
JAX_VERSION = _framework("jax", "jaxlib")
TENSORFLOW_VERSION = _framework("tensorflow", "TensorFlow")

SIZE_LIMIT = Setting("size_limit", values.Size(), PYPI_DEFAULT_LIMIT,
    "The largest wheel that passes. Over 100M, it declares that PyPI granted that much.",
    for_any_backend=True)
ENFORCE_SIZE_LIMIT = Setting("enforce_size_limit", Boolean(), True,
    "Whether a wheel over size_limit is a failure.",
    for_any_backend=True)
NAME_SUFFIX = Setting("name_suffix",
    values.Template("the end of a name, such as -cu13", r"([A-Za-z0-9._-]*[A-Za-z0-9])?"), "",
    "Added to the distribution's name. It may hold placeholders, as local_version may.",
    for_any_backend=True)
LOCAL_VERSION = Setting("local_version",
    values.Template("a version label such as cu129",
        r"(\+?[A-Za-z0-9]+([._-][A-Za-z0-9]+)*)?"), "",
    "Added to the version after a +. PyPI refuses such versions. "
    f"It may hold {', '.join(f'{{{name}}}' for name in values.PLACEHOLDERS)}.",
    for_any_backend=True)
DEPENDENCIES = Setting("dependencies", ListOf(values.Requirement(), "a list of requirements"), (),
    "Requirements beside those in pyproject.toml.", Merge.APPEND,
    for_any_backend=True)
BUILD_REQUIRES = Setting("build_requires",
    ListOf(values.Requirement(), "a list of requirements"), (),
    "Build requirements beside those in pyproject.toml, such as nvidia-cublas.", Merge.APPEND,
    for_any_backend=True)
MANYLINUX = Setting("manylinux",
    TextOrOff("off, auto or a glibc version such as 2_28", r"auto|2[_.][0-9]{1,2}"), "",
    "The oldest glibc that the wheel must run on. auto takes the oldest that it does run on.",
    for_any_backend=True)
PROVIDED_LIBS = Setting("provided_libs",
    ListOf(Text("a pattern such as libmpi.so*", r"""[^/\\\s,;'"]+"""), "a list of patterns"), (),
    "Libraries that the user's machine or another wheel provides: never bundled or reported.",
    Merge.APPEND,
    for_any_backend=True)
ABI3 = Setting("abi3", TextOrOff("off, or a Python version such as 3.11", r"3\.[0-9]{1,2}"), "",
    "Build one wheel for this Python and all later ones, with the stable ABI.")
FREE_THREADED = Setting("free_threaded", Boolean(), False,
    "The extensions are safe without the GIL. Otherwise a free-threaded Python turns the GIL on.")
COMPRESSION = Setting("compression", Choice("fast", "default", "best"), "default",
    "How hard the wheel is deflated.",
    for_any_backend=True)
SHRINK = Setting("shrink", values.ShrinkSteps(), (),
    "Lossless steps for each wheel: strip all its binaries, deflate as compression: best does.",
    for_any_backend=True)
BACKEND_ARGS = Setting("backend_args",
    ListOf(Text("KEY=VALUE", r"[^=\s]+=.*"), "a list of KEY=VALUE"), (),
    "Config settings for a backend other than wheelkiln's.", Merge.APPEND,
    for_any_backend=True)
SOURCE_DATE_EPOCH = Setting("source_date_epoch", Integer(0), 315532800,
    "The time in archives and in __DATE__. The default is 1980, the earliest that ZIP has.",
    for_any_backend=True)
# fmt: on

BY_KEY: dict[str, Setting[Any]] = {
    setting.key: setting for setting in list(globals().values()) if isinstance(setting, Setting)
}
GROUPS = frozenset(key.partition(".")[0] for key in BY_KEY if "." in key)
