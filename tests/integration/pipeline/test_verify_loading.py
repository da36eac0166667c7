"""Wheels that load here and would not on the user's machine, and sound ones that look like them."""

import os
import sys
import sysconfig
from pathlib import Path

import pytest
from support.commands import run
from support.project import PYPROJECT
from support.tools import TEST_TOOLS, require
from support.wheels import HEAD, make_wheel

from wheelkiln.verify import environment

pytestmark = pytest.mark.in_process

LINUX, MANYLINUX = "py3-none-linux_x86_64", "py3-none-manylinux_2_28_x86_64"
MODULE = """
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "NAME"};
PyMODINIT_FUNC PyInit_NAME(void) { BODY; return PyModule_Create(&definition); }
"""
CALLS_F = "int f(void); f()"


class Bench:
    """Compiles libraries into one directory outside the wheel."""

    def __init__(self, project):
        self.project, self.directory = project, project.root.parent / "prefix"
        self.directory.mkdir()

    def library(self, name, code="int f(void) { return 1; }", *needs, rpath=""):
        (source := self.directory / "source.c").write_text(code)
        flags = [f"-I{sysconfig.get_path('include')}", f"-L{self.directory}", f"-Wl,-soname,{name}"]
        flags += [f"-Wl,--disable-new-dtags,-rpath,{rpath}"] if rpath else []
        linked = ("-Wl,--no-as-needed", *(f"-l:{need}" for need in needs))
        run("gcc", "-shared", "-fPIC", source, *flags, *linked, "-o", self.directory / name)
        return (self.directory / name).read_bytes()

    def extension(self, name="_core", body="", *needs, rpath=""):
        code = MODULE.replace("NAME", name).replace("BODY", body)
        return self.library(f"{name}.so", code, *needs, rpath=rpath)

    def wheel(self, files, tag=LINUX, metadata=""):
        name = f"demo-1.0-{tag}.whl"
        return make_wheel(self.project.root / "wheels", files, name=name, metadata=HEAD + metadata)

    def verify(self, wheel, *, status=0, env=None):
        """The messages of its errors and of its warnings, and what passed."""
        (said,) = self.project.run("verify", wheel, "--json", env=env, status=status).json["wheels"]
        errors, warnings = (
            [f["message"] for f in said["findings"] if f["severity"] == severity]
            for severity in ("error", "warning")
        )
        return errors, warnings, said["passed"]


@pytest.fixture
def bench(project):
    return Bench(project)


def only(messages, *parts):
    assert len([text for text in messages if all(part in text for part in parts)]) == 1, messages


def test_a_cuda_runtime_from_the_loaders_cache_is_an_error(bench):
    cached = run("/sbin/ldconfig", "-p").stdout
    require("libcudart.so.13" in cached, "add a CUDA 13 toolkit's lib directory to /etc/ld.so.conf")
    bench.library("libcudart.so.13")
    wheel = bench.wheel({"demo/_core.so": bench.extension("_core", "", "libcudart.so.13")})
    (error,), _, _ = bench.verify(wheel, status=1)
    assert error.startswith("demo/_core.so takes libcudart.so.13 from /")


@pytest.mark.parametrize("tag", [LINUX, MANYLINUX])
def test_the_tag_decides_about_host_libraries(bench, tag):
    """Python's own, such as OpenSSL and libffi, are never the wheel's fault."""
    for name in ("libcublas.so.13", "libdeep.so", "libopened.so"):
        bench.library(name)
    bench.library("libown.so", "", "libdeep.so", rpath=bench.directory)
    needs = ("libcublas.so.13", "libown.so", "libm.so.6")
    init = f"import ctypes, ssl, sqlite3; ctypes.CDLL('{bench.directory}/libopened.so')"
    core = bench.extension("_core", "", *needs, rpath=bench.directory)
    wheel = bench.wheel({"demo/_core.so": core, "demo/__init__.py": init.encode()}, tag)
    errors, warnings, _ = bench.verify(wheel, status=1)

    only(errors, "demo/_core.so takes libcublas.so.13", str(bench.directory))
    only(warnings if tag == LINUX else errors, "demo/_core.so takes libown.so")
    only(warnings if tag == LINUX else errors, "demo/__init__.py takes libopened.so")
    assert len(errors + warnings) == 3


def test_a_library_that_the_wheel_can_do_without_is_only_a_warning(bench):
    opens = "import ctypes\ntry: ctypes.CDLL('{}')\nexcept OSError: {}"
    files = {
        "hopes.py": opens.format("libacl.so.1", "pass"),
        "insists.py": opens.format("libtinfo.so.6", "raise"),
    }
    wheel = bench.wheel({name: text.encode() for name, text in files.items()}, MANYLINUX)
    (error,), (warning,), _ = bench.verify(wheel, status=1)
    only([error], "insists.py takes libtinfo.so.6")
    only([warning], "hopes.py takes libacl.so.1", "also loads without it")


