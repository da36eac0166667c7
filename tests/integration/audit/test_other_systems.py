"""`needs` and `check` on wheels for Windows and macOS, and on what binaries take from Python."""

import random
import struct
import sys

import pytest
from support.commands import run
from support.foreign import ARM64, SYSTEM, X86, dll, dylib, universal
from support.wheels import HEAD, make_wheel, patched

from wheelkiln.binary import formats
from wheelkiln.binary.sections import Unreadable
from wheelkiln.wheel.wheelfile import open_wheel

pytestmark = pytest.mark.in_process

WIN, MAC = "cp311-cp311-win_amd64", "cp311-cp311-macosx_11_0_arm64"
LINUX = "cp311-cp311-manylinux_2_28_x86_64"
PYD, SO = "demo/_c.pyd", "demo/_c.so"
ADDS_LIB = b"import os; os.add_dll_directory(os.path.join(os.path.dirname(__file__), 'lib'))"
DELVEWHEEL = b"""# start delvewheel patch
os.add_dll_directory(os.path.join(os.path.dirname(__file__), os.pardir, 'demo.libs'))
# end delvewheel patch
"""


def pyd(imports=None, python="python311.dll", uses="PyModule_Create2", **options):
    own = {python: [uses], "KERNEL32.dll": ["Sleep"]}
    return dll(own | (imports or {}), ["PyInit__c"], **options)


def bundle(imports=None, **options):
    return dylib({"": ["PyModule_Create2"]} | (imports or {}), ["PyInit__c"], **options)


@pytest.fixture
def wheel(tmp_path):
    def make(tag, files, name="demo", requires=(), version="1.0"):
        metadata = HEAD.replace("demo", name).replace("1.0", version)
        metadata += "".join(f"Requires-Dist: {each}\n" for each in requires)
        if name != "demo":
            files = {"demo/__init__.py": None} | files
        return make_wheel(tmp_path, files, name=f"{name}-{version}-{tag}.whl", metadata=metadata)

    return make


@pytest.fixture
def check(project):
    """Holds `check` to exactly these findings, such as "error missing-library"."""

    def hold(path, *expected, options=()):
        status = int(any(each.startswith("error") for each in expected))
        findings = project.run("check", path, "--json", *options, status=status).json["findings"]
        assert [f"{each['severity']} {each['rule']}" for each in findings] == list(expected)
        return " ".join(each["message"] for each in findings)

    return hold


@pytest.fixture
def needs(project):
    """Holds `needs` to exactly these unmet names."""

    def hold(path, *options, unmet=()):
        result = project.run("needs", path, "--json", *options, status=int(bool(unmet)))
        (found,) = result.json["wheels"]
        assert [each["name"] for each in found["unmet"]] == list(unmet)
        return found

    return hold


@pytest.fixture
def read(tmp_path):
    def read_binary(content, file_format):
        with (tmp_path / "binary").open("w+b", buffering=0) as file:
            file.write(content)
            return formats.read_binary(file, file_format)

    return read_binary


@pytest.fixture
def elf(tmp_path):
    def compile_extension(uses="PyLong_FromLong", *flags):
        source = f"void {uses}(void); void PyInit__c(void) {{ {uses}(); }}"
        (tmp_path / "a.c").write_text(source)
        run("gcc", "-shared", "-fPIC", "a.c", *flags, "-o", "a.so", cwd=tmp_path)
        return (tmp_path / "a.so").read_bytes()

    return compile_extension


def test_a_sound_windows_wheel(wheel, check, needs):
    imports = {"Core.DLL": ["f", 7], "nvcuda.dll": ["cuInit"], "cudart64_13.dll": ["cudaFree"]}
    files = {PYD: pyd(imports), "demo/core.dll": dll({}, ["f", 7])}
    files["demo/tool.exe"] = dll({"KERNEL32.dll": ["Sleep"]}, machine=X86, is_program=True)
    path = wheel(WIN, files, requires=["nvidia-cuda-runtime>=13"])
    check(path)
    found = needs(path)
    assert found["libraries"] == {
        "cudart64_13.dll": "the requirement nvidia-cuda-runtime",
        "kernel32.dll": "the system",
        "nvcuda.dll": "NVIDIA's driver",
        "python311.dll": "Python",
    }
    expected = {"windows": "5.2", "architecture": "amd64", "python": "3.11", "driver": "580"}
    assert found["needs"] == expected


