"""Wheels that install and do not load, made of real binaries."""

import pytest
from support.commands import run
from support.project import ANSWER, CONFIG, PYPROJECT
from support.reports import messages
from support.tools import readelf, with_toolchain
from support.wheels import HEAD, make_wheel, patched

from wheelkiln.audit.breakdown import break_down_wheel
from wheelkiln.audit.check import check_wheel_contents
from wheelkiln.audit.limits import Limit
from wheelkiln.audit.rules.checked import CheckedWheel, Expected
from wheelkiln.audit.rules.upload import open_upload
from wheelkiln.config import Settings
from wheelkiln.files import sha256_of
from wheelkiln.pipeline.record import BuildRecord

INIT = "void PyInit__c(void) {}"
CP311, ABI3, LIBRARY = "demo/_c.cpython-311-x86_64-linux-gnu.so", "demo/_c.abi3.so", "demo/liba.so"
LINUX = "cp311-cp311-linux_x86_64"


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    directory, made = tmp_path_factory.mktemp("binaries"), {}

    def binary(source=INIT, *flags, compiler="gcc"):
        if (key := (source, flags, compiler)) not in made:
            (directory / "a.c").write_text(source)
            run(compiler, "-shared", "-fPIC", "a.c", *flags, "-o", "a.so", cwd=directory)
            made[key] = (directory / "a.so").read_bytes()
        return made[key]

    return binary


@pytest.fixture
def found(tmp_path):
    def findings(tag, files, **expected):
        wheel = make_wheel(tmp_path, files, name=f"demo-1.0-{tag}.whl")
        limit = Limit.of(Settings([]))
        with open_upload(wheel) as upload:
            breakdown = break_down_wheel(upload.sound_wheel, with_dynamic=True)
            checked = CheckedWheel(upload.sound_wheel, breakdown, Expected(**expected), limit)
            reported = upload.findings + check_wheel_contents(checked)
        return "\n".join(f"{f.severity} {f.message}" for f in reported if not f.is_only_for_pypi)

    return findings


def calling(*names):
    declared = "".join(f"void {name}(void);" for name in names)
    return f"{declared} void PyInit__c(void) {{ {''.join(f'{name}();' for name in names)} }}"


@pytest.mark.parametrize(
    ("member", "tag", "cause"),
    [
        (CP311, "py3-none-any", "is for x86_64 Linux with glibc, but the wheel is tagged any"),
        (CP311, "cp311-cp311-manylinux_2_28_aarch64", "is for x86_64 Linux"),
        (CP311, "cp311-cp311-musllinux_1_2_x86_64", "is for x86_64 Linux with glibc"),
        (CP311, "cp311-cp311-win_amd64", "is for x86_64 Linux"),
        (CP311, "cp311-cp311-macosx_11_0_x86_64", "is for x86_64 Linux"),
        (LIBRARY, "py3-none-any", "is for x86_64 Linux"),
        (CP311, "cp312-cp312-linux_x86_64", "is an extension for cp311, but"),
        (CP311, "cp311-abi3-linux_x86_64", "is an extension for cp311, but"),
        (CP311, "py3-none-linux_x86_64", "is an extension for cp311, but"),
        (ABI3, "cp314-cp314t-linux_x86_64", "is an extension for the stable ABI, but"),
    ],
)
def test_a_binary_under_a_wrong_tag(compiled, found, member, tag, cause):
    binary = compiled(INIT, "-Wl,--no-as-needed", "-lc")
    assert f"error {member} {cause}" in found(tag, {member: binary})


@pytest.mark.parametrize(
    ("members", "tag"),
    [
        ([CP311], "cp311-cp311-manylinux2014_x86_64.manylinux_2_17_x86_64"),
        ([CP311, CP311.replace("311", "312")], "cp312-cp312-linux_x86_64"),
        ([ABI3], LINUX),
        (["demo/_c.so"], "cp39-abi3-linux_x86_64"),
        ([LIBRARY], "py3-none-linux_x86_64"),
        (["demo/tests/sample.elf"], "py3-none-any"),
    ],
)
def test_binaries_that_fit_their_tags(compiled, found, members, tag):
    assert found(tag, dict.fromkeys(members, compiled())) == ""


def test_binaries_for_several_machines(compiled, found):
    arm = patched(compiled(), 18, b"\xb7\0")
    spare = found(LINUX, {LIBRARY: compiled(), "demo/arm/liba.so": arm})
    assert spare.startswith("warning demo/arm/liba.so is for aarch64 Linux")
    assert found(LINUX, {LIBRARY: compiled(), CP311: arm}).startswith(f"error {CP311} is for aarch")
    assert "error" not in found("py3-none-any", {LIBRARY: compiled(), "demo/arm/liba.so": arm})
    assert "error demo/_c.pyd is for Windows" in found(LINUX, {"demo/_c.pyd": b"MZ\0"})
    assert found("py3-none-any", {"demo/launcher.exe": b"MZ\0"}) == ""


