import os
import subprocess
import tarfile
import tomllib

import pytest
from packaging.metadata import Metadata
from support.systems import posix_files

from wheelkiln.source.contents import Contents
from wheelkiln.source.metadata import describe
from wheelkiln.source.sdist import pinned_pyproject, write_sdist
from wheelkiln.wheel import tags
from wheelkiln.wheel.metadata import Identity
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.writer import write_wheel

CUDA = Identity("-cu13", "cu130", ("cupy; os_name == 'posix'",))
LINES = 'dependencies = ["numpy"]\noptional-dependencies = {a = [], b = ["fast-ops[a]"]} # kept'


@posix_files
def test_reproducible_and_anonymous(described, root, lay_out, tmp_path):
    lay_out({"ü" * 90: "1", "run": "2", "LICENSE": "3"})
    (root / "run").chmod(0o700)
    members = {"ü" * 90: root / ("ü" * 90), "run": root / "run", "PKG-INFO": b"stale"}
    first = write_sdist(tmp_path, described(), root, members, epoch=99).read_bytes()
    os.utime(root / "run", (5, 5))
    sdist = write_sdist(tmp_path, described(), root, dict(reversed(members.items())), epoch=99)
    assert sdist.read_bytes() == first
    assert first[3:8] == bytes(5)  # gzip's flags and time
    with tarfile.open(sdist) as tar:
        assert [(m.name.removeprefix("fast_ops-1.0/"), m.mode) for m in tar] == [
            ("LICENSE", 0o644),
            ("PKG-INFO", 0o644),
            ("run", 0o755),
            ("ü" * 90, 0o644),
        ]
        assert {(m.mtime, m.uid, m.gid, m.uname, m.gname) for m in tar} == {(99, 0, 0, "", "")}
        assert (
            Metadata.from_email(tar.extractfile("fast_ops-1.0/PKG-INFO").read()).name == "Fast.Ops"
        )


def test_wheel_from_the_sdist_equals_wheel_from_the_tree(described, root, lay_out, tmp_path):
    lay_out({"p/a.py": ""})
    (root / "p/b.py").symlink_to("a.py")
    original = described(LINES, CUDA, third='dynamic = ["version"]', version="2")
    members = {name: root / name for name in Contents(root).source_files([], [], [])}
    text = pinned_pyproject(
        members["pyproject.toml"].read_text(), original, {}, open_requirements=False
    )
    sdist = write_sdist(
        tmp_path, original, root, members | {"pyproject.toml": text.encode()}, epoch=0
    )
    subprocess.run(["tar", "-xmf", sdist], cwd=tmp_path, check=True)
    unpacked = tmp_path / original.stem
    rebuilt = describe(unpacked, tomllib.loads(text), Identity())

    def wheel(distribution, tree):
        files = Contents(tree).package_files({"p": "p"}, [], [])
        return write_wheel(
            Wheel.of(distribution, tree, tags.PURE, files), tmp_path, epoch=0
        ).read_bytes()

    assert wheel(rebuilt, unpacked) == wheel(original, root)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", ""),
        ("", "[tool.a]\nx = 1\n[project.urls]\nHome = 'h'\n[tool.b]\ny = 2"),
        ("", "[tool.wheelkiln.sdist]\nstale = true"),
        ("", "[tool]\na.x = 1"),
        ("tool = {a = {x = 1}}\n", ""),
        ("tool.a.x = 1\n", ""),
        ("\ufeff", ""),
    ],
)
def test_open_requirements_in_any_layout(described, root, before, after):
    distribution = described(f"{LINES}\n{after}", CUDA, open_requirements=True)
    text = before + (root / "pyproject.toml").read_text()
    table = {"variant": 'a"\n[b]', "dependencies": list(distribution.requirements), "n": {"k": 1}}
    pinned = pinned_pyproject(text, distribution, table, open_requirements=True)
    document = tomllib.loads(pinned)
    others = tomllib.loads(text.removeprefix("\ufeff")).get("tool", {})
    assert document["tool"] == others | {"wheelkiln": {"sdist": table}}
    assert document["project"]["dynamic"] == ["dependencies"]
    assert "# kept" in pinned
    rebuilt = describe(root, document, Identity(dependencies=(*distribution.requirements, "rt")))
    assert (rebuilt.stem, rebuilt.requirements[:-1]) == (
        distribution.stem,
        distribution.requirements,
    )
