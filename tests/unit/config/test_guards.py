"""A guard that is spelled another likely way does its work, or is refused with its line."""

import json
import tarfile
import zipfile

import pytest
from support.project import PYPROJECT

from wheelkiln.config import load_project
from wheelkiln.errors import ConfigError

KEY = "src/demo/data/private.key"
# Each takes a list in place of LIST.
PLACES = [
    "exclude: LIST",
    "include: LIST",
    "sdist:\n  exclude: LIST",
    "sdist:\n  include: LIST",
    "contents:\n  forbid: LIST",
    "contents:\n  require: LIST",
    "defaults:\n  per_file:\n    - copts: -g\n      match: LIST",
    "defaults:\n  per_file:\n    - copts: -g\n      exclude: LIST",
]


@pytest.fixture
def demo(project):
    files = {"pyproject.toml": PYPROJECT, "src/demo/__init__.py": "", KEY: "x", "data/other": ""}
    project.write(files)
    return project


def refusal(project, text):
    project.write({"wheelkiln.yaml": text})
    with pytest.raises(ConfigError) as caught:
        load_project(project.root)
    (problem,) = caught.value.problems
    assert problem.location.line == len(text.splitlines())
    return str(problem)


def members(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return archive.namelist()


@pytest.mark.parametrize(
    ("pattern", "said"),
    [
        ("\u201c*.key\u201d", "curly quote"),
        ("\u201e*.key\u201c", "curly quote"),
        ("*.key\u200b", "U+200B"),
        ("`*.key`", "has a quote"),
        ("'*.key'", "has a quote"),
        (r"src\demo\private.key", "has a backslash"),
        (r"data\*", "has a backslash"),
        (r".*\.key", "regular expression"),
        ("*.(key|pem)", "regular expression"),
        ("*.key, *.pem", "several patterns"),
        ("*.key *.pem", "several patterns"),
        ("*.key;*.pem", "several patterns"),
        ("*.key,", "several patterns"),
        ("tests/ docs/", "several patterns"),
        ("*.{key,pem}", "has braces"),
        ("C:/work/demo/private.key", "no path inside"),
        ("../private.key", "no path inside"),
        ("{project}/private.key", "has a variable"),
        ("src//demo", "an empty part"),
        ("#private", "a comment"),
        (" *.key", "starts with a space"),
        ("*.[ch", "not closed"),
        ("[z-a].key", "brackets are wrong"),
        ("!*.py", "has no effect"),
    ],
)
def test_a_pattern_that_cannot_mean_what_it_says_is_refused(demo, pattern, said):
    assert said in refusal(demo, f"exclude: {json.dumps([pattern])}")


@pytest.mark.parametrize("place", PLACES)
def test_every_list_of_patterns_is_read_alike(demo, place):
    assert "several patterns" in refusal(demo, place.replace("LIST", '["*.key *.pem"]'))


@pytest.mark.parametrize(
    ("pattern", "meant"),
    [
        (".key", "*.key"),
        ("data/private.key", "**/data/private.key"),
        ("./data/*", "**/data/*"),
        ("demo.data", "demo/data"),
        ("tests data", "data"),
        ("tests,data", "data"),
        ("global-exclude *.key", "*.key"),
        ("private.key/", "private.key"),
        ("demo/**.key", "demo/**/*.key"),
        ("Private.KEY", "private.key"),
        (f"ROOT/{KEY}", KEY),
    ],
)
def test_a_near_miss_is_refused_and_its_advice_works(demo, pattern, meant):
    pattern = pattern.replace("ROOT", demo.root.as_posix())
    demo.write({"wheelkiln.yaml": f"exclude: {json.dumps([pattern])}"})
    said = demo.run("wheel", status=2).stderr
    assert "wheelkiln.yaml:1: " in said
    if ":/" not in pattern:  # A drive of Windows is refused sooner, with other advice.
        assert f"{meant}\n" in said
    assert not list(demo.root.glob("dist/*/*.whl"))
    demo.write({"wheelkiln.yaml": f"exclude: {json.dumps([meant])}"})
    assert "demo/data/private.key" not in members(demo.wheel())


@pytest.mark.parametrize(
    ("patterns", "left_out"),
    [
        (["test data"], ["test data/a"]),
        (["./src/demo/Bob\u2019s notes, old.txt"], ["Bob\u2019s notes, old.txt"]),
        (["*.txt", "!./src/demo/Bob*"], []),
        ([r"no\ data", "**/.key", "/data/*", "*.[K]EY", "*.pem", "Data"], []),
    ],
)
def test_a_right_pattern_works_also_from_the_sdist(demo, tmp_path, patterns, left_out):
    names = ["test data/a", "Bob\u2019s notes, old.txt"]
    demo.write({f"src/demo/{name}": "" for name in names})
    listed = json.dumps(patterns)
    demo.write({"wheelkiln.yaml": f"exclude: {listed}\nsdist: {{exclude: [test data]}}"})
    packed = members(demo.wheel())
    assert [name for name in names if f"demo/{name}" not in packed] == left_out

    demo.run("sdist")
    with tarfile.open(next(demo.root.glob("dist/*/*.tar.gz"))) as archive:
        archive.extractall(tmp_path / "unpacked", filter="data")
    unpacked = type(demo)(next((tmp_path / "unpacked").iterdir()))
    assert members(unpacked.wheel()) == packed


def test_a_near_miss_in_the_sdists_patterns_is_refused(demo):
    demo.write({"notes.private": "", "wheelkiln.yaml": "sdist:\n  exclude: [.private]"})
    said = demo.run("sdist", status=2).stderr
    assert "wheelkiln.yaml:2: " in said and "write *.private" in said


@pytest.mark.parametrize("pattern", [KEY, f"./{KEY}", "src/**/*.key", "src/demo"])
def test_contents_refuses_a_path_of_the_source(demo, pattern):
    assert "src/demo is demo" in refusal(demo, f"contents: {{forbid: [{pattern}]}}")


@pytest.mark.parametrize(
    ("pattern", "status"),
    [(".key", 1), ("data/private.key", 1), ("*.KEY", 1), ("data/*", 0), ("src/*", 0), ("*.pem", 0)],
)
def test_check_reports_a_member_that_forbid_nearly_matches(demo, pattern, status):
    demo.write({"wheelkiln.yaml": f"contents: {{forbid: ['{pattern}']}}"})
    said = demo.run("check", demo.wheel(), "--json", status=status).stdout
    assert ("demo/data/private.key" in said) == bool(status)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("libcudart.so.12", "Write cudart."),
        ("libcudart.so*", "Write cudart."),
        ("/usr/lib/libz.a", "Write z."),
        ("-lgomp", "Write gomp."),
        ("cuda;rocm", "as a list"),
        ("cu*", "a library's name"),
        ("\u201ccuda\u201d", "a library's name"),
    ],
)
def test_forbid_deps_takes_only_names(demo, name, said):
    target = f"{{when: {{not cuda: {{forbid_deps: {json.dumps([name])}}}}}}}"
    assert said in refusal(demo, f"libraries: {{z: {target}}}")