@pytest.mark.parametrize(
    ("symbol", "library", "version", "tag"),
    [
        ("getrandom", "libc.so.6", "GLIBC_2.25", "manylinux_2_28"),
        (
            "_ZSt28__throw_bad_array_new_lengthv",
            "libstdc++.so.6",
            "GLIBCXX_3.4.29",
            "manylinux_2_34",
        ),
    ],
)
def test_a_symbol_that_is_newer_than_the_tag(compiled, found, symbol, library, version, tag):
    files = {CP311: compiled(calling(symbol), f"-l:{library}")}
    said = found(f"cp311-cp311-manylinux2014_x86_64.{tag}_x86_64", files)
    assert said.startswith(f"error {CP311} needs {version} of {library} (for {symbol}), which many")
    assert found(f"cp311-cp311-{tag}_x86_64", files) == found(LINUX, files) == ""


def test_a_symbol_that_the_policy_forbids(compiled, found, tmp_path):
    (zlib := tmp_path / "libz.so.1").write_bytes(compiled("int _dist_code;", "-Wl,-hlibz.so.1"))
    files = {CP311: compiled(calling("_dist_code"), zlib)}
    said = found("cp311-cp311-manylinux_2_28_x86_64", files)
    assert f"error {CP311} needs _dist_code of libz.so.1" in said
    weak = compiled(f"__attribute__((weak)) {calling('_dist_code')}", "-Wl,--no-as-needed", zlib)
    assert found("cp311-cp311-manylinux_2_28_x86_64", {CP311: weak}) == ""


def test_an_optional_back_end_that_is_too_new_is_a_warning(compiled, found, tmp_path):
    (vendor := tmp_path / "libsycl.so").write_bytes(compiled(INIT, "-Wl,-hlibsycl.so"))
    tag, source = "cp311-cp311-manylinux2014_x86_64", calling("getrandom")
    files = {CP311: compiled(), LIBRARY: compiled(source, "-Wl,--no-as-needed", vendor)}
    said = f"{LIBRARY} needs GLIBC_2.25"
    assert f"warning {said}" in found(tag, files)
    assert f"error {said}" in found(tag, files, is_own=True)
    assert f"error {said}" in found(tag, files | {LIBRARY: compiled(source)})


def test_a_symbol_outside_the_stable_abi(compiled, found):
    files = {ABI3: compiled(calling("PyLong_FromLong", "PyType_GetName", "PyFrame_GetBack"))}
    said = found("cp310-abi3-linux_x86_64", files)
    assert said.startswith(
        f"error {ABI3} uses PyFrame_GetBack and PyType_GetName (since 3.11), out"
    )
    assert "uses PyFrame_GetBack, outside" in found("cp311-abi3-linux_x86_64", files)
    assert found(LINUX, files) == ""


@pytest.mark.parametrize("length", [0, 3, 20, 100, 2000])
def test_a_damaged_binary_is_named(compiled, found, length):
    assert found(LINUX, {CP311: compiled()[:length]}).startswith(f"error {CP311} is ")


def test_an_executable_stack(compiled, found):
    files = {LIBRARY: compiled(INIT, "-Wl,-z,execstack")}
    assert found(LINUX, files).startswith(f"error {LIBRARY} asks for an executable stack")
    assert found(LINUX, files, link_flags=["-Wl,-z,execstack"]).startswith("warning")


@pytest.mark.parametrize(
    ("path", "expected", "severity"),
    [
        ("$ORIGIN/../a:/usr/lib64", {"is_own": True}, ""),
        ("/home/me/lib", {"is_own": True}, "warning"),
        ("/tmp/build/lib", {}, "warning"),
        ("/tmp/build/lib", {"is_own": True}, "error"),
        ("$ORIGIN:", {"is_own": True}, "error"),
        ("lib", {"is_own": True}, "error"),
        ("lib", {"is_own": True, "link_flags": ["-Wl,-rpath,lib"]}, "warning"),
    ],
)
def test_a_rpath_outside_the_wheel(compiled, found, path, expected, severity):
    said = found(LINUX, {LIBRARY: compiled(INIT, f"-Wl,-rpath,{path}")}, **expected)
    assert said.startswith(f"{severity} {LIBRARY} looks for libraries") if severity else not said


@pytest.mark.parametrize(
    ("member", "flags", "said"),
    [
        (CP311, "-march=haswell -mneeded", "error {} needs an x86-64-v3 processor"),
        (CP311, "-march=x86-64-v2 -mneeded", "warning {} needs an x86-64-v2 processor"),
        ("demo/liba_avx2.so", "-march=haswell -mneeded", "warning {} needs an x86-64-v3"),
        (CP311, "-march=native -frecord-gcc-switches -s", "error {} was compiled with -march=nat"),
        (CP311, "-march=haswell -frecord-gcc-switches", ""),
        (CP311, "-march=native -g", "error {} was compiled with -march=native"),
        (CP311, "-mavx2 -mtune=native -g", ""),
    ],
)
def test_the_processor_level_of_anybodys_binary(compiled, found, member, flags, said):
    findings = found(LINUX, {member: compiled(INIT, *flags.split())})
    assert findings.startswith(said.format(member)) if said else not findings


