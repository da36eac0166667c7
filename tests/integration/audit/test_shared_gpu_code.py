"""The builds of one wheel store equal GPU code once, and each command sees each build's code."""

import json
import re
import shutil
import sys
import zipfile
from pathlib import Path
from typing import NamedTuple

import pytest
from support.commands import run
from support.joined import CONFIG, VERSIONS, from_directory, make_torches, write_project
from support.project import ANSWER, Project
from support.standins import beside
from support.tools import gpu_targets, readelf, require, require_nvcc
from support.wheels import make_wheel

CORE = f"demo/_core.cpython-3{sys.version_info.minor}-x86_64-linux-gnu.so"
LABELS = ["torch1.88-cu13", "torch1.89-cu13"]
LIST = "demo-1.0.dist-info/wheelkiln-builds.json"
ONE_GPU = "--set=cuda.capabilities=sm_80"
SETUP = """
import subprocess, sys, torch
from setuptools import Extension, setup
(root,) = torch.__path__
if "bdist_wheel" in sys.argv:
    flags = ["-arch=sm_80", "-Xcompiler=-fPIC", f"-I{root}/include"]
    subprocess.check_call(["nvcc", *flags, "-lib", "same.cu", "other.cu", "-o", "kernels.a"])
linked = ["-Wl,--whole-archive,kernels.a,--no-whole-archive", f"{root}/lib/libc10.so"]
where = dict(include_dirs=[f"{root}/include"], extra_objects=linked, libraries=["cudart_static"])
core = Extension("demo._core", ["module.cpp"], **where)
setup(name="demo", version="1.0", packages=["demo"], ext_modules=[core])
"""


class Made(NamedTuple):
    project: Project
    wheel: Path
    said: str


def build(project, torches, *options):
    require_nvcc()
    result = project.run("wheel", "--variant=all", *options, env=from_directory(torches))
    return Made(project, project.root / result.stdout.splitlines()[0], result.stderr)


def build_member(made, torches, version, *options):
    """The wheel for one release alone, in a directory of its own."""
    setting = f"--set=torch.version={version}"
    wheel = made.project.wheel(setting, *options, env=from_directory(torches))
    directory = made.project.root.parent / f"{version}-{len(options)}"
    directory.mkdir()
    return Path(shutil.copy(wheel, directory))


@pytest.fixture(scope="module")
def torches(tmp_path_factory):
    return make_torches(tmp_path_factory.mktemp("torches"))


@pytest.fixture(scope="module")
def made(tmp_path_factory, torches):
    return build(write_project(Project(tmp_path_factory.mktemp("shared") / "project")), torches)


@pytest.fixture(scope="module")
def plain(made, torches):
    return build_member(made, torches, "1.89", "--set=framework_guard=false")


@pytest.fixture(scope="module")
def guarded(made, torches, plain):
    return build_member(made, torches, "1.89")


def cuobjdump(*arguments, status=0):
    return run(
        require("cuobjdump", "./scripts/nox -s tests installs it"), *arguments, status=status
    )


def test_the_runtime_is_handed_the_compilers_bytes(made, torches):
    """Each container that a build registers must lie in one of that build's objects."""
    for version in VERSIONS:
        *containers, answer = beside(made.project, made.wheel, torches / version).splitlines()
        assert answer == version.split(".")[1]
        (directory,) = made.project.root.glob(f"build/*{version[:4]}*")
        objects = [path.read_bytes() for path in directory.rglob("*.cu.o")]
        assert len(set(containers)) == len(objects) == 2
        for container in map(bytes.fromhex, containers):
            assert len(container) > 1000 and any(container in each for each in objects)


def test_equal_containers_are_stored_once_and_others_again(made):
    assert "4 containers are stored as 3" in made.said
    assert "unused" not in made.said  # The framework's headers are still the system's.
    package = made.project.unpack(made.wheel) / "demo"
    (library,) = package.glob("gpu-*.build")
    assert gpu_targets(library) == {"sm_80", "sm_90"}
    listed = cuobjdump("-res-usage", "-arch=sm_80", library).stdout
    assert re.findall(r"Function \w+(same|other)E?Pi", listed).count("same") == 1
    assert listed.count("Function _Z5other") == 2
    assert "GLIBC_" not in readelf(library, "--version-info")
    builds = list(package.glob("torch*.build"))
    assert len(builds) == 2
    for each in builds:
        assert "does not contain device code" in cuobjdump(each, status=255).stderr
    with zipfile.ZipFile(made.wheel) as archive:
        hooks = [archive.read(name) for name in archive.namelist() if "_pyinstaller/" in name]
    assert library.name.encode() in b"".join(hooks)


