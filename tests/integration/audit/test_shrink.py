"""`shrink` on real binaries, judged by cuobjdump, binutils and an import."""

import struct
import sys
import zipfile

import pytest
from support.commands import run
from support.kernels import cuda_project
from support.project import ANSWER, PLAIN, Project
from support.shrinking import images, shrunk, without
from support.tools import exported, readelf, require, with_toolchain
from support.wheels import make_wheel

BUILDS = {
    "nvcc-13.0": ["--set=toolchain=cuda-13.0"],
    "nvcc-12.9": ["--set=toolchain=cuda-12.9"],
    "clang": ["--set=toolchain=cuda-12.9", "--set=cuda.compiler=clang"],
    "separable": ["--set=toolchain=cuda-12.9", "--set=cuda.separable=true"],
}


def sections(binary):
    rows = (line.partition("]")[2].split() for line in readelf(binary, "-S").splitlines())
    return {row[0]: row[2:5] for row in rows if row and row[0].startswith((".", "__nv"))}


@pytest.mark.parametrize("options", BUILDS.values(), ids=BUILDS)
def test_kept_images_are_unchanged_and_nothing_moves(project, options):
    codes = "--set=cuda.capabilities=sm_75,sm_80,compute_90"
    wheel = cuda_project(project).wheel(
        codes, *options, env=with_toolchain("cuda-12.9", "cuda-13.0")
    )
    old, content = project.binary(wheel), wheel.read_bytes()

    smaller, report = shrunk(project, wheel, "--drop=7.5", "--recompress")

    new = project.binary(smaller)
    assert images(new) == without(images(old), "sm_75")
    assert sections(new).items() <= sections(old).items()
    assert exported(new) == exported(old)
    assert [step["name"] for step in report["steps"]] == ["strip", "deflate", "drop", "recompress"]
    assert report["changes"] == {"7.5": "none"}
    assert project.python(smaller, ANSWER) == "42"
    assert wheel.read_bytes() == content


def test_recompressing_keeps_every_image_and_says_what_it_costs(project):
    env = with_toolchain("cuda-12.9")
    wheel = cuda_project(project).wheel("--set=toolchain=cuda-12.9", env=env)

    said = project.run("shrink", wheel, "-o", "out", "--recompress")

    assert images(project.binary(project.root / "out" / wheel.name)) == images(
        project.binary(wheel)
    )
    assert "No GPU's verdict changes." in said.stdout
    for words in ("now needs 550, and needed 525", "never run on a GPU", "Signatures"):
        assert words in said.stderr


def test_the_same_input_gives_the_same_bytes_on_any_number_of_cores(heavy, tmp_path):
    project, wheel = heavy
    options = ("--keep=8.6", "--recompress")
    first, _ = shrunk(project, wheel, *options)
    run(
        "taskset",
        "-c",
        "0",
        sys.executable,
        "-m",
        "wheelkiln",
        "shrink",
        wheel,
        "-o",
        tmp_path,
        *options,
    )

    assert first.read_bytes() == (tmp_path / wheel.name).read_bytes()
    assert {target for target, _ in images(project.binary(first))} == {"sm_86"}


def test_an_unmet_limit_writes_nothing_and_names_lists_that_meet_it(heavy, tmp_path):
    project, wheel = heavy
    lossless, dropped = (shrunk(project, wheel, *o)[1]["bytes"] for o in ([], ["--drop=7.5,8.0"]))
    limit = f"--limit={(lossless + dropped) // 2}c"

    said = project.run("shrink", wheel, "-o", tmp_path / "out", limit, status=1).stderr

    assert not list((tmp_path / "out").iterdir())
    lists = [line.split()[1] for line in said.splitlines() if line.lstrip().startswith("--drop")]
    assert lists
    for codes in lists:
        shrunk(project, wheel, limit, "--drop", codes)


@pytest.fixture(scope="module")
def unstripped(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("unstripped") / "project")
    project.extension("std::stoi(std::to_string(42))", "#include <string>")
    return project, project.wheel("--config=dbg")


