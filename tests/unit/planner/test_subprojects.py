"""How CMake is called. Unit tests can start no program, so planning runs none."""

import pytest
from support.systems import compiling

from wheelkiln.config import Selection
from wheelkiln.errors import ConfigError
from wheelkiln.pipeline import requirements
from wheelkiln.pipeline.cell import load_cell
from wheelkiln.runner.ninjafile import command_lines
from wheelkiln.toolchain import choice
from wheelkiln.toolchain.hosts.compilers import Compiler
from wheelkiln.toolchain.hosts.search import Host


@pytest.fixture
def vendoring(plan, project):
    project.write({"v/CMakeLists.txt": "", "w/deep/CMakeLists.txt": ""})

    def make(library, *sets):
        extension = "extensions: {demo._core: {sources: [a.c], deps: [v]}}"
        return plan(f"{extension}\nlibraries:\n  v: {{{library}}}", *sets)

    return make


def defines(plan):
    words = (word[2:] for word in plan.subprojects[-1].arguments if word.startswith("-D"))
    return dict(word.split("=", 1) for word in words)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("{A: OFF, B: on, C: true, D: False, E: 'true'}", "A=OFF B=on C=ON D=OFF E=true"),
        ("{A: 1.10, B: 010, C: [x, 2, true], D: '', E: []}", "A=1.10 B=010 C=x;2;ON D= E="),
        ("{'A:BOOL': NO, gtest_a-b: a=b}", "A:BOOL=NO gtest_a-b=a=b"),
        ("[-DA=1, B=OFF]", "A=1 B=OFF"),
        ("-DA=1 -DB=", "A=1 B="),
    ],
)
def test_options_as_people_type_them(vendoring, typed, expected):
    arguments = vendoring(f"cmake: {{source: v, options: {typed}}}").subprojects[0].arguments
    assert list(arguments[-len(expected.split()) :]) == [f"-D{word}" for word in expected.split()]


@pytest.mark.parametrize(
    ("cmake", "message"),
    [
        ("v", "Write cmake: {source: v}"),
        ("{options: {A: 1}}", "the cmake of v has no source"),
        ("{source: w}", "there is no CMakeLists.txt in w.\n  Did you mean w/deep?"),
        ("{source: v, options: {A: }}", "A has no value"),
        ("{source: v, options: {-DA: 1}}", "'-DA' cannot be a name"),
        ("{source: v, options: {A: {b: 1}}}", "A must be one line of text, or a list"),
        ("{source: v, options: {CMAKE_BUILD_TYPE: Debug}}", "use the setting mode"),
        ("{source: v, options: {CMAKE_INSTALL_PREFIX: /x}}", "is wheelkiln's to choose"),
        ("{source: v}, defines: {A: 'a;b'}", "CMake cannot take the ;"),
    ],
)
def test_what_cannot_work_is_refused_at_its_line(vendoring, cmake, message):
    with pytest.raises(ConfigError) as raised:
        vendoring(f"cmake: {cmake}")
    assert str(raised.value).startswith("wheelkiln.yaml:3: ")
    assert message in str(raised.value)


@compiling
def test_when_adds_options_and_replaces_the_source(vendoring, project):
    library = "cmake: {source: v, options: {A: 1, B: 1}},"
    library += " when: {dbg: {cmake: {source: w/deep, options: {B: 2}}}}"
    usual, debug = vendoring(library), vendoring(library, "mode=dbg")

    assert [defines(usual)["B"], defines(debug)["A"], defines(debug)["B"]] == ["1", "1", "2"]
    assert next(command_lines(debug)).startswith(f"cmake -S {project.root}/w/deep ")


@compiling
def test_it_gets_the_builds_compilers_and_flags(vendoring, project):
    library = "cmake: {source: v, options: {CMAKE_C_FLAGS: -w}}, copts: [-O1, -include, inc/a.h]"
    sets = ("mode=opt", "cuda.enable=on", "cuda.capabilities=sm_80,compute_90", "cxx_standard=20")
    given = defines(vendoring(library, *sets))

    assert given["CMAKE_C_FLAGS"].endswith(f" -O1 -include {project.root}/inc/a.h -w")
    assert given["CMAKE_C_FLAGS_RELEASE"] == "-O2 -DNDEBUG -O1"
    assert (given["CMAKE_CXX_COMPILER"], given["CMAKE_CXX_STANDARD"]) == ("/bin/g++", "20")
    assert given["CMAKE_CUDA_ARCHITECTURES"] == "80-real;90"


def test_only_a_build_that_uses_cmake_requires_it(vendoring, project):
    vendoring("when: {dbg: {cmake: {source: v}}}")
    cells = (load_cell(project.root, Selection(None, (), (f"mode={m}",))) for m in ("dbg", "opt"))
    assert list(map(requirements.for_wheel, cells)) == [["cmake>=3.21"], []]


@pytest.mark.parametrize(
    ("prefix", "is_static"), [("/bin/", False), ("/env/bin/x86_64-conda-linux-gnu-", True)]
)
@compiling
def test_an_extension_and_its_subproject_agree_on_a_static_cxx_library(
    plan, project, monkeypatch, prefix, is_static
):
    compilers = {
        language: Compiler((prefix + name,), "gcc", (13, 2), "x86_64", (2, 28), "")
        for language, name in (("c", "gcc"), ("c++", "g++"))
    }
    monkeypatch.setattr(choice, "choose", lambda *_: choice.Toolchain(Host(compilers)))
    project.write({"v/CMakeLists.txt": ""})

    planned = plan(
        "extensions: {demo._core: {sources: [m.cpp], deps: [v]}}\n"
        "libraries: {v: {cmake: {source: v}}}"
    )

    (link,) = (step for step in planned.steps if step.kind == "link")
    assert ("-static-libstdc++" in link.arguments) == is_static
    assert ("-static-libstdc++" in defines(planned)["CMAKE_SHARED_LINKER_FLAGS"]) == is_static
