"""Loading a binary leaves the process's arithmetic and its C++ runtime alone."""

import pytest
from support.commands import run
from support.floatmode import FLUSHES
from support.project import ANSWER, CONFIG
from support.tools import TOOLCHAINS, exported, with_toolchain
from support.wheels import make_wheel

from wheelkiln.binary.elf.dynamic import read_dynamic

LONG_DOUBLE = "int is_precise() { volatile long double one = 1; return one + 0x1p-60L != one; }"


def test_flags_that_set_the_floating_point_mode_have_no_effect_on_a_link(project):
    project.extension("is_precise()", LONG_DOUBLE)
    project.write({"more": "-funsafe-math-optimizations"})
    done = project.run("wheel", "--set=toolchain=system", env={"LDFLAGS": "@more -mpc64"})
    wheel = project.root / done.stdout.splitlines()[0]
    assert project.python(wheel, f"{ANSWER}; {FLUSHES}").split() == ["1", "False"]
    assert "$LDFLAGS: -mpc64 has no effect" in done.stderr


def linked_with(directory, compiler, start_file, *flags):
    """A stripped library, with one of the compiler's own start files if one is named."""
    (directory / "a.c").write_text("int n; __attribute__((constructor)) static void f() { n++; }")
    if start_file:
        flags += (run(compiler, f"-print-file-name={start_file}").stdout.strip(),)
    run(compiler, "-shared", "-fPIC", "-s", "a.c", *flags, "-o", "a.so", cwd=directory)
    return directory / "a.so"


@pytest.mark.in_process
@pytest.mark.parametrize("start_file", ["", "crtfastmath.o", "crtprec32.o", "crtprec64.o"])
def test_check_finds_such_a_start_file_in_a_stripped_library(project, tmp_path, start_file):
    files = {"demo/liba.so": linked_with(tmp_path, "gcc", start_file).read_bytes()}
    wheel = make_wheel(tmp_path, files, name="demo-1.0-py3-none-manylinux_2_28_x86_64.whl")
    said = project.run("check", wheel).stdout
    assert ("[floating-point-mode]" in said) == bool(start_file)
    assert start_file in said


@pytest.mark.parametrize("start_file", ["", "crtfastmath.o"])
def test_it_is_found_for_aarch64_where_only_relocations_name_it(tmp_path, start_file):
    with_toolchain("arm")
    gcc = TOOLCHAINS / "arm/bin/aarch64-conda-linux-gnu-gcc"
    library = linked_with(tmp_path, gcc, start_file, "-Wl,--no-apply-dynamic-relocs")
    with library.open("rb") as file:
        assert read_dynamic(file).float_mode_start_file == start_file


def test_a_release_is_refused_for_it_unless_that_is_allowed(project, tmp_path):
    start_file = run("gcc", "-print-file-name=crtfastmath.o").stdout.strip()
    config = f"{CONFIG}defaults: {{linkopts: [{start_file}], manylinux: auto}}\n"
    project.extension(config=config)
    wheel = project.wheel()
    assert "[floating-point-mode]" in project.run("check", wheel, status=1).stdout
    project.write({"wheelkiln.yaml": config + "release: {allow: [floating-point-mode]}"})
    project.run("check", wheel)
    project.run("verify", wheel)


@pytest.mark.parametrize("setting", ["toolchain=cpu", "linkopts=-static-libstdc++"])
def test_no_pattern_exports_a_static_cxx_runtime(project, setting):
    config = "libraries: {core: {shared: true, sources: [core.cpp], exports: ['*']}}\n"
    project.extension("width()", "int width();", config=f"{config}{CONFIG}    deps: [core]")
    code = "#include <sstream>\nint width() { std::ostringstream o; o << 1.5; return o.tellp(); }"
    project.write({"core.cpp": code})
    wheel = project.wheel(f"--set={setting}", env=with_toolchain("cpu"))

    symbols = exported(project.unpack(wheel) / "demo/libcore.so")
    assert "_Z5widthv" in symbols and "__cxa_throw" not in symbols and len(symbols) < 20
    beside = "import ctypes; ctypes.CDLL('libstdc++.so.6', ctypes.RTLD_GLOBAL)"
    assert project.python(wheel, f"{beside}; {ANSWER}") == "3"
