"""A need is met, unmet or unknown. Each unknown one here is shown to work with the real loader."""

import shutil

import pytest
from support.commands import run
from support.loading import EXTENSION, calling, complaint
from support.project import PYPROJECT
from support.reports import messages, report

pytestmark = pytest.mark.in_process

BASE = "int base(void) { return 7; }"
USER = "int base(void); int run(void) { return base(); }"
HOST = """
#include <dlfcn.h>
int base(void) { return 7; }
int host(void) { return ((int (*)(void))dlsym(dlopen("$ORIGIN/libplug.so", RTLD_NOW), "run"))(); }
"""
OPEN_EXTENSION = f"import ctypes; ctypes.CDLL('./{EXTENSION}')"
UNKNOWN = "warning It cannot be known from the file whether "
IN_LIB = "demo-1.0.data/data/lib"


def unmet(project, *arguments):
    found = report(project, *arguments, command="needs", status=1)
    return {need["name"]: need["reason"] for need in found["unmet"]}


def doubt(project, path):
    """The one thing that both commands say cannot be known. Neither of them fails."""
    (said,) = messages(project, path, status=0)
    assert said.startswith(UNKNOWN)
    assert any(note in said for note in report(project, path, command="needs")["not_checked"])
    return said


def install(project, *wheels):
    site_packages = project.unpack(wheels[0])
    for other in wheels[1:]:
        shutil.unpack_archive(other, site_packages, "zip")
    return site_packages


@pytest.fixture
def linking(shared):
    """Compiles a library under some name, and an extension that links it."""

    def compile(library, rpath=None):
        content = shared(library, "int cuBase(void) { return 7; }")
        flags = [f"-Wl,-rpath,$ORIGIN/{rpath}"] if rpath else []
        return content, shared("_c.so", calling("cuBase"), library, *flags)

    return compile


# No machine has these versions, so its own CUDA cannot answer for a wheel's.
@pytest.mark.parametrize("rpath", [None, "cu99", "cuda_runtime", "cufft", "nccl"])
@pytest.mark.parametrize(
    ("requirement", "library", "directory"),
    [
        ("nvidia-cuda-runtime>=99", "libcudart.so.99", "cu99"),
        ("nvidia-cufft-cu12", "libcufft.so.99", "cufft"),
        ("nvidia-cufft", "libcufft.so.99", "cu99"),
        ("cuda-toolkit[cufft]==12.9.1", "libcufft.so.99", "cufft"),
        ("nvidia-nccl-cu13", "libnccl.so.99", "nccl"),
    ],
)
def test_a_library_of_nvidias_needs_an_rpath_to_its_wheel(
    project, linking, wheel, requirement, library, directory, rpath
):
    content, extension = linking(library, rpath and f"../nvidia/{rpath}/lib")
    ours = wheel({EXTENSION: extension}, requirement)
    theirs = wheel({f"nvidia/{directory}/lib/{library}": content}, name="nvidia")
    said = complaint(install(project, ours, theirs), OPEN_EXTENSION)
    assert bool(said) == (rpath != directory)
    if said:
        assert library in said and "no rpath leads to nvidia/" in unmet(project, ours)[library]
        (message,) = messages(project, ours)
        assert message.startswith(f"error {EXTENSION} needs {library}, but no rpath leads to")
    else:
        assert report(project, ours, command="needs")["ok"]
        assert not messages(project, ours, status=0)


def test_what_may_load_a_library_of_nvidias_first(project, linking, wheel):
    _, extension = linking("libcudart.so.13", "../nvidia/cuda_runtime/lib")
    files, runtime = {EXTENSION: extension}, "nvidia-cuda-runtime>=13,<14"
    reason = "no rpath leads to nvidia/cu13/lib, where nvidia-cuda-runtime installs it"
    assert unmet(project, wheel(files, runtime, "numpy")) == {"libcudart.so.13": reason}

    assert not messages(project, wheel(files, runtime, "torch"), status=0)
    by_name = {"demo/__init__.py": b"load_nvidia_dynamic_lib('cudart')"}
    assert not messages(project, wheel(files | by_name, runtime), status=0)
    by_glob = {"demo/__init__.py": b"for path in glob('nvidia/*/lib/*'): CDLL(path)"}
    assert "may open that first" in doubt(project, wheel(files | by_glob, runtime))
    assert "libraft-cu13" in doubt(project, wheel(files, runtime, "libraft-cu13"))


