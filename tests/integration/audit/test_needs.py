"""`needs`, and what `check` makes of it, on small wheels with real binaries."""

import random
import re
import sys
import zipfile

import pytest
from support.commands import run
from support.loading import EXTENSION, TAGS, calling

pytestmark = pytest.mark.in_process


def needs(project, *arguments, status=0):
    (found,) = project.run("needs", *arguments, "--json", status=status).json["wheels"]
    assert found["ok"] == (not status)
    return found


def unmet(project, *arguments):
    return {(each["kind"], each["name"]) for each in needs(project, *arguments, status=1)["unmet"]}


def findings(project, path, status=1):
    found = project.run("check", path, "--private-index", "--json", status=status).json["findings"]
    return {(each["rule"], each["severity"]): each["message"] for each in found}


def test_the_oldest_versions_are_those_that_readelf_lists(project, shared, wheel, tmp_path):
    source = (
        '#include <filesystem>\nextern "C" int PyInit__c() { return std::filesystem::exists("a"); }'
    )
    flags = ("-std=c++17", "-lstdc++", "-Wl,-z,x86-64-v3")
    path = wheel({EXTENSION: shared("_c.so", source, *flags, language="c++")})
    listed = run("readelf", "-V", tmp_path / "_c.so").stdout

    def newest(prefix):
        versions = re.findall(rf"Name: {prefix}_([\d.]+)", listed)
        return max(versions, key=lambda version: [*map(int, version.split("."))])

    found = needs(project, path)
    assert found["needs"] == {
        "glibc": newest("GLIBC"),
        "libstdc++": newest("GLIBCXX"),
        "cxxabi": newest("CXXABI"),
        "python": "3.11",
        "cpu_level": "x86-64-v3",
    }
    assert found["libraries"]["libstdc++.so.6"] == "the system"
    assert f"glibc {newest('GLIBC')}\n" in project.run("needs", path).stdout


@pytest.mark.parametrize(
    ("requirement", "is_met"),
    [
        ("numpy", False),
        ("nvidia-cuda-runtime>=13,<14", True),
        ("nvidia-cuda-runtime<13", False),
        ("nvidia-cuda-runtime-cu12", False),
        ("nvidia-cuda-runtime; sys_platform == 'win32'", False),
        ("cuda-toolkit[cudart]==13.0.2; extra == 'gpu'", True),
        ("torch", True),
    ],
)
def test_libcudart_needs_a_requirement_that_brings_it(project, shared, wheel, requirement, is_met):
    shared("libcudart.so.13", "int cudaFree(void) { return 0; }")
    flags = ("libcudart.so.13", "-Wl,-rpath,$ORIGIN/../nvidia/cu13/lib")
    path = wheel({EXTENSION: shared("_c.so", calling("cudaFree"), *flags)}, requirement)
    if is_met:
        found = needs(project, path)
        assert found["needs"]["driver"] == "580" and "libcudart" in found["not_checked"][0]
        assert not findings(project, path, 0)
    else:
        assert unmet(project, path) == {("library", "libcudart.so.13")}
        said = findings(project, path, 0)["missing-library", "warning"]
        assert f"{EXTENSION} needs libcudart.so.13" in said


def test_what_the_driver_or_provided_libs_brings_is_not_unmet(project, shared, wheel):
    shared("libcuda.so.1", ""), shared("libmpi.so.40", "")
    extension = shared("_c.so", calling("cuInit"), "libcuda.so.1", "libmpi.so.40")
    path = wheel({EXTENSION: extension, "demo/__init__.py": b""})
    assert unmet(project, path) == {("library", "libmpi.so.40")}
    assert needs(project, path, "--provided=libmpi.so*")["libraries"]["libcuda.so.1"]
    project.extension(config="defaults: {provided_libs: [libmpi.so*]}")
    assert needs(project, path)["libraries"]["libmpi.so.40"] == "provided_libs"
    assert ("missing-library", "error") not in findings(project, path, 0)