def test_the_depfile_still_names_the_real_header(made):
    depfiles = list(made.project.root.glob("build/**/same.cu.d"))
    assert depfiles
    for depfile in depfiles:
        (header,) = re.findall(r"\S*/device\.h", depfile.read_text())
        assert Path(header).is_file()


def test_it_loads_from_links_and_again_from_a_second_copy(made, torches, tmp_path):
    site = torches / VERSIONS[1]
    tree = tmp_path / "links"
    for source in (made.project.unpack(made.wheel), site):
        for number, file in enumerate(path for path in source.rglob("*") if path.is_file()):
            link = tree / file.relative_to(source)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(shutil.copy(file, tmp_path / f"{source.name}-{number}"))
    code = f"import torch, demo, ctypes; ctypes.CDLL('{made.project.unpack(made.wheel) / CORE}')"
    containers = beside(made.project, made.wheel, site).splitlines()[:-1]
    assert run(sys.executable, "-c", code, cwd=tree).stdout.splitlines() == 2 * containers


def test_a_missing_or_foreign_data_library_fails_the_import(made, torches):
    find = "import glob, os; (library,) = glob.glob('demo/gpu-*')"
    for harm, error in (
        ("os.remove(library)", ".build: cannot open shared object file"),
        ("os.replace('torch/lib/libtorch_python.so', library)", "undefined symbol: wheelkiln_gpu"),
    ):
        code = f"{find}; {harm}; {ANSWER}"
        said = beside(made.project, made.wheel, torches / VERSIONS[1], code, status=1)
        assert said.startswith("ImportError: ") and error in said


def test_a_project_that_keeps_setup_py_shares_too(project, torches):
    from virtualenv.seed.wheels.embed import BUNDLE_FOLDER

    for setuptools in Path(BUNDLE_FOLDER).glob("setuptools-*.whl"):
        shutil.copy(setuptools, torches)
    pyproject = '[build-system]\nrequires = ["setuptools>=77"]'
    write_project(project, CONFIG).write({"pyproject.toml": pyproject, "setup.py": SETUP})
    made = build(project, torches, ONE_GPU)
    assert "4 containers are stored as 3" in made.said
    assert beside(project, made.wheel, torches / VERSIONS[0]).endswith("88")


def test_a_split_wheel_hands_over_the_same_bytes_and_has_the_same_verdicts(made, torches, tmp_path):
    limit = f"--limit={made.wheel.stat().st_size - 1000}c"
    files = made.project.run("split", made.wheel, "-o", tmp_path, limit, "--json").json["wheels"]
    main, *parts = (Path(each["path"]) for each in files)
    assert parts and report(made, "gpus", main) == report(made, "gpus", made.wheel) | {
        "path": str(main)
    }
    assert rules_broken(made, main) == {"platform-tag"}
    for version in VERSIONS:
        site = shutil.copytree(torches / version, tmp_path / version)
        for wheel in (main, *parts):
            shutil.unpack_archive(wheel, site, "zip")
        printed = run(sys.executable, "-c", ANSWER, cwd=site)
        assert printed.stdout.strip() == beside(made.project, made.wheel, torches / version)


def report(made, *arguments, status=0):
    return made.project.run(*arguments, "--json", status=status).json["wheels"][0]


def test_size_and_gpus_report_each_build(made, plain):
    alone = report(made, "gpus", plain)
    gpus = report(made, "gpus", made.wheel, "--require=8.0,9.0")
    assert list(gpus["libraries"]) == [f"{CORE} ({label})" for label in LABELS]
    assert [each["label"] for each in gpus["builds"]] == LABELS
    for each in gpus["builds"]:
        assert (each["libraries"], each["units"]) == (alone["libraries"], alone["units"])

    size = report(made, "size", made.wheel)
    assert sum(size["gpu_code"].values()) + sum(size["other"].values()) == size["bytes"]
    first, second = size["builds"]
    assert 0 < first["shared"] == second["shared"]
    used = sum(first["gpu_code"].values()) + sum(second["gpu_code"].values())
    assert used - first["shared"] == sum(size["gpu_code"].values())
    assert re.search(
        rf"{LABELS[0]} +{first['bytes']:,}", made.project.run("size", made.wheel).stdout
    )


