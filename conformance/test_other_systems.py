"""`needs` and `check` on popular wheels for Windows and macOS, with other tools as judges."""

import json
import os
import re
import sys
import zipfile

import pytest
from delocate.libsana import get_dependencies
from support import wine
from support.commands import run
from support.project import Project

from wheelkiln.audit.loading import windowsdlls
from wheelkiln.audit.loading.interpreter import find_unmet_needs
from wheelkiln.binary import formats
from wheelkiln.binary.demangling import demangled
from wheelkiln.binary.model import Binary, Import
from wheelkiln.toolchain.install import provision, recipes
from wheelkiln.wheel.tags import parse as parse_tags
from wheelkiln.wheel.wheelfile import open_wheel

WIN = "-cp311-cp311-win_amd64"
WINDOWS = {
    "cryptography": ("51.0.1", "-cp311-abi3-win_amd64"),
    "cupy-cuda12x": ("14.3.0", WIN),
    "h5py": ("3.16.0", WIN),
    "lxml": ("6.2.1", WIN),
    "numpy": ("2.4.6", WIN),
    "onnxruntime": ("1.32.0", WIN),
    "opencv-python-headless": ("5.1.0.95", "-abi3-win_amd64"),
    "pandas": ("3.1.2", WIN),
    "pillow": ("13.0.0", WIN),
    "pyarrow": ("27.0.0", WIN),
    "scikit-learn": ("1.9.1", WIN),
    "scipy": ("1.17.1", WIN),
    "torch": ("2.13.0", WIN),
    "torchvision": ("0.24.1", WIN),
    "xgboost": ("3.2.0", "-none-win_amd64"),
}
MAC = "-cp311-cp311-macosx_"
MACOS = {
    "cryptography": ("51.0.1", "-cp311-abi3-macosx_11_0_arm64"),
    "grpcio": ("1.86.1", f"{MAC}11_0_universal2"),
    "h5py": ("3.16.0", f"{MAC}10_9_x86_64"),
    "lxml": ("6.2.1", f"{MAC}10_9_universal2"),
    "numpy": ("2.4.6", f"{MAC}14_0_arm64"),
    "onnxruntime": ("1.32.0", f"{MAC}14_0_arm64"),
    "opencv-python-headless": ("5.1.0.95", "-abi3-macosx_15_0_arm64"),
    "pandas": ("3.1.2", f"{MAC}11_0_arm64"),
    "pillow": ("13.0.0", f"{MAC}10_10_x86_64"),
    "pyarrow": ("27.0.0", f"{MAC}12_0_arm64"),
    "scikit-learn": ("1.9.1", f"{MAC}12_0_arm64"),
    "scipy": ("1.17.1", f"{MAC}10_14_x86_64"),
    "torch": ("2.13.0", f"{MAC}14_0_arm64"),
    "torchvision": ("0.24.1", f"{MAC}11_0_arm64"),
    "xgboost": ("3.2.0", "-none-macosx_12_0_arm64"),
}

# Loads torch's DLLs as its __init__.py does, and asks the loader for each symbol.
ASK_THE_LOADER = """
import ctypes, json, os, sys
os.add_dll_directory(sys.argv[1])
for library, names in json.load(open(sys.argv[2])).items():
    loaded = ctypes.WinDLL(os.path.join(sys.argv[1], library))
    print(*(name for name in names if not hasattr(loaded, name)), sep="\\n")
"""


@pytest.fixture(scope="module", autouse=True)
def tools(tmp_path_factory):
    """Puts LLVM's tools on PATH, and the otool that delocate calls."""
    recipe = recipes.Recipe("cctools", "", ["cctools_impl_osx-arm64"])
    provision.install(recipe)
    directory = tmp_path_factory.mktemp("tools")
    for tool in ("llvm-readobj", "llvm-nm", "llvm-objdump"):
        (directory / tool).symlink_to(recipe.prefix / "bin" / tool)
    (directory / "otool").symlink_to(next(recipe.prefix.glob("bin/*-darwin*-otool")))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(directory), prepend=os.pathsep)
        yield


def judge(project, wheel):
    """Return what `needs` says of a wheel, and the findings of `check`, whatever the verdict."""

    def ask(*arguments):
        command = (sys.executable, "-m", "wheelkiln", *arguments, wheel, "--json")
        return run("sh", "-c", '"$@"; [ $? -le 1 ]', "sh", *command, cwd=project.root).json

    (needs,) = ask("needs")["wheels"]
    findings = ask("check", "--private-index", "--limit=2G")["findings"]
    for finding in findings:
        print(f"{wheel.name}: {finding['severity']}: {finding['message']} [{finding['rule']}]")
    return needs, findings


