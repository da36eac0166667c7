"""Users' text reaches gcc, clang and nvcc as text."""

import json

import pytest
from support.kernels import KERNEL
from support.project import ANSWER, Project
from support.tools import require_nvcc, with_toolchain

TEXT = "a b 'c' \"d\" $HOME $(touch ran) `touch ran` e:f #g h,i é日本 \\ ; | & * %s"
ODD = "a b'c:d#e é日本%&(x)="


def options_for(compiler):
    if compiler == "nvcc":
        require_nvcc()
    cuda = ("--config=cuda", "--set=cuda.capabilities=sm_80")
    if compiler == "clang":
        return (*cuda, "--set=cuda.compiler=clang"), with_toolchain("cuda-12.9")
    return cuda if compiler == "nvcc" else (), {}


def odd_project(directory, name, file):
    """`answer()` gives a define and a flag's macro. The header decides whether it does."""
    literal = json.dumps(TEXT, ensure_ascii=False)
    target = {
        "sources": ["csrc/module.cpp", f"{name}/{file}"],
        "include_dirs": [f"{name} include"],
        "defines": {"DEFINED": literal},
        "copts": [f"-DFLAGGED={literal}"],
    }
    project = Project(directory)
    config = json.dumps({"extensions": {"demo._core": target}}, ensure_ascii=False)
    project.extension("text()", "const char* text();", config=config)
    code = '#include "odd.h"\nconst char* text() { return DEFINED FLAGGED ENDING; }\n'
    project.write(
        {
            f"{name}/{file}": code + KERNEL * file.endswith(".cu"),
            f"{name} include/odd.h": '#define ENDING "1"',
        }
    )
    return project


@pytest.mark.parametrize(
    ("compiler", "name", "file"),
    [
        ("gcc", f'{ODD},$g"h', f'{ODD},$g"h.cpp'),
        ("clang", f'{ODD},$g"h', f"{ODD}$g.cu"),
        ("nvcc", f"{ODD},g", f"{ODD},g.cu"),
    ],
    ids=["gcc", "clang", "nvcc"],
)
def test_paths_flags_and_defines_arrive_intact(tmp_path, compiler, name, file):
    options, env = options_for(compiler)
    project = odd_project(tmp_path / name, name, file)
    assert project.python(project.wheel(*options, env=env), ANSWER) == f"{TEXT}{TEXT}1"
    assert "] compile" not in project.run("wheel", *options, env=env).stderr
    project.write({f"{name} include/odd.h": '#define ENDING "2"'})
    assert project.python(project.wheel(*options, env=env), ANSWER) == f"{TEXT}{TEXT}2"
    assert not list(tmp_path.rglob("ran"))


@pytest.mark.parametrize(
    ("compiler", "name"),
    [("nvcc", "$(touch ran)"), ("nvcc", 'a"b'), ("nvcc", "`touch ran`"), ("clang", "a,b")],
)
def test_a_path_that_the_compiler_cannot_take_is_refused_by_name(tmp_path, compiler, name):
    options, env = options_for(compiler)
    project = odd_project(tmp_path / "project", "gpu", f"{name}.cu")
    said = project.run("wheel", *options, env=env, status=2).stderr
    assert f"{compiler} cannot take {project.root}/gpu/{name}.cu" in said
    assert not list(tmp_path.rglob("ran"))
