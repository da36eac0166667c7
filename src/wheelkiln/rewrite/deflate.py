"""Deflates a wheel's members as hard as is worthwhile."""

import csv
from base64 import urlsafe_b64decode
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from wheelkiln.wheel.archive import open_archive
from wheelkiln.wheel.members import Packed
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.writer import write_wheel


class Deflate(NamedTuple):
    """Its result is to be written with `copies`, before `lifetime` ends."""

    work: Path
    lifetime: ExitStack

    def __call__(self, wheel: Wheel) -> Wheel:
        directory = Path(self.lifetime.enter_context(TemporaryDirectory(dir=self.work)))
        packed = write_wheel(wheel, directory, epoch=0, compression="best")
        archive = self.lifetime.enter_context(open_archive(packed))
        record = archive.read(archive.zip.getinfo(f"{wheel.info}/RECORD")).decode()
        hashes = {name: digest for name, digest, _ in csv.reader(record.split("\n")[:-1])}
        members = {}
        for name, old in wheel.members.items():
            new = Packed(archive, archive.zip.getinfo(name))
            if isinstance(old, Packed) and old.entry.compress_size <= new.entry.compress_size:
                new = old
            sha256 = urlsafe_b64decode(hashes[name].removeprefix("sha256=") + "=")
            members[name] = new._replace(sha256=sha256)
        return wheel._replace(members=members)
