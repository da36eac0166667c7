"""The setting build_dir, and source trees that cannot be written."""

import gzip
import os
import sys
from contextlib import contextmanager

import pytest
from support.commands import run
from support.kernels import KERNEL
from support.project import ANSWER, CONFIG, PYPROJECT, Project, module_source
from support.releases import CITABLE, commit_and_tag
from support.repositories import PURE, built, git
from support.tools import new_venv, require, require_nvcc

from wheelkiln.release import releasing

# Each of these files lies in the build directory or is reached through it, and names itself.
EVERYTHING = {
    "wheelkiln.yaml": """
        generate:
          csrc/made.cpp: {template: made.in}
          csrc/made.h: {template: header.in}
        libraries:
          codec: {cmake: {source: codec}}
        extensions:
          demo._core:
            sources: [csrc/module.cpp, csrc/made.cpp, output.cpp]
            precompiled_header: csrc/all.h
            deps: [codec]
        defaults: {copts: [-g], strip: off}
    """,
    "made.in": '#include "made.h"\nconst char* made() { return __FILE__ " " HEADER; }\n',
    "header.in": '#define HEADER "h"\nconst char* header() { return __FILE__; }\n',
    "output.cpp": "const char* output() { return __FILE__; }\n",
    "csrc/all.h": "#pragma once\ninline const char* all() { return __FILE__; }\n",
    "codec/CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.18)
        project(codec C)
        configure_file(c.in c.c)
        add_library(codec ${CMAKE_BINARY_DIR}/c.c)
        install(TARGETS codec)
        install(FILES codec.h TYPE INCLUDE)
    """,
    "codec/c.in": "const char* codec(void) { return __FILE__; }\n",
    "codec/codec.h": 'extern "C" const char* codec();\ninline auto both() { return __FILE__; }\n',
    "csrc/module.cpp": module_source("all()[0] + both()[0] + codec()[0]", "#include <codec.h>"),
}
KEPT = {
    "scikit_build_core.build": {
        "CMakeLists.txt": """
            cmake_minimum_required(VERSION 3.25)
            project(demo CXX)
            find_package(Python COMPONENTS Interpreter Development.Module REQUIRED)
            configure_file(module.cpp made.cpp COPYONLY)
            python_add_library(_core MODULE ${CMAKE_BINARY_DIR}/made.cpp WITH_SOABI)
            install(TARGETS _core DESTINATION demo)
        """
    },
    "setuptools.build_meta": {
        "setup.py": """
            from setuptools import Extension, setup
            setup(packages=["demo"], ext_modules=[Extension("demo._core", ["module.cpp"])])
        """
    },
}


def entries(root):
    return sorted(path for path in root.rglob("*") if ".git" not in path.parts)


@contextmanager
def read_only(root):
    """Yield the words that run a command so that it cannot write below `root`, even as root."""
    run("chmod", "-R", "a-w", root)
    prefix = []
    if os.geteuid() == 0:
        setpriv = require("setpriv", "apt-get install util-linux")
        prefix = [setpriv, "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    try:
        run(*prefix, "touch", root / "proof", status=1)
        yield prefix
    finally:
        run("chmod", "-R", "u+w", root)


def wheelkiln(project):
    return (sys.executable, "-m", "wheelkiln", "-C", project.root)


@pytest.mark.parametrize("place", ["out", "../elsewhere/ü", "src/demo/state"])
def test_the_wheel_is_the_same_wherever_it_is_built(project, tmp_path, place):
    require("cmake", "apt-get install cmake")
    project.extension()
    project.write(EVERYTHING)
    moved = project.wheel(f"--set=build_dir={place}")
    assert not (project.root / "build").exists()
    again = project.run("wheel", f"--set=build_dir={place}").stderr
    assert "] compile" not in again and "] Building" not in again
    assert moved.read_bytes() == project.wheel().read_bytes()
    assert bytes(tmp_path) not in project.binary(moved).read_bytes()


def test_generated_cuda_code_is_the_same_wherever_it_is_built(project, tmp_path):
    require_nvcc()
    config = CONFIG.replace("module.cpp", "module.cpp, k.cu")
    config += "generate: {k.cu: {template: k.in}}\n"
    config += "defaults: {uses: [cuda], cuda.capabilities: [sm_80], copts: [-g], strip: off}"
    project.extension(config=config)
    project.write({"k.in": KERNEL + "const char* file() { return __FILE__; }\n"})
    moved = project.wheel(f"--set=build_dir={tmp_path}/elsewhere")
    assert moved.read_bytes() == project.wheel().read_bytes()


def test_cells_share_objects_outside_the_project(project, tmp_path):
    project.extension(config=CONFIG + "variants: {a: {name_suffix: -a}, b: {name_suffix: -b}}")
    env = {"WHEELKILN_BUILD_DIR": tmp_path / "elsewhere"}
    project.wheel("--variant=a", env=env)
    assert "compile " not in project.run("wheel", "--variant=b", env=env).stderr


def test_a_read_only_tree_says_what_it_needs_and_then_builds(project, tmp_path):
    project.extension("7")
    elsewhere = f"--set=build_dir={tmp_path}/elsewhere"
    with read_only(project.root) as prefix:
        command = (*prefix, *wheelkiln(project))
        said = run(*command, "wheel", status=1).stderr
        assert f"{project.root}/build" in said and "--set build_dir=DIR" in said
        for kind in ("wheel", "sdist"):
            said = run(*command, kind, elsewhere, status=1).stderr
            assert f"{project.root}/dist" in said and "-o DIR" in said
            run(*command, kind, elsewhere, "-o", tmp_path / "out")
    assert project.python(next(tmp_path.glob("out/*.whl")), ANSWER) == "7"


@pytest.mark.parametrize("backend", KEPT)
def test_a_kept_backend_builds_a_read_only_tree_into_the_same_wheel(project, tmp_path, backend):
    project.write({"pyproject.toml": PYPROJECT.replace("wheelkiln.backend", backend)})
    project.write({"module.cpp": module_source("__FILE__"), "demo/__init__.py": ""})
    project.write({"wheelkiln.yaml": "{}", **KEPT[backend]})
    with read_only(project.root) as prefix:
        options = (f"--set=build_dir={tmp_path}/elsewhere", "-o", tmp_path / "out")
        run(*prefix, *wheelkiln(project), "wheel", *options)
    assert next(tmp_path.glob("out/*.whl")).read_bytes() == project.wheel().read_bytes()


def test_pip_installs_a_read_only_tree_as_editable(project, tmp_path):
    project.extension("1")
    elsewhere = f"build_dir={tmp_path}/elsewhere"
    python = new_venv(tmp_path / "venv")
    pip = (sys.executable, "-m", "pip", "install", "--no-build-isolation", "--no-index")
    with read_only(project.root) as prefix:
        target = (f"--prefix={tmp_path}/venv", "--ignore-installed")
        run(*prefix, *pip, *target, f"--config-settings=set={elsewhere}", "-e", project.root)
        assert run(*prefix, python, "-c", ANSWER).stdout == "1\n"
    project.extension("2")
    project.run("compile", "--set", elsewhere)
    assert run(python, "-c", ANSWER).stdout == "2\n"
    assert not (project.root / "build").exists()


def test_nox_puts_its_environment_there_too(project, tmp_path):
    tool = Project(tmp_path / "tool")
    tool.write({**PURE, "pyproject.toml": PYPROJECT.replace("demo", "demotool")})
    tool.write({"wheelkiln.yaml": "packages: [demo]"})
    project.write({**PURE, "pyproject.toml": PYPROJECT.replace("[]", '["demotool"]')})
    project.write({"noxfile.py": "from wheelkiln import sessions\nsessions.register()"})
    env = {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": tool.wheel().parent}
    options = (f"--set=build_dir={tmp_path}/elsewhere", "-o", tmp_path / "out")
    with read_only(project.root) as prefix:
        nox = (sys.executable, "-m", "nox", "-s", "wheel(default)", "--", *options)
        run(*prefix, *nox, cwd=project.root, env=env)
    assert list(tmp_path.glob("elsewhere/*/env-*")) and list(tmp_path.glob("out/*.whl"))


@pytest.mark.parametrize("shared", ["elsewhere", "project/inner/build"])
def test_two_projects_keep_apart_in_one_directory_and_clean_their_own(project, tmp_path, shared):
    inner = Project(project.root / "inner")
    env = {"WHEELKILN_BUILD_DIR": tmp_path / shared}
    project.extension("1")
    inner.extension("2")
    binaries = [each.run("compile", env=env).stdout.strip() for each in (project, inner)]
    assert binaries[0] != binaries[1]
    for each, answer in ((project, "1"), (inner, "2")):
        result = each.run("wheel", env=env)
        assert "[1/" not in result.stderr
        assert each.python(result.stdout.strip(), ANSWER) == answer
    project.run("clean", env=env)
    assert [os.path.exists(binary) for binary in binaries] == [False, True]
    inner.run("clean", f"--set=build_dir={tmp_path / shared}")
    assert entries(tmp_path / shared) == []


def test_clean_follows_each_variant_and_survives_a_broken_config(project):
    project.write({**PURE, "wheelkiln.yaml": "variants: {a: {}, b: {build_dir: out}}"})
    project.run("wheel", "--variant=a", "--variant=b")
    project.run("clean")
    assert entries(project.root / "build") == entries(project.root / "out") == []
    project.run("wheel", "--variant=a")
    project.write({"wheelkiln.yaml": "nonsense: 1"})
    assert "Cleaning only build/" in project.run("clean").stderr
    assert entries(project.root / "build") == []


@pytest.mark.parametrize("place", ["build", "out", "src/demo/out"])
def test_no_wildcard_takes_build_state_and_the_tree_stays_clean(project, place):
    config = f"""
        generate: {{made.cpp: {{template: made.in}}}}
        extensions: {{demo._core: {{sources: ["**/*.cpp"]}}}}
        include: ["*.json"]
        sdist: {{include: ["*.json"]}}
        defaults: {{build_dir: {place}}}
    """
    project.extension(config=config)
    project.write({"made.in": "int made() { return 1; }", ".gitignore": "dist/"})
    commit_and_tag(project.root, "v1.0")
    before = [built(project, kind)[0] for kind in ("sdist", "wheel")]
    assert [built(project, kind)[0] for kind in ("sdist", "wheel")] == before
    assert git(project.root, "status", "--porcelain") == ""


@pytest.mark.in_process
def test_a_release_builds_there_and_names_it_nowhere(project, tmp_path, monkeypatch):
    monkeypatch.setattr(releasing, "verify", lambda _wheel, _allowances: [])
    project.write({**PURE, "pyproject.toml": CITABLE})
    project.write({"wheelkiln.yaml": "variants: {a: {name_suffix: -a}}"})
    commit_and_tag(project.root, "v1.0")
    for kind in ("wheel", "sdist"):
        project.run(kind, "--variant=a", "--set=build_dir=../hideout")
    monkeypatch.setenv("WHEELKILN_BUILD_DIR", str(tmp_path / "hideout"))
    project.run("release")
    project.run("wheel", "--variant=a")

    assert not (project.root / "build").exists()
    assert list(tmp_path.glob("hideout/*/release-source/source/build/a*"))
    files = [path for path in entries(project.root / "dist") if path.is_file()]
    assert {".json", ".gz", ".whl"} <= {path.suffix for path in files}
    for path in files:
        content = path.read_bytes()
        if path.suffix == ".gz":
            content = gzip.decompress(content)
        assert b"hideout" not in content and b"BUILD_DIR" not in content, path


@pytest.mark.parametrize(
    ("place", "said"),
    [(".", "own directory"), ("pyproject.toml", "not a directory"), ("../a,b", "the ','")],
)
def test_a_place_that_cannot_serve_is_refused_at_its_line(project, place, said):
    project.write({**PURE, "wheelkiln.yaml": f"defaults:\n  build_dir: '{place}'"})
    result = project.run("wheel", status=2)
    assert result.stderr.startswith("wheelkiln.yaml:2: build_dir:") and said in result.stderr
