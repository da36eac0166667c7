"""From targets and settings to commands."""

import pytest
from support.systems import compiling

from wheelkiln.errors import ConfigError

ONE = "extensions: {demo._core: {sources: [m.cpp, a.c]}}"
GPU = "extensions: {demo._core: {sources: [m.cpp, k.cu]}}\ndefaults: {uses: [cuda]}"
LAYERS = """
libraries:
  base: {sources: [a.c], include_dirs: [inc], defines: {B: 1}, copts: [-Wbase], linkopts: [-lz]}
  upper: {sources: [b.cpp, sub/b.cpp], deps: [base], cxxopts: [-fno-rtti]}
  unused: {sources: [k.cu]}
extensions:
  demo._core: {sources: [m.cpp], deps: [upper], defines: {B: 2}}
"""
SHARED = """
libraries:
  api: {sources: [a.c], shared: true, exports: [api_*]}
extensions:
  demo.sub._core: {sources: [m.cpp], deps: [api]}
"""


def arguments(planned, label):
    """Of the step for this source, or with `link` of the last one."""
    steps = [step for step in planned.steps if label in (step.label, step.kind)]
    return list(steps[-1].arguments)


@pytest.mark.parametrize(
    ("config", "sets", "label", "has", "lacks"),
    [
        (ONE, "", "m.cpp", "/bin/g++ -std=c++17 -fPIC -O2 -DNDEBUG -fvisibility=hidden", "-g"),
        (ONE, "", "a.c", "/bin/gcc -O2", "-std=c++17"),
        (ONE, "mode=dbg", "m.cpp", "-O0 -g", "-O2 -DNDEBUG"),
        (ONE, "mode=fastbuild", "m.cpp", "-fPIC", "-O0 -O2 -g"),
        (ONE, "c_standard=11", "a.c", "-std=c11", ""),
        (ONE, "cxx_standard=GNU++20", "m.cpp", "-std=gnu++20", "-std=c++17"),
        (ONE, "conlyopts=-Wc cxxopts=-Wcxx copts=-Wboth", "a.c", "-Wboth -Wc", "-Wcxx"),
        (ONE, "conlyopts=-Wc cxxopts=-Wcxx copts=-Wboth", "m.cpp", "-Wboth -Wcxx", "-Wc"),
        (ONE, "abi3=3.10", "m.cpp", "-DPy_LIMITED_API=0x030A0000", ""),
        (ONE, "debug_archive=true", "m.cpp", "-O2 -g", ""),
        (ONE, "", "link", "/bin/g++ -shared -Wl,--gc-sections -s", ""),
        (ONE, "mode=dbg", "link", "-shared", "-s -Wl,--gc-sections"),
        (ONE, "copts=-g", "link", "-shared", "-s"),
        (ONE, "mode=dbg strip=on", "link", "-s", ""),
        (LAYERS, "", "a.c", "-DB=1 -Iinc -Wbase", "-fno-rtti"),
        (LAYERS, "", "b.cpp", "-DB=1 -Iinc -fno-rtti", "-Wbase"),
        (LAYERS, "", "m.cpp", "-DB=2 -Iinc", "-DB=1 -Wbase -fno-rtti"),
        (LAYERS, "defines.B=3", "m.cpp", "-DB=3", "-DB=2"),
        (LAYERS, "linkopts=-lssl", "link", "-lz -lssl", ""),
        (SHARED, "", "a.c", "-fPIC", "-fvisibility=hidden"),
        (SHARED, "", "demo/libapi.so", "-Wl,-soname,libapi.so", "-Wl,--exclude-libs,ALL"),
        (SHARED, "", "link", "-Wl,--exclude-libs,ALL -Wl,-rpath,$ORIGIN/..", ""),
        pytest.param(
            GPU,
            "",
            "k.cu",
            "/cuda/nvcc -ccbin=/bin/g++ -Xcompiler=-O2 -DNDEBUG",
            "-rdc=true -G",
            marks=compiling,
        ),
        (GPU, "cuda.capabilities=sm_80", "k.cu", "-gencode=arch=compute_80,code=sm_80", ""),
        (GPU, "cuda.capabilities=ptx_90", "k.cu", "-gencode=arch=compute_90,code=compute_90", ""),
        (GPU, "cuda.debug=1 cuda.compress=size", "k.cu", "--compress-mode=size -G", ""),
        (GPU, "copts=-Wa,-x", "k.cu", r"-Xcompiler=-Wa\,-x", "-Wa,-x"),
        (GPU, "cuda.copts=-lineinfo", "k.cu", "-lineinfo", "-Xcompiler=-lineinfo"),
        (GPU, "cuda.copts=-lineinfo", "m.cpp", "/bin/g++", "-lineinfo"),
        (GPU, "cuda.separable=1", "device code of demo._core", "/cuda/nvcc -dlink", ""),
        (GPU, "cuda.separable=1", "link", "/cuda/lib/libcudadevrt.a", ""),
        (GPU, "", "link", "/cuda/lib/libcudart_static.a", "/cuda/lib/libcudadevrt.a"),
        (
            GPU,
            "cuda.compiler=clang cuda.capabilities=sm_80,compute_90",
            "k.cu",
            "/bin/clang++ --cuda-gpu-arch=sm_80 --cuda-gpu-arch=sm_90 --cuda-include-ptx=sm_90 -O2",
            "--cuda-include-ptx=sm_80",
        ),
    ],
)
def test_a_command_has_these_arguments_in_order_and_not_those(
    plan, config, sets, label, has, lacks
):
    found = arguments(plan(config, *sets.split()), label)
    assert [argument for argument in found if argument in has.split()] == has.split()
    assert not set(found) & set(lacks.split())


