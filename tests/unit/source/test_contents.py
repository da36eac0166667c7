import os

import pytest
from support.repositories import git
from support.systems import posix_files, symlinks

from wheelkiln.errors import ConfigError
from wheelkiln.source.contents import Contents


def package_files(root, packages, exclude, include):
    places = {package: os.path.basename(os.path.normpath(package)) for package in packages}
    return Contents(root).package_files(places, exclude, include)


def source_files(root, needed, exclude, include):
    return Contents(root).source_files(needed, exclude, include)


@pytest.fixture(autouse=True)
def repository(root):
    git(root, "init")


def empty(names):
    return dict.fromkeys(names.split(), "")


def test_package_files(root, lay_out):
    lay_out(empty("src/one.py src/p/a.py src/p/a.c src/p/t/x.py src/p/u/x.py src/p/gen/v.py"))
    lay_out(empty("src/p/gen/w.txt src/p/gen/.env src/p/.env.local src/p/.env.example"))
    lay_out(empty("src/p/__pycache__/a.pyc src/p/b.pyc src/p/x.log src/p/keep.log"))
    lay_out({".gitignore": "\ufeffgen/\r\n*.log\r\n", "src/p/.gitignore": "!keep.log"})
    exclude, include = ["*.c", "p/t", "src/p/u/", "w.txt"], ["p/gen", ".env.example"]
    files = package_files(root, ["./src/p/", "src/one.py"], exclude, include)
    assert list(files) == ["one.py", "p/.env.example", "p/a.py", "p/gen/v.py", "p/keep.log"]
    assert files["p/a.py"] == root / "src/p/a.py"


def test_source_files(root, lay_out):
    lay_out(empty("a.c a.o l.so.1.2 notes.solo .pypirc build/x dist/x src/build/x.py"))
    lay_out(empty("env/pyvenv.cfg env/x .ruff_cache/x gen/v.h gen/w.h vendor/l.a docs/x"))
    lay_out({".gitignore": "gen/\n.*"})
    assert source_files(root, ["./gen/v.h"], ["docs"], ["vendor"]) == [
        "a.c",
        "gen/v.h",
        "notes.solo",
        "src/build/x.py",
        "vendor/l.a",
    ]


@symlinks
def test_symlinks_inside_are_followed(root, lay_out):
    lay_out(empty("p/a.py data/d.txt"))
    (root / "p/data").symlink_to("../data")
    (root / "p/b.py").symlink_to("a.py")
    assert list(package_files(root, ["p"], [], [])) == ["p/a.py", "p/b.py", "p/data/d.txt"]


@symlinks
def test_unpackable_files_are_reported_together(root, lay_out):
    lay_out({"p/a.py": "", "../other": "", "p/new\nline": "", ".gitignore": "quiet"})
    links = {"out": "../../other", "gone": "x", "loop": ".", "me": "me", "quiet": "x"}
    for name, target in links.items():
        (root / "p" / name).symlink_to(target)
    with pytest.raises(ConfigError) as caught:
        package_files(root, ["p"], [], [])
    places = {problem.location.source for problem in caught.value.problems}
    assert places == {"p/out", "p/gone", "p/loop", "p/me", "'p/new\\nline'"}


@pytest.mark.parametrize(
    ("packages", "cause"),
    [
        (["nope"], "does not exist"),
        ([".."], "outside"),
        (["."], "not a package"),
        (["a/p", "b/p"], "would both be p/x.py"),
        (["gen/p"], "leave nothing"),
    ],
)
def test_bad_packages(root, lay_out, packages, cause):
    lay_out(empty("a/p/x.py b/p/x.py gen/p/x.py") | {".gitignore": "gen"})
    with pytest.raises(ConfigError, match=cause):
        package_files(root, packages, [], [])


def test_needed_file_outside(root, lay_out):
    lay_out(empty("../x.h"))
    with pytest.raises(ConfigError, match="outside the project"):
        source_files(root, ["../x.h"], [], [])


@posix_files
def test_a_pipe_is_refused_outside_a_repository(tmp_path):
    (tmp_path / "p").mkdir()
    os.mkfifo(tmp_path / "p/pipe")
    with pytest.raises(ConfigError, match="not a regular file"):
        package_files(tmp_path, ["p"], [], [])