@pytest.mark.parametrize("library", ["libstdc++-6.dll", "ucrtbased.dll", "MSVCP140D.dll"])
def test_a_runtime_that_users_lack(wheel, check, needs, library):
    path = wheel(WIN, {PYD: pyd({library: ["f"]})}, requires=["numpy"])
    assert library in check(path, "error missing-library")
    assert needs(path, unmet=[library])["libraries"][library.lower()] is None
    needs(path, "--provided", library.upper())


@pytest.mark.parametrize(
    ("library", "files", "requires", "severity"),
    [
        ("a.dll", {}, [], "error"),
        ("a.dll", {"demo/__init__.py": DELVEWHEEL}, [], "error"),
        ("a.dll", {"demo/__init__.py": b"CDLL(x); print('Install a.dll first')"}, [], "error"),
        ("a.dll", {"demo/__init__.py": b"os.add_dll_directory(os.environ['A'])"}, [], "warning"),
        ("a.dll", {}, ["other"], "warning"),
        ("VCOMP140.DLL", {}, [], "warning"),
    ],
)
def test_an_absent_dll_is_missing_or_unknown(
    wheel, check, needs, library, files, requires, severity
):
    path = wheel(WIN, {PYD: pyd({library: ["f"]})} | files, requires=requires)
    check(path, f"{severity} missing-library")
    found = needs(path, unmet=[library] * (severity == "error"))
    is_unknown = any(f"can get {library}" in note for note in found["not_checked"])
    assert is_unknown == (severity == "warning")


@pytest.mark.parametrize(
    ("place", "code", "expected"),
    [
        ("demo/lib", b"", ["error missing-library"]),
        ("demo/lib", DELVEWHEEL, ["error missing-library"]),
        ("demo.libs", DELVEWHEEL, []),
        ("demo/lib", ADDS_LIB, []),
        ("demo/bin", ADDS_LIB, ["warning missing-library"]),
        ("demo/bin", b"ctypes.WinDLL(here + '/bin/core.dll')", []),
    ],
)
def test_a_dll_in_another_directory(wheel, check, place, code, expected):
    files = {PYD: pyd({"core.dll": ["f"]}), f"{place}/core.dll": dll({}, ["f"])}
    check(wheel(WIN, files | {"demo/__init__.py": code}), *expected)


def test_a_library_needs_its_dlls_unless_it_is_a_plug_in(wheel, check):
    files = {PYD: pyd(), "demo/sql.dll": dll({"libpq.dll": ["f"]})}
    check(wheel(WIN, files), "warning missing-library")
    check(wheel(WIN, files | {"demo/db.py": b"CDLL('sql.dll')"}), "error missing-library")


def test_a_symbol_that_a_dll_lacks_is_named_with_it(wheel, check, needs):
    # pefile's own walk would cut both long names to the same 512 bytes.
    old, new = "?" + "a" * 600 + "@old@@", "?" + "a" * 600 + "@new@@"
    files = {PYD: pyd({"core.dll": [old, "kept", 8]}), "demo/core.dll": dll({}, [new, "kept", 7])}
    assert "demo/core.dll does not define" in check(wheel(WIN, files), "error undefined-symbol")
    needs(wheel(WIN, files), unmet=["#8", old])


def test_a_windows_wheel_beside_another(wheel, needs):
    path = wheel(WIN, {PYD: pyd({"core.dll": ["old"]})}, requires=["core"])

    def core(export, **options):
        files = {"core/lib/core.dll": dll({}, [export], **options), "core/__init__.py": ADDS_LIB}
        return wheel(WIN, files, "core")

    assert "the symbols of core.dll" in needs(path)["not_checked"]
    assert needs(path, "--with", core("old"))["libraries"]["core.dll"] == "core 1.0"
    (unmet,) = needs(path, "--with", core("new"), unmet=["old"])["unmet"]
    assert unmet["kind"] == "symbol" and "core/lib/core.dll" in unmet["reason"]
    needs(path, "--with", core("old", machine=ARM64), unmet=["core.dll"])


