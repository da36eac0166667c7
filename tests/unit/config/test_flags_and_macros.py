"""A flag or macro reaches the compiler as it was meant, or is refused with its line."""

import json

import pytest

from wheelkiln.config import Selection, load_project, settings, texts
from wheelkiln.config.resolve import resolve
from wheelkiln.errors import ConfigError

MISREAD_FLAGS = [
    ("[-DA=1 -DB=1]", "as one argument"),
    ("[-Icsrc -DFAST]", "as one argument"),
    ("['-O2 -g']", "as one argument"),
    ("[-DA=1 B=1]", "as one argument"),
    ("[-DA B]", "as one argument"),
    ("[-I csrc]", "as one argument"),
    ("[-isystem vendor]", "as one argument"),
    ("[-z now]", "as one argument"),
    ("['-DA=1,-DB=1']", "as one argument"),
    ("[-DA=1;-DB=1]", "as one argument"),
    ("'-DA=1, -DB=1'", "would be part of the flag"),
    (r"-O2 -DV=\"a\nb\"", "drops a backslash"),
    (r"[-Ivendor\include]", "has a backslash"),
    (r"[-I, vendor\include]", "has a backslash"),
    ('[-I"my headers"]', "no shell reads"),
    ("[-I$HOME/include]", "no shell reads"),
    ("[-L~/lib]", "no shell reads"),
    ("[\u2013O3]", "U+2013"),
    ("-O2 \u2014coverage", "U+2014"),
    ("[\u2212g]", "U+2212"),
    ("[-DA=1\u00a0-DB=1]", "U+00A0"),
    ("[-DA\u200b]", "U+200B"),
    ("[-DV=\u201cx\u201d]", "curly quote"),
    ("[\u00ab-O3\u00bb]", "curly quote"),
]
# Each takes the flags in place of FLAGS.
PLACES = [
    *(f"defaults:\n  {key}: FLAGS" for key in ("copts", "conlyopts", "cxxopts", "linkopts")),
    "defaults:\n  cuda:\n    copts: FLAGS",
    "variants:\n  v:\n    rocm.copts: FLAGS",
    "defaults:\n  per_file:\n    - match: a.c\n      copts: FLAGS",
    "libraries:\n  z:\n    linkopts: FLAGS",
    "extensions:\n  m:\n    when:\n      cuda:\n        cxxopts: FLAGS",
]


@pytest.fixture
def resolved(tmp_path):
    def load(text="", *sets, configs=(), **environ):
        (tmp_path / "wheelkiln.yaml").write_text(text, encoding="utf-8")
        return resolve(load_project(tmp_path), Selection(None, configs, sets), environ)

    return load


def only_problem(load, *arguments, **keywords):
    with pytest.raises(ConfigError) as caught:
        load(*arguments, **keywords)
    (problem,) = caught.value.problems
    return problem


@pytest.mark.parametrize(("typed", "said"), MISREAD_FLAGS)
def test_a_misread_flag_is_refused_with_its_line(resolved, typed, said):
    problem = only_problem(resolved, f"defaults:\n  copts: {typed}")
    assert str(problem.location) == "wheelkiln.yaml:2"
    assert said in str(problem)


@pytest.mark.parametrize("place", PLACES)
def test_every_list_of_flags_is_read_alike(resolved, place):
    problem = only_problem(resolved, place.replace("FLAGS", "[-DA=1 -DB=1]"))
    assert problem.location.line == len(place.splitlines())
    assert "as one argument" in problem.message


def test_a_config_an_option_and_a_variable_are_read_alike(resolved, tmp_path):
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs/mine.yaml").write_text("copts: -DA=1, -DB=1")
    problems = [
        only_problem(resolved, configs=("mine",)),
        only_problem(resolved, "", "copts+=-DA=1, -DB=1"),
        only_problem(resolved, CFLAGS="-DA=1, -DB=1"),
    ]
    assert [str(each.location) for each in problems] == ["configs/mine.yaml:1", "--set", "$CFLAGS"]
    assert len({each.message for each in problems}) == 1


