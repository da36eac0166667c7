"""`needs` and `check` on popular wheels from PyPI, and on an extension of the real torch."""

import json
import re
import sys
import sysconfig
from importlib.resources import files
from pathlib import Path

import pytest
from support.commands import run
from support.inprocess import InProcessProject
from support.loading import EXTENSION, TAGS, calling
from support.project import PYPROJECT, Project
from support.reports import messages
from support.tools import new_venv
from support.wheels import HEAD, make_wheel

LINUX = ("manylinux", "x86_64")
CP311 = ("-cp311-cp311-", *LINUX)
POPULAR = {
    "aiohttp": ("3.14.5", *CP311),
    "av": ("18.1.1", "-abi3-", *LINUX),
    "bcrypt": ("5.1.0", "-abi3-", *LINUX),
    "bitsandbytes": ("0.50.2", *LINUX),
    "cffi": ("2.1.1", *CP311),
    "charset-normalizer": ("3.5.3", *CP311),
    "contourpy": ("1.3.3", *CP311),
    "cryptography": ("51.0.1", "cp311-abi3", *LINUX),
    "cupy-cuda12x": ("14.3.0", *CP311),
    "faiss-cpu": ("1.16.1", "-abi3-", *LINUX),
    "greenlet": ("3.5.6", *CP311),
    "grpcio": ("1.86.1", *CP311),
    "h5py": ("3.16.0", *CP311),
    "jaxlib": ("0.10.2", *CP311),
    "kiwisolver": ("1.5.1", *CP311),
    "lightgbm": ("4.7.0", *LINUX),
    "llvmlite": ("0.50.0", *CP311),
    "lxml": ("6.2.1", *CP311),
    "markupsafe": ("3.0.4", *CP311),
    "matplotlib": ("3.11.2", *CP311),
    "mkl": ("2026.2.2", *LINUX),
    "msgpack": ("1.2.4", *CP311),
    "numba": ("0.68.1", *CP311),
    "numpy": ("2.4.6", *CP311),
    "onnxruntime": ("1.32.0", *CP311),
    "opencv-python-headless": ("5.1.0.95", *LINUX),
    "orjson": ("3.13.0", *CP311),
    "pandas": ("3.1.2", *CP311),
    "pillow": ("13.0.0", *CP311),
    "protobuf": ("7.37.1", "-abi3-", *LINUX),
    "psutil": ("7.2.2", "-abi3-", *LINUX),
    "psycopg2-binary": ("2.9.13", *CP311),
    "pyarrow": ("27.0.0", *CP311),
    "pycryptodome": ("4.8.1", "-abi3-", *LINUX),
    "pydantic-core": ("2.50.5", *CP311),
    "pynacl": ("1.6.2", "-abi3-", *LINUX),
    "pyqt6": ("6.12.2", "-abi3-", *LINUX),
    "pyyaml": ("6.0.5", *CP311),
    "pyzmq": ("27.3.0", *CP311),
    "regex": ("2026.12.32", *CP311),
    "rpds-py": ("2026.9.1", *CP311),
    "safetensors": ("0.8.0", "-abi3-", *LINUX),
    "scikit-learn": ("1.9.1", *CP311),
    "scipy": ("1.17.1", *CP311),
    "sentencepiece": ("0.2.3", *CP311),
    "shapely": ("2.2.0", *CP311),
    "soundfile": ("0.14.0", *LINUX),
    "sqlalchemy": ("2.1.10", *CP311),
    "tbb": ("2023.2.0", *LINUX),
    "tiktoken": ("0.14.0", *CP311),
    "tokenizers": ("1.0.1", "abi3", *LINUX),
    "torch": ("2.9.1", *CP311),
    "torchcodec": ("1.0.0", *LINUX),
    "torchvision": ("0.29.1", *CP311),
    "triton": ("3.9.0", *CP311),
    "umf": ("1.2.0", *LINUX),
    "uvloop": ("0.24.0", *CP311),
    "xgboost": ("3.2.0", *LINUX),
    "yarl": ("1.25.1", *CP311),
    "zstandard": ("0.26.0", *CP311),
}
# What each wheel links, but neither holds nor requires. The real loader must confirm every one.
TRULY_UNMET = {
    "cupy-cuda12x": {"libcutensor.so.2", "libcutensorMg.so.2", "libnccl.so.2"},
    "lightgbm": {"libgomp.so.1"},
    "numba": {"libgomp.so.1.0.0", "libtbb.so.12"},
}
# Something about each of these cannot be known from its file. The code uses that very part.
WORKS_ONCE_INSTALLED = {
    "mkl": "assert CDLL(lib + 'libmkl_rt.so.3').cblas_idamax(2, (c_double * 2)(1, 5), 1) == 1",
    "pyqt6": "from PyQt6 import QtCore",
    "tbb": "CDLL(lib + 'libtbbmalloc.so.2'); CDLL(lib + 'libtbbmalloc_proxy.so.2')",
    "umf": "CDLL(lib + 'libumf.so.1')",
}

