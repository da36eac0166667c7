"""What a plan must say for its binaries to load. conformance/ loads the large ones."""

import sys

import pytest

from wheelkiln.errors import ConfigError
from wheelkiln.toolchain import buildenv

GPU = "extensions: {demo._core: {sources: [m.cpp, k.cu]}}\ndefaults: {uses: [cuda]}"
TORCH_FLAGS = [
    "-D__CUDA_NO_HALF_OPERATORS__",
    "-D__CUDA_NO_HALF_CONVERSIONS__",
    "-D__CUDA_NO_BFLOAT16_CONVERSIONS__",
    "-D__CUDA_NO_HALF2_OPERATORS__",
    "--expt-relaxed-constexpr",
]


def arguments(planned, kind):
    return [word for step in planned.steps if step.kind == kind for word in step.arguments]


@pytest.fixture
def packages(project, monkeypatch):
    """Empty stand-ins for what a build requires."""
    names = ("nanobind", "pybind11", "cython", "torch")
    project.write({f"site/{name}/__init__.py": "" for name in names})
    monkeypatch.setattr(sys, "path", [*sys.path, str(project.root / "site")])


@pytest.fixture
def python(monkeypatch):
    """Plans for the Python with this ABI."""

    def become(abi):
        monkeypatch.setattr(buildenv, "RUNNING_ABI", abi)

    return become


@pytest.mark.parametrize(
    "flags",
    [
        "cuda.copts: [-rdc=true]",
        "cuda.copts: [-O3, -rdc, 'true']",
        "cuda.copts: [--relocatable-device-code=true]",
        "cuda.copts: --relocatable-device-code true",
        "cuda.copts: [-dc]",
        "cuda.copts: [--device-c]",
        "cuda.compiler: clang, cuda.copts: [-fgpu-rdc]",
        "cuda.compiler: clang, per_file: [{match: k.cu, copts: -fcuda-rdc}]",
    ],
)
def test_relocatable_device_code_needs_the_setting_that_links_it(plan, flags):
    config = GPU.replace("uses: [cuda]", f"uses: [cuda], {flags}")
    with pytest.raises(ConfigError, match=r"(?s)wheelkiln.yaml:2: .*cuda\.separable: true"):
        plan(config)
    assert "-dlink" in arguments(plan(config, "cuda.separable=true"), "link")
    only_in_other_builds = config.replace(", k.cu]", "], when: {dbg: {sources: [k.cu]}}", 1)
    assert plan(only_in_other_builds).binaries


def test_turning_relocatable_device_code_off_is_no_fault(plan):
    assert "-rdc=false" in arguments(plan(GPU, "cuda.copts=-rdc=false"), "cuda")


@pytest.mark.usefixtures("packages")
@pytest.mark.parametrize(
    ("abi", "setting", "is_declared"),
    [
        ("cp314t", (), False),
        ("cp314t", ("free_threaded=true",), True),
        ("cp314", ("free_threaded=true",), False),
    ],
)
def test_a_module_is_declared_safe_without_the_gil_only_on_request(
    plan, project, python, abi, setting, is_declared
):
    python(abi)
    project.write({"c.pyx": "", "p.cpp": "PYBIND11_MODULE(_p, m) {}"})
    project.write({"q.cpp": "PYBIND11_MODULE(_q, m, py::mod_gil_not_used()) {}"})
    config = """
extensions:
  demo._n: {sources: [m.cpp], deps: [nanobind]}
  demo._c: {sources: [c.pyx]}
  demo._p: {sources: [p.cpp], deps: [pybind11]}
  demo._q: {sources: [q.cpp], deps: [pybind11]}
"""
    planned = plan(config, *setting)
    assert ("-DNB_FREE_THREADED" in arguments(planned, "c++")) == is_declared
    assert ("freethreading_compatible=True" in arguments(planned, "cython")) == is_declared
    assert ["demo._p" in warning for warning in planned.warnings] == [True] * is_declared


@pytest.mark.usefixtures("packages")
def test_nanobind_has_no_stable_abi_before_3_12(plan, python):
    python("cp313")
    config = "extensions: {demo._core: {sources: [m.cpp], deps: [nanobind]}}"
    with pytest.raises(ConfigError, match=r"wheelkiln.yaml:1: nanobind needs .* 3\.12"):
        plan(config, "abi3=3.11")
    assert "-DPy_LIMITED_API=0x030C0000" in arguments(plan(config, "abi3=3.12"), "c++")


@pytest.mark.usefixtures("packages")
@pytest.mark.parametrize(
    ("sets", "expected"),
    [
        ((), TORCH_FLAGS),
        (("cuda.compiler=clang",), TORCH_FLAGS[:4]),
        (("cuda.copts=-U__CUDA_NO_HALF_OPERATORS__",), TORCH_FLAGS[1:]),
        (("copts=-U __CUDA_NO_HALF_OPERATORS__",), TORCH_FLAGS[1:]),
    ],
)
def test_cuda_sources_get_the_flags_of_torchs_own_builder(plan, project, sets, expected):
    project.write({"site/torch/version.py": "__version__ = '2.13.0'\ncuda = '12.9'"})
    planned = plan(GPU.replace("k.cu]", "k.cu], deps: [torch]"), *sets)
    assert [word for word in arguments(planned, "cuda") if word in TORCH_FLAGS] == expected
    assert not set(arguments(planned, "c++")) & set(TORCH_FLAGS)
    assert "-Wl,--disable-new-dtags" in arguments(planned, "link")


