"""A variant with one_wheel gives one wheel, which takes the build for the user's framework."""

import json
import re
import shutil
import sys
import zipfile
from email import message_from_bytes

import pytest
from packaging.requirements import Requirement
from support.commands import run
from support.kernels import KERNEL
from support.project import ANSWER, PYPROJECT, Project, module_source
from support.releases import CITABLE
from support.servers import free_port, listening
from support.standins import beside, tensorflow_wheel, torch_wheel
from support.tools import TOOLCHAINS, install_into, new_venv, require, uv, with_toolchain
from support.wheelkiln_itself import commit_and_tag

CONFIG = """\
libraries:
  base: {shared: true, sources: [base.cpp], deps: [torch], exports: [base]}
extensions:
  demo._core: {sources: [csrc/module.cpp], deps: [base]}
variants:
  all:
    matrix: {torch.version: ["1.96", "1.99"]}
    one_wheel: true
    manylinux: auto
    debug_archive: true
"""
BASE = '#include <standin.h>\nextern "C" int base() { return OWN_FUNCTION(); }\n'
THROUGH_CTYPES = "import ctypes; print(ctypes.CDLL('demo/libbase.so').base())"


class Frameworks:
    """The stand-ins as wheels in one directory, each also unpacked, and a cache of their own."""

    def __init__(self, directory):
        self.directory = directory
        wheels = {each: torch_wheel(directory, each) for each in ("1.96.0", "1.98.0", "1.99.1")}
        wheels["1.94.0"] = torch_wheel(directory, "1.94.0", cuda="12.8")
        wheels["1.95.0"] = torch_wheel(directory, "1.95.0", cuda="13.0")
        wheels |= {
            each: tensorflow_wheel(directory, each) for each in ("1.91.0", "1.92.0", "1.93.0")
        }
        self.wheels = wheels
        for version, wheel in wheels.items():
            shutil.unpack_archive(wheel, directory / version, "zip")
        self.env = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": directory}

    def __getitem__(self, version):
        return self.directory / version


@pytest.fixture(scope="module")
def frameworks(tmp_path_factory):
    return Frameworks(tmp_path_factory.mktemp("frameworks"))


def write_project(project, config=CONFIG, base=BASE):
    project.extension("base()", 'extern "C" int base();', config=config)
    pyproject = CITABLE + 'dynamic = ["dependencies"]\n'
    project.write({"base.cpp": base, "pyproject.toml": pyproject, ".gitignore": "build/\ndist/\n"})
    return project


@pytest.fixture(scope="module")
def built(tmp_path_factory, frameworks):
    project = write_project(Project(tmp_path_factory.mktemp("one") / "project"))
    return project, project.wheel("--variant=all", env=frameworks.env)


def read(wheel, name):
    with zipfile.ZipFile(wheel) as archive:
        return archive.read(f"demo-1.0.dist-info/{name}")


def requirements_of(wheel):
    return set(
        map(Requirement, message_from_bytes(read(wheel, "METADATA")).get_all("Requires-Dist"))
    )


def test_each_release_gets_its_own_build(built, frameworks):
    assert built[1].parent == built[0].root / "dist/all"
    assert requirements_of(built[1]) == {Requirement("torch>=1.96,<1.100,!=1.97.*,!=1.98.*")}
    for version, value in (("1.96.0", "96"), ("1.99.1", "99")):
        assert beside(*built, frameworks[version]) == value
        assert beside(*built, frameworks[version], THROUGH_CTYPES) == value
    said = beside(*built, frameworks["1.98.0"], status=1)
    assert "1.96" in said and "1.99" in said and "but this is torch 1.98.0" in said


def test_pip_and_uv_install_it_by_name_and_leave_torch_alone(built, frameworks, tmp_path):
    _, wheel = built
    index = tmp_path / "index"
    for name, files in (("demo", [wheel]), ("torch", frameworks.directory.glob("torch-*.whl"))):
        (index / name).mkdir(parents=True)
        for file in files:
            shutil.copy(file, index / name)
    port = free_port()
    server = (sys.executable, "-m", "http.server", "-b", "127.0.0.1", "-d", index, port)
    from_index = ("--no-cache-dir", "--index-url", f"http://127.0.0.1:{port}/")
    code = f"{ANSWER}; import torch; print(torch.__version__)"
    with listening(port, *server):
        for version in ("1.96.0", "1.99.1"):
            for name, pip in (("pip", (sys.executable, "-m", "pip")), ("uv", (uv(), "pip"))):
                python = new_venv(tmp_path / f"{name}{version}", frameworks.wheels[version])
                if name == "pip":
                    run(*pip, "--python", python, "install", *from_index, "demo")
                else:
                    run(*pip, "install", "--python", python, *from_index, "demo")
                assert run(python, "-I", "-c", code).stdout.split() == [version[2:4], version]


