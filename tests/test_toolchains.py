"""Finding and installing compilers, and a working wheel from each built-in config."""

import shutil
import sys
import time
import zipfile

import pytest
from support.commands import run
from support.kernels import cuda_project
from support.project import ANSWER, CONFIG, Project
from support.tools import (
    USERS_CACHE,
    copy_example,
    exported,
    find,
    gpu_targets,
    new_venv,
    readelf,
    require,
    uv,
    with_toolchain,
)

TOOLCHAINS = USERS_CACHE / "toolchains"
DOT = "import fastops; print(fastops.dot([2], [3]))"


@pytest.fixture
def example(tmp_path):
    return Project(copy_example(tmp_path / "fastops"))


def script(project, name, body):
    project.write({name: f"#!/bin/sh\n{body}\n"})
    (project.root / name).chmod(0o755)
    return project.root / name


def test_the_example_builds_under_cuda_clang_with_no_other_setting(example):
    result = example.run("wheel", "--config=cuda_clang", env=with_toolchain("cuda-12.9"))
    wheel = example.root / result.stdout.strip()

    assert "with clang" in result.stderr
    cubins = {"sm_60", "sm_70", "sm_80", "sm_89", "sm_90"}
    assert gpu_targets(example.binary(wheel)) == {*cubins, "ptx_90"}
    assert example.python(wheel, DOT) == "6.0"


@pytest.mark.parametrize(
    ("config", "toolchain"), [("nvcc_clang", "cuda-12.9"), ("cuda_clang", "cuda-13.0")]
)
def test_clang_as_nvccs_host_and_with_cuda_13(project, config, toolchain):
    sets = (f"--set=toolchain={toolchain}", "--set=cuda.capabilities=sm_80", "--set=strip=off")
    wheel = cuda_project(project).wheel(f"--config={config}", *sets, env=with_toolchain(toolchain))

    assert gpu_targets(project.binary(wheel)) == {"sm_80"}
    assert "clang version" in readelf(project.binary(wheel), "-p", ".comment")
    assert project.python(wheel, ANSWER) == "42"


def test_nvcc_from_pypi_is_found_in_the_environment(project, tmp_path):
    site = tmp_path / "site"
    run(
        uv(),
        "pip",
        "install",
        "-q",
        "-p",
        sys.executable,
        "--target",
        site,
        "cuda-toolkit[nvcc,cudart,cccl]==13.0.3",
    )
    env = {"PYTHONPATH": site}
    result = cuda_project(project).run("wheel", "--set=cuda.separable=true", env=env)

    assert f"{site}/nvidia/cu13" in result.stderr
    assert project.python(project.root / result.stdout.strip(), ANSWER) == "42"

    (record,) = site.glob("nvidia_nvvm-*")
    record.rename(site / "nvidia_nvvm-13.4.1.dist-info")
    env |= {"WHEELKILN_CACHE_DIR": tmp_path / "cache", "CUDA_HOME": site / "nvidia/cu13"}
    assert "nvcc is 13.0, but nvvm is 13.4" in project.run("plan", env=env, status=2).stderr


@pytest.mark.parametrize(
    ("sets", "said"),
    [
        (["cuda.version=11"], "CUDA 11 is asked for"),
        (["cuda.root=/nowhere"], "has no bin/nvcc"),
        (
            ["toolchain=cuda-12.9", "cuda.version=13"],
            "CUDA 13 is asked for, but --set gives CUDA 12.9",
        ),
        (["toolchain=cuda-12.9", f"cuda.root={TOOLCHAINS}/cuda-13.0"], "Remove one of the two"),
        (
            ["toolchain=cuda-12.9", f"cxx={TOOLCHAINS}/cuda-13.0/bin/clang++"],
            "takes up to clang 19",
        ),
        (
            ["toolchain=cuda-12.9", "cuda.compiler=clang", "cuda.capabilities=sm_100"],
            "does not know sm_100",
        ),
        (
            ["toolchain=cuda-12.9", "cuda.compiler=clang", "cuda.capabilities=ptx_80"],
            "Write compute_80",
        ),
        (
            ["toolchain=cuda-13", "cuda.compiler=clang", f"cxx={TOOLCHAINS}/cuda-12.9/bin/clang++"],
            "does not work with CUDA 13.0",
        ),
        (["cpu=aarch64"], "cannot be cross-compiled"),
    ],
)
def test_an_impossible_choice_is_refused_and_not_replaced(project, sets, said):
    env = with_toolchain("cuda-12.9", "cuda-13.0", "arm")
    result = cuda_project(project).run("wheel", *(f"--set={s}" for s in sets), env=env, status=2)
    assert said in result.stderr
    assert not (project.root / "build").exists()