# With this as LD_AUDIT, glibc's loader finds only those of the machine's libraries that are listed.
AUDITOR = """
#define _GNU_SOURCE
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
unsigned la_version(unsigned version) { return version; }
char *la_objsearch(const char *path, uintptr_t *cookie, unsigned source) {
  if (source != LA_SER_CONFIG && source != LA_SER_DEFAULT) return (char *)path;
  char name[512];
  snprintf(name, sizeof name, " %s ", strrchr(path, '/') + 1);
  return strstr(getenv("SYSTEM_LIBRARIES"), name) ? (char *)path : NULL;
}
"""
# It lets the package's own code prepare the process, and prints why the binary then fails.
LOAD = """
import ctypes, importlib, sys
try:
    importlib.import_module(sys.argv[1])
except (ImportError, OSError):
    pass
try:
    ctypes.CDLL(sys.argv[2])
except OSError as error:
    print(error)
    print(open("/proc/self/maps").read())
"""

OPERATOR = """
#include <torch/extension.h>
PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
  module.def("twice", [](torch::Tensor x) { TORCH_CHECK(x.dim() == 1); return x * 2; });
}
"""


@pytest.fixture(scope="module")
def manylinux(tmp_path_factory):
    """Variables under which this machine has only manylinux's libraries, and Python's own."""
    directory = tmp_path_factory.mktemp("auditor")
    (directory / "auditor.c").write_text(AUDITOR)
    run("cc", "-shared", "-fPIC", "auditor.c", "-o", "auditor.so", cwd=directory)
    policies = json.loads((files("auditwheel") / "policy/manylinux-policy.json").read_text())
    libraries = {library for policy in policies for library in policy["lib_whitelist"]}
    promised = f" {' '.join(libraries)} "
    modules = Path(sysconfig.get_config_var("DESTSHARED")).glob("*.so")
    libraries.update(re.findall(r"(\S+) => /", run("ldd", sys.executable, *modules).stdout))
    return {
        "LD_AUDIT": directory / "auditor.so",
        "LD_LIBRARY_PATH": "",
        "SYSTEM_LIBRARIES": f" {' '.join(libraries)} ",
        "WITHOUT_PYTHONS": promised,
    }


def confirm(unmet, python, manylinux):
    """Has the real loader fail on each need, in an environment with the wheel's requirements."""
    (site_packages,) = python.parents[1].glob("lib/python3*/site-packages")
    for member in {need["member"] for need in unmet}:
        binary = site_packages / member
        package = member.partition("/")[0]
        output = run(python, "-I", "-c", LOAD, package, binary, env=manylinux).stdout
        error, _, mapped = output.partition("\n")
        assert error, f"{member} loads"
        # The error names only the first fault, and this trace all of them.
        tracing = manylinux | {"LD_TRACE_LOADED_OBJECTS": 1}
        tracing["SYSTEM_LIBRARIES"] = manylinux["WITHOUT_PYTHONS"]
        trace = run("/lib64/ld-linux-x86-64.so.2", binary, env=tracing).stdout
        for need in unmet:
            if need["member"] == member:
                assert f"\t{need['name']} => not found" in trace, need
                assert f"/{need['name']}" not in mapped, need


def ask_needs(project, *arguments, fails):
    return project.run("needs", *arguments, "--json", status=int(fails)).json["wheels"][0]


@pytest.mark.parametrize("name", POPULAR)
def test_the_real_loader_confirms_every_error(download, tmp_path, manylinux, name):
    project, wheel = InProcessProject(tmp_path / "project"), download(name, *POPULAR[name])
    found = ask_needs(project, wheel, fails=name in TRULY_UNMET)
    assert {need["name"] for need in found["unmet"]} == TRULY_UNMET.get(name, set())
    if found["unmet"]:
        confirm(found["unmet"], new_venv(tmp_path / "venv", wheel), manylinux)

    options = ["--limit=2G"]
    if name == "pycryptodome":  # Its tests really have private keys. All else must pass.
        options.append("--allow=Crypto/SelfTest/")
    said = messages(project, wheel, *options, status=int(name in ("lightgbm", "numba")))
    confirmed = tuple(f"error {need['member']} needs {need['name']}," for need in found["unmet"])
    for message in said:
        assert message.startswith(("warning", *confirmed))
    if name in (*WORKS_ONCE_INSTALLED, "torchcodec"):
        assert any("It cannot be known" in message for message in said)


