"""Archives and shared libraries that the project has ready-made."""

import os
import shutil
import sys

import pytest
from support.commands import run
from support.project import ANSWER
from support.repositories import commit
from support.tools import new_venv, readelf, require
from support.vendoring import depending_on, from_sdist, libraries_in


def compiled(project, name, code, *flags, cc="gcc"):
    """An archive or a shared library, by the name's suffix."""
    path = project.root / name
    path.parent.mkdir(parents=True, exist_ok=True)
    source = project.root.parent / f"{path.name}_with_a_long_name.c"
    source.write_text(code)
    if name.endswith(".a"):
        run(cc, "-fPIC", "-c", source, *flags, "-o", source.with_suffix(".o"))
        run("ar", "rcs", path, source.with_suffix(".o"))
    else:
        run(cc, "-fPIC", "-shared", source, *flags, "-o", path)
    return path


def answer(project, *arguments):
    return int(project.python(project.wheel(*arguments), ANSWER))


def test_archives_link_in_any_order_and_are_inputs_by_content(project):
    depending_on(project, "codec: {prebuilt: [v/libb.a, v/liba.a]}")
    compiled(project, "v/liba.a", "int b(void); int value(void) { return b(); }")
    b = compiled(project, "v/libb.a", "int b(void) { return 1; }")
    assert answer(project) == 1
    assert "link" not in project.run("wheel").stderr

    compiled(project, "v/libb.a", "int b(void) { return 2; }")
    os.utime(b, (1, 1))
    assert answer(project) == 2


def test_a_c_project_links_an_archive_of_cxx(project):
    depending_on(project, "codec: {prebuilt: libcodec.a}")
    code = 'extern "C" int value() { try { throw 5; } catch (int n) { return n; } }'
    compiled(project, "libcodec.a", code, cc="g++")
    assert answer(project) == 5


def test_shared_libraries_ship_under_their_sonames_and_find_each_other(project):
    codec = "codec: {prebuilt: [v/libcodec.so*, v/libbare.so], deps: [demo.lib.base]}"
    base = "int base(void) { return 3; }"
    base = compiled(project, "src/demo/libbase.so.2.0", base, "-Wl,-soname,libbase.so.2")
    compiled(project, "v/libbare.so", "int bare(void) { return 4; }")
    code = "int base(void); int codec(void) { return base(); }"
    flags = ("-Wl,-soname,libcodec.so.1", base, "-Wl,-rpath,/opt/vendors/machine")
    compiled(project, "v/libcodec.so.1.2", code, *flags)
    (project.root / "v/libcodec.so").symlink_to("libcodec.so.1.2")
    head = "int codec(void), bare(void);\n#define value() (10 * codec() + bare())"
    depending_on(project, codec + ", demo.lib.base: {prebuilt: src/demo/libbase.so.2.0}", head)
    project.write({".gitignore": "*.so*\nbuild\ndist"})
    commit(project.root)
    wheel = project.wheel()

    shipped = ["demo/lib", "demo/lib/libbase.so.2", "demo/libbare.so", "demo/libcodec.so.1"]
    assert libraries_in(project, wheel) == shipped
    assert project.python(wheel, ANSWER) == "34"
    assert b"/opt/vendors" not in (project.unpack(wheel) / shipped[-1]).read_bytes()
    assert project.run("needs", wheel, "--json").json["wheels"][0]["unmet"] == []
    assert from_sdist(project).wheel().read_bytes() == wheel.read_bytes()


def test_an_editable_install_finds_a_shared_library(project, tmp_path):
    depending_on(project, "codec: {prebuilt: libcodec.so}")
    compiled(project, "libcodec.so", "int value(void) { return 6; }")
    build = "from wheelkiln import backend; backend.build_editable('editable')"
    run(sys.executable, "-c", build, cwd=project.root)
    python = new_venv(tmp_path / "venv", next(project.root.glob("editable/*.whl")))
    assert run(python, "-c", ANSWER).stdout == "6\n"


@pytest.mark.parametrize("name", ["libcodec.a", "libcodec.so"])
def test_shared_true_ships_it_for_ctypes(project, name):
    depending_on(project, "")
    config = f"libraries: {{codec: {{shared: true, when: {{opt: {{prebuilt: {name}}}}}}}}}"
    project.write({"wheelkiln.yaml": config, "src/demo/__init__.py": ""})
    compiled(project, name, "int value(void) { return 8; }")
    wheel = project.wheel("--set=mode=opt")

    assert "-py3-none-linux_" in wheel.name
    code = "import ctypes; print(ctypes.CDLL('demo/libcodec.so').value())"
    assert project.python(wheel, code) == "8"
    assert "codec is left out" in project.run("wheel", "--set=mode=dbg").stderr