@pytest.mark.parametrize(
    ("rule", "sources"),
    [
        ("match: b.cpp", {"b.cpp", "sub/b.cpp"}),
        ("match: /b.cpp", {"b.cpp"}),
        ("regex: '^[am]'", {"a.c", "m.cpp"}),
        ("exclude: '*.cpp'", {"a.c"}),
        ("match: '*.cpp', exclude_regex: sub", {"b.cpp", "m.cpp"}),
    ],
)
def test_a_per_file_rule_reaches_these_sources(plan, rule, sources):
    planned = plan(f"{LAYERS}defaults: {{per_file: [{{{rule}, copts: -Os}}]}}")
    assert {step.label for step in planned.steps if "-Os" in step.arguments} == sources


def test_every_object_of_what_is_reached_is_linked_and_nothing_else_is_compiled(plan):
    *compiling, link = plan(LAYERS).steps
    assert sorted(step.label for step in compiling) == ["a.c", "b.cpp", "m.cpp", "sub/b.cpp"]
    assert len({step.output for step in compiling} & set(link.inputs)) == 4


def test_a_shared_library_is_linked_as_a_file_and_not_as_objects(plan):
    planned = plan(SHARED)
    link = planned.steps[-1]
    assert planned.binaries["demo/libapi.so"] in link.inputs
    assert not any("a.c" in path for path in link.inputs)


@pytest.mark.parametrize(
    ("limited", "built", "code", "is_warned"),
    [
        ("sm_80", "sm_80,sm_86", ["sm_80"], False),
        ("sm_75, sm_90a", "sm_90", ["sm_90a"], False),
        ("sm_90a", "sm_80,sm_90", ["sm_90a"], True),
        ("sm_80, ptx_80", "compute_90", ["compute_80"], False),
    ],
)
def test_a_target_with_its_own_capabilities(plan, limited, built, code, is_warned):
    planned = plan(
        GPU.replace("]}}", f"], capabilities: [{limited}]}}}}"), f"cuda.capabilities={built}"
    )
    gencodes = [a for a in arguments(planned, "k.cu") if a.startswith("-gencode")]
    assert [argument.rpartition("=")[2] for argument in gencodes] == code
    assert bool(planned.warnings) == is_warned


@pytest.mark.parametrize(
    ("config", "sets", "said"),
    [
        (ONE.replace("a.c", "x*.cc"), "", "wheelkiln.yaml:1: x*.cc matches no file"),
        (ONE.replace("a.c", "pyproject.toml"), "", "not a file that can be compiled"),
        (ONE.replace("m.cpp, a.c", "inc/a.h"), "", "are all headers"),
        (GPU, "cuda.enable=off", "k.cu needs CUDA"),
        (GPU, "cuda.copts=-arch=sm_80", "chooses GPUs"),
        (ONE, "debug_archive=1 strip=off", "debug_archive strips the wheel"),
        (ONE, "backend_args=a=b", "is for other backends"),
        (ONE, "abi3=3.1", "abi3 must be from 3.2"),
        (LAYERS.replace("[inc]", "[none]"), "", "the directory none does not exist"),
        (LAYERS.replace("[inc]", "[inc], deps: [upper]"), "", "depend on each other"),
        (LAYERS.replace("[base]", "[demo._core]"), "", "which nothing can link"),
        (LAYERS.replace("[upper]", "[upper], forbid_deps: [base]"), "", "_core -> upper -> base"),
    ],
)
def test_what_cannot_be_built_is_refused(plan, config, sets, said):
    with pytest.raises(ConfigError) as refusal:
        plan(config, *sets.split())
    assert said in str(refusal.value)


def test_planning_writes_nothing_and_gives_the_same_plan_again(plan, project):
    assert plan(GPU) == plan(GPU)
    assert not (project.root / "build").exists()
