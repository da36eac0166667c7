"""Builds against small stand-ins for the frameworks' wheels, which pip fetches from loopback."""

import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

import pytest
from support.commands import run
from support.project import PYPROJECT
from support.servers import CUT, Front
from support.tools import require_nvcc
from support.wheels import make_wheel

from wheelkiln.wheel.authorship import record_path

TAG = f"cp3{sys.version_info[1]}-cp3{sys.version_info[1]}-manylinux_2_28_{os.uname().machine}"
LIBRARY = """
__thread int state;
int inner(void) { return 40; }
int aoti_torch_old(void) { return 1; }
int torch_new(void) { return 2; }
"""
SHIM = b"""int aoti_torch_old(void);
#if TORCH_FEATURE_VERSION >= TORCH_VERSION_2_11_0
int torch_new(void);
#endif
"""
OPERATOR = """
#include <stdio.h>
#include <operator.h>
int inner(void), aoti_torch_old(void), torch_new(void), absent(void);
extern __thread int state;
__attribute__((constructor)) static void enrol(void) { printf("%d\\n", VALUE); fflush(stdout); }
"""


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    directory = tmp_path_factory.mktemp("frameworks")
    (directory / "library.c").write_text(LIBRARY)

    def library(name):
        run("gcc", "-shared", "-fPIC", f"-Wl,-h{name}", "library.c", "-o", name, cwd=directory)
        return (directory / name).read_bytes()

    def publish(name, version, package, files, tag=TAG):
        files = {"__init__.py": b"raise SystemExit('imported')", "include/operator.h": b"", **files}
        members = {f"{package}/{path}": content for path, content in files.items()}
        make_wheel(
            directory, members | {"demo/__init__.py": None}, name=f"{name}-{version}-{tag}.whl"
        )

    stems = ("c10", "torch", "torch_cpu", "torch_python")
    torch = {f"lib/lib{stem}.so": library(f"lib{stem}.so") for stem in stems}
    torch["include/torch/csrc/stable/c/shim.h"] = SHIM
    torch["share/cmake/Torch/TorchConfig.cmake"] = b"  CXX_STANDARD 20\n"
    tags = {"2.8.0": TAG.replace(f"cp3{sys.version_info[1]}", "cp39"), "2.7.0": "py3-none-win32"}
    for version in ("2.7.0", "2.8.0", "2.13.0", "2.13.1"):
        stated = {"version.py": f"__version__ = '{version}+cpu'\ncuda = None\n".encode()}
        publish("torch", version, "torch", torch | stated, tags.get(version, TAG))
    for_cuda_11 = {"version.py": b"__version__ = '2.6.0+cu118'\ncuda = '11.8'\n"}
    publish("torch", "2.6.0+cu118", "torch", torch | for_cuda_11)
    headers = {"include/xla/ffi/api/ffi.h": b"", "version.py": b'_version = "0.9.2"'}
    publish("jaxlib", "0.9.2", "jaxlib", headers)
    name = "libtensorflow_framework.so.2"
    publish("tensorflow_cpu", "2.22.0", "tensorflow", {name: library(name)})
    return directory