def test_without_a_choice_the_toolkit_that_can_build_the_request_is_taken(project):
    env = with_toolchain("cuda-12.9", "cuda-13.0")
    said = cuda_project(project).run("plan", "--set=cuda.capabilities=sm_70", env=env).stderr
    assert "CUDA 12." in said


def test_list_shows_what_each_can_build(project):
    env = with_toolchain("cuda-12.9", "arm")
    found = project.run("toolchain", "list", "--json", env=env).json
    toolkit = next(entry for entry in found["toolkits"] if entry.get("version") == "12.9")

    assert {"sm_60", "sm_90a"} <= set(toolkit["capabilities"])
    assert toolkit["newest_host"] == {"gcc": 14, "clang": 19}
    assert {"x86_64", "aarch64"} <= {entry["cpu"] for entry in found["compilers"]}
    assert "(installed)" in project.run("toolchain", "list", env=env).stdout


def test_a_compiler_is_probed_once_and_again_when_it_changes(project):
    project.extension("NUMBER")
    body = 'echo "$@" >> calls; exec g++ -DNUMBER={} "$@"'
    env = {"CXX": script(project, "wrapped", body.format(1))}
    assert project.python(project.wheel(env=env), ANSWER) == "1"
    (project.root / "calls").unlink()
    project.wheel(env=env)
    assert not (project.root / "calls").exists()

    script(project, "wrapped", body.format(2))
    assert project.python(project.wheel(env=env), ANSWER) == "2"


def test_an_interrupted_install_does_not_count_and_the_next_one_finishes(project, tmp_path):
    with_toolchain("cpu")
    cache = tmp_path / "cache"
    (cache / "toolchains/cpu/bin").mkdir(parents=True)
    (cache / "toolchains/cpu/bin/g++").write_text("half a compiler")
    (cache / "conda").symlink_to(USERS_CACHE / "conda")
    env = {"WHEELKILN_CACHE_DIR": cache}
    project.extension()

    assert (
        "is not installed" in project.run("wheel", "--set=toolchain=cpu", env=env, status=2).stderr
    )
    project.run("toolchain", "install", "cpu", env=env)
    wheel = project.wheel("--set=toolchain=cpu", env=env)
    assert project.python(wheel, ANSWER) == "42"
    assert "PATH)" not in readelf(project.binary(wheel), "-d")
    shutil.rmtree(cache / "toolchains")


def test_the_examples_tensorrt_variant_reports_the_real_librarys_version(example, tmp_path):
    result = example.run("wheel", "--through-build", "--variant=tensorrt")
    wheel = example.root / result.stdout.strip()
    python = new_venv(tmp_path / "venv", wheel)
    code = """
import fastops, importlib.metadata as m
print(*fastops.tensorrt_version()[:2], *m.version("tensorrt-dispatch-cu12-libs").split(".")[:2])
"""
    reported = run(python, "-c", code).stdout.split()

    assert reported[:2] == reported[2:]
    assert not list(example.unpack(wheel).rglob("libnvinfer*"))


def tensorrt_site(tmp_path):
    site = tmp_path / "site"
    run(
        uv(),
        "pip",
        "install",
        "-q",
        "-p",
        sys.executable,
        "--no-deps",
        "--target",
        site,
        "tensorrt-dispatch-cu12-libs",
    )
    return site


