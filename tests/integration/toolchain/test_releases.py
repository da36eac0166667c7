"""torch.version and tensorflow.version choose the toolkit, and work under other backends."""

import json
import os
import re
import shutil
import tarfile

import pytest
from packaging.metadata import Metadata
from support.project import module_source
from support.standins import beside, tensorflow_wheel, torch_wheel
from support.tools import TOOLCHAINS, with_toolchain
from support.wheels import make_wheel

from wheelkiln.toolchain.cuda import cudasearch
from wheelkiln.wheel.authorship import record_path

TORCHES = {"2.96.0": "11.8", "2.97.0": "12.8", "2.98.0": "13.0", "2.99.0": "", "2.99.1": ""}
CONFIG = """\
extensions: {demo._core: {sources: [csrc/module.cpp], deps: [torch, cudart]}}
defaults: {uses: [cuda], torch.version: "2.97"}
"""
# A backend in the project's own tree, since a real one would have to be downloaded.
BACKEND = """
import os, subprocess, sysconfig, zipfile
import {framework} as framework

def get_requires_for_build_wheel(config_settings=None):
    return os.environ.get("ASKS_FOR", "").split()

def build_wheel(directory, config_settings=None, metadata_directory=None):
    package = framework.__path__[0]
    includes = [f"-I{{package}}/include", f"-I{{sysconfig.get_path('include')}}"]
    link = ["-Wl,--no-as-needed", f"{{package}}/{library}"]
    module = f"{{directory}}/_core.so"
    subprocess.run(["g++", "-shared", "-fPIC", *includes, "module.cpp", *link, "-o", module])
    tag = "py3-none-linux_" + os.uname().machine
    with zipfile.ZipFile(f"{{directory}}/demo-1.0-{{tag}}.whl", "w") as wheel:
        wheel.write(module, "demo/_core.so")
        wheel.writestr("demo/__init__.py", "from demo import _core")
        info = "demo-1.0.dist-info"
        wheel.writestr(f"{{info}}/METADATA", "Metadata-Version: 2.1\\nName: demo\\nVersion: 1.0\\n")
        wheel.writestr(f"{{info}}/WHEEL", f"Wheel-Version: 1.0\\nTag: {{tag}}\\n")
        wheel.writestr(f"{{info}}/RECORD", "")
    return os.path.basename(wheel.filename)
"""
LIBRARIES = {"torch": "lib/libc10.so", "tensorflow": "libtensorflow_framework.so.2"}
SETUP = """
import os, torch
from setuptools import Extension, setup
package = torch.__path__[0]
assert os.path.dirname(package) in os.environ.get("CMAKE_PREFIX_PATH", package)
where = dict(include_dirs=[f"{package}/include"], extra_objects=[f"{package}/lib/libc10.so"])
core = Extension("demo._core", ["module.cpp"], **where)
setup(name="demo", version="1.0", packages=["demo"], ext_modules=[core])
"""


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    """A directory with the stand-ins' wheels, and with each of them unpacked under its version."""
    directory = tmp_path_factory.mktemp("releases")
    made = {version: torch_wheel(directory, version, cuda) for version, cuda in TORCHES.items()}
    made["2.95.0"] = tensorflow_wheel(directory, "2.95.0")
    for version, wheel in made.items():
        shutil.unpack_archive(wheel, directory / version, "zip")
    metadata = "Metadata-Version: 2.1\nName: addon\nVersion: 1.0\nRequires-Dist: torch>=2.99\n"
    make_wheel(directory, {}, name="addon-1.0-py3-none-any.whl", metadata=metadata)
    return directory