@pytest.fixture
def index(wheels, monkeypatch):
    def serve(_method, path, _headers, _body):
        name = unquote(path).strip("/").rpartition("/")[2]
        if name.endswith(".whl"):
            return 200, {}, (wheels / name).read_bytes()
        files = wheels.glob(f"{name.replace('-', '_')}-*.whl")
        page = "".join(f'<a href="/{file.name}">{file.name}</a>' for file in files)
        return 200, {"Content-Type": "text/html"}, page.encode()

    with Front(serve) as front:
        for name in [name for name in os.environ if name.startswith("PIP_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        monkeypatch.setenv("PIP_INDEX_URL", front.url)
        yield front


def write(project, framework, defaults, value="inner() + state", table="", kind="extensions"):
    name, shared = ("demo._ops", "") if kind == "extensions" else ("ops", ", shared: true")
    config = f"{kind}: {{{name}: {{sources: [op.c], deps: [{framework}]{shared}}}}}\n"
    project.write({"pyproject.toml": PYPROJECT + table, "src/demo/__init__.py": ""})
    project.write({"wheelkiln.yaml": f"{config}defaults: {{{defaults}}}"})
    project.write({"op.c": OPERATOR.replace("VALUE", value)})


def requirements(project, wheel):
    lines = next(project.unpack(wheel).glob("*/METADATA")).read_text().splitlines()
    return {line.partition(": ")[2] for line in lines if line.startswith("Requires-Dist")}


def downloads(index):
    return [path for _, path, _, _ in index.requests if path.endswith(".whl")]


def test_an_operator_without_a_module_loads_beside_the_release_it_was_built_on(
    project, index, wheels
):
    write(project, "torch", "torch.version: 2.13", table='dependencies = ["torch<2.13.1"]')
    with ThreadPoolExecutor() as pool:
        wheel, _ = pool.map(lambda more: project.wheel(*more), ([], ["--set", "mode=dbg"]))
    assert downloads(index) == [f"/torch-2.13.0-{TAG}.whl"]
    assert requirements(project, wheel) == {"torch<2.13.1", "torch==2.13.*"}
    assert json.loads(record_path(wheel).read_text())["build_requires"]["torch"] == "2.13.0+cpu"
    site = project.unpack(wheel)
    run(sys.executable, "-m", "zipfile", "-e", wheels / downloads(index)[0][1:], site)
    assert run(sys.executable, "-c", "import demo._ops", cwd=site).stdout == "40\n"

    asked = len(index.requests)
    project.write({"a.cpp": "", "b.cpp": "PyInit_other"})
    config = (project.root / "wheelkiln.yaml").read_text()
    project.write({"wheelkiln.yaml": config.replace("op.c", "a.cpp")})
    assert "-std=c++20" in project.run("plan").stdout
    assert "-std=c++20" not in project.run("plan", "--set", "cxx_standard=17").stdout
    project.write({"wheelkiln.yaml": config.replace("op.c", "b.cpp")})
    assert "module.cpp" not in project.run("plan").stdout
    write(project, "torch", "torch.version: 2.13", "inner() + absent()", kind="libraries")
    said = project.run("wheel", status=1).stderr
    assert "reference to `absent" in said and "reference to `inner" not in said
    assert len(index.requests) == asked


def test_another_cuda_major_than_torchs_is_refused_before_compiling(project, index):
    require_nvcc()
    write(project, "torch, cudart", "torch.version: 2.6, uses: [cuda]")
    said = project.run("wheel", status=2).stderr
    assert "wheelkiln.yaml:2: torch 2.6 is built for CUDA 11.8, but no toolkit of CUDA 11" in said
    said = project.run("wheel", "--set=cuda.version=13", status=2).stderr
    assert "wheelkiln.yaml:1: this torch is built for CUDA 11.8" in said
    assert "Set cuda.version to 11" in said and "torch.index" in said
    assert not list(project.root.rglob("*.o"))


def test_the_stable_abi_is_that_of_the_oldest_release(project, index):
    defaults = "torch.version: 2.13, torch.stable: '2.10', abi3: 3.11"
    write(project, "torch", defaults, "aoti_torch_old() + torch_new() + inner()")
    for _ in range(2):
        assert "torch 2.10:\n  inner\n  torch_new\n" in project.run("wheel", status=1).stderr
    write(project, "torch", defaults, "aoti_torch_old() + torch_new()")
    assert requirements(project, project.wheel("--set", "torch.stable=2.11")) == {"torch>=2.11"}
    assert "older torch" in project.run("plan", "--set", "torch.stable=2.14", status=2).stderr


def test_a_version_that_cannot_be_had(project, index):
    write(project, "torch", "torch.version: 2.7")
    said = project.run("plan", status=2).stderr
    assert "wheelkiln.yaml:2: " in said and "It has: 2.13.1, 2.13.0, 2.8.0, 2.6.0+cu118." in said
    write(project, "torch", "torch.version: 2.8", table='dependencies = ["torch>=2.9"]')
    assert "pyproject.toml:9 requires torch>=2.9" in project.run("plan", status=2).stderr


def test_a_killed_fetch_from_torchs_own_index_leaves_nothing_that_counts(project, index):
    url = index.url.replace("//", "//me:sesame@") + "cu{cuda}/{torch}"
    write(project, "torch", f"torch.version: 2.13, torch.index: '{url}'")
    assert "Set cuda.version" in project.run("plan", status=2).stderr
    command, killed = ("wheel", "--set", "cuda.version=12.9"), threading.Event()

    def kill(request, act):
        if killed.is_set() or not request[1].endswith(".whl"):
            return act()
        killed.set()
        os.killpg(build.pid, signal.SIGKILL)
        return CUT

    index.meddle = kill
    start = (sys.executable, "-m", "wheelkiln", *command)
    with subprocess.Popen(start, cwd=project.root, start_new_session=True) as build:
        assert build.wait() == -signal.SIGKILL
    done = project.run(*command)
    assert index.requests[0][1] == "/cu129/2.13/torch/" and len(downloads(index)) == 2
    record = record_path(project.root / done.stdout.splitlines()[0])
    assert "sesame" not in done.output + record.read_text()


def test_the_jaxlib_built_against_is_the_floor(project, index):
    write(project, "jax", "jax.version: 0.9", "1", kind="libraries")
    assert requirements(project, project.wheel()) == {"jax>=0.9.2", "jaxlib>=0.9.2"}


def test_an_installed_tensorflow_is_required_by_the_names_that_the_project_has(project, wheels):
    site = project.unpack(next(wheels.glob("tensorflow_cpu-*")))
    extras = 'optional-dependencies = {cpu = ["tensorflow-cpu"], gpu = ["tensorflow"]}'
    write(project, "tensorflow", "manylinux: auto", "inner()", extras, kind="libraries")
    wheel = project.wheel(env={"PYTHONPATH": site})
    assert {text for text in requirements(project, wheel) if "2.22" in text} == {
        'tensorflow-cpu==2.22.*; extra == "cpu"',
        'tensorflow==2.22.*; extra == "gpu"',
    }
    names = sorted(path.name for path in project.unpack(wheel).rglob("*.so*"))
    assert names == ["libops.so", "tensorflow2.22.libops.so.build"]
    project.run("check", wheel)
