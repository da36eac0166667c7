"""Names, tags and rewrites of a wheel."""

import zipfile

import pytest
from installer.sources import WheelFile
from support.wheels import HEAD, make_wheel

from wheelkiln.errors import ConfigError
from wheelkiln.rewrite.relabel import Relabel
from wheelkiln.wheel.metadata import Identity
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.names import WheelName
from wheelkiln.wheel.wheelfile import open_wheel
from wheelkiln.wheel.writer import write_wheel


@pytest.mark.parametrize(
    "name",
    [
        "a_b-1.0+cu13-py2.py3-none-any.whl",
        "a-1-2b-cp311-abi3-manylinux_2_17_x86_64.manylinux2014_x86_64.whl",
        "a-1-cp314-cp314t-manylinux2014_aarch64.manylinux_2_17_aarch64.whl",
    ],
)
def test_a_name_is_written_as_it_was_read(name):
    assert str(WheelName.parse(name)) == name


def test_a_name_without_tags_is_refused():
    with pytest.raises(ConfigError, match="demo-1"):
        WheelName.parse("demo-1.whl")


def test_a_relabelled_wheel_keeps_its_other_members_as_they_were_deflated(tmp_path):
    rows = b"".join(b"%d\n" % (n * n) for n in range(9000))
    files = {"demo/rows": rows, "demo-1.0.data/scripts/run": b"#!python"}
    old = make_wheel(tmp_path, files, metadata=f"{HEAD}Requires-Dist: demo[a]\n\nText.")
    with open_wheel(old) as archive:
        wheel = Relabel(Identity("-x", "cu1", ("six",)))(Wheel.read(archive))
        new = write_wheel(wheel, tmp_path, epoch=0, copy_compressed=True)

    assert wheel.metadata.get_all("Requires-Dist") == ["demo-x[a]", "six"]
    with WheelFile.open(new) as source:
        source.validate_record()
    with zipfile.ZipFile(old) as before, zipfile.ZipFile(new) as after:
        assert after.read("demo_x-1.0+cu1.data/scripts/run") == b"#!python"
        sizes = {each.getinfo("demo/rows").compress_size for each in (before, after)}
    assert len(sizes) == 1 and sizes.pop() < len(rows)