def test_the_hooks_agree_with_the_command(built, frameworks, tmp_path):
    project, wheel = built
    hooks = f"""
from wheelkiln import backend
chosen = {{"variant": "all"}}
assert backend.get_requires_for_build_wheel(chosen) == []
backend.prepare_metadata_for_build_wheel({str(tmp_path)!r}, chosen)
backend.build_wheel({str(tmp_path)!r}, chosen)
backend.get_requires_for_build_editable(chosen)
"""
    said = run(sys.executable, "-c", hooks, cwd=project.root, env=frameworks.env, status=2).stderr
    assert "-C variant=NAME, from: all-torch1.96, all-torch1.99" in said
    assert (tmp_path / wheel.name).read_bytes() == wheel.read_bytes()
    for name in ("METADATA", "entry_points.txt"):
        assert (tmp_path / "demo-1.0.dist-info" / name).read_bytes() == read(wheel, name)


def test_compile_takes_each_build_or_a_named_one(built, frameworks):
    project, _ = built
    printed = project.run("compile", "--variant=all", env=frameworks.env).stdout
    assert "all-torch1.96" in printed and "all-torch1.99" in printed
    said = project.run("plan", "--variant=all", "--json", status=2).stderr
    assert "all-torch1.96" in said
    planned = project.run("plan", "--variant=all-torch1.99", "--json", env=frameworks.env)
    assert "1.99.1" in planned.stdout


def test_gdb_finds_each_builds_debug_info_in_one_archive(built, tmp_path):
    project, wheel = built
    shutil.unpack_archive(wheel.with_suffix(".debug.zip"), tmp_path / "debug")
    binaries = list(project.unpack(wheel).glob("demo/*.libbase.so.build"))
    assert len(binaries) == 2
    for binary in binaries:
        options = ("-nx", "-batch", "-iex", f"set debug-file-directory {tmp_path / 'debug'}")
        shown = run(
            require("gdb", "apt-get install gdb"), *options, "-ex", "info line base", binary
        )
        assert re.search(r'Line 2 of ".*base.cpp"', shown.stdout)


def test_a_release_from_the_sdist_has_the_same_wheel_and_names_its_builds(
    built, frameworks, project
):
    write_project(project, CONFIG + "release: {repository: none, static_index: {folder: site}}\n")
    commit_and_tag(project.root, "v1.0")
    project.run("release", "--no-zenodo", "--upload", env=frameworks.env)
    directory = project.root / "dist/release-1.0"
    assert (directory / built[1].name).read_bytes() == built[1].read_bytes()
    entry, sdist = json.loads((directory / "manifest.json").read_text())["files"]
    assert sdist["name"] == "demo-1.0.tar.gz" and entry["variant"] == "all"
    assert [each["build_requires"]["torch"] for each in entry["builds"]] == ["1.96.0", "1.99.1"]
    assert all(each["toolchain"] for each in entry["builds"])
    page = (project.root / "site/index.html").read_text()
    assert "<td>torch 1.96 or 1.99</td>" in page and "torch==" not in page


def test_a_build_that_fails_is_named_and_leaves_no_wheel(project, frameworks):
    write_project(project, base=BASE + "#if MINOR == 99\n#error too new\n#endif\n")
    said = project.run("wheel", "--variant=all", env=frameworks.env, status=1).stderr
    assert "In all-torch1.99:" in said and "too new" in said
    assert not list(project.root.rglob("*.whl"))


def test_tensorflow(project, frameworks):
    config = CONFIG.replace("torch", "tensorflow").replace("1.96", "1.91").replace("1.99", "1.93")
    write_project(project, config, BASE.replace("OWN_FUNCTION()", "MINOR"))
    project.write({"pyproject.toml": PYPROJECT + 'dependencies = ["tensorflow-cpu"]\n'})
    wheel = project.wheel("--variant=all", "--set=manylinux=", env=frameworks.env)
    ranged = Requirement("tensorflow-cpu>=1.91,<1.94,!=1.92.*")
    assert requirements_of(wheel) == {Requirement("tensorflow-cpu"), ranged}
    assert beside(project, wheel, frameworks["1.91.0"], THROUGH_CTYPES) == "91"
    assert beside(project, wheel, frameworks["1.93.0"], THROUGH_CTYPES) == "93"
    assert "this is TensorFlow 1.92.0" in beside(project, wheel, frameworks["1.92.0"], status=1)


def test_an_abi3_wheel_serves_every_python(project, frameworks):
    write_project(project, CONFIG + '    abi3: "3.11"\npythons: ["3.11", "3.12"]\n')
    options = ("--variant=all", "--python=all", "--set=manylinux=", "--json")
    (entry,) = json.loads(project.run("wheel", *options, env=frameworks.env).stdout)["wheels"]
    assert "-cp311-abi3-" in entry["path"]
    assert beside(project, project.root / entry["path"], frameworks["1.96.0"]) == "96"


