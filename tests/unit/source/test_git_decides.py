"""git decides which files are the project."""

import os
import random
import tarfile
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.inprocess import InProcessProject
from support.properties import seeded
from support.repositories import PURE, built, commit, git
from support.systems import compiling, symlinks

from wheelkiln.source.gitignore import Gitignores

both = pytest.mark.parametrize("kind", ["wheel", "sdist"])
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'4d' * 32}\nsize 12345\n"


def at(project, directory):
    return type(project)(directory)


def add_submodule(project, path, files, parent=None):
    origin = at(project, Path(tempfile.mkdtemp(dir=project.root.parent)))
    origin.write(files)
    commit(origin.root)
    git(parent or project.root, "submodule", "add", origin.root, path)
    return origin


@both
@pytest.mark.parametrize("rules", [".gitignore", ".git/info/exclude", "../global"])
def test_every_source_of_ignore_rules_counts(project, kind, rules):
    inner = at(project, project.root / "python/demo")
    git(project.root, "init")
    git(project.root, "config", "core.excludesFile", project.root.parent / "global")
    project.write({rules: "token.txt"})
    inner.write({**PURE, "demo/token.txt": "", "demo/new.txt": ""})
    assert {n for n in built(inner, kind)[0] if n.endswith(".txt")} == {"demo/new.txt"}


@both
def test_a_worktree_has_its_repositorys_rules(project, kind):
    project.write(PURE)
    commit(project.root)
    project.write({".git/info/exclude": "token.txt"})
    git(project.root, "worktree", "add", "../other")
    (other := at(project, project.root.parent / "other")).write({"demo/token.txt": ""})
    assert "demo/token.txt" not in built(other, kind)[0]


@both
def test_what_is_tracked_is_packed(project, kind):
    tracked = {"demo/a.log", "demo/logs/b", "demo/.env.example", "demo/.cache/c", "demo/lib.a"}
    project.write({**PURE, ".gitignore": "*.log\nlogs/", **dict.fromkeys(tracked, "")})
    commit(project.root, *tracked)
    project.write({"demo/logs/new": "", "demo/.cache/new": ""})
    names, said = built(project, kind)
    assert {name for name in names if name.startswith("demo/")} == {*tracked, "demo/__init__.py"}
    assert "demo/.cache/new" in said


@both
@symlinks
def test_what_is_excluded_is_named(project, kind):
    held = ("demo/.env", "demo/.ssh/key", "demo/draft.md", "demo/notes/a", "demo/gone.txt")
    project.write({**PURE, **dict.fromkeys((*held, "token", "demo/__pycache__/a.pyc"), "")})
    project.write(
        {".gitignore": "token", ".gitattributes": "*.md export-ignore\nnotes/ export-ignore"}
    )
    (project.root / "demo/link").symlink_to("../token")
    commit(project.root)
    (project.root / "demo/gone.txt").unlink()
    names, said = built(project, kind)
    assert {name for name in names if name.startswith("demo/")} == {"demo/__init__.py"}
    assert [line.split()[2] for line in said.splitlines() if line.startswith("Left out")] == [
        *("demo/.env:", "demo/.ssh/:", "demo/__pycache__/a.pyc:", "demo/draft.md:"),
        *("demo/gone.txt:", "demo/link:", "demo/notes/:"),
    ]
    project.write({"wheelkiln.yaml": "include: [.env, '*.md', link]"})
    assert {"demo/.env", "demo/draft.md", "demo/link"} <= built(project, kind)[0]


@both
@symlinks
def test_a_linked_directory_keeps_its_ignore_rules(project, kind):
    project.write({**PURE, "data/a": "", "data/token": "", ".gitignore": "/data/token"})
    (project.root / "demo/data").symlink_to("../data")
    commit(project.root)
    assert {n for n in built(project, kind)[0] if n.startswith("demo/data")} == {"demo/data/a"}


