"""The deflating libraries choose their code by the processor. QEMU plays an old one."""

import platform
import sys

import pytest
from support.commands import run
from support.packing import TEXT
from support.tools import require
from zlib_ng import zlib_ng

PACK = """\
import hashlib, io, pathlib, sys
from wheelkiln.wheel import deflate, members, zipwriter

def packed(level):
    with zipwriter.writing_zip(stream := io.BytesIO(), epoch=0, level=level) as archive:
        for name in sys.argv[1:]:
            with members.opened(pathlib.Path(name)) as content:
                archive.add(name, content, len)
    return hashlib.sha256(stream.getvalue()).hexdigest()

deflate.CHUNK = 1 << 19
deflate._ZLIB_CHUNK = 1 << 17
print(*map(packed, deflate.LEVELS.values()))
deflate.is_joinable = lambda *_: False  # as after a block with fixed codes
print(packed(deflate.LEVELS["best"]))
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="QEMU runs this very Python")
def test_the_bytes_are_the_same_without_avx_and_carryless_multiplication(tmp_path):
    qemu = require("qemu-x86_64", "apt-get install qemu-user")
    (tmp_path / "text").write_bytes(TEXT[:600_000])
    (tmp_path / "short").write_bytes(TEXT[:100_000])
    files = (tmp_path / "text", tmp_path / "short", zlib_ng.__file__)
    command = (sys.executable, "-c", PACK, *files)
    native = run(*command).stdout.split()
    assert len(set(native)) == 5
    assert run(qemu, "-cpu", "Nehalem", *command).stdout.split() == native