@pytest.mark.parametrize(
    "flags",
    [
        ['-DFLAGS="-O2 -g"'],
        ["-DT=unsigned int", "-DE=a - b", "-DF(a, b)=(a -b)", "-DAPI=", "-D NAME"],
        ["-DCHECK(x)=if (x) y=1;", "-DLINK=-Wl,-O1", "-DPAIR=std::pair<int, int>"],
        ["-Imy headers", "-I", "odd -name", "-I$SYSROOT/include"],
        ["-Xcompiler=-Wall -Wextra", "-Xcompiler", "-Wall -O2", "--ptxas-options=-v -O3"],
        ["-Wl,-rpath,$ORIGIN/my libs", "-Wl,-z,now", "-Wp,-D_FORTIFY_SOURCE=2,-DB"],
        ['-DTEXT="\u201ca\u201d \u2013b\u00a0c\\n"', "-IZo\u00eb\u2019s 1\u20132"],
    ],
)
def test_a_flag_that_is_one_argument_stays_one(resolved, flags):
    assert list(texts(resolved("", f"copts={json.dumps(flags)}")[settings.COPTS])) == flags


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("{A: true, B: False, C: ON, D: off, E: yes, F: NO}", "A=1 B=0 C=1 D=0 E=1 F=0"),
        ("[A=true, B=OFF]", "A=1 B=0"),
        ("{A: 'true', B: \"ON\", C: NULL, D: '~'}", "A=true B=ON C=NULL D=~"),
        ("{A: 1 B=2}", "A=1 B=2"),
        ("[T=unsigned int, 'S=\"a b=c\"', 'E=x == y']", 'T=unsigned int S="a b=c" E=x == y'),
        ("[A=1,B]", "A=1 B=None"),
    ],
)
def test_the_value_of_a_macro(resolved, typed, meant):
    in_defaults = resolved(f"defaults:\n  defines: {typed}")[settings.DEFINES]
    assert " ".join(f"{name}={value}" for name, value in in_defaults.items()) == meant
    assert resolved("", f"defines={typed}")[settings.DEFINES] == in_defaults


def test_a_targets_macro_is_read_alike_under_when(tmp_path):
    text = "libraries: {z: {defines: {A: on}, when: {dbg: {defines: {B: false}}}}}"
    (tmp_path / "wheelkiln.yaml").write_text(text)
    assert load_project(tmp_path).targets[0].under({"dbg"}).defines == {"A": "1", "B": "0"}


def test_one_name_takes_all_that_follows_it_and_a_variable_keeps_its_words(resolved):
    sets = ("defines.A=true", "defines.B=", "env.C=true", "env.D=X=1 Y=2", "env+=E=-j2 V=1")
    found = resolved("", *sets)
    assert found[settings.DEFINES] == {"A": "1", "B": ""}
    assert found[settings.ENV] == {"C": "true", "D": "X=1 Y=2", "E": "-j2 V=1"}


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("defines: A=1 B=1", "or several"),
        ("defines: A=x,B=y", "or several"),
        ("defines: A=x;B=y", "or several"),
        ("defines: A=1 B", "or several"),
        ("defines: [A=x -DB]", "or several"),
        ("defines: A B", "cannot be a name"),
        ("defines: [T=int,float]", "a comma ends the value"),
        ("defines: [A=\u201cx\u201d]", "curly quote"),
        ("defines: {A: null}", "is not defined"),
        ("defines: {A: ~}", "is not defined"),
        ("env: A=1 B=1", "or several"),
        (r"launcher: python tools\wrap.py", "drops a backslash"),
    ],
)
def test_a_misread_definition_is_refused_with_its_line(resolved, typed, said):
    problem = only_problem(resolved, f"defaults:\n  {typed}")
    assert problem.location.line == 2
    assert said in problem.message
