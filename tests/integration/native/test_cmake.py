"""Vendored projects that CMake builds."""

import os
import re
import sys

import pytest
from support.commands import run
from support.floatmode import FLUSHES
from support.project import ANSWER, Project
from support.repositories import commit
from support.tools import gpu_targets, readelf, require, require_nvcc, with_toolchain
from support.vendoring import depending_on, from_sdist, libraries_in

# As in zstd, the CMakeLists.txt lies beside the sources, in a directory that git often ignores.
LISTS = """\
cmake_minimum_required(VERSION 3.10)
project(codec C)
set(OFFSET 0 CACHE STRING "")
file(READ ../../lib/number NUMBER)
file(GLOB sources ../../lib/*.c)
configure_file(config.h.in config.h)
add_library(codec ${sources})
set_target_properties(codec PROPERTIES VERSION 1.2 SOVERSION 1)
target_include_directories(codec PRIVATE ${CMAKE_BINARY_DIR} ../../first ../../second)
install(TARGETS codec)
install(DIRECTORY ../../api/ DESTINATION include)
"""
CODEC = {
    "v/build/cmake/CMakeLists.txt": LISTS,
    "v/build/cmake/config.h.in": "#define N (@NUMBER@ + @OFFSET@)\n"
    '#define AT "@CMAKE_INSTALL_PREFIX@"',
    "v/lib/number": "1",
    "v/lib/a.c": '#include "config.h"\nint b(void); int a(void) { return N + b(); }\n'
    "const char* where(void) { return __FILE__ AT; }",
    "v/lib/b.c": '#include "b.h"\nint b(void) { return B; }',
    "v/second/b.h": "#define B 10",
    "v/api/codec.h": "int a(void);\n#define value() (a() + 100)",
}
SOURCE = "source: v/build/cmake"


@pytest.fixture(autouse=True)
def cmake():
    require("cmake", "apt-get install cmake")


def vendoring(project, cmake=SOURCE, rest=""):
    depending_on(project, f"codec: {{cmake: {{{cmake}}}, {rest}}}", "#include <codec.h>")
    if not (project.root / "v").exists():
        project.write(CODEC)


def built(project, *arguments):
    """The answer, and the sources that were compiled for it."""
    result = project.run("wheel", *arguments)
    names = re.findall(r"(?:Building C object|compile) .*?(\w+)\.c\b", result.stderr)
    return int(project.python(result.stdout.splitlines()[0], ANSWER)), "".join(sorted(names))


def test_a_native_flag_in_the_projects_own_cmake_files_travels_with_the_wheel(project, tmp_path):
    vendoring(project)
    lists = LISTS + "target_compile_options(codec PRIVATE -march=native)"
    project.write({"v/build/cmake/CMakeLists.txt": lists})
    name = project.wheel().name
    alone = project.wheel().rename(tmp_path / name)  # This time, CMake compiled nothing.
    assert "-march=native" in Project(tmp_path / "other").run("check", alone, status=1).stdout


def back_dated(project, files):
    project.write(files)
    for name in files:
        os.utime(project.root / name, (1, 1))


def test_a_second_build_does_only_what_follows_and_equals_a_clean_one(project):
    vendoring(project)
    assert built(project) == (111, "abmodule")
    assert built(project) == (111, "")

    back_dated(project, {"v/second/b.h": "#define B 20"})
    assert built(project) == (121, "b")
    back_dated(project, {"v/lib/number": "2", "v/first/b.h": "#define B 30"})
    assert built(project) == (132, "ab")
    back_dated(project, {"v/api/codec.h": "int a(void);\n#define value() (a() + 200)"})
    assert built(project) == (232, "module")
    vendoring(project, SOURCE + ", options: {OFFSET: 5}")
    back_dated(project, {"v/lib/c.c": "int c;"})
    assert built(project) == (237, "ac")
    vendoring(project)  # CMake's cache would keep the option.
    assert built(project) == (232, "a")
    assert built(project) == (232, "")

    wheel = project.wheel().read_bytes()
    project.run("clean")
    assert project.wheel().read_bytes() == wheel


def test_a_changed_compiler_a_failure_and_a_kill(project):
    vendoring(project)
    kill = 'while [ "$1" != -o ]; do shift; done; : > "$2"; kill -KILL $(cat "$PID"); exit 1'
    project.script("runs", f'case "$PID $*" in /*lib/b.c*) {kill};; esac; exec "$@"')
    sets = ("--set=cc=./cc", "--set=cxx=c++", "--set=launcher=./runs", "--set=jobs=1")
    project.script("cc", 'exec gcc -DMORE=1 "$@"')
    project.write({"v/second/b.h": "#define B MORE +"})
    said = project.run("wheel", *sets, status=1).stderr
    assert re.search(r"The first error:\n.*b\.[ch]:\d+:\d+: error", said)

    project.write({"v/second/b.h": "#define B MORE"})
    build = ("sh", "-c", 'echo $$ > "$PID"; exec "$@"', "sh", sys.executable, "-m", "wheelkiln")
    run(*build, "wheel", *sets, cwd=project.root, env={"PID": project.root / "pid"}, status=-9)
    assert built(project, *sets) == (102, "bmodule")
    project.script("cc", 'exec gcc -DMORE=2 "$@"')
    assert built(project, *sets) == (103, "abmodule")


