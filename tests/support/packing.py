"""Fixtures that lay out a tree and describe it, for the writers of wheels and sdists."""

import tomllib

import pytest

from wheelkiln.source.metadata import Identity, describe


@pytest.fixture
def root(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def lay_out(root):
    def write(files):
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    return write


@pytest.fixture
def described(root, lay_out):
    """Describes a project whose [project] table has these lines from line 4 on."""

    def run(lines="", identity=None, *, third='version = "1.0"', **options):
        text = f'[project]\nname = "Fast.Ops"\n{third}\n{lines}\n'
        lay_out({"pyproject.toml": text})
        return describe(root, tomllib.loads(text), identity or Identity(), **options)

    return run
