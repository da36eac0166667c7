"""Small wheels that stand in for torch and TensorFlow, in versions that no index has."""

import os
from pathlib import Path

from support.commands import run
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


def torch_wheel(directory: Path, version: str) -> Path:
    files = {
        "version.py": f"__version__ = '{version}'\ncuda = None\n".encode(),
        "include/torch/csrc/stable/c/shim.h": _SHIM,
    }
    for stem, code in _TORCH_LIBRARIES.items():
        files[f"lib/lib{stem}.so"] = _library(directory, f"lib{stem}.so", code)
    return _wheel(directory, "torch", version, "torch", files)


def tensorflow_wheel(directory: Path, version: str) -> Path:
    name = "libtensorflow_framework.so.2"
    files = {name: _library(directory, name, "namespace tensorflow { int rank() { return 7; } }")}
    return _wheel(directory, "tensorflow_cpu", version, "tensorflow", files)


def _library(directory: Path, name: str, code: str) -> bytes:
    (directory / "library.cpp").write_text(code)
    run("gcc", "-shared", "-fPIC", f"-Wl,-h{name}", "library.cpp", "-o", name, cwd=directory)
    return (directory / name).read_bytes()


def _wheel(directory: Path, name: str, version: str, package: str, files: dict[str, bytes]) -> Path:
    members: dict[str, bytes | None] = {"demo/__init__.py": None, f"{package}/__init__.py": b""}
    members |= {f"{package}/{path}": content for path, content in files.items()}
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    return make_wheel(directory, members, name=f"{name}-{version}-{_TAG}.whl", metadata=metadata)