def read_binaries(wheel):
    with open_wheel(wheel) as opened:
        binaries = {member: opened.binary(member) for member in opened.members_by_name}
    return {member: binary for member, binary in binaries.items() if binary}


def pe_tables(path):
    """Return the imports by DLL and the exported names, as LLVM reads them."""
    listed = run("llvm-readobj", "--coff-imports", "--coff-exports", path).stdout
    imports = {}
    for block in re.findall(r"(?ms)^Import \{(.*?)^\}", listed):
        symbols = re.findall(r"Symbol: (\S*) \((\d+)\)", block)
        library = re.search(r"Name: (.+)", block)[1]
        imports.setdefault(library, set()).update(name or f"#{n}" for name, n in symbols)
    return imports, set(re.findall(r"Ordinal: \d+\n  Name: (\S+)", listed))


def without_delvewheels_mark(wheel, directory):
    """Return a copy of a wheel. delvewheel does not look into one that it has repaired."""
    with zipfile.ZipFile(wheel) as old, zipfile.ZipFile(directory / wheel.name, "w") as new:
        for name in old.namelist():
            if not name.endswith(".dist-info/DELVEWHEEL"):
                new.writestr(name, old.read(name))
    return directory / wheel.name


def macho_symbols(path, cpu, option):
    listed = run("llvm-nm", "--just-symbol-name", "--extern-only", option, f"--arch={cpu}", path)
    return {line.removeprefix("_") for line in listed.stdout.split("\n") if line[-1:] not in ":"}


def macho_minimum(path, cpu):
    listed = run("otool", "-arch", cpu, "-l", path).stdout
    found = re.search(r"(?:minos|MIN_MACOSX\n.*\n +version) (\d+)\.(\d+)", listed)
    return int(found[1]), int(found[2])


@pytest.mark.parametrize("name", WINDOWS)
def test_a_windows_wheel_against_llvm_and_delvewheel(download, tmp_path, name):
    project, wheel = Project(tmp_path), download(name, *WINDOWS[name])
    needs, findings = judge(project, wheel)
    root, binaries = project.unpack(wheel), read_binaries(wheel)
    assert binaries
    for member, binary in binaries.items():
        imports, exports = pe_tables(root / member)
        expected = {Import(each, library=dll) for dll in imports for each in imports[dll]}
        assert set(binary.imports) == expected and set(binary.exports) == exports, member

    # With these, delvewheel reads every DLL of the wheel, and takes one from any directory.
    options = ("--ignore-existing", "--analyze-existing")
    unmarked = without_delvewheels_mark(wheel, tmp_path)
    shown = run(sys.executable, "-m", "delvewheel", "show", *options, unmarked).stdout
    assert "will be copied into the wheel" in shown
    not_found = set(re.findall(r"(\S+) \(error: not found\)", shown.lower()))
    from_outside = {
        library
        for library, provider in needs["libraries"].items()
        if provider not in ("the system", "Python")
    }
    delayed = {each.lower() for binary in binaries.values() for each in binary.optional}
    assert not_found - delayed == from_outside - delayed
    assert {each["name"].lower() for each in needs["unmet"]} <= not_found
    for finding in findings:
        if finding["severity"] == "error":
            assert any(library in finding["message"].lower() for library in not_found), finding


@pytest.mark.parametrize("name", MACOS)
def test_a_macos_wheel_against_llvm_and_delocate(download, tmp_path, name):
    project, wheel = Project(tmp_path), download(name, *MACOS[name])
    needs, findings = judge(project, wheel)
    root, binaries = project.unpack(wheel), read_binaries(wheel)
    assert binaries
    promised = tuple(map(int, re.search(r"macosx_(\d+)_(\d+)", wheel.name).groups()))
    not_found, too_new = set(), set()
    for member, file in binaries.items():
        for binary in file.slices:
            path, cpu = root / member, binary.cpu
            imported = {symbol.name for symbol in binary.imports}
            assert imported == macho_symbols(path, cpu, "--undefined-only"), member
            assert set(binary.exports) == macho_symbols(path, cpu, "--defined-only"), member
            minimum = macho_minimum(path, cpu)
            assert binary.oldest_system == minimum
            if minimum > promised and minimum[0] > (11 if cpu == "arm64" else 0):
                too_new.add(member)
        for found, install_name in get_dependencies(root / member):
            if not found and not install_name.startswith(("/usr/lib/", "/System/")):
                not_found.add(install_name)

    from_outside = {each for each, by in needs["libraries"].items() if by != "the system"}
    assert from_outside == not_found
    assert {each["name"] for each in needs["unmet"]} <= not_found
    errors = [finding for finding in findings if finding["severity"] == "error"]
    for error in errors:
        confirmed = too_new if error["rule"] == "platform-policy" else not_found
        assert any(each in error["message"] for each in confirmed), error
    assert bool(too_new) == any(error["rule"] == "platform-policy" for error in errors)