def test_what_it_needs_from_a_private_prefix_is_bundled_unless_it_is_provided(project, tmp_path):
    depending_on(project, "codec: {prebuilt: v/libcodec.so}")
    code = "#include <stdio.h>\nint own(void) { fflush(0); return 7; }"
    own = compiled(project, "../prefix/libown.so", code, "-Wl,-soname,libown.so")
    code = "int own(void); int value(void) { return own(); }"
    compiled(project, "v/libcodec.so", code, own, f"-Wl,-rpath,{tmp_path}/prefix")

    wheel = project.wheel("--set=manylinux=auto", "--set=provided_libs=libcodec*")
    assert libraries_in(project, wheel) == []
    assert "[libcodec.so]" in readelf(project.binary(wheel), "-d")
    wheel = project.wheel("--set=manylinux=auto", "--set=provided_libs=libown*")
    assert libraries_in(project, wheel) == ["demo/libcodec.so"]
    wheel = project.wheel("--set=manylinux=auto")
    assert [n[:16] for n in libraries_in(project, wheel)] == [
        "demo.libs/libown",
        "demo/libcodec.so",
    ]
    shutil.rmtree(tmp_path / "prefix")
    assert project.run("verify", wheel).stdout.endswith("verified\n")


def test_files_for_another_platform_and_what_is_no_library_are_all_named(project):
    arm = require("aarch64-linux-gnu-gcc", "apt-get install gcc-aarch64-linux-gnu")
    depending_on(project, "codec: {prebuilt: v/*}")
    whole = compiled(project, "v/mixed.a", "int a;").read_bytes()
    compiled(project, "v/arm.a", "int b;", cc=arm)
    run("ar", "r", "v/mixed.a", "../arm.a_with_a_long_name.o", cwd=project.root)
    run("ar", "rT", "v/thin.a", "../mixed.a_with_a_long_name.o", cwd=project.root)
    compiled(project, "v/arm.so", "int b;", cc=arm)
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 1234\n"
    project.write({"v/cut.a": whole[:-50], "v/lfs.a": pointer, "v/link.so": "libcodec.so.1"})
    project.write({"v/mac.dylib": b"\xcf\xfa\xed\xfe" + bytes(60)})
    said = project.run("plan", status=2).stderr

    for complaint in (
        "arm.a_with_a_long_name.o in v/mixed.a is for aarch64, but this build is for x86_64",
        "v/arm.so is for aarch64",
        "v/mac.dylib is for macOS",
        "v/thin.a is a thin archive",
        "v/cut.a is a corrupt archive, or is cut off",
        "v/lfs.a is a Git LFS pointer",
        "v/link.so is neither an archive nor a shared library",
    ):
        assert f"wheelkiln.yaml:1: {complaint}" in said
    assert "v/lfs.a: is a Git LFS pointer" in project.run("sdist", status=2).stderr


def test_two_libraries_with_one_soname_are_refused(project):
    depending_on(project, "codec: {prebuilt: v/*}")
    for name in ("a", "b"):
        compiled(project, f"v/{name}.so", f"int {name};", "-Wl,-soname,libc1.so")
    assert "v/a.so and v/b.so are both libc1.so" in project.run("plan", status=2).stderr


def test_a_library_with_a_checksum_beside_it_ships_unchanged(project, tmp_path):
    depending_on(project, "codec: {prebuilt: v/libcodec.so*}")
    code = "#include <stdio.h>\nint value(void) { fflush(0); return 9; }"
    flags = ("-g", "-Wl,-soname,libcodec.so.1")
    original = compiled(project, "v/libcodec.so.1.2", code, *flags).read_bytes()
    (project.root / "v/libcodec.so").symlink_to("libcodec.so.1.2")
    project.write({"v/libcodec.so.1.2.hmac": "digest", ".gitignore": "/v\n/build\n/dist"})
    config = (project.root / "wheelkiln.yaml").read_text()
    project.write({"wheelkiln.yaml": config + "defaults: {manylinux: auto, shrink: [strip]}"})
    built = project.run("wheel")
    wheel = project.root / built.stdout.splitlines()[0]
    assert built.stderr.count("demo/libcodec.so.1 is left alone") == 1
    assert project.python(wheel, ANSWER) == "9"
    assert from_sdist(project).wheel().read_bytes() == wheel.read_bytes()

    project.run("shrink", wheel, "-o", tmp_path / "shrunk")
    unpacked = project.unpack(tmp_path / "shrunk" / wheel.name)
    assert (unpacked / "demo/libcodec.so.1").read_bytes() == original
    assert (unpacked / "demo/libcodec.so.1.hmac").read_text() == "digest"

    commit(project.root, "v/libcodec.so", "v/libcodec.so.1.2")
    said = project.run("index", wheel, "-o", tmp_path / "site", status=1).output
    assert "v/libcodec.so.1.2.hmac, which is not tracked" in said
    commit(project.root, "v")
    project.run("index", wheel, "-o", tmp_path / "site")

    own = compiled(project, "../prefix/libown.so", code.replace("value", "own"))
    code = "int own(void); int value(void) { return own(); }"
    linked = (f"-L{own.parent}", "-lown", f"-Wl,-rpath,{own.parent}")
    compiled(project, "v/libcodec.so.1.2", code, *flags, *linked)
    assert "Bundling would change it" in project.run("wheel", status=1).stderr