def test_a_linux_tag_allows_the_systems_libraries_with_a_warning(project, shared, wheel):
    shared("libgomp.so.1", "")
    files = {EXTENSION: shared("_c.so", calling("GOMP_barrier"), "libgomp.so.1")}
    assert ("missing-library", "error") in findings(project, wheel(files))
    plain = wheel(files, tags="cp311-cp311-linux_x86_64")
    assert list(findings(project, plain, 0)) == [("missing-library", "warning")]


def test_a_plain_library_with_an_undefined_symbol_beside_a_sound_extension(project, shared, wheel):
    sound = shared("_c.so", calling("PyErr_Clear") + "double cbrt(double), (*p)(double) = cbrt;")
    broken = shared(
        "liba.so", "namespace a { int b(long); } int c() { return a::b(1); }", language="c++"
    )
    path = wheel({EXTENSION: sound, "demo/liba.so": broken})
    assert unmet(project, path) == {("symbol", "a::b(long)")}
    assert "demo/liba.so uses a::b(long)" in findings(project, path)["undefined-symbol", "error"]


def test_a_library_without_a_rpath_needs_code_that_loads_it(project, shared, wheel):
    files = {"demo/libx.so": shared("libx.so", "int x(void) { return 1; }")}
    files[EXTENSION] = shared("_c.so", calling("x"), "-lx")
    said = findings(project, wheel(files))["missing-library", "error"]
    assert "no rpath leads to demo/libx.so" in said
    code = b"import ctypes\nctypes.CDLL(__path__[0] + '/libx.so')\n"
    needs(project, wheel(files | {"demo/__init__.py": code}))


def test_an_optional_library_that_the_code_looks_for_is_a_warning(project, shared, wheel):
    shared("libnccl.so.2", "")
    files = {EXTENSION: shared("_c.so", calling("ncclSend"), "libnccl.so.2")}
    path = wheel(files | {"demo/__init__.py": b"load_nvidia_dynamic_lib('nccl')"})
    assert unmet(project, path) == {("library", "libnccl.so.2")}
    assert list(findings(project, path, 0)) == [("missing-library", "warning")]


def test_members_of_the_data_directory_are_where_an_installer_puts_them(project, shared, wheel):
    files = {"demo-1.0.data/data/lib/libx.so": shared("libx.so", "int x(void) { return 1; }")}
    binary = shared("_c.so", calling("x"), "-lx", "-Wl,-rpath,$ORIGIN/../../..")
    needs(project, wheel(files | {f"demo-1.0.data/platlib/{EXTENSION}": binary}))


@pytest.fixture
def framework(shared, wheel):
    """Like torch: its extension brings in the library, and it needs a library of NVIDIA's."""

    def make(version, *functions, tags=TAGS):
        shared("libcudnn.so.9", "")
        source = "".join(f"namespace at {{ int {name}() {{ return 0; }} }}" for name in functions)
        library = shared("libframe.so", source, "libcudnn.so.9", language="c++")
        module = shared("_C.so", "int PyInit__C;", "-lframe", "-Wl,-rpath,$ORIGIN/lib")
        files = {"frame/lib/libframe.so": library, "frame/_C.abi3.so": module}
        return wheel(files, "nvidia-cudnn-cu13", name="frame", version=version, tags=tags)

    return make


@pytest.fixture
def operator(shared, wheel, framework):
    framework("2.13", "old", "young")
    source = "namespace at { int old(), young(); }"
    source += 'extern "C" int PyInit__c() { return at::old() + at::young(); }'
    return wheel({EXTENSION: shared("_c.so", source, "-lframe", language="c++")}, "frame==2.13.*")


def test_a_pair_is_held_to_symbols_and_to_the_requirement(project, operator, framework):
    assert needs(project, operator)["libraries"]["libframe.so"] == "the requirement frame"
    found = needs(project, operator, "--with", framework("2.13.1+cpu", "old", "young"))
    assert found["libraries"]["libframe.so"] == "frame 2.13.1+cpu" and not found["not_checked"]
    wanted = ("requirement", "frame==2.13.*")
    assert unmet(project, operator, "--with", framework("2.9", "old")) == {
        wanted,
        ("symbol", "at::young()"),
    }
    assert unmet(project, operator, "--with", framework("2.14", "old", "young")) == {wanted}
    for_3_12 = framework("2.13", "old", "young", tags=TAGS.replace("311", "312"))
    assert unmet(project, operator, "--with", for_3_12) == {wanted}