@pytest.mark.parametrize(
    ("abi", "python", "fits"),
    [
        ("cp311-cp311", "python3.dll", True),
        ("cp311-abi3", "python3.dll", True),
        ("cp314-cp314t", "python314t.dll", True),
        ("cp315-abi3.abi3t", "python3t.dll", True),
        ("cp312-cp312", "python311.dll", False),
        ("cp311-abi3", "python311.dll", False),
        ("cp314-cp314t", "python314.dll", False),
        ("cp311-cp311", "python311_d.dll", False),
    ],
)
def test_the_python_that_an_extension_links(wheel, check, needs, abi, python, fits):
    path = wheel(f"{abi}-win_amd64", {PYD: pyd(python=python)})
    check(path, *["error binary-python"] * (not fits))
    needs(path, unmet=[python] * (not fits))


def test_builds_for_several_pythons_in_one_wheel(wheel, check):
    files = {f"demo/_c.cp{n}-win_amd64.pyd": pyd(python=f"python{n}.dll") for n in (311, 312)}
    check(wheel(WIN, files))
    check(wheel("cp313-cp313-win_amd64", files), *["error binary-python"] * 2)


@pytest.mark.parametrize(
    ("tag", "member", "make", "rule"),
    [
        (WIN, PYD, lambda: pyd(machine=ARM64), "binary-platform"),
        (WIN, PYD, lambda: pyd()[:1100], "damaged-binary"),
        (WIN, PYD, lambda: b"", "damaged-binary"),
        (WIN, "demo/_c.cp311-win32.pyd", pyd, "binary-python"),
        (WIN, PYD, lambda: pyd(uses="PyLong_AsInt"), "binary-python"),
        (
            "cp311-abi3-win_amd64",
            PYD,
            lambda: pyd(python="python3.dll", uses="PyLong_AsInt"),
            "stable-abi",
        ),
        (MAC, SO, lambda: bundle(cpu="x86_64"), "binary-platform"),
        (MAC, SO, lambda: bundle(platform=2), "binary-platform"),
        ("cp311-cp311-macosx_11_0_universal2", SO, bundle, "binary-platform"),
        (MAC, SO, lambda: bundle()[:2060], "damaged-binary"),
        (MAC, SO, lambda: bundle(macos=(14, 0)), "platform-policy"),
        ("cp311-cp311-macosx_10_9_x86_64", SO, lambda: bundle(cpu="x86_64"), "platform-policy"),
        (MAC, "demo/_c.cpython-312-darwin.so", bundle, "binary-python"),
        (MAC, "demo/_c.cpython-311-x86_64-linux-gnu.so", bundle, "binary-python"),
        (MAC, SO, lambda: bundle({"": ["PyLong_AsInt"]}), "binary-python"),
        (MAC, SO, lambda: bundle({"/opt/homebrew/lib/liba.dylib": ["f"]}), "missing-library"),
        (MAC, SO, lambda: bundle({"@rpath/libomp.dylib": ["f"]}), "missing-library"),
    ],
)
def test_an_extension_that_would_not_load(wheel, check, tag, member, make, rule):
    assert member in check(wheel(tag, {member: make()}), f"error {rule}")


def test_a_macos_extension_without_its_magic_number(wheel, check):
    files = {SO: bytes(4) + bundle()[4:], "demo/liba.dylib": dylib(name="liba.dylib")}
    check(wheel(MAC, files), "error damaged-binary")


def test_names_that_differ_only_in_case(wheel, check):
    files = {"demo/a.py": b"x = 1", "demo/A.py": b"x = 2"}
    check(wheel(WIN, files), "error file-case")
    check(wheel(MAC, files), "error file-case")
    check(wheel("py3-none-any", files), "warning file-case")
    check(wheel(LINUX, files))
    check(wheel(WIN, dict.fromkeys(files, b"same")))