def test_a_tensorrt_tarballs_version_comes_from_its_header(project, tmp_path):
    (library,) = tensorrt_site(tmp_path).glob("*/libnvinfer_dispatch.so.*")
    header = "#define MAJOR {}\n#define NV_TENSORRT_MAJOR MAJOR\n#define NV_TENSORRT_MINOR 7\n"
    major = library.suffix[1:]
    project.extension(
        "NV_TENSORRT_MINOR", "#include <NvInferVersion.h>", config=CONFIG + "    deps: [tensorrt]"
    )
    project.write(
        {
            f"trt/lib/{library.name}": library.read_bytes(),
            "trt/include/NvInferVersion.h": header.format(major),
        }
    )
    selection = ("--config=tensorrt", "--set=tensorrt.root=trt")

    assert f"TensorRT {major}.7" in project.run("compile", *selection).stderr
    project.write({"trt/include/NvInferVersion.h": header.format(8)})
    assert "from one release" in project.run("plan", *selection, status=2).stderr


DEBUGGED = (
    "int __attribute__((noinline)) triple(int n) {\n  int tripled = n * 3;\n  return tripled;\n}\n"
)


@pytest.fixture
def debugged(project):
    project.extension("triple(14)", "int triple(int);", config=CONFIG.replace("module", "*"))
    project.write({"csrc/triple.cpp": DEBUGGED})
    return project


def gdb(folder, *commands):
    options = [
        word for command in ("set breakpoint pending on", *commands) for word in ("-ex", command)
    ]
    program = require("gdb", "apt-get install gdb")
    return run(
        program, "-batch", "-nx", *options, "--args", sys.executable, "-c", ANSWER, cwd=folder
    ).stdout


def test_gdb_stops_in_a_dbg_wheel_and_shows_source_and_locals(debugged):
    shown = gdb(
        debugged.unpack(debugged.wheel("--config=dbg")), "break triple.cpp:3", "run", "info locals"
    )
    assert "return tripled;" in shown
    assert "tripled = 42" in shown


def test_per_file_limits_debug_info(debugged):
    wheel = debugged.wheel("--config=dbg", "--set=per_file=[{exclude: triple.cpp, copts: -g0}]")
    units = readelf(debugged.binary(wheel), "--debug-dump=info", "--dwarf-depth=1")
    assert "triple.cpp" in units
    assert "module.cpp" not in units


def test_an_opt_wheel_is_stripped_and_its_archive_serves_gdb(debugged, tmp_path):
    for selection in ((), ("--set=debug_archive=true",)):
        wheel = debugged.wheel(*selection)
        sections = readelf(debugged.binary(wheel), "-S")
        assert ".symtab" not in sections
        assert ".debug_" not in sections
        assert exported(debugged.binary(wheel)) == {"PyInit__core"}
    with zipfile.ZipFile(wheel.with_suffix(".debug.zip")) as archive:
        archive.extractall(tmp_path / "debug")
    shown = gdb(
        debugged.unpack(wheel), f"set debug-file-directory {tmp_path}/debug", "break triple", "run"
    )
    assert "triple (n=" in shown
    assert "csrc/triple.cpp" in shown


def test_manylinux_is_certified_bundles_what_it_must_and_keeps_no_absolute_rpath(project):
    code = "#include <omp.h>\n#include <filesystem>"
    extra = '    deps: [openmp]\n    linkopts: ["-Wl,-rpath,/opt/mine"]'
    project.extension(
        'omp_get_max_threads() + std::filesystem::exists("/")', code, config=CONFIG + extra
    )
    wheel = project.wheel("--set=manylinux=2_28", env=with_toolchain("cpu"))
    judged = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).stdout.split())

    assert wheel.name.endswith("-manylinux_2_28_x86_64.whl")
    assert int(judged.partition('platform tag: "manylinux_2_')[2].partition("_")[0]) <= 28
    assert [path.name[:7] for path in project.unpack(wheel).glob("demo.libs/*")] == ["libgomp"]
    assert "/opt/mine" not in readelf(project.binary(wheel), "-d")
    assert project.python(wheel, f"import os; os.environ['OMP_NUM_THREADS'] = '5'; {ANSWER}") == "6"
    assert project.run("check", wheel).stdout.endswith("passed\n")