@pytest.mark.parametrize("change", ["none", "patchelf", "appended"])
def test_stripping_leaves_a_library_that_loads_and_that_tools_take(unstripped, tmp_path, change):
    project, wheel = unstripped
    old, patchelf = project.binary(wheel), require("patchelf", "./scripts/nox")
    if change == "patchelf":  # It puts segments after the symbol tables.
        run(patchelf, "--set-rpath", "$ORIGIN/" + "long" * 100, old)
    content = old.read_bytes() + b"payload" * (change == "appended")
    files = {f"demo/{old.name}": content, "demo/__init__.py": b"from demo import _core"}

    smaller, report = shrunk(project, make_wheel(tmp_path, files))

    new = project.binary(smaller)
    assert {".symtab", ".strtab", ".debug_info"} <= sections(old).keys() - sections(new).keys()
    assert not run("readelf", "--all", new).stderr
    assert project.python(smaller, ANSWER) == "42"
    assert new.read_bytes().endswith(b"payload") == (change == "appended")
    assert report["steps"][0]["saved"] > report["bytes"]
    if change == "none":
        run("strip", old)
        assert new.stat().st_size < old.stat().st_size + 1024
    run("strip", "-o", tmp_path / "again.so", new)
    run(patchelf, "--set-rpath", "$ORIGIN/" + "other" * 100, new)
    assert run(sys.executable, "-c", ANSWER, cwd=new.parents[1]).stdout == "42\n"


def test_object_files_and_files_of_debug_info_keep_their_symbols(unstripped, tmp_path):
    project, wheel = unstripped
    run("objcopy", "--only-keep-debug", project.binary(wheel), tmp_path / "core.debug")
    files = {
        "demo/core.debug": (tmp_path / "core.debug").read_bytes(),
        "demo/module.o": next(project.root.glob("build/**/*.o")).read_bytes(),
    }
    with zipfile.ZipFile(shrunk(project, make_wheel(tmp_path, files))[0]) as archive:
        assert {name: archive.read(name) for name in files} == files


def test_the_size_verdict_and_fit_point_to_shrink_where_it_is_enough(unstripped):
    project, wheel = unstripped
    limit = f"--limit={wheel.stat().st_size * 3 // 4}c"
    for command in ("size", "fit"):
        result = project.run(command, wheel, limit, status=1)
        assert "which is enough:" in result.stdout + result.stderr
    assert [step["name"] for step in shrunk(project, wheel, limit)[1]["steps"]] == ["strip"]
    assert "shrink" not in project.run("size", wheel, "--limit=2000c", status=1).stderr.replace(
        str(wheel), ""
    )


def test_the_setting_strips_a_build_and_leaves_its_own_files_alone(unstripped):
    project, _ = unstripped
    wheel = project.wheel("--config=dbg", "--set=shrink=strip,Deflate", "-o", "small")

    assert ".symtab" not in sections(project.binary(wheel))
    assert project.python(wheel, ANSWER) == "42"
    assert all(".debug_info" in sections(path) for path in project.root.glob("build/**/_core*.so"))
    said = project.run("wheel", "--set=shrink=recompress", status=2).stderr
    assert "cuda.compress: size" in said


def test_the_setting_applies_under_another_backend(project):
    project.extension(config="defaults: {shrink: [strip]}")
    project.write(
        {
            "pyproject.toml": PLAIN,
            "setup.py": """
                from setuptools import Extension, setup
                setup(ext_modules=[Extension("demo._core", ["csrc/module.cpp"])])
                """,
        }
    )
    assert ".symtab" in sections(project.binary(project.wheel("--set=shrink=off")))
    assert ".symtab" not in sections(project.binary(wheel := project.wheel()))
    assert project.python(wheel, ANSWER) == "42"


def test_an_empty_section_may_claim_any_offset(unstripped, tmp_path):
    project, wheel = unstripped
    content = (old := project.binary(wheel)).read_bytes()
    place = struct.pack("<2Q", *(int(field, 16) for field in sections(old)[".debug_line"][1:]))
    odd = content.replace(place, struct.pack("<2Q", 2**63 + 5, 0))

    smaller, _ = shrunk(project, make_wheel(tmp_path, {f"demo/{old.name}": odd}))

    assert odd != content and ".debug_info" not in sections(project.binary(smaller))