@both
def test_nested_submodules_must_be_fetched_and_have_their_own_rules(project, kind):
    project.write({**PURE, ".gitignore": "*.dat"})
    commit(project.root)
    outer = add_submodule(project, "demo/outer", {"a.dat": ""})
    add_submodule(project, "inner", {"b.dat": "", ".gitignore": "token"}, outer.root)
    commit(outer.root)
    git(project.root / "demo/outer", "pull")
    commit(project.root)
    git(project.root.parent, "clone", project.root, "clone")
    clone = at(project, project.root.parent / "clone")

    first = clone.run(kind, status=2).stderr
    assert "demo/outer: is a submodule" in first
    git(clone.root, "submodule", "update", "--init")
    second = clone.run(kind, status=2).stderr
    assert "demo/outer/inner: is a submodule" in second
    git(clone.root, *second.partition("Fetch it: git ")[2].split())
    clone.write({"demo/outer/inner/token": ""})
    names = built(clone, kind)[0]
    assert {"demo/outer/a.dat", "demo/outer/inner/b.dat"} <= names
    assert "demo/outer/inner/token" not in names


@pytest.mark.parametrize("command", ["sdist", pytest.param("wheel", marks=compiling)])
def test_only_a_submodule_that_matters_must_be_fetched(project, command):
    project.write(PURE)
    commit(project.root)
    add_submodule(project, "vendor/z", {"z.c": ""})
    commit(project.root)
    git(project.root, "submodule", "deinit", "--all")
    project.run("wheel")
    project.run("sdist", status=2)
    project.write({"wheelkiln.yaml": "sdist: {exclude: [vendor]}"})
    project.run("sdist")
    project.write({"wheelkiln.yaml": "extensions: {demo._c: {sources: ['vendor/**/*.c']}}"})
    assert "git submodule update" in project.run(command, status=2).stderr


@both
@pytest.mark.parametrize("in_repository", [True, False])
def test_an_lfs_pointer_is_refused(project, kind, in_repository):
    project.write({**PURE, "demo/model.bin": POINTER})
    if in_repository:
        commit(project.root)
    project.write({".gitattributes": "*.bin filter=lfs -text"})
    said = project.run(kind, status=2).stderr
    assert "demo/model.bin: is a Git LFS pointer" in said and "git lfs pull" in said
    project.write({"demo/model.bin": "0" * len(POINTER)})
    assert "demo/model.bin" in built(project, kind)[0]


@both
def test_a_symlink_that_was_checked_out_as_text_is_refused(project, kind):
    project.write({**PURE, "demo/link.py": "__init__.py"})
    commit(project.root)
    stored = git(project.root, "rev-parse", ":demo/link.py").strip()
    git(project.root, "update-index", "--cacheinfo", f"120000,{stored},demo/link.py")
    assert "demo/link.py: is a symlink that git" in project.run(kind, status=2).stderr
    project.write({"demo/link.py": "# A file of its own now."})
    assert "demo/link.py" in built(project, kind)[0]


@both
def test_a_sparse_checkout_is_refused(project, kind):
    project.write({**PURE, "demo/data/a": ""})
    commit(project.root)
    git(project.root, "sparse-checkout", "set", "--no-cone", "/*", "!/demo/data")
    assert "git sparse-checkout disable" in project.run(kind, status=2).stderr


@pytest.mark.parametrize("outer_rules", ["*.dat", "unpacked/"])
def test_an_sdist_gives_the_same_wheel_in_any_repository(project, outer_rules, tmp_path):
    project.write({**PURE, "demo/a.dat": "", "demo/.cache/b": "", "demo/gen.c": ""})
    project.write({".gitignore": "*.dat\n*.c", "wheelkiln.yaml": "sdist: {include: [gen.c]}"})
    commit(project.root, "demo/a.dat")
    at(project, tmp_path).write({".gitignore": outer_rules})
    git(tmp_path, "init")
    with tarfile.open(project.run("sdist").stdout.strip()) as sdist:
        sdist.extractall(tmp_path / "unpacked", filter="data")
    unpacked = at(project, tmp_path / "unpacked/demo-1.0")
    assert (unpacked.root / "demo/gen.c").exists()
    assert built(unpacked, "wheel")[0] == {"demo/__init__.py", "demo/a.dat", "demo/.cache/b"}
    assert unpacked.wheel().read_bytes() == project.wheel().read_bytes()