def test_a_universal_wheel_is_judged_for_each_architecture(wheel, check, needs):
    tag, core = "cp311-cp311-macosx_10_9_universal2", "@loader_path/.dylibs/libcore.dylib"
    intel = {"cpu": "x86_64", "macos": (10, 9)}
    files = {SO: universal(bundle({core: ["f"]}, **intel), bundle({core: ["f"]}))}

    def with_core(on_arm):
        slices = dylib({}, ["f"], name="c", **intel), dylib({}, [on_arm], name="c")
        return wheel(tag, files | {"demo/.dylibs/libcore.dylib": universal(*slices)})

    check(with_core("f"))
    found = needs(with_core("f"))
    assert found["needs"] == {"macos": "10.9", "architecture": "arm64 or x86_64", "python": "3.11"}
    assert found["libraries"] == {SYSTEM: "the system"}
    check(with_core("g"), "error undefined-symbol")


def test_rpaths_are_inherited_and_reexports_are_followed(wheel, check):
    outer, inner = "@rpath/libouter.dylib", "@rpath/libinner.dylib"
    files = {
        "demo/lib/libouter.dylib": dylib(name=outer, reexported=[inner]),
        "demo/lib/libinner.dylib": dylib({}, ["_Z1fi"], name=inner),
    }
    rpaths = ["/build", "@loader_path/lib"]
    check(wheel(MAC, files | {SO: bundle({outer: ["_Z1fi"]}, rpaths=rpaths)}))
    lacking = wheel(MAC, files | {SO: bundle({outer: ["_Z1gi"]}, rpaths=rpaths)})
    assert "uses g(int)" in check(lacking, "error undefined-symbol")
    astray = {SO: bundle({inner: ["_Z1fi"]}), "demo/lib/libouter.dylib": None}
    assert "no rpath leads" in check(wheel(MAC, files | astray), "error missing-library")


def test_what_a_macos_binary_cannot_tell(wheel, check, needs):
    weak = "/opt/lib/libweak.dylib"
    path = wheel(MAC, {SO: bundle({weak: ["f"]}, weak=[weak])})
    check(path)
    assert any(weak in note for note in needs(path)["not_checked"])
    check(wheel(MAC, {SO: bundle({"": ["anywhere"]})}), "warning undefined-symbol")

    python = "/Library/Frameworks/Python.framework/Versions/3.11/Python"
    check(wheel(MAC, {SO: bundle({python: ["PyLong_FromLong"]})}), "warning missing-library")
    other = wheel(MAC, {SO: bundle({python.replace("11", "12"): ["PyLong_FromLong"]})})
    check(other, "warning missing-library", "error binary-python")


def test_a_macos_wheel_beside_another(wheel, needs):
    name = "@rpath/libcore.dylib"
    path = wheel(MAC, {SO: bundle({name: ["old"]})}, requires=["core"])

    def core(export, install_name=name):
        return wheel(MAC, {"core/libcore.dylib": dylib({}, [export], name=install_name)}, "core")

    needs(path, "--with", core("old"))
    needs(path, "--with", core("new"), unmet=["old"])
    needs(path, "--with", core("old", "/DLC/libcore.dylib"), unmet=[name])


def test_a_baseline_for_windows(wheel, check):
    old = wheel(WIN, {"demo/core.dll": dll({}, ["f", "g"])}, version="0.9")
    new = wheel(WIN, {"demo/core.dll": dll({}, ["f"])})
    assert "exports g" in check(new, "error removed-export", options=["--baseline", old])


def test_spare_binaries_are_not_judged(project, wheel, check, needs, elf):
    spares = {
        "demo/_w.pyd": dll({"gone.dll": ["f"], "python39.dll": ["PyLong_AsInt"]}, ["PyInit__w"]),
        "demo/mac/libm.so": dylib({"/opt/gone.dylib": ["f"]}, cpu="x86_64", rpaths=["/tmp"]),
    }
    data = {"demo/A.class": b"\xca\xfe\xba\xbe\0\0\0\x41", "demo/a.dat": b"MZ\0"}
    path = wheel(LINUX, {SO: elf()} | spares | data)
    check(path, *["warning binary-platform"] * 2)
    assert {"1 binary for Windows", "1 binary for macOS"} <= set(needs(path)["not_checked"])
    with open_wheel(path) as opened:
        assert list(opened.binaries) == [SO] and not opened.damaged_binaries
    project.run("split", path, "-o", "split")
    project.run("shrink", path, "-o", "shrunk")

    on_windows = wheel(WIN, {PYD: pyd(), "demo/liba.so": elf("undefined", "-Wl,-z,execstack")})
    check(on_windows, "warning binary-platform")
    assert "1 binary for Linux" in needs(on_windows)["not_checked"]


