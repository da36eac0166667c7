"""A release holds no wheel that it could not import, unless that is allowed."""

import pytest
from support.commands import run
from support.project import CONFIG, module_source
from support.releases import pure

from wheelkiln.pipeline.record import BuildRecord
from wheelkiln.verify import trials
from wheelkiln.verify.emulation import DoesNotRun

pytestmark = pytest.mark.in_process


def test_a_wheel_that_does_not_run_here_is_not_uploaded(project, index, monkeypatch):
    def without_qemu(_contents, _cell):
        raise DoesNotRun("There is no qemu.")

    monkeypatch.setattr(trials, "_find_python", without_qemu)
    upload = ("release", "--upload", "--repository-url", index.url)
    said = pure(project).run(*upload, status=1).stderr
    assert "There is no qemu." in said
    assert "[unverified]" in said
    assert index.files() == []

    project.run(*upload, "--allow", "unverified")
    assert len(index.files()) == 2


def test_an_extension_that_was_never_imported_does_not_count_as_verified(project, tmp_path):
    (tmp_path / "helper.c").write_text("int value(void) { return 1; }")
    library = tmp_path / "libhelper.so"
    run("gcc", "-shared", "-fPIC", "-Wl,-soname,libhelper.so", "-o", library, tmp_path / "helper.c")
    config = f"""{CONFIG}    prebuilt: [{library}]
defaults: {{provided_libs: [libhelper.so]}}
release: {{repository: "http://127.0.0.1:9/"}}
"""
    source = module_source("value()", 'extern "C" int value();')
    pure(project, config, **{"csrc/module.cpp": source})
    build = ("release", "--build-only", "-o", tmp_path / "house")
    assert "[unverified]" in project.run(*build, status=1).stderr
    (wheel,) = (tmp_path / "house").glob("*.whl")
    assert not BuildRecord.read(wheel).verified

    project.run(*build, env={"LD_LIBRARY_PATH": tmp_path})
    assert BuildRecord.read(wheel).verified
