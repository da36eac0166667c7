"""Lays out a tree, packs it without the command line, and judges the result."""

import subprocess
import tomllib

import pytest
from installer.sources import WheelFile

from support.tools import require
from wheelkiln.source.metadata import describe
from wheelkiln.wheel import tags
from wheelkiln.wheel.metadata import Identity
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.writer import write_wheel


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


EPOCH = 1_700_000_000

TEXT = b"".join(b"%d,row\n" % (n * n % 9973) for n in range(1_000_000))


@pytest.fixture
def pack(described, root, tmp_path):
    def run(members, lines="", tag="py3-none-any", epoch=EPOCH, **options):
        distribution = described(lines)
        wheel = Wheel.of(distribution, root, tags.parse(tag), members)
        return write_wheel(wheel, tmp_path / "out", epoch=epoch, **options)

    return run


def unzip(*arguments):
    return subprocess.check_output([require("unzip", "apt-get install unzip"), *arguments])


def judge(wheel):
    unzip("-tq", wheel)
    with WheelFile.open(wheel) as source:
        source.validate_record()
