"""Deflates a wheel's members as hard as is worthwhile."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from wheelkiln.wheel.members import Packed
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.record import read_own_digests
from wheelkiln.wheel.wheelfile import open_wheel
from wheelkiln.wheel.writer import write_wheel


@contextmanager
def deflate_hard(wheel: Wheel, work: Path) -> Iterator[Wheel]:
    """Yield the wheel with each member deflated at the best level, unless it was smaller before.

    The deflated members lie in a temporary wheel under `work`. So write the result before the
    `with` block ends, and with `copy_compressed`.
    """
    with TemporaryDirectory(dir=work) as directory:
        path = write_wheel(wheel, Path(directory), epoch=0, compression="best")
        with open_wheel(path) as deflated:
            record = deflated.members_by_name[f"{wheel.dist_info}/RECORD"]
            digests = read_own_digests(deflated.read(record))
            members = {}
            for name, old in wheel.members.items():
                new = Packed(deflated, deflated.members_by_name[name])
                if isinstance(old, Packed) and old.entry.compress_size <= new.entry.compress_size:
                    new = old
                members[name] = new._replace(sha256=digests[name])
            yield wheel._replace(members=members)
