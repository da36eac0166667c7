"""CUDA as projects use it, with the machine's nvcc. cuobjdump is the judge."""

import json

import pytest
from support.commands import run
from support.kernels import CUDA_CONFIG, KERNEL, cuda_project
from support.project import ANSWER, CONFIG
from support.tools import gpu_targets, new_venv, readelf, require, require_nvcc, with_toolchain

pytestmark = pytest.mark.usefixtures("nvcc")

ODD_TEXT = "$HOME `id` a,b \\\\ \\\"q\\\" 'r' ; # é"


@pytest.fixture
def nvcc():
    require_nvcc()


def test_the_wheel_holds_exactly_what_was_asked_for(project):
    wheel = cuda_project(project).wheel("--set=cuda.capabilities=ptx_75,sm_90a,compute_80")
    assert gpu_targets(project.binary(wheel)) == {"ptx_75", "sm_80", "ptx_80", "sm_90a"}


def test_a_header_that_only_a_cu_file_includes_is_tracked(project):
    cuda_project(project, '#include "my headers/n.cuh"\nint from_cuda() { return N; }')
    for number in ("1", "2"):
        project.write({"csrc/my headers/n.cuh": f"#define N {number}"})
        assert project.python(project.wheel(), ANSWER) == number
    assert "] compile" not in project.run("compile").stderr


def test_a_cpu_build_after_a_cuda_build_gives_a_cpu_wheel(project):
    project.extension(config=CONFIG + "    when: {cuda: {sources: [k.cu]}}")
    project.write({"k.cu": KERNEL})
    for switch in ("on", "off"):
        wheel = project.wheel(f"--set=cuda.enable={switch}", "--set=cuda.capabilities=sm_80")
        assert (".nv_fatbin" in readelf(project.binary(wheel), "-S")) == (switch == "on")


@pytest.mark.parametrize("compiler", ["nvcc", "clang"])
def test_a_define_is_the_same_text_in_cxx_and_cuda(project, compiler):
    env = with_toolchain("cuda-12.9") if compiler == "clang" else {}
    config = f"{CUDA_CONFIG}    defines: {json.dumps({'TEXT': f'{chr(34)}{ODD_TEXT}{chr(34)}'})}"
    project.extension("strcmp(TEXT, text()) ? text() : TEXT", "const char* text();", config=config)
    project.write({"csrc/k.cu": "const char* text() { return TEXT; }"})
    wheel = project.wheel(f"--set=cuda.compiler={compiler}", env=env)
    assert project.python(wheel, ANSWER) == "$HOME `id` a,b \\ \"q\" 'r' ; # é"


@pytest.mark.parametrize(
    ("listed", "said"),
    [
        ("sm_70,sm_80", ["sm_70 needs CUDA 12.9 or older", "install cuda-12.9", "=sm_80"]),
        ("sm_80,sm_990", ["does not know it", "sm_120"]),
        ("sm_100,sm_100f", ["cannot put sm_100 and sm_100f"]),
    ],
)
@pytest.mark.in_process
def test_a_capability_that_the_toolkit_lacks_stops_the_build(project, listed, said):
    selection = ("--set=cuda.version=13", f"--set=cuda.capabilities={listed}")
    env = with_toolchain("cuda-13.0")
    message = cuda_project(project).run("wheel", *selection, env=env, status=2).stderr
    assert [words for words in said if words not in message] == []
    assert not (project.root / "build").exists()


@pytest.mark.in_process
def test_native_asks_the_machine_and_all_major_the_toolkit(project):
    cuda_project(project).write({"bin/nvidia-smi": "#!/bin/sh\necho $FOUND\n"})
    (project.root / "bin/nvidia-smi").chmod(0o755)
    env = {"PATH": f"{project.root}/bin:/usr/bin:/bin", **with_toolchain("cuda-13.0")}
    native = ("plan", "--set=toolchain=cuda-13", "--set=cuda.capabilities=native")

    assert "code=sm_89" in project.run(*native, env=env | {"FOUND": "8.9"}).stdout
    assert "shows none" in project.run(*native, env=env, status=2).stderr
    said = project.run(*native, "--set=cuda.capabilities=all-major", env=env).stderr
    assert "sm_75, sm_80, sm_90, sm_100, sm_110, compute_120" in said


def test_a_target_limited_to_other_gpus_is_announced_and_partial(project):
    library = "    deps: [hopper]\nlibraries: {hopper: {sources: [h.cu], capabilities: [sm_90a]}}"
    cuda_project(project, extra=library).write({"h.cu": KERNEL.replace("launch", "other")})
    result = project.run("wheel")

    assert "hopper is limited to sm_90a, so its kernels will fail at launch on 8.0" in result.stderr
    (verdicts,) = project.run("gpus", "--json").json["wheels"][0]["libraries"].values()
    assert [verdicts[gpu] for gpu in ("7.5", "8.0", "9.0")] == ["none", "partial", "partial"]


def test_auto_says_what_it_decided(project):
    project.extension(config=CONFIG + "    when: {cuda: {sources: [k.cu]}}")
    project.write({"k.cu": KERNEL})
    result = project.run("plan", "--set=cuda.enable=auto")
    assert "auto, so on" in result.stderr
    assert "k.cu" in result.stdout
    without_cuda = ("--config=arm", "--set=toolchain=arm", "--set=cuda.version=11")
    result = project.run("plan", "--set=cuda.enable=auto", *without_cuda, env=with_toolchain("arm"))
    assert "auto, so off" in result.stderr
    assert "k.cu" not in result.stdout