def test_an_environment_lacks_what_is_not_installed(
    project, operator, framework, wheel, shared, tmp_path
):
    site = tmp_path / "env/lib/python3.11/site-packages"

    def install(path):
        with zipfile.ZipFile(path) as archive:
            archive.extractall(site)

    install(wheel({}, name="other"))
    missing = {("requirement", "frame==2.13.*"), ("library", "libframe.so")}
    assert unmet(project, operator, "--with", tmp_path / "env") == missing
    install(framework("2.13", "old", "young"))
    assert unmet(project, operator, "--with", site) == {("library", "libcudnn.so.9")}
    needs(project, operator, "--with", site, "--provided=libcudnn*")


@pytest.mark.parametrize("has_rpath", [True, False])
def test_a_package_that_loads_nothing_needs_a_rpath(project, shared, wheel, has_rpath):
    library = shared("libcudart.so.13", "int cudaFree(void) { return 0; }")
    runtime = wheel({"nvidia/cu13/lib/libcudart.so.13": library}, name="nvidia_cuda_runtime")
    flags = ["libcudart.so.13", *["-Wl,-rpath,$ORIGIN/../nvidia/cu13/lib"] * has_rpath]
    ours = wheel({EXTENSION: shared("_c.so", calling("cudaFree"), *flags)}, "nvidia-cuda-runtime")
    needs(project, ours, "--with", runtime, status=int(not has_rpath))


def test_a_program_on_path_must_find_its_libraries(project, shared, wheel, tmp_path):
    files = {"demo/libx.so": shared("libx.so", "int main(void) { return 0; }")}
    run("cc", "-L.", "-lx", "-o", "tool", cwd=tmp_path)
    tool = (tmp_path / "tool").read_bytes()
    on_path = wheel(files | {"demo-1.0.data/scripts/tool": tool})
    assert unmet(project, on_path) == {("library", "libx.so")}
    assert "demo/tool" in needs(project, wheel(files | {"demo/tool": tool}))["not_checked"][0]


@pytest.mark.parametrize(("abi", "status"), [("cp314", 0), ("cp314t", 1)])
def test_the_stable_abi_does_not_install_beside_free_threading(project, wheel, abi, status):
    path = wheel({}, "frame", tags="cp311-abi3-linux_x86_64")
    frame = wheel({}, name="frame", tags=f"cp314-{abi}-linux_x86_64")
    needs(project, path, "--with", frame, status=status)


def test_what_cannot_be_loaded_against_is_refused(project, wheel, tmp_path):
    path, others = wheel({}), [wheel({}, name="frame", version=v) for v in "12"]
    assert "does not exist" in project.run("needs", path, "--with=gone.whl", status=2).stderr
    assert (
        "neither a wheel" in project.run("needs", path, "--with", sys.executable, status=2).stderr
    )
    said = project.run("needs", path, *(f"--with={other}" for other in others), status=2).stderr
    assert "both frame 1 and frame 2" in said


def test_a_damaged_binary_is_named_and_never_a_traceback(project, shared, wheel):
    sound, dice = shared("_c.so", calling("getpid")), random.Random(0)
    for cut in (10, 70, 1000, len(sound) // 2):
        assert unmet(project, wheel({EXTENSION: sound[:cut]})) == {("library", EXTENSION)}
    from wheelkiln.cli import main

    statuses = set()
    for _ in range(150):
        damaged = bytearray(sound)
        for _ in range(6):  # The tables are at the start, and the dynamic section near 12,000.
            damaged[dice.choice([dice.randrange(1500), dice.randrange(11_700, 12_300)])] = (
                dice.randrange(256)
            )
        statuses.add(main(["needs", str(wheel({EXTENSION: bytes(damaged)}))]))
    assert statuses == {0, 1}
