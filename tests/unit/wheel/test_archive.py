"""Every command that opens a wheel refuses a damaged or unsafe one."""

import struct

import pytest
from support.systems import compiling
from support.wheels import make_wheel, patched


def bomb(directory):
    wheel = make_wheel(directory, {"zeros": bytes(1000)})
    content = wheel.read_bytes()
    entry = content.rindex(b"zeros") - 46
    wheel.write_bytes(patched(content, entry + 24, struct.pack("<I", 4 << 29)))
    return wheel


def rewritten(directory, change):
    wheel = make_wheel(directory)
    wheel.write_bytes(change(wheel.read_bytes()))
    return wheel


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda directory: rewritten(directory, lambda content: content[:-30]), "is cut off"),
        (lambda directory: rewritten(directory, lambda content: b"<html>"), "is not a ZIP file"),
        (
            lambda directory: make_wheel(directory, {"../../evil.py": b""}),
            "../../evil.py would unpack outside",
        ),
        (bomb, "zeros brings the contents to"),
    ],
)
@pytest.mark.parametrize(
    "command", ["size", "gpus", "fit", pytest.param("verify", marks=compiling)]
)
def test_a_bad_archive_gets_a_message(project, tmp_path, make, said, command):
    assert said in project.run(command, make(tmp_path / "in"), status=2).stderr
    assert not list(project.root.iterdir())
