"""What is linked must load. The dynamic loader and readelf are the judges."""

import re
import sys

import pytest
from support.commands import run
from support.project import ANSWER, PYPROJECT
from support.tools import exported, readelf, with_toolchain

from wheelkiln.planner import preparation

MODULE = """
#include <Python.h>
int value(void);
static PyObject* answer(PyObject* self, PyObject* none) { return PyLong_FromLong(value()); }
static PyMethodDef methods[] = {{"answer", answer, METH_NOARGS}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_core", 0, -1, methods};
PyMODINIT_FUNC PyInit__core(void) { return PyModule_Create(&definition); }
"""
ALONE = "libraries: {value: {sources: [value.c], shared: true}}\n"
WITH_MODULE = ALONE + "extensions: {demo._core: {sources: [module.c], deps: [value]}}\n"
UNDEFINED = "int nowhere(void); int value(void) { return nowhere(); }"
GOLD = "--set=linkopts=-fuse-ld=gold"


def write(project, config, files):
    package = {"src/demo/__init__.py": "", "module.c": MODULE}
    if "demo._core" in config:
        package["src/demo/__init__.py"] = "from demo import _core"
    project.write({"pyproject.toml": PYPROJECT, "wheelkiln.yaml": config, **package, **files})


def needed(binary):
    return re.findall(r"\(NEEDED\).*\[(.+)\]", readelf(binary, "-d"))


THROWER = """
#include <stdexcept>
struct Guard { int& count; ~Guard() { ++count; } };
void fail(int& count) { Guard guard{count}; throw std::runtime_error("40"); }
"""
CATCHER = """
#include <cstdlib>
#include <stdexcept>
#include <pthread.h>
void fail(int&);
struct Guard { int& count; ~Guard() { ++count; } };
static void pass_through(int& count) { Guard guard{count}; fail(count); }
extern "C" int value() {
  int count = 0;
  try { pass_through(count); } catch (const std::exception& e) { count += atoi(e.what()); }
  return count;
}
// Python ends a daemon thread in this way, when it asks for the GIL at exit.
static void* leave(void* count) { Guard guard{*(int*)count}; pthread_exit(nullptr); }
extern "C" int end_a_thread() {
  int count = 0;
  pthread_t thread;
  pthread_create(&thread, nullptr, leave, &count);
  pthread_join(thread, nullptr);
  return count;
}
"""


def test_an_installed_toolchains_binaries_share_one_unwinder(project):
    config = """
libraries:
  thrower: {sources: [thrower.cpp], shared: true}
  catcher: {sources: [catcher.cpp], shared: true, deps: [thrower]}
defaults: {toolchain: cpu, manylinux: 2_28}
"""
    write(project, config, {"thrower.cpp": THROWER, "catcher.cpp": CATCHER})
    wheel = project.wheel(env=with_toolchain("cpu"))

    call = "import ctypes; print(ctypes.CDLL('demo/libcatcher.so').{}())"
    assert project.python(wheel, call.format("value")) == "42"
    assert project.python(wheel, call.format("end_a_thread")) == "1"
    libraries = needed(project.unpack(wheel) / "demo/libcatcher.so")
    assert "libgcc_s.so.1" in libraries
    assert "libstdc++.so.6" not in libraries


@pytest.mark.parametrize(("config", "options"), [(ALONE, ()), (ALONE, (GOLD,)), (WITH_MODULE, ())])
def test_a_shared_library_with_an_undefined_symbol_does_not_link(project, config, options):
    write(project, config, {"value.c": UNDEFINED})
    said = project.run("wheel", *options, status=1).stderr
    assert re.search("undefined reference to .nowhere", said)
    assert not list(project.root.rglob("*.whl"))


def test_linkopts_can_allow_undefined_symbols(project):
    write(project, ALONE, {"value.c": UNDEFINED})
    library = project.unpack(project.wheel("--set=linkopts=-Wl,-z,undefs")) / "demo/libvalue.so"
    assert "UND nowhere" in readelf(library, "--dyn-syms")


@pytest.mark.parametrize("options", [(), (GOLD,)])
def test_a_shared_library_may_use_pythons_functions_and_data(project, options):
    source = """
#include <Python.h>
int value(void) { return PyObject_IsTrue(Py_None) + PyType_Check(PyExc_KeyError); }
"""
    write(project, WITH_MODULE, {"value.c": source})
    assert project.python(project.wheel(*options), ANSWER) == "1"


def test_a_shared_library_may_leave_a_sanitizers_symbols_to_the_process(project):
    write(project, ALONE, {"value.c": "int value(int* p) { return *p; }"})
    wheel = project.wheel("--set=copts=-fsanitize=address")
    assert "UND __asan_" in readelf(project.unpack(wheel) / "demo/libvalue.so", "--dyn-syms")


