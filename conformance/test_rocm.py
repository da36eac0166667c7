"""HIP extensions, built with a real clang and judged by clang-offload-bundler and the loader."""

import json
import os
import shutil
import sys
import tarfile
import zipfile

import pytest
from support.commands import run
from support.project import ANSWER, PLAIN, Project
from support.rocm import CONFIG, bundled_targets, first_bundle, write_project
from support.shrinking import shrunk
from support.tools import readelf

AMD = ("--variant", "amd")
ONE = (*AMD, "--set", "rocm.targets=gfx942")
NO_DEVICE = "100"
CMAKE = """\
cmake_minimum_required(VERSION 3.21)
project(demo CXX HIP)
find_package(Python COMPONENTS Interpreter Development.Module REQUIRED)
python_add_library(_core MODULE csrc/module.cpp csrc/wave.hip WITH_SOABI)
install(TARGETS _core DESTINATION demo)
"""


@pytest.fixture
def project(tmp_path, rocm, monkeypatch):
    monkeypatch.setenv("ROCM_PATH", str(rocm))
    write_project(project := Project(tmp_path / "a project"))
    return project


def answer(project, wheel, rocm):
    env = {"LD_LIBRARY_PATH": rocm / "lib"}
    return run(sys.executable, "-c", ANSWER, cwd=project.unpack(wheel), env=env).stdout.strip()


def test_two_targets_in_a_manylinux_wheel(project, rocm):
    names = ("--set", "rocm.version=6.3", "--set", "local_version=rocm{rocm}")
    wheel = project.wheel(*AMD, *names, "--set", "manylinux=2_28")
    assert wheel.name.startswith("demo-1.0+rocm6.3-") and "manylinux_2_28" in wheel.name
    assert bundled_targets(rocm, binary := project.binary(wheel)) == {"gfx90a", "gfx1100"}
    assert answer(project, wheel, rocm) == NO_DEVICE
    assert "[libamdhip64.so.6]" in readelf(binary, "-d")
    assert os.fsencode(rocm) not in binary.read_bytes()
    with zipfile.ZipFile(wheel) as archive:
        assert len([name for name in archive.namelist() if ".so" in name]) == 1
    record = json.loads(wheel.with_name(f".{wheel.name}.json").read_bytes())
    assert record["toolchain"]["hip"] == "clang 19.1 with ROCm 6.3"
    assert record["settings"]["rocm.targets"] == ["gfx90a", "gfx1100"]
    assert "in part" not in project.run("verify", wheel).output
    elsewhere = project.run("verify", wheel, env={"ROCM_PATH": ""}).output
    assert "no ROCm with libamdhip64.so.6 was found" in elsewhere


def test_families_and_features_compressed(project, rocm):
    typed = "rocm.targets=GFX11-generic;gfx90a:xnack+"
    wheel = project.wheel(*AMD, "--set", typed, "--set", "rocm.compress=true")
    assert first_bundle(binary := project.binary(wheel)).read_bytes().startswith(b"CCOB")
    assert bundled_targets(rocm, binary) == {"gfx11-generic", "gfx90a:xnack+"}


def test_the_sdist_builds_the_same_wheel_elsewhere(project, tmp_path):
    wheel = project.wheel(*ONE)
    with tarfile.open(project.root / project.run("sdist").stdout.splitlines()[0]) as archive:
        archive.extractall(tmp_path, filter="data")
    other = Project(tmp_path / "demo-1.0")
    assert other.binary(other.wheel(*ONE)).read_bytes() == project.binary(wheel).read_bytes()


def test_a_header_of_one_target_is_a_dependency_and_objects_are_shared(project):
    kernel = """
        #include <hip/hip_runtime.h>
        #ifdef __gfx90a__
        #include "only here.h"
        #else
        #define VALUE 0
        #endif
        __global__ void fill(int* x) { *x = VALUE; }
        int hip_status() { return 0; }
    """
    project.write({"csrc/wave.hip": kernel, "csrc/only here.h": "#define VALUE 1"})
    before = project.binary(project.wheel(*AMD)).read_bytes()
    assert "wave.hip" not in project.run("wheel", *AMD).output
    for_all_pythons = project.run("wheel", *AMD, "--set", "abi3=3.11").output
    assert "module.cpp" in for_all_pythons and "wave.hip" not in for_all_pythons
    project.write({"csrc/only here.h": "#define VALUE 2"})
    assert project.binary(project.wheel(*AMD)).read_bytes() != before


