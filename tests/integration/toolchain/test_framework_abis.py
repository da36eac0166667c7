"""What a binary shares with its framework, shown on stand-ins that are real C++ libraries."""

import os
import re
import sys
import sysconfig

import pytest
from support.commands import run
from support.project import ANSWER, CONFIG, Project, module_source
from support.tools import find, readelf, require_nvcc, with_toolchain
from support.wheels import make_wheel

pytestmark = pytest.mark.in_process

TAG = f"py3-none-manylinux_2_28_{os.uname().machine}"
MACRO = "_GLIBCXX_USE_CXX11_ABI"
HEADER = """
#include <string>
#pragma GCC visibility push(default)
namespace c10 { long length(const std::string&); std::string name(); long device(); }
#pragma GCC visibility pop
"""
C10 = """
long c10::length(const std::string& text) { return text.size(); }
std::string c10::name() { return "four"; }
"""
# Like the real one, it also exports a function of libstdc++.
C10_CUDA = """
long c10::device() { return 9; }
namespace std { void __throw_range_error(const char*) { __builtin_trap(); } }
"""
USE = ("c10::length(c10::name())", "#include <c10.h>")
# Like the real one, it loads its OpenMP runtime for the whole process.
INIT = """
import ctypes, glob
for path in glob.glob(f"{__path__[0]}/lib/libgomp*"):
    openmp = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
"""
WITH_TORCH = CONFIG + "    deps: [torch]\n"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """Compiles a library once, and gives its bytes."""
    directory = tmp_path_factory.mktemp("libraries")
    compiled = {}

    def compile(soname, code="", abi=1):
        if (soname, code, abi) not in compiled:
            (directory / "code.cpp").write_text(HEADER + code if "c10::" in code else code)
            flags = ("-shared", "-fPIC", f"-D{MACRO}={abi}", f"-Wl,-soname,{soname}")
            run("g++", *flags, "code.cpp", "-o", "out", cwd=directory)
            compiled[soname, code, abi] = (directory / "out").read_bytes()
        return compiled[soname, code, abi]

    return compile


@pytest.fixture
def torch(library, tmp_path):
    """Makes a wheel of torch in an index of its own, and gives the wheel."""

    def make(version="2.6.0", *, abi=1, cuda=None, more=None, index="index", stated="", needs=""):
        files = {
            "__init__.py": INIT.encode(),
            "version.py": f"__version__ = '{stated or version}'\ncuda = {cuda!r}\n".encode(),
            "include/c10.h": HEADER.encode(),
            "share/cmake/Torch/TorchConfig.cmake": f'"-D{MACRO}={abi}"'.encode(),
            "lib/libc10.so": library("libc10.so", C10, abi),
        }
        for stem in ("torch", "torch_cpu", "torch_python", *(["torch_cuda"] if cuda else [])):
            files[f"lib/lib{stem}.so"] = library(f"lib{stem}.so")
        if cuda:
            files["lib/libc10_cuda.so"] = library("libc10_cuda.so", C10_CUDA)
        members = {f"torch/{name}": content for name, content in (files | (more or {})).items()}
        metadata = f"Metadata-Version: 2.4\nName: torch\nVersion: {version}\n"
        return publish(tmp_path / index, "torch", version, members, metadata + needs)

    return make