@pytest.mark.parametrize("place", ["no repository", "ignored directory", "copied submodule"])
def test_outside_a_repository_a_gitignore_still_applies(project, tmp_path, place):
    project.write({**PURE, "demo/a.dat": "", ".gitignore": "*.dat"})
    if place == "ignored directory":
        (tmp_path / ".gitignore").write_text("project/")
        git(tmp_path, "init")
    elif place == "copied submodule":
        project.write({".git": "gitdir: ../.git/modules/project"})
    names, said = built(project, "wheel")
    assert names == {"demo/__init__.py"}
    assert "Left out demo/a.dat" in said
    project.write({"wheelkiln.yaml": "include: [a.dat]"})
    names, said = built(project, "wheel")
    assert "demo/a.dat" in names and "Left out" not in said


@both
@symlinks
def test_outside_a_repository_a_link_brings_no_ignored_file_in(project, kind):
    project.write({**PURE, "conf/keys/a": "", "conf/.gitignore": "keys/"})
    (project.root / "demo/link").symlink_to("../conf/keys/a")
    assert not {"demo/link", "conf/keys/a"} & built(project, kind)[0]


def test_no_gitignore_applies_in_another_backends_sdist(project):
    project.write({**PURE, "PKG-INFO": "", "demo/_version.py": "", ".gitignore": "_version.py"})
    assert "demo/_version.py" in built(project, "wheel")[0]


@both
@symlinks
def test_untracked_files_are_named_in_one_note(project, kind):
    def notes():
        return [line for line in built(project, kind)[1].splitlines() if "not track" in line]

    project.write({**PURE, "data/a": "", "wheelkiln.yaml": "include: [named.py]"})
    project.write({".gitignore": "/build\n/dist"})
    (project.root / "demo/data").symlink_to("../data")
    assert notes() == []
    commit(project.root)
    project.write({"demo/named.py": ""})
    assert notes() == []
    project.write({f"demo/new{number}.py": "" for number in range(7)})
    (note,) = notes()
    assert "demo/new0.py" in note and "and 2 more" in note


def test_a_repository_that_git_cannot_read_stops_the_build(project, tmp_path):
    project.write(PURE)
    commit(project.root)
    assert "Install git" in project.run("wheel", env={"PATH": tmp_path}, status=2).stderr
    foreign = {"GIT_TEST_ASSUME_DIFFERENT_OWNER": 1, "GIT_CONFIG_GLOBAL": os.devnull}
    assert "safe.directory" in project.run("wheel", env=foreign, status=2).stderr
    project.write({".git/index": "cut off"})
    assert "index file" in project.run("wheel", status=2).stderr


def test_a_hooks_variables_do_not_mislead(project):
    inner = at(project, project.root / "python")
    inner.write({**PURE, "demo/token": ""})
    project.write({".gitignore": "token"})
    commit(project.root)
    wheel = inner.wheel(env={"GIT_DIR": project.root / ".git"})
    assert not (inner.unpack(wheel) / "demo/token").exists()


DIRECTORIES = st.lists(st.sampled_from(["a", "b", "c d"]), max_size=3).map("/".join)
NAMES = st.sampled_from(["x.py", "y.txt", "#h", "ü", "!n", "[z]"])
FILES = st.builds(lambda directory, name: Path(directory, name).as_posix(), DIRECTORIES, NAMES)
RULES = st.builds(
    "{}{}{}".format,
    st.sampled_from(["", "", "!"]),
    st.sampled_from(["", "", "/", "a/", "**/", "b/**/"]),
    st.sampled_from(["*", "**", "*/", "a", "b/", "c d", "*.txt", "x.py", "\\#h", "[xy].*", "?"]),
)
RULE_FILES = st.one_of(
    DIRECTORIES.map(lambda directory: Path(directory, ".gitignore").as_posix()),
    st.sampled_from(["../.gitignore", "../.git/info/exclude"]),
)


