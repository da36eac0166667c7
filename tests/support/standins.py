"""Small wheels that stand in for torch and TensorFlow, in versions that no index has."""

import os
import shutil
import sys
from pathlib import Path

from support.commands import run
from support.project import ANSWER
from support.wheels import make_wheel

_TAG = f"py3-none-manylinux_2_28_{os.uname().machine}"
_SHIM = b"""extern "C" int aoti_torch_old();
#if TORCH_FEATURE_VERSION >= TORCH_VERSION_2_11_0
extern "C" int torch_new();
#endif
"""
_TORCH_LIBRARIES = {
    "c10": "namespace c10 { int rank() { return 40; } }",
    "torch": "",
    "torch_cpu": 'extern "C" { int aoti_torch_old() { return 1; } int torch_new() { return 2; } }',
    "torch_python": "",
}
_SHOWS_FIRST_CAUSE = """
import sys
def show(kind, error, _):
    while error.__cause__:
        error = error.__cause__
    print(f"{type(error).__name__}: {error}", file=sys.stderr)
sys.excepthook = show
"""


def torch_wheel(
    directory: Path, version: str, cuda: str = "", string_abi: int = 1, device: str = ""
) -> Path:
    """Its standin.h has the minor version as MINOR, and declares what only this release defines."""
    minor = version.split(".")[1]
    header = f"#define MINOR {minor}\nnamespace c10 {{ int only_in_{minor}(); }}\n"
    header += f"#define OWN_FUNCTION c10::only_in_{minor}\n"
    header += "namespace c10 { namespace cuda { int major(); } }\n"
    files = {
        "__init__.py": b"from torch import _C, version\n__version__ = version.__version__\n",
        "_C.py": f"_GLIBCXX_USE_CXX11_ABI = {bool(string_abi)}\n".encode(),
        "version.py": f"__version__ = '{version}'\ncuda: str | None = {cuda or None!r}\n".encode(),
        "include/standin.h": header.encode(),
        "include/device.h": device.encode(),
        "include/torch/csrc/stable/c/shim.h": _SHIM,
        "share/cmake/Torch/TorchConfig.cmake": f"-D_GLIBCXX_USE_CXX11_ABI={string_abi}".encode(),
    }
    libraries = dict(_TORCH_LIBRARIES)
    libraries["c10"] += f"namespace c10 {{ int only_in_{minor}() {{ return {minor}; }} }}"
    if cuda:
        major = cuda.partition(".")[0]
        libraries["c10_cuda"] = f"namespace c10::cuda {{ int major() {{ return {major}; }} }}"
        libraries["torch_cuda"] = ""
    for stem, code in libraries.items():
        files[f"lib/lib{stem}.so"] = _library(directory, f"lib{stem}.so", code)
    return _wheel(directory, "torch", version, "torch", files)


def tensorflow_wheel(directory: Path, version: str) -> Path:
    name = "libtensorflow_framework.so.2"
    files = {
        name: _library(directory, name, "namespace tensorflow { int rank() { return 7; } }"),
        "__init__.py": b"from tensorflow.python.framework.versions import __version__\n",
        "python/framework/versions.py": f"__version__ = '{version}'\nCXX11_ABI_FLAG = 1".encode(),
        "include/standin.h": f"#define MINOR {version.split('.')[1]}\n".encode(),
    }
    return _wheel(directory, "tensorflow_cpu", version, "tensorflow", files)


def beside(project, wheel, site, code=ANSWER, status=0):
    """What `code` prints beside the framework in `site`, or its error's first cause."""
    directory = project.unpack(wheel)
    shutil.copytree(site, directory, dirs_exist_ok=True)
    result = run(sys.executable, "-c", _SHOWS_FIRST_CAUSE + code, cwd=directory, status=status)
    return result.stderr if status else result.stdout.strip()


def _library(directory: Path, name: str, code: str) -> bytes:
    (directory / "library.cpp").write_text(code)
    run("gcc", "-shared", "-fPIC", f"-Wl,-h{name}", "library.cpp", "-o", name, cwd=directory)
    return (directory / name).read_bytes()


def _wheel(directory: Path, name: str, version: str, package: str, files: dict[str, bytes]) -> Path:
    members: dict[str, bytes | None] = {"demo/__init__.py": None, f"{package}/__init__.py": b""}
    members |= {f"{package}/{path}": content for path, content in files.items()}
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    return make_wheel(directory, members, name=f"{name}-{version}-{_TAG}.whl", metadata=metadata)
