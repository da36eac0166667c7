"""`clean` removes only what wheelkiln made."""

import pytest
from support.repositories import PURE
from support.systems import symlinks

from wheelkiln.toolchain.buildenv import RUNNING_ABI

DIRECTORY = f"build/default-{RUNNING_ABI}"
THEIRS = {"notes.txt": "a", "data/b": "b", ".gitignore": "c"}


@pytest.mark.parametrize("place", ["build", DIRECTORY])
@pytest.mark.parametrize("is_link", [pytest.param(True, marks=symlinks), False])
def test_other_files_in_the_build_directory_stay(project, tmp_path, place, is_link):
    project.write(PURE)
    shared = type(project)(tmp_path / "scratch" if is_link else project.root / place)
    shared.write(THEIRS)
    if is_link:
        (project.root / place).parent.mkdir(exist_ok=True)
        (project.root / place).symlink_to(shared.root)
    project.wheel()
    shared.write({"later.txt": "d"})
    project.wheel()
    project.run("clean")
    left = (path for path in shared.root.rglob("*") if path.is_file())
    found = {path.relative_to(shared.root).as_posix(): path.read_text() for path in left}
    assert found == THEIRS | {"later.txt": "d"}


@symlinks
def test_a_link_with_an_earlier_releases_marker_is_not_emptied(project, tmp_path):
    type(project)(tmp_path / "scratch").write({".wheelkiln": "", "notes.txt": ""})
    (project.root / "build").mkdir()
    (project.root / DIRECTORY).symlink_to(tmp_path / "scratch")
    project.run("clean")
    assert (tmp_path / "scratch/notes.txt").exists()
