"""manylinux wheels, judged by auditwheel."""

import sys

import pytest
from support.commands import run
from support.project import ANSWER, CONFIG, PYPROJECT
from support.tools import readelf, with_toolchain


def test_manylinux_is_certified_bundles_what_it_must_and_keeps_only_relative_rpaths(project):
    code = "#include <omp.h>\n#include <filesystem>"
    extra = '    deps: [openmp]\n    linkopts: ["-Wl,-rpath,/opt/mine:$ORIGIN/../../.."]'
    project.extension(
        'omp_get_max_threads() + std::filesystem::exists("/")', code, config=CONFIG + extra
    )
    built = project.run("wheel", "--set=manylinux=2_28", env=with_toolchain("cpu"))
    wheel = project.root / built.stdout.splitlines()[0]
    judged = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).stdout.split())

    assert wheel.name.endswith("-manylinux_2_28_x86_64.whl")
    assert int(judged.partition('platform tag: "manylinux_2_')[2].partition("_")[0]) <= 28
    assert [path.name[:7] for path in project.unpack(wheel).glob("demo.libs/*")] == ["libgomp"]
    assert "[$ORIGIN/../../..:$ORIGIN/../demo.libs]" in readelf(project.binary(wheel), "-d")
    assert "Bundled demo.libs/libgomp" in built.stderr
    assert "Removed the absolute rpath /opt/mine from demo/_core" in built.stderr
    assert project.python(wheel, f"import os; os.environ['OMP_NUM_THREADS'] = '5'; {ANSWER}") == "6"
    assert project.run("check", wheel).stdout.endswith("passed\n")


def test_a_wheel_that_cannot_be_manylinux_is_not_left_behind(project):
    project.extension("getentropy(nullptr, 0)", "#include <unistd.h>")
    assert "toolchain install cpu" in project.run("wheel", "--set=manylinux=2_17", status=1).stderr
    assert not (project.root / "dist").exists()


SETUP = """
from setuptools import Extension, setup
core = Extension("demo._core", ["csrc/module.cpp"], libraries=["own"], library_dirs=[{!r}])
setup(packages=["demo"], package_dir={{"": "src"}}, ext_modules=[core])
"""


def with_private_library(project, config):
    prefix = project.root.parent / "prefix"
    prefix.mkdir()
    (prefix / "own.c").write_text("#include <stdio.h>\nint own(void) { fflush(0); return 7; }")
    run("gcc", "-shared", "-fPIC", "own.c", "-Wl,-soname,libown.so", "-o", "libown.so", cwd=prefix)
    project.extension("own()", 'extern "C" int own();', config=config.format(prefix))
    return prefix


def bundled(project, wheel):
    return [path.name[:6] for path in project.unpack(wheel).glob("demo.libs/*")]


def test_a_library_from_a_private_prefix_is_bundled_unless_it_is_provided(project):
    config = CONFIG + "    linkopts: [-L{}, -lown]\ndefaults:\n  manylinux: auto"
    prefix = with_private_library(project, config)
    assert bundled(project, project.wheel("--set=provided_libs=libown.so*")) == []

    assert bundled(project, wheel := project.wheel()) == ["libown"]
    (prefix / "libown.so").unlink()
    assert project.python(wheel, ANSWER) == "7"
    assert project.run("verify", wheel).stdout.endswith("verified\n")


def test_under_another_backend_a_library_that_is_not_found_gets_advice_that_works(project):
    prefix = with_private_library(project, "defaults:\n  manylinux: auto")
    pyproject = PYPROJECT.replace("wheelkiln.backend", "setuptools.build_meta")
    pyproject = pyproject.replace("[]", '["setuptools"]')
    project.write({"pyproject.toml": pyproject, "setup.py": SETUP.format(str(prefix))})

    said = project.run("wheel", status=1).stderr
    assert "libown.so must be bundled" in said
    assert "toolchain install" not in said
    assert bundled(project, project.wheel(f"--set=linkopts=-L{prefix}")) == ["libown"]
    assert bundled(project, project.wheel("--set=provided_libs=libown.so")) == []


def library_in(directory, name, *linked):
    """Make a library whose one function is named after it, and calls those of `linked`."""
    directory.mkdir(parents=True, exist_ok=True)
    others = [path.name[3:].partition(".")[0] for path in linked]
    declarations = "".join(f"int {other}(void);" for other in others)
    calls = "".join(f" + {other}()" for other in others)
    function = name[3:].partition(".")[0].replace("-", "_")
    (directory / "a.c").write_text(f"{declarations} int {function}(void) {{ return 1{calls}; }}")
    flags = [f"-Wl,-soname,{name}", *(f"-Wl,-rpath,{path.parent}" for path in linked)]
    run("gcc", "-shared", "-fPIC", "a.c", *linked, *flags, "-o", name, cwd=directory)
    return directory / name


@pytest.mark.in_process
@pytest.mark.parametrize(
    ("mark", "owner"), [("libhsa-runtime64.so.1", "ROCm"), ("libtorch_cpu.so", "torch")]
)
def test_nothing_is_bundled_from_the_directory_of_an_installation(project, tmp_path, mark, owner):
    directory = tmp_path / "installation/lib"
    library_in(directory, mark)
    direct = library_in(directory, "libdirect.so.1")
    indirect = library_in(directory / "plugins", "libindirect.so.1")
    runtime = library_in(directory / "llvm/lib", "libruntime.so.1")
    own = library_in(tmp_path / "own", "libown.so.1", indirect, runtime)
    config = f"{CONFIG}    linkopts: [{direct}, {own}]\ndefaults: {{manylinux: auto}}"
    project.extension("direct() + own()", 'extern "C" int direct(), own();', config=config)

    built = project.run("wheel")
    wheel = project.root / built.stdout.splitlines()[0]
    assert sorted(bundled(project, wheel)) == ["libown", "librun"]
    assert f"Not bundled: libindirect.so.1, which is {owner}'s" in built.stderr
    env = {"LD_LIBRARY_PATH": f"{direct.parent}:{indirect.parent}"}
    assert run(sys.executable, "-c", ANSWER, cwd=project.unpack(wheel), env=env).stdout == "4\n"


@pytest.mark.in_process
def test_in_a_prefix_that_rocm_shares_its_libraries_go_by_their_names(project, tmp_path):
    directory = tmp_path / "conda/lib"
    library_in(directory, "libamdhip64.so.7")
    (tmp_path / "conda/conda-meta").mkdir()
    libraries = [library_in(directory, name) for name in ("librocm_smi64.so.1", "libown.so.1")]
    config = f"{CONFIG}    linkopts: {list(map(str, libraries))}\ndefaults: {{manylinux: auto}}"
    project.extension("rocm_smi64() + own()", 'extern "C" int rocm_smi64(), own();', config=config)
    wheel = project.wheel()
    assert bundled(project, wheel) == ["libown"]
    project.run("check", wheel)