def test_a_wheel_that_cannot_be_manylinux_is_not_left_behind(project):
    project.extension("getentropy(nullptr, 0)", "#include <unistd.h>")
    assert "toolchain install cpu" in project.run("wheel", "--set=manylinux=2_17", status=1).stderr
    assert not (project.root / "dist").exists()


@pytest.mark.parametrize("sets", [["manylinux=2_28"], ["cxx=aarch64-linux-gnu-g++"]])
def test_the_arm_wheel_imports_under_qemu(project, sets):
    env = with_toolchain("arm")
    qemu = require("qemu-aarch64", "apt-get install qemu-user")
    require("aarch64-linux-gnu-g++", "apt-get install g++-aarch64-linux-gnu")
    project.extension(
        "cpu()", 'extern "C" int cpu();', config=CONFIG + "    when: {aarch64: {sources: [arm.c]}}"
    )
    project.write(
        {"arm.c": "#include <arm_neon.h>\nint cpu(void) { return vaddvq_s32(vdupq_n_s32(16)); }"}
    )
    wheel = project.wheel("--config=arm", *(f"--set={s}" for s in sets), env=env)
    python = TOOLCHAINS / f"arm-cp3{sys.version_info.minor}/bin/python"

    assert wheel.name.endswith("_aarch64.whl")
    assert (
        run(
            qemu, "-L", "/usr/aarch64-linux-gnu", python, "-c", ANSWER, cwd=project.unpack(wheel)
        ).stdout
        == "64\n"
    )


@pytest.mark.parametrize(
    "sets", [[], ["cuda.compiler=clang"], ["cuda.separable=true", "debug_archive=true"]]
)
def test_the_same_sources_give_the_same_bytes_from_any_folder_at_any_time(tmp_path, sets):
    env = with_toolchain("cuda-12.9")
    code = "int from_cuda() { return puts(__FILE__ __DATE__ __TIME__); }"
    made = []
    for folder, zone in (("one", "UTC"), ("an/other one", "Asia/Tokyo")):
        project = cuda_project(Project(tmp_path / folder), f"#include <stdio.h>\n{code}")
        wheel = project.wheel(*(f"--set={s}" for s in sets), env=env | {"TZ": zone})
        sdist = project.root / project.run("sdist", env={"TZ": zone}).stdout.strip()
        made.append([path.read_bytes() for path in (wheel, sdist)])
        time.sleep(1)
    assert made[0] == made[1]


@pytest.mark.gpu
@pytest.mark.parametrize("compiler", ["nvcc", "clang"])
def test_the_examples_kernels_agree_with_the_cpu_on_a_gpu(example, compiler):
    if not find("nvidia-smi"):
        pytest.skip("There is no GPU.")
    sets = (f"--set=cuda.compiler={compiler}", "--set=cuda.capabilities=native")
    wheel = example.wheel("--config=cuda", *sets, env=with_toolchain("cuda-12.9"))
    code = """
import fastops, math
x = [math.sin(i) for i in range(70_001)]
def results(**on):
    return [*fastops.saxpy(2, x, x, **on), *fastops.softmax(x, **on), fastops.dot(x, x, **on)]
pairs = zip(results(device="cpu"), results(device="cuda"), strict=True)
print(all(math.isclose(a, b, rel_tol=1e-5) for a, b in pairs))
"""
    assert example.python(wheel, code) == "True"
    example.run(
        "gpus",
        wheel,
        "--native",
        "--require",
        run("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader").stdout,
    )
