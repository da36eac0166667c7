"""A variant with one_wheel gives one wheel, which takes the build for the user's framework."""

import shutil
import zipfile
from email import message_from_bytes

import pytest
from packaging.requirements import Requirement
from support.project import Project
from support.standins import beside, tensorflow_wheel, torch_wheel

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
    project.write({"base.cpp": base})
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
