"""What an editable install does when a package is imported."""

import subprocess
import sys

import pytest

from wheelkiln.pipeline.backends.own import editablehook


@pytest.mark.parametrize(
    ("directory", "expected"), [("project", "built"), (".", "built"), ("other", "other")]
)
def test_only_the_installed_source_gives_way_to_its_built_files(tmp_path, directory, expected):
    files = {
        "project/demo/__init__.py": "from ._core import WHO",
        "tree/demo/_core.py": "WHO = 'built'",
        "other/demo/__init__.py": "WHO = 'other'",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    tree, packages = str(tmp_path / "tree"), [(str(tmp_path / "project/demo"), "demo")]
    code = (
        f"import sys; sys.path.append({tree!r}); exec(open({editablehook.__file__!r}).read());"
        f"install({tree!r}, {packages!r}, []); import demo; print(demo.WHO)"
    )
    command = [sys.executable, "-S", "-c", code]
    assert subprocess.check_output(command, cwd=tmp_path / directory, text=True) == f"{expected}\n"
