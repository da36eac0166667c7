"""A wheel as a value. Its members are read only when it is written."""

from email.message import Message
from pathlib import Path
from typing import NamedTuple, Self

from packaging.version import Version

from wheelkiln.wheel.archive import Archive, BadArchive
from wheelkiln.wheel.members import Members, Packed, Source, opened, refuse_generated
from wheelkiln.wheel.metadata import Distribution
from wheelkiln.wheel.names import WheelName
from wheelkiln.wheel.tags import Tags


class Wheel(NamedTuple):
    """RECORD is never among its members, and WHEEL only if another tool wrote it."""

    name: WheelName
    info: str  # the .dist-info directory
    members: Members

    @classmethod
    def of(cls, distribution: Distribution, root: Path, tags: Tags, members: Members) -> Self:
        info = f"{distribution.stem}.dist-info"
        refuse_generated(members, f"{info}/")
        files: dict[str, Source] = {f"licenses/{n}": root / n for n in distribution.license_files}
        files["METADATA"] = distribution.metadata.encode()
        if distribution.entry_points:
            files["entry_points.txt"] = distribution.entry_points.encode()
        name = WheelName(distribution.name, Version(distribution.version), tags)
        return cls(name, info, {**members, **{f"{info}/{n}": files[n] for n in files}})

    @classmethod
    def read(cls, archive: Archive) -> Self:
        """It can be used for as long as the archive is open."""
        members = {entry.filename: Packed(archive, entry) for entry in archive.members}
        metadata = (name for name in members if name.endswith(".dist-info/METADATA"))
        shallowest = min(metadata, key=lambda name: name.count("/"), default="")
        info = shallowest.removesuffix("/METADATA")
        if not info or not members.pop(f"{info}/RECORD", None):
            raise BadArchive(archive.path, "is no wheel: it lacks a METADATA or a RECORD.")
        return cls(WheelName.parse(archive.path.name), info, members)

    @property
    def dist_info(self) -> Members:
        return {n: source for n, source in self.members.items() if n.startswith(f"{self.info}/")}

    @property
    def metadata(self) -> Message:
        from email.parser import HeaderParser

        with opened(self.members[f"{self.info}/METADATA"]) as content:
            return HeaderParser().parsestr(content.stream.read().decode())