@pytest.mark.parametrize("is_shared", [False, True])
def test_the_sdist_gives_the_same_wheel_in_another_directory(tmp_path, is_shared):
    project = Project(tmp_path / "a $directory")
    flags = "copts: [-g, -Werror=missing-include-dirs]"
    vendoring(project, SOURCE + f", options: {{BUILD_SHARED_LIBS: {is_shared}}}", flags)
    project.write({"v/first/unused.h": ""})
    project.write({".gitignore": "build/\ndist/"})
    commit(project.root)
    wheel = project.wheel()

    assert libraries_in(project, wheel) == ["demo/libcodec.so.1"] * is_shared
    assert project.python(wheel, ANSWER) == "111"
    assert from_sdist(project).wheel().read_bytes() == wheel.read_bytes()


def small(body, languages="C"):
    return f"cmake_minimum_required(VERSION 3.18)\nproject(p {languages})\n{body}\n"


def test_whatever_cmake_reads_while_it_configures_counts(project, tmp_path):
    lists = """
file(STRINGS ../../VERSION version)
find_package(Dep CONFIG QUIET)
add_library(codec c.c)
target_compile_definitions(codec PRIVATE "N=${version}+0${Dep_NUMBER}")
install(TARGETS codec)"""
    depending_on(project, "codec: {cmake: {source: v/lib/cmake}}")
    project.write({"v/lib/cmake/CMakeLists.txt": small(lists), "v/VERSION": "10"})
    project.write({"v/lib/cmake/c.c": "int value(void) { return N; }"})
    packages = Project(tmp_path / "packages")
    packages.write({f"{n}/DepConfig.cmake": f"set(Dep_NUMBER {n})" for n in (1, 2)})

    def answer(**env):
        return project.python(project.wheel(env=env), ANSWER)

    assert answer() == "10"
    project.write({"v/VERSION": "20"})
    assert answer() == "20"
    assert answer(Dep_ROOT=packages.root / "1") == "21"
    assert answer(CMAKE_PREFIX_PATH=packages.root / "2") == "22"
    said = project.run("wheel", env={"CMAKE_TOOLCHAIN_FILE": "missing.cmake"}).stderr
    assert "CMAKE_TOOLCHAIN_FILE" in said


def test_a_link_to_a_system_header_and_a_header_that_a_macro_asks_for(project, tmp_path):
    include = tmp_path / "an-environment-with-a-long-name"
    lists = f"include_directories(SYSTEM {include})\nadd_library(k c.c)\ninstall(TARGETS k)"
    source = """
        #include <n.h>
        #define HAS(name) __has_include(name)
        #if HAS("more.h")
        int value(void) { return N + 10; }
        #else
        int value(void) { return N; }
        #endif
    """
    depending_on(project, "codec: {cmake: {source: v}}")
    project.write({"v/CMakeLists.txt": small(lists), "v/c.c": source})
    include.mkdir()
    for number in (1, 2):
        (tmp_path / f"{number}.h").write_text(f"#define N {number}")
        (include / "n.h").unlink(missing_ok=True)
        (include / "n.h").symlink_to(tmp_path / f"{number}.h")
        assert built(project)[0] == number
    assert built(project) == (2, "")
    project.write({"v/more.h": ""})
    assert built(project) == (12, "c")


