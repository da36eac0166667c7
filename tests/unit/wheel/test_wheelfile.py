import zipfile
from pathlib import Path

import pytest

from wheelkiln.binary.sections import Unreadable
from wheelkiln.errors import ConfigError
from wheelkiln.wheel.wheelfile import open_wheel

METADATA = b"Name: Demo\nVersion: 1.0\nRequires-Dist: numpy>=2\nRequires-Dist: not valid\n"


def write_zip(path: Path, members: dict[str, bytes]) -> Path:
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_the_metadata_is_the_wheels_own_and_not_a_vendored_packages(tmp_path):
    members = {
        "demo/_vendor/six-1.0.dist-info/METADATA": b"Name: six\n",
        "Demo-1.0.dist-info/METADATA": METADATA,
        "Demo-1.0.dist-info/WHEEL": b"Tag: py3-none-any\n",
    }
    with open_wheel(write_zip(tmp_path / "demo-1.0-py3-none-any.whl", members)) as wheel:
        assert wheel.name.project == "demo"
        assert wheel.dist_info == "Demo-1.0.dist-info"
        assert wheel.expected_dist_info == "demo-1.0.dist-info"
        assert wheel.metadata_bytes == METADATA
        assert wheel.metadata["name"] == wheel.metadata_headers["Name"] == "Demo"
        assert wheel.wheel_headers["Tag"] == "py3-none-any"
        assert [str(requirement) for requirement in wheel.requirements] == ["numpy>=2"]


def test_a_wheel_without_a_valid_name_or_metadata_still_opens(tmp_path):
    with open_wheel(write_zip(tmp_path / "demo.whl", {"demo.py": b""})) as wheel:
        assert wheel.tags == ()
        assert wheel.dist_info is None
        assert wheel.metadata == {}
        assert wheel.read_member("demo.py") == b""
        assert wheel.read_member("other.py") is None
        with pytest.raises(ConfigError):
            str(wheel.name)


def test_a_damaged_library_is_told_apart_from_what_is_no_binary(tmp_path):
    members = {"demo/cut.so": b"\x7fELF\2\1\0", "demo/script.so": b"INPUT(libc.so.6)"}
    with open_wheel(write_zip(tmp_path / "demo-1.0-py3-none-any.whl", members)) as wheel:
        assert wheel.binaries == {}
        assert list(wheel.damaged_binaries) == ["demo/cut.so"]
        assert wheel.binary("demo/script.so") is None
        with pytest.raises(Unreadable):
            wheel.binary("demo/cut.so")