def test_a_plain_library_with_an_undefined_symbol_beside_a_sound_extension(bench):
    broken = bench.library("libbad.so.1", "int absent(void); int f(void) { return absent(); }")
    wheel = bench.wheel({"demo/_core.so": bench.extension(), "demo/lib/libbad.so.1": broken})
    (error,), _, passed = bench.verify(wheel, status=1)
    only([error], "demo/lib/libbad.so.1 fails", "undefined symbol: absent")
    assert passed == ["import demo", "import demo._core"]


def test_the_shells_variables_do_not_help(bench):
    bench.library("libown.so")
    (bench.directory / "helper.py").touch()
    files = {
        "demo/_core.so": bench.extension("_core", CALLS_F, "libown.so"),
        "demo/_lent.so": bench.extension("_lent", CALLS_F),
        "other.py": b"import helper",
    }
    shell = dict.fromkeys(("LD_LIBRARY_PATH", "PYTHONPATH"), bench.directory)
    shell["LD_PRELOAD"] = bench.directory / "libown.so"
    errors, _, _ = bench.verify(bench.wheel(files), status=1, env=shell)
    only(errors, "demo/_core.so needs libown.so, which was not found")
    only(errors, "demo/_lent.so", "undefined symbol: f")
    only(errors, "other.py", "No module named 'helper'")


def test_a_namespace_package_whose_extension_is_broken(bench):
    files = {
        "demo/__init__.py": None,
        "space/bare/_core.so": bench.extension("_core", CALLS_F),
        "space/bare/_renamed.abi3.so": bench.extension("_old"),
        "space/inner/__init__.py": b"raise RuntimeError('broken')",
    }
    errors, _, _ = bench.verify(bench.wheel(files), status=1)
    only(errors, "space/bare/_core.so fails `import space.bare._core`", "undefined symbol: f")
    only(errors, "space/bare/_renamed.abi3.so", "PyInit__renamed")
    only(errors, "space/inner/__init__.py", "RuntimeError: broken")


def test_crashes_hangs_and_damage_are_all_found_in_one_run(bench, monkeypatch):
    monkeypatch.setattr(environment, "PROBE_SECONDS", 3)
    files = {
        "demo/__init__.py": b"from demo import _crash",
        "demo/_crash.so": bench.extension("_crash", "*(volatile int*)0 = 1"),
        "demo/_behind.so": bench.extension("_behind", CALLS_F),
        "_hang.so": bench.extension("_hang", "for (;;) pause()"),
        "_exit.so": bench.extension("_exit", "exit(0)"),
        "demo/libcut.so": bench.library("libcut.so")[:2000],
    }
    errors, _, _ = bench.verify(bench.wheel(files), status=1)
    only(errors, "demo/_crash.so", "Segmentation fault")
    only(errors, "demo/_behind.so", "undefined symbol: f")
    only(errors, "_hang.so fails", "it hangs")
    only(errors, "_exit.so fails", "ends the process with status 0")
    only(errors, "demo/libcut.so", "cut off")
    assert len(errors) == 5


def test_libraries_that_something_else_loads_first_are_sound(bench):
    preload = (
        "import ctypes, os; ctypes.CDLL(os.path.dirname(__file__) + '/lib/{}', os.RTLD_GLOBAL)"
    )
    torch = {
        "demo/__init__.py": None,
        "torch/__init__.py": preload.format("libc10.so").encode(),
        "torch/lib/libc10.so": bench.library("libc10.so"),
    }
    required = make_wheel(bench.directory, torch, name=f"torch-0.0.1-{LINUX}.whl")
    calls_back = "int g(void); int h(void) { return g(); }"
    files = {
        "demo/__init__.py": preload.format("libfirst.so").encode(),
        "demo/lib/libfirst.so": bench.library("libfirst.so", "int first;"),
        "demo/libplugin.so": bench.library("libplugin.so", "extern int first; int* p = &first;"),
        "demo/_second.so": bench.extension("_second", "", "libfirst.so"),
        "demo/_ops.so": bench.extension("_ops", CALLS_F, "libc10.so"),
        "demo/libops.so": bench.library("libops.so", "", "libc10.so"),
        # Only the rpath of the extension finds the one, and only it links what the other calls.
        "demo.libs/libleaf.so": bench.library("libleaf.so", calls_back),
        "demo.libs/libmid.so": bench.library("libmid.so", "int g() { return 1; }", "libleaf.so"),
        "demo/_core.so": bench.extension("_core", "", "libmid.so", rpath="$ORIGIN/../demo.libs"),
    }
    wheel = bench.wheel(files, MANYLINUX, f"Requires-Dist: torch @ {required.as_uri()}\n")
    errors, warnings, passed = bench.verify(wheel)
    assert (errors, warnings, len(passed)) == ([], [], len(files))