def test_a_program_gains_nothing_from_what_python_would_load(project, shared, wheel, tmp_path):
    shared("libtorch.so", "int main(void) { return 0; }")
    run("cc", "-L.", "-ltorch", "-o", "tool", cwd=tmp_path)
    path = wheel({"demo-1.0.data/scripts/tool": (tmp_path / "tool").read_bytes()}, "torch")
    assert unmet(project, path) == {"libtorch.so": "no rpath leads to where torch installs it"}


@pytest.mark.parametrize("code", [b"", b"import ctypes; ctypes.CDLL(__path__[0] + '/libeng.so')"])
def test_a_requirements_name_does_not_say_that_it_loads_its_library(project, linking, wheel, code):
    content, extension = linking("libeng.so")
    ours = wheel({EXTENSION: extension}, "eng")
    theirs = wheel({"eng/libeng.so": content, "eng/__init__.py": code}, name="eng")
    assert "no rpath leads to eng" in doubt(project, ours)
    fails = bool(complaint(install(project, ours, theirs), f"import eng; {OPEN_EXTENSION}"))
    assert fails == (not code)
    project.run("needs", ours, "--with", theirs, status=int(fails))


def test_a_requirement_of_any_name_may_fill_the_directory_of_an_rpath(project, linking, wheel):
    content, extension = linking("libengine.so.1", "runtime")
    ours = wheel({EXTENSION: extension}, "parts", "numpy")
    theirs = wheel({"demo/runtime/libengine.so.1": content}, name="parts")
    assert not complaint(install(project, ours, theirs), OPEN_EXTENSION)
    assert "a requirement that was not read (numpy, parts)" in doubt(project, ours)

    libraries = report(project, ours, command="needs")["libraries"]
    assert libraries["libengine.so.1"] == "an unknown source"
    libraries = report(project, ours, "--with", theirs, command="needs")["libraries"]
    assert libraries["libengine.so.1"] == "parts 1.0"
    without_it = wheel({"demo/runtime/other": b""}, name="parts", version="2")
    assert list(unmet(project, ours, "--with", without_it)) == ["libengine.so.1"]


@pytest.mark.parametrize(
    ("rpath", "requirement"),
    [(None, "parts"), (".", "parts"), ("runtime", "parts; extra == 'gpu'"), ("a", "nvidia-cufft")],
)
def test_a_library_that_no_requirement_could_put_in_reach(
    project, linking, wheel, rpath, requirement
):
    path = wheel({EXTENSION: linking("libengine.so.1", rpath)[1]}, requirement)
    assert messages(project, path)[0].startswith(f"error {EXTENSION} needs libengine.so.1")


def test_the_loaders_own_symbols_are_in_every_process(project, shared, wheel):
    source = "__thread int n = 7; int run(void) { return n; }"
    path = wheel({"demo/liba.so": shared("liba.so", source, "-nostdlib")})
    assert not complaint(install(project, path), "import ctypes; ctypes.CDLL('demo/liba.so').run()")
    assert not messages(project, path, status=0)


@pytest.mark.parametrize("flags", [["-lcore"], []])
def test_a_plug_in_may_use_what_its_host_has_loaded(project, shared, wheel, flags):
    files = {"demo/libcore.so": shared("libcore.so", HOST)}
    files["demo/libplug.so"] = shared("libplug.so", USER, *flags)
    path = wheel(files)
    code = "import ctypes; assert ctypes.CDLL('demo/libcore.so', ctypes.RTLD_GLOBAL).host() == 7"
    assert not complaint(install(project, path), code)
    assert "as a plug-in" in doubt(project, path)

    without_host = files | {"demo/libcore.so": shared("libcore.so", BASE)}
    assert list(unmet(project, wheel(without_host))) == ["libcore.so" if flags else "base"]


def test_a_host_does_not_excuse_an_extension_or_a_symbol_that_nothing_has(project, shared, wheel):
    files = {"demo/libcore.so": shared("libcore.so", HOST)}
    files["demo/libplug.so"] = shared("libplug.so", USER.replace("base", "nowhere"))
    files[EXTENSION] = shared("_c.so", calling("base"), "-lcore")
    assert unmet(project, wheel(files)).keys() == {"nowhere", "libcore.so"}