def test_pybind11_classes_are_pickled_under_one_release_and_loaded_under_another(
    project, frameworks
):
    source = """
        #include <pybind11/pybind11.h>
        #include <standin.h>
        struct Box { int value; };
        PYBIND11_MODULE(_core, module) {
            pybind11::class_<Box>(module, "Box")
                .def(pybind11::init([] { return Box{OWN_FUNCTION()}; }))
                .def("both", [](const Box& box) { return box.value * 100 + OWN_FUNCTION(); })
                .def(pybind11::pickle(
                    [](const Box& box) { return pybind11::make_tuple(box.value); },
                    [](pybind11::tuple state) { return Box{state[0].cast<int>()}; }));
        }
    """
    config = "extensions: {demo._core: {sources: [csrc/module.cpp], deps: [torch, pybind11]}}\n"
    config += "variants: {all: {matrix: {torch.version: ['1.96', '1.99']}, one_wheel: true}}\n"
    write_project(project, config + "defaults: {copts: [-O0]}").write({"csrc/module.cpp": source})
    site = install_into(project.root.parent / "site", "pybind11")
    wheel = project.wheel("--variant=all", env={**frameworks.env, "PYTHONPATH": site})
    dump = "import pickle, demo._core; print(pickle.dumps(demo._core.Box()))"
    pickled = beside(project, wheel, frameworks["1.96.0"], dump)
    load = f"import pickle; print(pickle.loads({pickled}).both())"
    assert beside(project, wheel, frameworks["1.99.1"], load) == "9699"


def test_cuda_12_cuda_13_and_the_cpu_in_one_wheel(project, frameworks, tmp_path):
    with_toolchain("cuda-12.9", "cuda-13.0")
    # The stand-ins must not get into the user's own cache.
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/toolchains").symlink_to(TOOLCHAINS)
    env = {**frameworks.env, "WHEELKILN_CACHE_DIR": tmp_path / "cache"}
    config = """
        extensions:
          demo._core:
            sources: [csrc/module.cpp]
            deps: [torch]
            when: {cuda: {sources: [k.cu], defines: {ON_GPU: 1}}}
        variants:
          gpu:
            one_wheel: true
            cuda.capabilities: [sm_80]
            manylinux: auto
            matrix: {torch.version: ["1.94", "1.95"], cuda.enable: [on, off]}
            matrix_exclude: [{torch.version: "1.94", cuda.enable: off}]
    """
    declarations = """
        #include <standin.h>
        #ifdef ON_GPU
        int toolkit();
        int cuda() { return 100 * toolkit() + c10::cuda::major(); }
        #else
        int cuda() { return 0; }
        #endif
    """
    write_project(project, config)
    project.write({"csrc/module.cpp": module_source("100 * cuda() + OWN_FUNCTION()", declarations)})
    project.write({"k.cu": KERNEL + "int toolkit() { return __CUDACC_VER_MAJOR__; }"})
    wheel = project.wheel("--variant=gpu", env=env)
    assert beside(project, wheel, frameworks["1.94.0"]) == "121294"
    assert beside(project, wheel, frameworks["1.95.0"]) == "131395"
    shutil.unpack_archive(torch_wheel(tmp_path, "1.95.0+cpu"), tmp_path / "cpu", "zip")
    assert beside(project, wheel, tmp_path / "cpu") == "95"

    commit_and_tag(project.root, "v1.0")
    project.run("index", wheel, "-o", tmp_path / "site", env=env)
    assert "<td>12, 13</td>" in (tmp_path / "site/index.html").read_text()
    project.write({"wheelkiln.yaml": config.replace("sm_80", "sm_80, sm_90")})
    assert "is none on 9.0" in project.run("check", wheel, env=env, status=1).output


def test_the_release_of_a_project_that_keeps_setuptools(project, frameworks):
    setup = """
        import os, torch
        from setuptools import Extension, setup
        home = os.path.dirname(torch.__file__)
        where = dict(include_dirs=[f"{home}/include"], extra_objects=[f"{home}/lib/libc10.so"])
        core = Extension("demo._core", ["module.cpp"], **where)
        setup(packages=["demo"], ext_modules=[core])
    """
    config = "variants: {all: {matrix: {torch.version: ['1.96', '1.99']}, one_wheel: true}}"
    config += "\ndefaults: {manylinux: auto}"
    pyproject = '[build-system]\nrequires = ["setuptools>=77"]\n'
    pyproject += '[project]\nname = "demo"\nversion = "1.0"\ndynamic = ["dependencies"]'
    project.write({"pyproject.toml": pyproject})
    project.write({"wheelkiln.yaml": config, "setup.py": setup})
    project.write({"module.cpp": module_source("OWN_FUNCTION()", "#include <standin.h>")})
    project.write({"demo/__init__.py": "from demo import _core"})
    project.write({".gitignore": "build/\ndist/\n*.egg-info/"})
    commit_and_tag(project.root, "v1.0")
    project.run("release", "--no-zenodo", env={"PIP_FIND_LINKS": frameworks.directory})
    (wheel,) = project.root.glob("dist/release-1.0/*.whl")
    assert requirements_of(wheel) == {Requirement("torch>=1.96,<1.100,!=1.97.*,!=1.98.*")}
    assert beside(project, wheel, frameworks["1.96.0"]) == "96"
    assert beside(project, wheel, frameworks["1.99.1"]) == "99"