@pytest.fixture
def cache(wheels, tmp_path, monkeypatch):
    """An empty cache, and a pip that finds nothing but the stand-ins."""
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheels))
    monkeypatch.setenv("WHEELKILN_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "cache").mkdir()
    return tmp_path / "cache"


def with_both_toolkits(cache):
    with_toolchain("cuda-12.9", "cuda-13.0")
    (cache / "toolchains").symlink_to(TOOLCHAINS)


def keeping_a_backend(project, framework, defaults, requires=()):
    table = f'requires = {list(requires)}\nbuild-backend = "backend"\nbackend-path = ["."]'
    project.write(
        {
            "pyproject.toml": f"[build-system]\n{table}",
            "backend.py": BACKEND.format(framework=framework, library=LIBRARIES[framework]),
            "wheelkiln.yaml": f"defaults: {{{defaults}}}",
            "module.cpp": module_source("MINOR", "#include <standin.h>"),
        }
    )


def requirements_of(project, wheel):
    metadata = Metadata.from_email(next(project.unpack(wheel).glob("*/METADATA")).read_bytes())
    return sorted(map(str, metadata.requires_dist or ()))


@pytest.mark.in_process
def test_each_release_gets_a_toolkit_of_its_own_major_version(project, cache, wheels, monkeypatch):
    with_both_toolkits(cache)
    declarations = "#include <standin.h>\n#include <cuda_runtime_api.h>"
    project.extension(
        "CUDART_VERSION / 1000 * 100 + c10::cuda::major()", declarations, config=CONFIG
    )
    assert beside(project, project.wheel(), wheels / "2.97.0") == "1212"
    wheel = project.wheel("--set=torch.version=2.98")
    assert beside(project, wheel, wheels / "2.98.0") == "1313"

    of_cuda_13 = cache / "toolchains/cuda-13.0"
    for choice in ("cuda.version=13", "toolchain=cuda-13.0", f"cuda.root={of_cuda_13}"):
        said = project.run("plan", "--set", choice, status=2).stderr
        assert "this torch is built for CUDA 12.8, but the toolkit is CUDA 13.0" in said
    said = project.run("plan", "--set=cuda.capabilities=sm_110", status=2).stderr
    assert "follows wheelkiln.yaml:2: torch 2.97 is built for CUDA 12.8" in said

    monkeypatch.setenv("CUDA_HOME", str(of_cuda_13))
    said = project.run("wheel").stderr
    assert "$CUDA_HOME is passed over" in said and "CUDA 12.9" in said
    said = project.run("wheel", "--set=torch.version=2.98").stderr
    assert "passed over" not in said and "toolchains/cuda-13.0" in said


@pytest.mark.in_process
def test_needed_learns_the_toolkits_from_the_members_of_one_wheel(project, cache, monkeypatch):
    from wheelkiln.config import load_project
    from wheelkiln.pipeline import matrix
    from wheelkiln.pipeline.missing import find_missing

    monkeypatch.setattr(cudasearch, "candidates", lambda _: iter(()))
    variants = "variants: {gpu: {matrix: {torch.version: ['2.97', '2.98']}, one_wheel: true}}"
    project.extension(config=CONFIG + variants)
    said = project.run("toolchain", "install", "--needed", "--dry-run").stdout
    assert "torch==2.97.*" in said and "torch==2.98.*" in said and "a toolkit may follow" in said
    assert not (cache / "frameworks").exists()

    said = project.run("plan", status=2).stderr
    assert "wheelkiln.yaml:2: torch 2.97 is built for CUDA 12.8, but no fitting toolkit" in said
    assert "wheelkiln toolchain install cuda-12.9" in said
    cells = matrix.cells_of(load_project(project.root))
    missing = find_missing(cells)
    assert list(missing.toolchains) == ["cuda-12.9"]
    (release,) = missing.deciding
    release.fetch()
    assert sorted(find_missing(cells).toolchains) == ["cuda-12.9", "cuda-13.0"]


@pytest.mark.in_process
def test_needed_fetches_a_release_and_then_looks_for_its_toolkit(project, cache):
    with_both_toolkits(cache)
    project.extension(config=CONFIG)
    assert "Nothing is lacking now." in project.run("toolchain", "install", "--needed").stdout
    assert "Fetching" not in project.run("plan").stderr
    project.extension(config=CONFIG.replace("2.97", "2.96"))
    said = project.run("toolchain", "install", "--needed", status=2).stderr
    assert "wheelkiln.yaml:2: torch 2.96 is built for CUDA 11.8, but no toolkit of CUDA 11" in said


def test_setup_py_imports_the_release_and_the_toolkit_follows(project, cache, wheels, monkeypatch):
    with_both_toolkits(cache)
    from virtualenv.seed.wheels.embed import BUNDLE_FOLDER

    monkeypatch.setenv("PIP_FIND_LINKS", f"{wheels} {BUNDLE_FOLDER}")  # That has setuptools.
    project.write(
        {
            "pyproject.toml": '[build-system]\nrequires = ["setuptools>=77", "torch"]',
            "wheelkiln.yaml": "defaults: {torch.version: '2.97'}",
            "setup.py": SETUP,
            "module.cpp": module_source("OWN_FUNCTION()", "#include <standin.h>"),
            "demo/__init__.py": "from demo import _core",
        }
    )
    done = project.run("wheel", "--config=cuda")
    wheel = project.root / done.stdout.splitlines()[0]
    assert "Installing torch==2.97.*" in done.stderr
    assert beside(project, wheel, wheels / "2.97.0") == "97"
    assert requirements_of(project, wheel) == ["torch==2.97.*"]
    record = json.loads(record_path(wheel).read_text())
    assert record["build_requires"]["torch"] == "2.97.0"
    assert record["toolchain"]["cuda"] == "nvcc with CUDA 12.9"

    done = project.run("sdist")
    assert "Installing" not in done.stderr
    with tarfile.open(project.root / done.stdout.splitlines()[0]) as sdist:
        assert "demo-1.0/module.cpp" in sdist.getnames()


# It asks for a toolkit as torch.utils.cpp_extension does, less the search of the machine.
SETUP_WITH_CUDA = """
import os, sys, torch
from setuptools import setup
if not (torch.version.cuda and os.environ.get("CUDA_HOME")):
    sys.exit("OSError: CUDA_HOME environment variable is not set. Please set it.")
print("toolkit in", os.environ["CUDA_HOME"])
setup(name="demo", version="1.0", packages=[])
"""


@pytest.fixture
def with_cuda_extension(project, cache, wheels, monkeypatch):
    from virtualenv.seed.wheels.embed import BUNDLE_FOLDER

    with_both_toolkits(cache)
    monkeypatch.setenv("PIP_FIND_LINKS", f"{wheels} {BUNDLE_FOLDER}")
    monkeypatch.delenv("CUDA_HOME", raising=False)
    requires = '[build-system]\nrequires = ["setuptools>=77", "torch"]'
    project.write({"pyproject.toml": requires, "setup.py": SETUP_WITH_CUDA})
    return project


def test_the_sdist_is_made_with_the_toolkit_of_a_variant(with_cuda_extension):
    project = with_cuda_extension
    variants = "{cpu: {}, gpu: {uses: [cuda], cuda.version: '12.9', torch.version: '2.97'}}"
    project.write({"wheelkiln.yaml": f"variants: {variants}"})
    assert re.search(r"toolkit in \S+/toolchains/cuda-12.9\n", project.run("sdist").stderr)

    project.write({"wheelkiln.yaml": "defaults: {torch.version: '2.97'}"})
    assert "Turn CUDA on with uses: [cuda]" in project.run("sdist", status=1).stderr


@pytest.mark.parametrize("command", ["wheel", "sdist"])
def test_a_torch_without_cuda_is_named_as_the_cause(with_cuda_extension, command):
    project = with_cuda_extension
    project.write({"wheelkiln.yaml": "defaults: {uses: [cuda], torch.version: '2.99'}"})
    said = project.run(command, status=1).stderr
    assert "this torch 2.99.1 ignores it, because it is built without CUDA" in said


def test_a_release_is_installed_once_and_conflicts_are_named(project, cache, wheels):
    keeping_a_backend(project, "torch", "torch.version: '2.99'", ["torch<2.99.1"])
    assert "requirements for cp3" in project.run("toolchain", "install", "--needed").stdout
    done = project.run("wheel")
    wheel = project.root / done.stdout.splitlines()[0]
    assert "once." not in done.stderr and beside(project, wheel, wheels / "2.99.1") == "99"
    assert json.loads(record_path(wheel).read_text())["build_requires"]["torch"] == "2.99.0"

    said = project.run("wheel", "--set=torch.version=2.99.1", status=2).stderr
    assert "torch.version is 2.99.1, but pyproject.toml:2 requires torch<2.99.1" in said
    said = project.run("wheel", env={"ASKS_FOR": "torch<2.9"}, status=2).stderr
    assert "wheelkiln.yaml:1: this gives the build torch 2.99.0" in said and "torch<2.9." in said
    said = project.run("wheel", env={"PYTHONPATH": wheels / "2.98.0"}, status=2).stderr
    assert "the build would import" in said and "PYTHONPATH" in said
    other = ("--set=torch.version=2.98", "--set=build_requires=addon")
    said = project.run("wheel", *other, status=1).stderr
    assert "torch==2.98.0" in said and "addon" in said


def test_installed_releases_share_the_files_that_are_equal(project, cache, wheels):
    keeping_a_backend(project, "torch", "torch.version: '2.98'", ["torch"])
    project.wheel()
    wheel = project.wheel("--set=torch.version=2.99")
    assert beside(project, wheel, wheels / "2.99.1") == "99"
    first, second = sorted(cache.glob("frameworks/torch-*-cp3*/*/torch"))
    assert (first / "__init__.py").samefile(second / "__init__.py")
    assert not (first / "version.py").samefile(second / "version.py")


def test_installing_a_release_leaves_the_headers_of_a_running_build_alone(project, cache):
    project.extension(config="extensions: {demo._core: {sources: [csrc/*.cpp], deps: [torch]}}")
    project.run("plan", "--set=torch.version=2.99")
    (header,) = cache.glob("frameworks/torch-*/*/torch/include/standin.h")
    changed = header.stat().st_ctime_ns
    keeping_a_backend(project, "torch", "torch.version: '2.99'", ["torch"])
    assert "Installing torch==2.99.*" in project.run("wheel").stderr
    assert header.stat().st_ctime_ns == changed


def test_tensorflow_is_provided_under_any_of_its_names(project, cache, wheels):
    keeping_a_backend(project, "tensorflow", "tensorflow.version: '2.95'", ["tensorflow>=2"])
    wheel = project.wheel()
    assert beside(project, wheel, wheels / "2.95.0") == "95"
    assert requirements_of(project, wheel) == ["tensorflow==2.95.*"]