def test_a_library_in_the_environments_lib_depends_on_what_links_it(
    project, shared, wheel, tmp_path
):
    files = {f"{IN_LIB}/libbase.so": shared("libbase.so", BASE)}
    files[f"{IN_LIB}/libuser.so"] = shared("libuser.so", USER, "-lbase")
    assert "the program that links" in doubt(project, wheel(files))
    (tmp_path / "main.c").write_text("int run(void); int main(void) { return run(); }")
    run("cc", "main.c", "-L.", "-luser", "-Wl,-rpath,$ORIGIN,--disable-new-dtags", cwd=tmp_path)
    run(tmp_path / "a.out", status=7)

    del files[f"{IN_LIB}/libbase.so"]
    assert list(unmet(project, wheel(files))) == ["libbase.so"]
    assert "not read (parts)" in doubt(project, wheel(files, "parts"))
    unlinked = {f"{IN_LIB}/libuser.so": shared("libuser.so", USER)}
    assert "can get base" in doubt(project, wheel(unlinked))


@pytest.mark.parametrize(
    "name", ["f'libcore{4}.so'", "'libcore%d.so' % 4", "glob.glob('*.so', root_dir='demo/lib')[0]"]
)
def test_python_code_may_compose_the_name_of_what_it_opens(project, linking, wheel, name):
    content, extension = linking("libcore4.so")
    code = f"import ctypes, glob; ctypes.CDLL('demo/lib/' + {name})"
    files = {EXTENSION: extension, "demo/lib/libcore4.so": content}
    path = wheel(files | {"demo/__init__.py": code.encode()})
    assert not complaint(install(project, path), f"import demo; {OPEN_EXTENSION}")
    assert "may open that first" in doubt(project, path)
    assert unmet(project, wheel(files | {"demo/__init__.py": b"CDLL(f'libother{4}.so')"}))


def test_an_extension_that_is_imported_first_may_bring_a_library_in(
    project, linking, shared, wheel
):
    content, extension = linking("libcore.so")
    first = shared("_b.so", "int PyInit__b;", "-lcore", "-Wl,-rpath,$ORIGIN")
    files = {EXTENSION: extension, "demo/libcore.so": content, "demo/_b.so": first}
    assert list(unmet(project, wheel(files))) == ["libcore.so"]
    path = wheel(files | {"demo/__init__.py": b"from demo import (\n    _b,\n    _c,\n)"})
    code = f"import ctypes; ctypes.CDLL('demo/_b.so'); {OPEN_EXTENSION}"
    assert not complaint(install(project, path), code)
    assert "demo/_b.so brings that in" in doubt(project, path)


def test_one_of_several_libraries_that_python_code_opens_may_be_optional(project, shared, wheel):
    shared("libcodec.so.4", BASE)
    files = {"demo/libback4.so": shared("libback4.so", USER, "libcodec.so.4")}
    files["demo/__init__.py"] = b"CDLL(f'libback{version}.so')"
    assert list(unmet(project, wheel(files))) == ["libcodec.so.4"]
    files["demo/libback5.so"] = shared("libback5.so", BASE)
    assert "may do without" in doubt(project, wheel(files))


def test_a_framework_that_is_imported_but_not_required(project, linking, shared, wheel):
    content, extension = linking("libtorch.so")
    assert list(unmet(project, wheel({EXTENSION: extension}))) == ["libtorch.so"]
    ours = wheel({EXTENSION: extension, "demo/__init__.py": b"import torch"})
    assert "imports but does not require" in doubt(project, ours)

    module = shared("_C.so", "int PyInit__C;", "-ltorch", "-Wl,-rpath,$ORIGIN/lib")
    torch = wheel({"torch/lib/libtorch.so": content, "torch/_C.so": module}, name="torch")
    found = report(project, ours, "--with", torch, command="needs")
    assert found["libraries"]["libtorch.so"] == "torch 1.0" and not found["not_checked"]


def test_the_projects_own_wheel_is_not_published_on_a_guess(project, linking, wheel):
    project.write({"pyproject.toml": PYPROJECT, "wheelkiln.yaml": "{}"})
    path = wheel({EXTENSION: linking("libengine.so.1", "runtime")[1]}, "parts")
    assert "allow this rule" in doubt(project, path)
    command = ("index", path, "-o", "site", "--dry-run")
    assert "[missing-library]" in project.run(*command, status=1).output
    project.run(*command, "--allow=missing-library")