def missing_symbols(needs, member):
    unmet = [each for each in needs["unmet"] if each["kind"] == "symbol"]
    return {each["name"] for each in unmet if each["member"] == member}


def test_torchvision_beside_a_later_torch_for_windows(download, tmp_path):
    project = Project(tmp_path)
    vision, torch = (download(name, *WINDOWS[name]) for name in ("torchvision", "torch"))
    needs = project.run("needs", vision, "--with", torch, "--json", status=1).json["wheels"][0]
    missing = missing_symbols(needs, "torchvision/_C.pyd")
    assert len(missing) == 6
    assert "library" not in {each["kind"] for each in needs["unmet"]}

    libraries = project.unpack(torch) / "torch/lib"
    imports, _exports = pe_tables(project.unpack(vision) / "torchvision/_C.pyd")
    imports = {dll: sorted(names) for dll, names in imports.items() if (libraries / dll).exists()}
    by_tables = set()
    for library, names in imports.items():
        by_tables |= set(names) - pe_tables(libraries / library)[1]
    assert missing == by_tables

    project.write({"ask.py": ASK_THE_LOADER, "imports.json": json.dumps(imports)})
    with wine.started(tmp_path) as windows:
        arguments = ("ask.py", wine.on_windows(libraries), "imports.json")
        asked = windows.python(*arguments, cwd=tmp_path, env={"KMP_AFFINITY": "disabled"})
        assert set(asked.stdout.split()) == missing
        # wheelkiln itself gives the same verdict on Windows.
        paths = (wine.on_windows(vision), "--with", wine.on_windows(torch), "--json")
        there = windows.python("-m", "wheelkiln", "needs", *paths, cwd=tmp_path, status=1)
        assert there.json["wheels"][0]["unmet"] == needs["unmet"]


def test_torchvision_beside_a_later_torch_for_macos(download, tmp_path):
    project = Project(tmp_path)
    vision, torch = (download(name, *MACOS[name]) for name in ("torchvision", "torch"))
    needs = project.run("needs", vision, "--with", torch, "--json", status=1).json["wheels"][0]
    assert "library" not in {each["kind"] for each in needs["unmet"]}

    libraries = project.unpack(torch) / "torch/lib"
    listed = run("llvm-nm", "-mu", project.unpack(vision) / "torchvision/_C.so").stdout
    expected = set()
    for library in ("libc10", "libtorch", "libtorch_cpu", "libtorch_python"):
        used = set(re.findall(rf"\) external _(\S+) \(from {library}\)", listed))
        expected |= used - macho_symbols(libraries / f"{library}.dylib", "arm64", "--defined-only")
    assert expected
    assert missing_symbols(needs, "torchvision/_C.so") == set(map(demangled, expected))


def test_delvewheel_knows_every_dll_that_counts_as_the_systems():
    from delvewheel._dll_list import ignore_names

    # delvewheel lists no .cpl file, and the other two came with later releases of Windows 10.
    unlisted = {"bthprops.cpl", "dxcore.dll", "icu.dll"}
    assert windowsdlls.SYSTEM_DLLS - set().union(*ignore_names.values()) == unlisted


def test_no_export_of_python_for_windows_counts_as_absent():
    recipe = recipes.Recipe("python-3.11-windows", "", ["python 3.11.*"], platform="win-64")
    provision.install(recipe)
    with (recipe.prefix / "python311.dll").open("rb") as file:
        exports = [*formats.read_binary(file, formats.PE).exports, "PyLong_AsInt"]
    user = Binary("amd64", imports=[Import(name, library="python311.dll") for name in exports])
    unmet = find_unmet_needs(parse_tags("cp311-cp311-win_amd64"), "", {"a.pyd": user})
    assert [need.name for need in unmet] == ["PyLong_AsInt"]