def library(project, keys="", defaults=""):
    config = f"libraries: {{a: {{shared: true, sources: [a.c, b.c], {keys}}}}}\n"
    project.write({"wheelkiln.yaml": f"{config}defaults: {{{defaults}}}", "b.c": "int b;"})
    project.write({"pyproject.toml": PYPROJECT, "src/demo/__init__.py": "", "a.c": "int a;"})


@pytest.mark.in_process
@pytest.mark.parametrize(
    ("keys", "defaults", "env", "said"),
    [
        ("", "copts: [-march=native]", {}, "error {} was compiled with -march=native"),
        ("copts: [-march=native]", "debug_archive: true", {}, "error {} was compiled with"),
        ("", "manylinux: auto", {"CFLAGS": "-O3 -march=native"}, "error {} was compiled with"),
        ("", "per_file: [{match: [b.c], copts: [-march=native]}]", {}, "error {} was compiled"),
        ("copts: ['@flags.txt']", "", {}, "error {} was compiled with -march=native"),
        ("", "cc: gcc -march=native", {}, "error {} was compiled with -march=native"),
        ("", "cc: ./tuned-gcc", {}, "error {} was compiled with -march=native"),
        (
            "copts: [-march=x86-64-v3]",
            "copts: [-march=native]",
            {},
            "warning {} needs an x86-64-v3",
        ),
        ("copts: [-mavx512f]", "", {}, "warning {} needs an x86-64-v4"),
        ("", "per_file: [{match: [b.c], copts: [-march=haswell]}]", {}, ""),
        ("copts: [-march=x86-64]", "per_file: [{match: [b.c], copts: [-march=haswell]}]", {}, ""),
        ("copts: [-mtune=native]", "", {}, ""),
    ],
)
def test_processor_flags_are_found_from_the_wheel_alone(project, found, keys, defaults, env, said):
    library(project, keys, defaults)
    project.write({"flags.txt": "-O3 -march=native"})
    project.script("tuned-gcc", 'exec gcc -march=native "$@"')
    binary = project.unpack(project.wheel(env=env)) / LIBRARY
    findings = found(LINUX, {LIBRARY: binary.read_bytes()})
    assert findings.startswith(said.format(LIBRARY)) if said else not findings
    assert "ISA needed" not in readelf(binary, "--notes")  # The loader would act on that.


def test_a_wheel_for_the_build_machines_gpus(compiled, found):
    files = {CP311: compiled(), "demo-1.0.dist-info/wheelkiln-native.txt": b"-arch=native\n"}
    assert found(LINUX, files).startswith("error It was compiled for the build machine's GPUs")


def test_a_native_extension_imports_and_is_refused_until_the_flag_is_gone(project):
    project.extension()
    wheel = project.wheel(env={"CXXFLAGS": "-march=native"})
    assert project.python(wheel, ANSWER) == "42"
    (said,) = messages(project, wheel)
    assert "demo/_core.cpython" in said
    assert messages(project, project.wheel(), status=0) == []


def test_the_flags_that_another_backend_got_are_known_from_the_record(project, compiled, tmp_path):
    pyproject = PYPROJECT.replace("wheelkiln.backend", "setuptools.build_meta")
    project.write({"pyproject.toml": pyproject, "wheelkiln.yaml": ""})
    wheel = make_wheel(tmp_path, {CP311: compiled()}, name=f"demo-1.0-{LINUX}.whl")
    assert messages(project, wheel, status=0) == []
    BuildRecord("default", "", sha256_of(wheel), {"conlyopts": ["-march=native"]}, {}).write(wheel)
    assert f"error {CP311} was compiled with -march=native" in messages(project, wheel)[0]


@pytest.mark.parametrize("manylinux", ["off", "2_28"])
def test_an_installed_toolchain_leaves_nothing_to_report(project, manylinux):
    project.extension(config=f"{CONFIG}defaults: {{toolchain: cpu, manylinux: {manylinux}}}")
    wheel = project.wheel(env=with_toolchain("cpu"))
    assert "PATH" not in readelf(project.binary(wheel), "--dynamic")
    assert messages(project, wheel, status=0) == []


def test_a_wheel_that_was_built_on_a_nightly_and_accepts_the_release(project, compiled, tmp_path):
    (torch := tmp_path / "libc10.so").write_bytes(compiled(INIT, "-Wl,-hlibc10.so"))
    project.write({"pyproject.toml": PYPROJECT, "wheelkiln.yaml": "", "src/demo/__init__.py": ""})
    files = {CP311: compiled(INIT, "-Wl,--no-as-needed", torch)}

    def said(requirement, status):
        metadata = f"{HEAD}Requires-Dist: {requirement}\n"
        wheel = make_wheel(tmp_path, files, name=f"demo-1.0-{LINUX}.whl", metadata=metadata)
        record = BuildRecord("default", "", sha256_of(wheel), {}, {})
        record._replace(build_requires={"torch": "2.8.0a0+git5228986"}).write(wheel)
        return "".join(messages(project, wheel, status=status))

    assert f"error {CP311} was built on the nightly 2.8.0a0" in said("torch==2.8.*", 1)
    assert "nightly" not in said("torch==2.8.0a0", 0)