def test_a_guarded_wheel_reads_like_a_plain_one(made, plain, guarded):
    assert report(made, "gpus", guarded) == report(made, "gpus", plain) | {"path": str(guarded)}
    size = report(made, "size", guarded)
    assert list(size["gpu_code_expanded"]) == [CORE] and "builds" not in size
    assert next(iter(size["files"])) == CORE


def test_a_baseline_may_be_of_any_kind(made, plain, guarded):
    for new, old in ((made.wheel, plain), (plain, made.wheel), (made.wheel, guarded)):
        growth = report(made, "size", new, "--baseline", old)["growth"]["files"]
        assert CORE in growth and not any(name.endswith(".build") for name in growth)
        assert rules_broken(made, new, "--baseline", old) == {"platform-tag"}


def rules_broken(made, *arguments):
    findings = made.project.run("check", *arguments, "--json", status=1).json["findings"]
    return {each["rule"] for each in findings}


def edited(made, directory, edit):
    """The wheel with `edit` applied to its list of builds, and to its members by name."""
    with zipfile.ZipFile(made.wheel) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    listed = json.loads(members[LIST])
    edit(listed["builds"], members)
    members[LIST] = json.dumps(listed).encode()
    del members["demo-1.0.dist-info/RECORD"]
    return make_wheel(directory, members, name=made.wheel.name)


@pytest.mark.parametrize(("cuda", "status"), [("13", 1), ("", 0)])
def test_only_a_build_for_the_cpu_may_lack_gpu_code(made, tmp_path, cuda, status):
    def edit(builds, members):
        builds[0]["cuda"] = cuda
        binary = builds[0]["binaries"][CORE]
        members[binary["member"]] = members[CORE]  # A launcher has no GPU code.
        binary["gpu_library"] = ""

    result = made.project.run("gpus", edited(made, tmp_path, edit), "--require=8.0", status=status)
    assert (f"its build for {LABELS[0]} has no GPU code" in result.stderr) == bool(status)


def test_a_container_that_is_not_there_is_reported(made, tmp_path):
    def edit(builds, members):
        library = builds[0]["binaries"][CORE]["gpu_library"]
        members[library] = members[library].replace(b"wheelkiln_gpu_code", b"another_gpu_code__", 1)

    said = made.project.run("gpus", edited(made, tmp_path, edit), status=1).stderr
    assert "has its GPU code in a missing or damaged library" in said


def test_an_export_that_one_build_loses_is_found(made, plain, tmp_path):
    def edit(builds, members):
        member = builds[0]["binaries"][CORE]["member"]
        members[member] = members[member].replace(b"PyInit__core", b"PyInit__gone")

    wheel = edited(made, tmp_path, edit)
    for old in (plain, made.wheel):
        said = made.project.run("check", wheel, "--baseline", old, status=1).output
        assert said.count("no longer exports") == 1 and f"in the build for {LABELS[0]}" in said


def test_a_shrunk_wheel_loads(made, torches, tmp_path):
    options = ("-o", tmp_path, "--drop=sm_80", "--recompress", "--json")
    shrunk = made.project.run("shrink", made.wheel, *options).json
    assert list(shrunk["units"]) == [f"{CORE} ({label})" for label in LABELS]
    (library,) = made.project.unpack(Path(shrunk["path"])).glob("demo/gpu-*")
    assert gpu_targets(library) == {"sm_90"}
    for version in VERSIONS:
        *containers, _ = beside(made.project, Path(shrunk["path"]), torches / version).splitlines()
        assert len(containers) == 2
        for container in containers:
            (tmp_path / "handed.fatbin").write_bytes(bytes.fromhex(container))
            assert gpu_targets(tmp_path / "handed.fatbin") == {"sm_90"}

    limit = f"--limit={made.wheel.stat().st_size - 100}c"
    plans = made.project.run("fit", made.wheel, limit, "--keep=9.0", "--json").json["plans"]
    assert plans[0]["capabilities"] == ["sm_90"] and plans[0]["units"] == shrunk["units"]