@pytest.mark.parametrize(("linkopts", "access"), [("-s", "RW"), ("-Wl,-z,execstack", "RWE")])
def test_assembly_with_no_note_gets_no_executable_stack(project, linkopts, access):
    write(project, ALONE.replace("value.c", "value.c, t.S"), {"value.c": "", "t.S": ".byte 1\n"})
    library = project.unpack(project.wheel(f"--set=linkopts={linkopts}")) / "demo/libvalue.so"
    assert re.findall(r"GNU_STACK.* (RWE?) ", readelf(library, "-l")) == [access]


def test_code_that_needs_an_executable_stack_is_refused_unless_that_is_asked_for(project):
    source = """
int apply(int (*f)(void)) { return f(); }
int value(int n) { int nested(void) { return n; } return apply(nested); }
"""
    write(project, ALONE + "defaults: {cc: gcc}", {"value.c": source})
    assert "trampoline generated" in project.run("compile", status=1).stderr
    project.run("compile", "--set=linkopts=-z execstack")


@pytest.mark.parametrize(
    ("linkopts", "toolchain"),
    [("libvalue.a", "system"), ("-L., -lvalue", "system"), ("libvalue.a", "cpu")],
)
def test_a_c_extension_gets_the_cxx_library_if_an_archive_needs_it(project, linkopts, toolchain):
    config = f"extensions: {{demo._core: {{sources: [module.c], linkopts: [{linkopts}]}}}}"
    source = 'extern "C" int value() { try { throw new int(42); } catch (int* n) { return *n; } }'
    write(project, config, {"value.cpp": source})
    run("c++", "-fPIC", "-c", "value.cpp", cwd=project.root)
    run("ar", "rc", "libvalue.a", "value.o", cwd=project.root)
    env = with_toolchain("cpu") if toolchain == "cpu" else {}
    wheel = project.wheel(f"--set=toolchain={toolchain}", env=env)

    assert project.python(wheel, ANSWER) == "42"
    assert ("libstdc++.so.6" in needed(project.binary(wheel))) == (toolchain == "system")


def test_a_c_library_with_a_version_in_its_name_needs_only_libc_and_passes_the_check(project):
    config = WITH_MODULE.replace("true", "true, exports: [value], linkopts: [-lm]")
    config = config.replace("{value:", "{zstd-1.5:").replace("deps: [value]", "deps: [zstd-1.5]")
    write(project, config, {"value.c": "int value(void) { return 42; }"})
    wheel = project.wheel("--set=manylinux=auto")

    assert project.python(wheel, ANSWER) == "42"
    assert needed(project.binary(wheel)) == ["libzstd-1.5.so", "libc.so.6"]
    project.run("check", wheel)


@pytest.mark.in_process
@pytest.mark.parametrize("entry", ["PyModExport__core", "PyInit__core", "PyInit__other"])
def test_for_python_3_15_either_entry_is_exported_and_one_is_required(project, monkeypatch, entry):
    running = preparation.choose_python
    monkeypatch.setattr(
        preparation, "choose_python", lambda *given: running(*given)._replace(abi="cp315")
    )
    source = f'__attribute__((visibility("default"))) void* {entry}(void) {{ return 0; }}'
    write(project, "extensions: {demo._core: {sources: [module.c]}}", {"module.c": source})
    if entry.endswith("_core"):
        assert exported(project.binary(project.wheel())) == {entry}
    else:
        assert "defines neither PyInit__core nor" in project.run("wheel", status=1).stderr


def test_a_library_of_another_wheel_finds_the_one_that_it_opens_by_name(project):
    """NVRTC opens its builtins so, with no rpath of its own. conformance/ has the real one."""
    opener = '#include <dlfcn.h>\nint value(void) { return !!dlopen("libbuiltins.so", RTLD_NOW); }'
    config = "extensions: {demo._core: {sources: [module.c], deps: [tensorrt]}}"
    write(project, config, {"opener.c": opener})
    (directory := project.root / "tensorrt_libs").mkdir()
    for name in ("libnvinfer.so.10", "libbuiltins.so"):
        options = ("-shared", "-fPIC", f"-Wl,-soname,{name}", "-o", directory / name)
        run("cc", *options, project.root / "opener.c", "-ldl")
    site = project.unpack(project.wheel("--config=tensorrt", f"--set=tensorrt.root={directory}"))
    directory.rename(site / directory.name)

    assert run(sys.executable, "-c", ANSWER, cwd=site).stdout == "1\n"


def test_a_variant_that_leaves_its_only_extension_out_is_pure_and_passes_the_check(project):
    config = "extensions: {demo._gpu: {exports: [f], when: {cuda: {sources: [k.cu]}}}}"
    write(project, config, {"k.cu": ""})
    built = project.run("wheel")

    assert "demo._gpu is left out" in built.stderr
    assert "-py3-none-any.whl" in built.stdout
    project.run("check")


def test_an_entry_that_is_hidden_fails_the_build(project):
    project.extension()
    source = (project.root / "csrc/module.cpp").read_text()
    project.write({"csrc/module.cpp": source.replace("PyMODINIT_FUNC", 'extern "C" PyObject*')})
    for _ in range(2):
        assert "does not export PyInit__core" in project.run("wheel", status=1).stderr
    assert project.python(project.wheel("--set=copts=-fvisibility=default"), ANSWER) == "42"