@settings(seeded, max_examples=30)
@given(
    st.dictionaries(FILES, st.booleans(), min_size=6, max_size=20),
    st.dictionaries(RULE_FILES, st.lists(RULES, min_size=1, max_size=4), min_size=1, max_size=5),
)
def test_the_sdists_files_are_gits_own_list(is_tracked, rules):
    """The judge is what `git add` would commit, which the build itself never asks."""
    with tempfile.TemporaryDirectory() as work:
        directory = Path(work)
        project = InProcessProject(directory / "project")
        git(directory, "init")
        project.write({**PURE, **dict.fromkeys(is_tracked, "")})
        project.write({name: "\n".join(lines) for name, lines in rules.items()})
        forced = [*PURE, *(name for name in is_tracked if is_tracked[name])]
        git(project.root, "--literal-pathspecs", "add", "--force", *forced)
        names = built(project, "sdist", f"--output={directory / '.git/out'}")[0]
        git(directory, "add", "--all")
        tree = git(directory, "write-tree").strip()
        listed = git(project.root, "ls-tree", "-r", "-z", "--name-only", tree).split("\0")[:-1]
        assert names == set(listed)


ODD_NAMES = ("a", "b", "ab", "a b", "a ", "]", "-", "1", "A", "#", "!", "*", "\\", "é", "[", "x.py")
ODD_PARTS = (
    *("a", "b", "*", "**", "?", "/", "/", " ", "\\ ", "\\", "\\*", "!", "#", "é", ".py", "\r", "["),
    *("[ab]", "[!a]", "[^a]", "[]]", "[a-]", "[b-a]", "[+-b]", "[[:digit:]]", "[[:no:]]", "[\\]]"),
)


@symlinks  # Windows has neither these nor such names.
@pytest.mark.parametrize("seed", range(12))
def test_without_a_repository_the_same_files_are_ignored_as_git_would(tmp_path, seed):
    choices = random.Random(seed)
    root = tmp_path / "tree"
    directories = ["", "a", "b", "a/a", "a/b", "a/b/a", "b/a b"]
    files = {str(Path(each, name)) for each in directories for name in ODD_NAMES} - {*directories}
    at_root = InProcessProject(root)
    at_root.write(dict.fromkeys(files, ""))
    (root / "ba").symlink_to("a")
    git(root, "init")
    for _ in range(10):
        for directory in directories:
            lines = [
                choices.choice(["", "", "!"])
                + "".join(choices.choices(ODD_PARTS, k=choices.randint(1, 3)))
                for _ in range(choices.randint(0, 6))
            ]
            start = choices.choice(["", "\ufeff"])
            (root / directory / ".gitignore").write_bytes((start + "\n".join(lines)).encode())
        listed = git(root, "ls-files", "-z", "--others", "--exclude-per-directory=.gitignore")
        gitignores = Gitignores(root)
        kept = {name for name in {*files, "ba"} if not gitignores.ignores(name)}
        assert kept == {*files, "ba"}.intersection(listed.split("\0"))


@settings(seeded, max_examples=15)
@given(
    st.sets(FILES, min_size=6, max_size=20),
    st.dictionaries(DIRECTORIES, st.lists(RULES, min_size=1, max_size=4), min_size=1, max_size=5),
)
def test_an_sdist_is_the_same_before_and_after_git_init(files, rules):
    with tempfile.TemporaryDirectory() as work:
        project = InProcessProject(Path(work, "project"))
        project.write({**PURE, **dict.fromkeys(files, "")})
        project.write({"wheelkiln.yaml": "include: [__init__.py]"})
        project.write({str(Path(name, ".gitignore")): "\n".join(rules[name]) for name in rules})
        without_git = built(project, "sdist", f"--output={work}")[0]
        git(project.root, "init")
        assert without_git == built(project, "sdist", f"--output={work}")[0]