@pytest.fixture(autouse=True)
def only_the_tests_index(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", (tmp_path / "index").as_uri())


def publish(index, name, version, members, metadata=""):
    members = members | {"demo/__init__.py": None}
    file_name = f"{name}-{version}-{TAG}.whl"
    wheel = make_wheel(index / name, members, name=file_name, metadata=metadata)
    links = [f'<a href="{path.name}">{path.name}</a>' for path in wheel.parent.glob("*.whl")]
    (wheel.parent / "index.html").write_text("".join(links))
    return wheel


def installed(project, *wheels):
    """The variables under which a build finds these wheels installed."""
    site = project.unpack(wheels[0])
    for wheel in wheels[1:]:
        run(sys.executable, "-m", "zipfile", "-e", wheel, site)
    return {"PYTHONPATH": site}


def python(project, code, *wheels):
    site = installed(project, *wheels)["PYTHONPATH"]
    return run(sys.executable, "-c", code, cwd=site).stdout.strip()


def errors(project, wheel):
    findings = project.run("check", wheel, "--private-index", "--json", status=1).json["findings"]
    return [each["message"] for each in findings if each["rule"] == "forbid-deps"]


@pytest.fixture
def wheelkiln(project):
    """The project, with each command in a process of its own, which heeds PYTHONPATH."""
    return Project(project.root)


def test_a_module_for_the_cpu_needs_none_of_torchs_cuda_libraries(wheelkiln, torch):
    require_nvcc()
    project = wheelkiln
    gpu = "  demo._gpu: {sources: [gpu.cpp], deps: [torch, cudart]}\n"
    # That C++ code may use torch's CUDA libraries without CUDA's runtime.
    plain = "  demo._plain: {sources: [plain.cpp], deps: [torch], forbid_deps: [cuda]}\n"
    config = f"{WITH_TORCH}    forbid_deps: [cuda]\n{gpu}{plain}defaults: {{uses: [cuda]}}"
    throws = 'long fail() { if (!c10::length("a")) std::__throw_range_error(""); return 0; }'
    project.extension(f"{USE[0]} + fail()", f"{USE[1]}\n{throws}", config=config)
    for name in ("gpu", "plain"):
        project.write({f"{name}.cpp": module_source("c10::device()", USE[1], f"_{name}")})
    env = with_toolchain("cuda-13.0") | installed(project, torch(cuda="13.0"))
    wheel = project.wheel("--set=toolchain=cuda-13.0", env=env)

    assert python(project, ANSWER, wheel, torch("2.6.0+cpu")) == "4"
    code = "from demo import _gpu, _plain; print(_gpu.answer(), _plain.answer())"
    assert python(project, code, wheel, torch(cuda="13.0")) == "9 9"
    (error,) = errors(project, wheel)
    assert "demo/_plain" in error and error.endswith("-> libc10_cuda.so")


def test_a_newer_gcc_does_not_tie_a_binary_to_its_own_libstdcxx(wheelkiln, torch):
    project = wheelkiln
    code = """
        #include <c10.h>
        #include <iostream>
        long replaced() {
            std::string text = c10::name();
            std::cout << text.replace(1, 1, text.c_str(), 4) << std::endl;
            return c10::length(text);
        }
    """
    library = "libraries: {own: {shared: true, sources: [own.cpp], deps: [torch]}}\n"
    project.extension("replaced()", code, config=WITH_TORCH + library)
    project.write({"own.cpp": code})
    env = with_toolchain("cpu") | installed(project, torch())
    wheel = project.wheel("--set=toolchain=cpu", "--set=cxx_standard=20", env=env)

    assert python(project, ANSWER, wheel, torch()).split() == ["ffourur", "7"]
    binaries = list(project.unpack(wheel).rglob("*.build"))
    assert len(binaries) == 2
    for binary in binaries:
        assert "libstdc++.so.6" in readelf(binary, "--dynamic")
        assert not re.search(r"GLIBCXX_3\.4\.3[1-9]", readelf(binary, "--version-info"))


@pytest.mark.parametrize(
    ("stack", "needed"), [("cuda", "libnppc.so.13"), ("rocm", "libtorch_hip.so")]
)
def test_forbidding_a_gpu_stack_covers_libraries_that_deps_cannot_name(
    project, library, stack, needed
):
    config = f"{CONFIG}    forbid_deps: [{stack}]\n    linkopts: [{needed}]"
    project.extension("one()", "int one();", config=config)
    project.write({needed: library(needed, "int one() { return 1; }")})
    (error,) = errors(project, project.wheel())
    assert error.endswith(f"-> {needed}")


def test_pybind11_gets_the_abi_that_a_fetched_torch_was_built_with(wheelkiln, torch, library):
    def with_table(name):
        code = f'const char* table = "__pybind11_internals_{name}__";'
        return {"lib/libtorch_python.so": library("libtorch_python.so", code)}

    project = wheelkiln
    torch(more=with_table("v4_clang_libstdcpp_cxxabi1002"))
    project.extension(
        "PYBIND11_COMPILER_TYPE PYBIND11_STDLIB PYBIND11_BUILD_ABI", config=WITH_TORCH
    )
    wheel = project.wheel("--set=torch.version=2.6")
    assert project.python(wheel, ANSWER) == "_clang_libstdcpp_cxxabi1002"

    newer = torch("2.9.1", more=with_table("v11_system_libstdcpp_gxx_abi_1xxx_use_cxx11_abi_1"))
    assert "PYBIND11" not in project.run("plan", env=installed(project, newer)).stdout


def test_a_flag_that_contradicts_the_string_abi_is_refused_with_its_place(project, torch):
    torch(abi=0)
    project.write({"flags.txt": f"-D{MACRO}=1", "base.cpp": ""})
    project.write({"other.pc": f"Name: a\nDescription: a\nVersion: 1\nCflags: -D{MACRO}=1\n"})

    def plan(target="", defaults="", *, deps="torch", env=None, status=2):
        config = (
            f"{CONFIG}    deps: [{deps}]\n    {target}\n"
            f"libraries: {{base: {{sources: [base.cpp], defines: [{MACRO}]}}}}\n"
            f"defaults: {{torch.version: 2.6, {defaults}}}"
        )
        project.extension(*USE, config=config)
        said = project.run("plan", env=env, status=status).stderr
        assert status == 0 or f"contradicts torch 2.6.0, which was built with {MACRO}=0" in said
        return said

    assert f"wheelkiln.yaml:5: -D{MACRO}=1 " in plan(f"cxxopts: [-D{MACRO}=1]")
    assert f"wheelkiln.yaml:5: -U {MACRO} " in plan(f"copts: [-U, {MACRO}]")
    assert "wheelkiln.yaml:5: " in plan("copts: ['@flags.txt']")
    assert "wheelkiln.yaml:6: " in plan(deps="torch, base")
    assert "wheelkiln.yaml:7: " in plan(defaults=f"defines: {{{MACRO}: 1}}")
    rule = f"{{match: [csrc/*], copts: ['-Wp,-D{MACRO}']}}"
    assert "wheelkiln.yaml:7: " in plan(defaults=f"per_file: [{rule}]")
    assert "wheelkiln.yaml:4: " in plan(deps="torch, other", env={"PKG_CONFIG_PATH": project.root})
    assert "$CXXFLAGS: " in plan(env={"CXXFLAGS": f"-O1 -D{MACRO}=1"})
    assert "$CXX: " in plan(env={"CXX": f"g++ -D{MACRO}=1"})

    plan(f"cxxopts: [-D{MACRO}=0]", env={"CXXFLAGS": f"-D{MACRO}=1"}, status=0)
    plan(f"cxxopts: ['-DFLAGS=-D{MACRO}=1']", f"conlyopts: [-D{MACRO}=1]", status=0)
    plan(f"cxxopts: [-D{MACRO}=1]", deps="openmp", status=0)


def test_tensorflows_string_abi_is_read_from_its_library(wheelkiln, torch, library, tmp_path):
    project = wheelkiln
    name = "libtensorflow_framework.so.2"
    files = {f"tensorflow/{name}": library(name, C10, 0), "tensorflow/__init__.py": b""}
    env = installed(project, publish(tmp_path, "tensorflow", "2.8.0", files), torch())
    project.extension(config=CONFIG + "    deps: [tensorflow]")
    assert f"-D{MACRO}=0" in project.run("plan", env=env).stdout
    said = project.run("plan", f"--set=cxxopts=-D{MACRO}=1", env=env, status=2).stderr
    assert "contradicts TensorFlow 2.8.0" in said
    project.extension(config=CONFIG + "    deps: [tensorflow, torch]")
    assert "cannot use both TensorFlow 2.8.0" in project.run("plan", env=env, status=2).stderr


def test_the_string_abi_of_a_binary_is_held_to_torchs_and_named_by_needs(wheelkiln, torch):
    project = wheelkiln
    old, new = torch(abi=0), torch("2.6.0+cu126")
    env = installed(project, old)
    project.extension(*USE, config=WITH_TORCH)
    wheel = project.wheel("-o", "right", env=env)
    (found,) = project.run("needs", wheel, "--with", old, "--json").json["wheels"]
    assert found["needs"]["string_abi"] == "0"
    (found,) = project.run("needs", wheel, "--with", new, "--json", status=1).json["wheels"]
    reason = f"torch/lib/libc10.so has it for {MACRO}=1, and this code was compiled with 0"
    refusal, *symbols = found["unmet"]
    assert refusal["kind"] == "release" and f"{MACRO}=0" in refusal["reason"]
    assert [need["reason"] for need in symbols] == [reason, reason]

    in_source = f"#undef {MACRO}\n#define {MACRO} 1\n{module_source(*USE)}"
    project.write({"csrc/module.cpp": in_source})
    for _ in range(2):
        said = project.run("wheel", env=env, status=2).stderr
        assert "wheelkiln.yaml:4: demo/_core" in said and f"not compiled with {MACRO}=0" in said
        assert "c10::name[abi:cxx11]()" in said
    assert not (project.root / "dist").exists()


@pytest.mark.parametrize(
    ("file_name", "bundled"), [("libgomp.so.1", 0), ("libgomp-a34b3233.so.1", 1)]
)
def test_openmp_loads_beside_torch_and_shares_its_threads(
    wheelkiln, torch, tmp_path, file_name, bundled
):
    project = wheelkiln
    system = run("gcc", "-print-file-name=libgomp.so.1").stdout.strip()
    run(find("patchelf"), "--set-soname", file_name, "--output", tmp_path / file_name, system)
    beside = torch(more={f"lib/{file_name}": (tmp_path / file_name).read_bytes()})
    alone = "  demo._alone: {sources: [alone.cpp], deps: [openmp]}\n"
    config = f"{CONFIG}    deps: [torch, openmp]\n{alone}defaults: {{manylinux: auto}}"
    threads = ("omp_get_max_threads()", "#include <omp.h>")
    project.extension(*threads, config=config)
    project.write({"alone.cpp": module_source(*threads, "_alone")})
    wheel = project.wheel(env=installed(project, beside))

    assert len(list(project.unpack(wheel).glob("demo.libs/libgomp*"))) == bundled
    code = f"import torch; torch.openmp.omp_set_num_threads(37); {ANSWER}"
    assert python(project, code, wheel, beside) == "37"
    site = installed(project, wheel, beside)["PYTHONPATH"]
    alone_path = site / f"demo/_alone{sysconfig.get_config_var('EXT_SUFFIX')}"
    (loaded,) = [line for line in run("ldd", alone_path).stdout.splitlines() if "libgomp" in line]
    assert str(site) in loaded


def test_a_call_that_torchs_openmp_runtime_lacks_is_refused(wheelkiln, torch, library):
    project = wheelkiln
    name = "libgomp-a34b3233.so.1"
    runtime = library(name, 'extern "C" void omp_get_max_threads() {}')
    env = installed(project, torch(more={f"lib/{name}": runtime}))
    config = CONFIG + "    deps: [torch, openmp]"
    project.extension("omp_get_max_threads() + omp_get_level()", "#include <omp.h>", config=config)
    said = project.run("wheel", env=env, status=2).stderr
    assert "calls omp_get_level, which the OpenMP runtime of torch 2.6.0 lacks" in said


def verified_torch(project, wheel):
    return project.run("verify", wheel).stderr.partition("under test: ")[2].split()[0]


REPORT = """
verify:
  command: [python, -c, "import torch.version as v; print('under test:', v.__version__)"]
"""


def test_verify_installs_the_torch_from_torchs_index(project, torch, tmp_path):
    torch()
    publish(tmp_path / "index", "helper", "1.0", {})
    torch("2.6.0+own", index="own", needs="Requires-Dist: helper\n")
    defaults = f"defaults: {{torch.version: 2.6, torch.index: '{(tmp_path / 'own').as_uri()}'}}"
    project.extension(*USE, config=WITH_TORCH + defaults + REPORT)
    wheel = project.wheel()
    torch("2.6.1+own", index="own")
    assert verified_torch(project, wheel) == "2.6.0+own"


def test_verify_installs_the_patch_release_of_the_build_unless_told_otherwise(project, torch):
    built_against = torch(stated="2.6.0+cu124")
    config = WITH_TORCH + "defaults: {torch.version: 2.6}" + REPORT
    project.extension(*USE, config=config)
    wheel = project.wheel()
    torch("2.6.0+cpu")
    assert verified_torch(project, wheel) == "2.6.0+cu124"

    built_against.unlink()
    torch("2.6.1")
    assert "has no torch 2.6.0+cu124" in project.run("verify", wheel, status=2).stderr
    project.write({"wheelkiln.yaml": config + "  requires: ['torch>=2.6.1']"})
    assert verified_torch(project, wheel) == "2.6.1"