def test_one_subproject_finds_another_and_a_private_library_is_bundled(project, tmp_path):
    (tmp_path / "own.c").write_text("#include <stdio.h>\nint own(void) { fflush(0); return 7; }")
    (tmp_path / "lib").mkdir()
    run(
        "gcc",
        "-shared",
        "-fPIC",
        "own.c",
        "-Wl,-soname,libown.so",
        "-o",
        "lib/libown.so",
        cwd=tmp_path,
    )
    options = "{CMAKE_PREFIX_PATH: '{project}/..', TYPO: 1}"
    codec = f"codec: {{cmake: {{source: codec, options: {options}}}, deps: [base]}}"
    head = "#include <base.h>\nint value(void);"
    depending_on(project, codec + ", base: {cmake: {source: base}}", head)
    base = """
add_library(base STATIC b.c)
add_library(twin SHARED b.c)
set_target_properties(twin PROPERTIES OUTPUT_NAME base)
target_include_directories(base INTERFACE $<INSTALL_INTERFACE:include/base-2>)
install(TARGETS base twin EXPORT baseConfig)
install(EXPORT baseConfig DESTINATION lib/cmake/base)
install(FILES base.h DESTINATION include/base-2)"""
    codec = """
find_package(base REQUIRED)
find_library(OWN own REQUIRED)
add_library(codec SHARED c.c)
target_link_libraries(codec base ${OWN})
install(TARGETS codec)"""
    project.write(
        {
            "base/CMakeLists.txt": small(base),
            "base/base.h": "int base(void);",
            "base/b.c": "int base(void) { return 2; }",
            "codec/CMakeLists.txt": small(codec),
            "codec/c.c": "#include <base.h>\nint own(void);"
            "int value(void) { return base() * own(); }",
        }
    )
    result = project.run("wheel", "--set=manylinux=auto", "--set=debug_archive=true")
    wheel = result.stdout.splitlines()[0]

    assert "wheelkiln.yaml:1: the CMake project of codec does not use TYPO" in result.stderr
    assert [n[:16] for n in libraries_in(project, wheel)] == [
        "demo.libs/libown",
        "demo/libcodec.so",
    ]
    assert ".debug_info" not in readelf(project.unpack(wheel) / "demo/libcodec.so", "-S")
    assert len(list(project.unpack(wheel.replace(".whl", ".debug.zip")).rglob("*.debug"))) == 2
    (tmp_path / "lib/libown.so").unlink()
    assert project.python(wheel, ANSWER) == "14"


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (
            'message(FATAL_ERROR "Needs libfoo")',
            1,
            "CMake Error at CMakeLists.txt:3 (message):\n    Needs libfoo",
        ),
        ("", 2, "wheelkiln.yaml:1: the CMake project of codec installs nothing."),
    ],
)
def test_a_failure_shows_cmakes_message(project, body, status, message):
    depending_on(project, "codec: {cmake: {source: v}}")
    project.write({"v/CMakeLists.txt": small(body, "NONE")})
    assert message in project.run("wheel", status=status).stderr


def test_an_installed_toolchain_builds_it_for_aarch64(project):
    vendoring(project, SOURCE + ", options: {BUILD_SHARED_LIBS: ON}")
    sets = ("--set=cpu=aarch64", "--set=toolchain=arm", "--set=manylinux=2_28")
    env = with_toolchain("arm")
    wheel = project.wheel(*sets, env=env)
    library = project.unpack(wheel) / "demo/libcodec.so.1"

    assert wheel.name.endswith("manylinux_2_28_aarch64.whl")
    assert "AArch64" in readelf(library, "-h")
    for directory in (project.root, env["WHEELKILN_CACHE_DIR"]):
        assert bytes(directory) not in library.read_bytes()


def test_cuda_code_gets_the_capabilities_and_the_runtime(project):
    require_nvcc()
    depending_on(project, "codec: {when: {cuda: {cmake: {source: v}}}}")
    code = "namespace { __global__ void k() {} }\n"
    code += 'extern "C" int value() { k<<<1, 1>>>(); return 9; }'
    lists = small("add_library(k k.cu)\ninstall(TARGETS k)", "CUDA")
    project.write({"v/CMakeLists.txt": lists, "v/k.cu": code})
    sets = ("--config=cuda", "--set=cuda.capabilities=sm_86,ptx_80")
    wheel = project.wheel(*sets)

    assert gpu_targets(project.binary(wheel)) == {"sm_86", "ptx_80"}
    assert project.python(wheel, ANSWER) == "9"
    assert "Building" not in project.run("wheel", *sets).stderr
    assert from_sdist(project).wheel(*sets).read_bytes() == wheel.read_bytes()


def test_a_misspelt_option_is_refused_and_one_for_other_builds_is_not(project):
    options = """
        option(CODEC_AVX2 "" ON)
        if(CMAKE_SYSTEM_PROCESSOR STREQUAL elsewhere)
          option(CODEC_AVX "" ON)
        endif()
        add_library(codec c.c)
        install(TARGETS codec)
    """
    project.write({"codec/CMakeLists.txt": small(options)})
    project.write({"codec/c.c": "int value(void) { return 1; }"})
    depending_on(project, "codec: {cmake: {source: codec, options: {CODEC_AXV2: OFF}}}")
    for _ in range(2):
        assert "Did you mean CODEC_AVX2?" in project.run("wheel", status=2).stderr
    depending_on(project, "codec: {cmake: {source: codec, options: {CODEC_AVX: OFF}}}")
    assert "does not use CODEC_AVX" in project.run("wheel").stderr


@pytest.mark.parametrize(
    ("setting", "lines"),
    [
        ("copts=-ffast-math", 'set(CMAKE_SHARED_LINKER_FLAGS "")'),
        ("copts=", "target_link_options(codec PRIVATE -Ofast)"),
    ],
)
def test_fast_math_does_not_reach_the_link_of_a_subproject(project, setting, lines):
    vendoring(project, f"{SOURCE}, options: {{BUILD_SHARED_LIBS: ON}}")
    project.write({"v/build/cmake/CMakeLists.txt": LISTS + lines})
    wheel = project.wheel(f"--set={setting}", "--set=toolchain=system")
    assert libraries_in(project, wheel)
    assert project.python(wheel, f"{ANSWER}; {FLUSHES}").split() == ["111", "False"]