@pytest.mark.parametrize("name", WORKS_ONCE_INSTALLED)
def test_what_was_unknown_is_judged_again_once_installed(download, tmp_path, manylinux, name):
    project, wheel = InProcessProject(tmp_path / "project"), download(name, *POPULAR[name])
    python = new_venv(tmp_path / "venv", wheel)
    start = "import sys; from ctypes import *; lib = sys.prefix + '/lib/'"
    needs_desktop = name == "pyqt6"  # Qt links libraries that manylinux does not promise.
    code = f"{start}; {WORKS_ONCE_INSTALLED[name]}"
    run(python, "-I", "-c", code, env={} if needs_desktop else manylinux)
    found = ask_needs(project, wheel, "--with", tmp_path / "venv", fails=needs_desktop)
    confirm(found["unmet"], python, manylinux)


@pytest.mark.parametrize("directory", ["cuda_runtime", "cu13"])
@pytest.mark.parametrize(
    "requirement", ["nvidia-cuda-runtime-cu12==12.9.79", "nvidia-cuda-runtime==13.0.96"]
)
def test_an_rpath_to_nvidias_real_wheel(tmp_path, manylinux, requirement, directory):
    python = new_venv(tmp_path / "venv", requirement)
    (site_packages,) = tmp_path.glob("venv/lib/python3*/site-packages")
    (runtime,) = site_packages.glob("nvidia/*/lib/libcudart.so.*")
    (site_packages / "demo").mkdir()
    binary = site_packages / EXTENSION
    (tmp_path / "c.c").write_text(calling("cudaDeviceReset"))
    rpath = f"-Wl,-rpath,$ORIGIN/../nvidia/{directory}/lib"
    run("cc", "-shared", "-fPIC", tmp_path / "c.c", runtime, rpath, "-o", binary)
    wheel = make_wheel(
        tmp_path,
        {EXTENSION: binary.read_bytes()},
        name=f"demo-1.0-{TAGS}.whl",
        metadata=f"{HEAD}Requires-Dist: {requirement}\n",
    )

    fails = bool(run(python, "-I", "-c", LOAD, "demo", binary, env=manylinux).stdout)
    assert fails == (runtime.parents[1].name != directory)
    confirm(ask_needs(InProcessProject(tmp_path), wheel, fails=fails)["unmet"], python, manylinux)


def test_an_extension_of_torch_2_13_beside_two_releases(download, tmp_path):
    project = Project(tmp_path / "project")
    config = "extensions: {demo._ops: {sources: [op.cpp], deps: [torch]}}\n"
    config += "defaults: {cxx_standard: 20, mode: fastbuild, build_requires: [torch==2.13.0]}"
    project.write({"pyproject.toml": PYPROJECT, "wheelkiln.yaml": config, "op.cpp": OPERATOR})
    project.write({"src/demo/__init__.py": ""})
    wheel = project.wheel("--through-build")
    # Through pip, so that it is the one that the build took.
    run(sys.executable, "-m", "pip", "download", "--no-deps", "-d", tmp_path, "torch==2.13.0")
    own, older = next(tmp_path.glob("torch-*.whl")), download("torch", "2.9.1", *CP311)

    project.run("needs", wheel, "--with", own)
    (found,) = project.run("needs", wheel, "--with", older, "--json", status=1).json["wheels"]
    unmet = {(each["kind"], each["name"]) for each in found["unmet"]}

    def names(*arguments):
        listed = run("nm", "-DC", "--without-symbol-versions", *arguments).stdout
        return set(re.findall(r"(?m)^[\da-f ]{16} [^wv] (.+)", listed))

    (behind_launcher,) = project.unpack(wheel).glob("demo/*.build")
    used = names("-u", behind_launcher)
    new, old = (
        names("--defined-only", *project.unpack(torch).glob("torch/lib/lib[ct]*.so"))
        for torch in (own, older)
    )
    lacking = {("symbol", name) for name in used & new - old}
    assert lacking and unmet == {
        ("requirement", "torch==2.13.*"),
        ("release", "torch 2.13"),
        *lacking,
    }

    python = new_venv(tmp_path / "venv", own, wheel)
    project.run("needs", wheel, "--with", tmp_path / "venv")
    code = "import torch, demo._ops as ops; print(int(ops.twice(torch.ones(1))))"
    assert run(python, "-I", "-c", code).stdout == "2\n"