def test_without_a_driver_the_toolkits_stub_stands_in(bench):
    require("libcuda.so.1" not in run("/sbin/ldconfig", "-p").stdout, "a machine with no driver")
    stub = bench.library("libcuda.so.1", "int cuInit(int flags) { return 34; }")
    bench.project.write({"cuda/lib64/stubs/libcuda.so": stub})
    toolkit = {"CUDA_HOME": bench.project.root / "cuda"}
    core = bench.extension("_core", "int cuInit(int); cuInit(0)", "libcuda.so.1")
    wheel = bench.wheel({"demo/_core.so": core}, MANYLINUX)

    said = bench.project.run("verify", wheel, env=toolkit)
    assert said.stdout.endswith("verified against the driver's stub\n")
    assert "cuda/lib64/stubs/libcuda.so" in said.stderr
    # Containers name the driver's directory in this way.
    assert bench.verify(wheel, env={"LD_LIBRARY_PATH": bench.directory})[:2] == ([], [])


def test_provided_libraries_are_never_reported_as_errors(bench):
    config = "defaults: {provided_libs: ['libmpi*']}"
    bench.project.write({"pyproject.toml": PYPROJECT, "wheelkiln.yaml": config})
    bench.library("libfabric.so")
    bench.library("libmpi_here.so", "", "libfabric.so")
    bench.library("libmpi_gone.so")
    files = {
        f"demo/_{name}.so": bench.extension(f"_{name}", "", f"libmpi_{name}.so")
        for name in ("here", "gone")
    }
    (bench.directory / "libmpi_gone.so").unlink()
    wheel = bench.wheel(files, MANYLINUX)
    _, (warning,), passed = bench.verify(wheel, env={"LD_LIBRARY_PATH": bench.directory})
    only([warning], "demo/_gone.so is not checked", "libmpi_gone.so")
    assert passed == ["import demo", "import demo._here"]


def test_an_abi3_wheel_for_a_later_python_is_verified_on_one(bench):
    later = sys.version_info[1] + 1
    beside = Path(sys.executable).with_name(f"python3.{later}")
    require(beside.exists() or any(Path.home().glob(f".pyenv/versions/3.{later}*")), TEST_TOOLS)
    shell = {"PATH": os.pathsep.join((str(beside.parent), *os.get_exec_path()))}
    init = f"import sys; assert sys.version_info >= (3, {later})".encode()
    files = {"demo/__init__.py": init, "demo/_core.abi3.so": bench.extension()}
    wheel = bench.wheel(files, f"cp3{later}-abi3-linux_x86_64")
    assert bench.verify(wheel, env=shell) == ([], [], ["import demo", "import demo._core"])


SETS_CSR = "__builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | {})"


@pytest.mark.parametrize(
    ("body", "change"),
    [
        (SETS_CSR.format("0x8000"), "subnormal"),
        (SETS_CSR.format("0x40"), "subnormal"),
        (SETS_CSR.format("0x6000"), "rounded"),
        ('short word = 0x27f; __asm__("fldcw %0" : : "m"(word))', "long double"),
    ],
)
def test_an_import_that_changes_the_floating_point_mode_is_an_error(bench, body, change):
    files = {
        "demo/__init__.py": b"from . import _core",
        "demo/_core.so": bench.extension(body=body),
    }
    (error,), _, _ = bench.verify(bench.wheel(files), status=1)
    assert "import demo" in error and change in error


def test_a_mode_that_a_library_of_another_package_sets_is_a_warning(bench):
    code = f"__attribute__((constructor)) void f(void) {{ {SETS_CSR.format('0x8040')}; }}"
    other = {"demo/__init__.py": None, "other/libother.so": bench.library("libother.so", code)}
    head = HEAD.replace("demo", "other")
    required = make_wheel(bench.directory, other, name=f"other-1.0-{LINUX}.whl", metadata=head)
    extension = bench.extension("_core", "", "libother.so", rpath="$ORIGIN/../other")
    requirement = f"Requires-Dist: other @ {required.as_uri()}\n"
    _, warnings, _ = bench.verify(bench.wheel({"demo/_core.so": extension}, metadata=requirement))
    only(warnings, "subnormal", "outside the wheel")