@pytest.mark.parametrize("compiler", ["nvcc", "clang"])
def test_separable_compilation_links_device_code_across_files(project, compiler):
    env = with_toolchain("cuda-12.9") if compiler == "clang" else {}
    caller = "__device__ int far(); __global__ void k(int* x) { *x = far(); }"
    cuda_project(project).write(
        {"csrc/a.cu": caller, "csrc/b.cu": "__device__ int far() { return 1; }"}
    )
    selection = (f"--set=cuda.compiler={compiler}", "--set=cuda.capabilities=compute_80")
    wheel = project.wheel(*selection, "--set=cuda.separable=true", env=env)

    assert project.python(wheel, ANSWER) == "42"
    assert "sm_80" in gpu_targets(project.binary(wheel))
    (verdicts,) = project.run("gpus", wheel, "--json").json["wheels"][0]["libraries"].values()
    assert [verdicts[gpu] for gpu in ("7.5", "8.6", "9.0")] == ["none", "native", "jit"]


def test_cub_and_thrust_compile_in_cuda_and_in_cxx(project):
    code = """
#include <cub/warp/warp_reduce.cuh>
__global__ void sum(int* x) {
  __shared__ cub::WarpReduce<int>::TempStorage room;
  *x = cub::WarpReduce<int>(room).Sum(x[threadIdx.x]);
}
int from_cuda() { return CUB_MAJOR_VERSION > 0; }
"""
    cuda_project(project, code, "    deps: [cub, thrust]")
    project.extension(
        "from_cuda() + (THRUST_VERSION > 0)",
        "#include <thrust/version.h>\nint from_cuda();",
        config=CUDA_CONFIG + "    deps: [cub, thrust]",
    )
    assert project.python(project.wheel(), ANSWER) == "2"


@pytest.mark.parametrize("compiler", ["nvcc", "clang"])
@pytest.mark.in_process
def test_compression_and_device_debug_info_are_settings(project, compiler):
    env = with_toolchain("cuda-12.9")
    cuda_project(project)

    def binary(*sets):
        common = ("toolchain=cuda-12.9", f"cuda.compiler={compiler}")
        return project.binary(project.wheel(*(f"--set={s}" for s in (*common, *sets)), env=env))

    def fatbin_size(path):
        (row,) = (r for r in readelf(path, "-S").splitlines() if " .nv_fatbin " in r)
        return int(row.partition("]")[2].split()[4], 16)

    def has_debug_info(path):
        run(require("cuobjdump", ""), "-xelf", "all", path, cwd=path.parent)
        return any(".debug_info" in readelf(cubin, "-S") for cubin in path.parent.glob("*.cubin"))

    plain = binary("cuda.compress=none", "mode=dbg")
    assert fatbin_size(binary("cuda.compress=size", "mode=dbg")) < fatbin_size(plain)
    assert not has_debug_info(plain)
    assert has_debug_info(binary("cuda.debug=true"))


def test_the_shared_runtime_and_curand_load_from_nvidias_wheels(project, tmp_path):
    code = """
#include <curand.h>
int from_cuda() {
  int version = 0;
  curandGetVersion(&version);
  return version / 1000;
}
"""
    cuda_project(project, code, "    deps: [curand]")
    sets = ("toolchain=cuda-13", "cuda.runtime=shared", "manylinux=2_28")
    wheel = project.wheel(*(f"--set={s}" for s in sets), env=with_toolchain("cuda-13.0"))
    files = project.unpack(wheel)
    metadata = next(files.glob("*.dist-info/METADATA")).read_text()

    assert [path.name[:5] for path in files.rglob("*.so*")] == ["_core"]
    assert "Requires-Dist: nvidia-curand<11,>=10.4" in metadata
    assert "Requires-Dist: nvidia-cuda-runtime<14,>=13.0" in metadata
    script = f"{ANSWER}; print(open('/proc/self/maps').read())"
    answer, maps = run(
        new_venv(tmp_path / "venv", wheel), "-c", script, env={"LD_LIBRARY_PATH": ""}
    ).stdout.split("\n", 1)
    assert answer == "10"
    for library in ("libcurand.so.10", "libcudart.so.13"):
        assert f"site-packages/nvidia/cu13/lib/{library}" in maps


def test_a_limited_target_excuses_only_the_gpus_that_it_leaves_out(project):
    library = "    deps: [new]\nlibraries: {new: {sources: [h.cu], capabilities: [sm_90, sm_100]}}"
    cuda_project(project, extra=library).write({"h.cu": KERNEL.replace("launch", "other")})
    wheel = project.wheel()
    wider = "--set=cuda.capabilities=sm_80,sm_100"
    findings = project.run("check", wheel, wider, "--private-index", "--json", status=1).json
    about_gpus = [each for each in findings["findings"] if each["rule"] == "gpus"]
    assert [each["severity"] for each in about_gpus] == ["warning", "error"]
    assert "on 10.0" in about_gpus[1]["message"]


@pytest.mark.in_process
@pytest.mark.parametrize("variant", ["cuda: {cuda.enable: off}", "no-cuda: {}", "cpu: {}"])
def test_a_variant_may_be_without_cuda_on_purpose(project, variant):
    when = "    when: {cuda: {sources: [k.cu]}}\n"
    project.extension(config=f"{CONFIG}{when}variants: {{{variant}}}")
    name = variant.partition(":")[0]
    planned = project.run("plan", "--variant", name, "--set=cuda.capabilities=sm_80").stdout
    assert "module.cpp" in planned
    assert "k.cu" not in planned