@pytest.mark.usefixtures("packages")
@pytest.mark.parametrize(
    ("version", "required"),
    [
        ("2.8.1+cu129", "2.8.*"),
        ("2.8.0a0+5228986c39.nv25.06", "2.8.0a0"),
        ("2.9.0.dev20250801+cpu", "2.9.0.dev20250801"),
    ],
)
def test_a_build_on_a_snapshot_of_torch_requires_that_snapshot(plan, project, version, required):
    project.write({"site/torch/version.py": f"__version__ = '{version}'\ncuda = '12.9'"})
    planned = plan(GPU.replace("k.cu]", "k.cu], deps: [torch]"))
    assert f"torch=={required}" in planned.requirements


@pytest.mark.parametrize(
    ("name", "member"),
    [
        ("zstd-1.5", "demo/libzstd-1.5.so"),
        ("lua5.4", "demo/liblua5.4.so"),
        ("ssl.3", "demo/libssl.3.so"),
        ("glib-2.x", "demo/libglib-2.x.so"),
        ("demo.v2.zstd-1.5.7", "demo/v2/libzstd-1.5.7.so"),
        ("demo.7z", "demo/lib7z.so"),
        ("demo.sub.api", "demo/sub/libapi.so"),
    ],
)
def test_a_dot_in_a_version_does_not_make_a_directory(plan, name, member):
    planned = plan(f"libraries: {{{name}: {{sources: [a.c], shared: true}}}}")
    assert list(planned.binaries) == [member]
    assert f"-Wl,-soname,{member.rpartition('/')[2]}" in arguments(planned, "link")


def test_two_libraries_that_the_loader_cannot_tell_apart_are_refused(plan):
    config = """
libraries:
  demo.a.util: {sources: [a.c], shared: true}
  demo.b.util: {sources: [b.cpp], shared: true}
extensions: {demo._core: {sources: [m.cpp], deps: [demo.a.util, demo.b.util]}}
"""
    with pytest.raises(ConfigError, match=r"wheelkiln.yaml:3: .* both libutil\.so"):
        plan(config)


@pytest.mark.parametrize(
    ("gpu", "is_left_out"),
    [
        ("when: {cuda: {sources: [entry.cu]}}", True),
        ("sources: [inc/a.h], deps: [cub], when: {cuda: {sources: [entry.cu]}}", True),
        ("deps: [kernels]", True),
        ("when: {cuda: {deps: [kernels]}}", True),
        ("deps: [common], when: {cuda: {sources: [entry.cu]}}", True),
        ("deps: [entry], when: {cuda: {sources: [k.cu]}}", False),
    ],
)
def test_an_extension_whose_sources_are_for_other_builds_is_left_out(
    plan, project, gpu, is_left_out
):
    project.write(dict.fromkeys(("entry.cu", "entry.cpp"), "NB_MODULE(_gpu, m) {}"))
    config = f"""
libraries:
  kernels: {{when: {{cuda: {{sources: [entry.cu]}}}}}}
  common: {{sources: [a.c]}}
  entry: {{sources: [entry.cpp]}}
extensions:
  demo._core: {{sources: [m.cpp]}}
  demo._gpu: {{{gpu}}}
"""
    planned = plan(config)
    assert len(planned.binaries) == 2 - is_left_out
    assert any("demo._gpu is left out" in line for line in planned.decisions) == is_left_out
    assert len(plan(config.replace("cub", ""), "cuda.enable=on").binaries) == 2


def test_a_shared_library_that_is_left_out_still_gives_its_headers(plan):
    config = """
libraries: {gpu: {shared: true, include_dirs: [inc], when: {cuda: {sources: [k.cu]}}}}
extensions: {demo._core: {sources: [m.cpp], deps: [gpu]}}
"""
    planned = plan(config)
    assert len(planned.binaries) == 1
    assert "-Iinc" in arguments(planned, "c++")


def test_an_extension_that_no_build_has_sources_for_is_refused(plan):
    with pytest.raises(ConfigError, match="has no sources"):
        plan("extensions: {demo._core: {when: {cuda: {defines: {A: 1}}}}}")


@pytest.mark.parametrize(
    ("abi", "abi3", "needs_init"),
    [
        ("cp314", "off", True),
        ("cp315", "off", False),
        ("cp315", "3.12", True),
        ("cp316", "3.15", False),
    ],
)
def test_pyinit_is_required_where_some_python_knows_no_other_entry(
    plan, python, abi, abi3, needs_init
):
    python(abi)
    files = plan("extensions: {demo._core: {sources: [a.c]}}", f"abi3={abi3}").files
    (script,) = (text for path, text in files.items() if path.endswith(".exports"))
    assert ("PyInit__core;" in script) == needs_init
    assert "ModExport__core;" in script