@pytest.mark.parametrize(
    ("libraries", "bitcode", "clang"),
    [
        ("lib", "amdgcn", "llvm"),
        ("lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu/amdgcn", "PATH"),
        ("lib/x86_64-linux-gnu", "lib/llvm-19/lib/clang/19/amdgcn", "cxx"),
    ],
    ids=["AMD", "Debian 12", "Debian 13"],
)
def test_layouts(project, rocm, tmp_path, libraries, bitcode, clang):
    links = {
        "include/hip": "include/hip",
        bitcode: "lib/amdgcn",
        f"{libraries}/libamdhip64.so.6": "lib/libamdhip64.so.6",
        **({"llvm": "."} if clang == "llvm" else {}),
    }
    for name, real in links.items():
        (link := tmp_path / "root" / name).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(rocm / real)
    sets = ["--set", f"rocm.root={tmp_path}/root"]
    sets += ["--set", f"cxx={rocm}/bin/clang++"] * (clang == "cxx")
    env = {"PATH": f"{rocm}/bin:{os.environ['PATH']}"} if clang == "PATH" else {}
    wheel = project.wheel(*ONE, *sets, env=env)
    assert bundled_targets(rocm, project.binary(wheel)) == {"gfx942"}
    assert answer(project, wheel, rocm) == NO_DEVICE


def test_gcc_for_the_host_with_hips_headers(project, rocm):
    calling = "#include <hip/hip_runtime_api.h>\nint count;"
    project.extension("int(hipGetDeviceCount(&count))", calling, config=CONFIG)
    wheel = project.wheel(*ONE, "--set", f"cxx={shutil.which('g++')}")
    assert answer(project, wheel, rocm) == NO_DEVICE


@pytest.mark.parametrize("target", ["gfx950", "gfx1100:xnack+"])
def test_a_target_that_the_compiler_lacks(project, rocm, target):
    sets = ("--set", f"rocm.targets=gfx90a,{target}", "--set", f"cxx={rocm}/bin/clang++")
    said = project.run("plan", *AMD, *sets, status=2).stderr
    assert f"cannot build for {target}." in said
    assert "--set rocm.targets=gfx90a\n" in said


def test_a_flag_that_clang_refuses(project):
    said = project.run("plan", *AMD, "--set", "rocm.copts=--bogus", status=2).stderr
    assert "refuses --bogus" in said


def test_scikit_build_core_gets_the_targets(project, rocm):
    system = 'requires = ["scikit-build-core"]\nbuild-backend = "scikit_build_core.build"'
    project.write(
        {
            "pyproject.toml": f"[build-system]\n{system}\n{PLAIN}",
            "wheelkiln.yaml": CONFIG[CONFIG.index("variants") :],
            "CMakeLists.txt": CMAKE,
        }
    )
    wheel = project.wheel(*AMD)
    assert bundled_targets(rocm, project.binary(wheel)) == {"gfx90a", "gfx1100"}
    assert answer(project, wheel, rocm) == NO_DEVICE


def test_setuptools_gets_the_variables_of_torchs_builder(project, rocm):
    system = 'requires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"'
    setup = """
        import os, pathlib, setuptools
        seen = [os.environ[name] for name in ("PYTORCH_ROCM_ARCH", "ROCM_HOME", "WHEELKILN_ROCM")]
        pathlib.Path("seen").write_text(" ".join(seen))
        setuptools.setup()
    """
    project.write(
        {
            "pyproject.toml": f"[build-system]\n{system}\n{PLAIN}",
            "wheelkiln.yaml": CONFIG[CONFIG.index("variants") :],
            "setup.py": setup,
        }
    )
    project.wheel(*AMD)
    assert (project.root / "seen").read_text() == f"gfx90a;gfx1100 {rocm} 1"


def test_a_cmake_subproject_gets_the_targets(project, rocm):
    library = """
        cmake_minimum_required(VERSION 3.21)
        project(wave HIP)
        add_library(wave STATIC wave.hip)
        install(TARGETS wave)
    """
    config = CONFIG.replace("sources: [csrc/*.hip]", "deps: [wave]")
    config += "libraries:\n  wave:\n    cmake: {source: csrc}\n"
    project.write({"wheelkiln.yaml": config, "csrc/CMakeLists.txt": library})
    wheel = project.wheel(*ONE)
    assert bundled_targets(rocm, project.binary(wheel)) == {"gfx942"}
    assert answer(project, wheel, rocm) == NO_DEVICE


def test_meson_refuses_targets_that_it_could_not_honour(project):
    system = '[build-system]\nrequires = []\nbuild-backend = "mesonpy"\n'
    config = CONFIG[CONFIG.index("variants") :]
    project.write({"pyproject.toml": system + PLAIN, "wheelkiln.yaml": config})
    assert "rocm.targets cannot be passed on" in project.run("wheel", *AMD, status=2).stderr


def test_the_audit_reads_a_build_and_shrink_drops_a_target(project, rocm):
    wheel = project.wheel(*AMD, "--set", "manylinux=2_28")
    project.run("check", wheel)
    project.run("gpus", wheel, "--require", "gfx90a,gfx1100")
    assert project.run("needs", wheel, "--json").json["wheels"][0]["needs"]["rocm"] == "6"

    smaller, _ = shrunk(project, wheel, "--drop", "gfx90a")

    assert bundled_targets(rocm, project.binary(smaller)) == {"gfx1100"}
    assert answer(project, smaller, rocm) == NO_DEVICE
    said = project.run("check", smaller, *AMD, status=1).output
    assert "is none on gfx90a, which wheelkiln.yaml" in said