def test_linuxs_loader_does_not_take_a_macos_library(wheel, needs, elf, tmp_path):
    (tmp_path / "libcore.so").write_bytes(elf("f", "-Wl,-hlibcore.so"))
    extension = elf("f", "-Wl,--no-as-needed,-rpath,$ORIGIN/../core", "libcore.so")
    path = wheel(LINUX, {SO: extension}, requires=["core"])
    core = wheel("py3-none-any", {"core/libcore.so": dylib({}, ["f"], cpu="x86_64")}, "core")
    needs(path, "--with", core, unmet=["libcore.so"])


@pytest.mark.parametrize(
    ("abi", "suffix", "uses", "expected"),
    [
        ("cp311-cp311", "so", "PyLong_AsInt", ["error binary-python"]),
        ("cp313-cp313", "so", "PyLong_AsInt", []),
        ("cp311-cp311", "so", "PyMem_RawMalloc", []),  # Only the stable ABI got it in 3.13.
        ("cp312-cp312", "so", "PyUnicode_FromUnicode", ["error binary-python"]),  # It was removed.
        ("cp315-abi3t", "abi3t.so", "PyFrame_GetLocals", ["error stable-abi"]),
        ("cp315-abi3t", "abi3t.so", "PyLong_AsVoidPtr", []),
        ("cp311-abi3", "abi3t.so", "PyLong_AsVoidPtr", ["error binary-python"]),
        ("cp315-abi3", "abi3t.so", "PyLong_AsVoidPtr", []),
    ],
)
def test_what_an_extension_takes_from_python(wheel, check, elf, abi, suffix, uses, expected):
    check(wheel(f"{abi}-manylinux_2_28_x86_64", {f"demo/_c.{suffix}": elf(uses)}), *expected)


@pytest.mark.parametrize("uses", ["PyLong_AsInt", "PyUnicode_FromUnicode", "PyMem_RawMalloc"])
def test_needs_agrees_with_the_running_python(wheel, needs, elf, tmp_path, uses):
    abi = f"cp3{sys.version_info.minor}"
    path = wheel(f"{abi}-{abi}-manylinux_2_28_x86_64", {SO: elf(uses)})
    code = "import ctypes\ntry: ctypes.CDLL('./a.so')\nexcept OSError as error: print(error)"
    is_refused = uses in run(sys.executable, "-c", code, cwd=tmp_path).stdout
    needs(path, unmet=[uses] * is_refused)


def test_a_delayed_dll_is_not_needed_for_loading(read):
    content = dll({"late.dll": ["f"]})
    directories = struct.unpack_from("<I", content, 60)[0] + 24 + 112
    (imports,) = struct.unpack_from("<I", content, directories + 8)
    # 8 bytes on, a row of imports has its name where a row of delayed imports does.
    content = patched(content, directories + 13 * 8, struct.pack("<I", imports + 8))
    binary = read(patched(content, directories + 8, bytes(8)), formats.PE)
    assert not binary.needed and binary.optional[0] == "late.dll"


def test_a_trie_with_a_loop_is_refused(read):
    content = dylib({}, ["f"])
    with pytest.raises(Unreadable):
        read(content[:-6] + b"\x80\0" + content[-4:], formats.MACH_O)


@pytest.mark.parametrize(
    ("file_format", "make"),
    [(formats.PE, pyd), (formats.MACH_O, lambda: universal(bundle(name="a", rpaths=["b"])))],
)
def test_damage_gives_only_unreadable(read, file_format, make):
    sound, chance, refusals = make(), random.Random(0), 0
    places = [offset for offset, byte in enumerate(sound) if byte]
    for _ in range(300):
        content = sound[: chance.choice([len(sound)] * 4 + places[1:][:: len(places) // 2])]
        for offset in chance.sample(places, 3):
            content = patched(content, offset + chance.randrange(4), chance.randbytes(1))
        try:
            read(content, file_format)
        except Unreadable:
            refusals += 1
    assert 0 < refusals < 300
