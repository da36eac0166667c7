"""A wheel that is to be written, as a value. Its members are read only when it is written."""

from collections.abc import Iterable
from email.message import Message
from pathlib import Path
from typing import NamedTuple, Self

from packaging.version import Version

from wheelkiln.wheel.archive import Archive, BadArchive
from wheelkiln.wheel.members import Members, Packed, read_content, refuse_generated
from wheelkiln.wheel.metadata import Distribution
from wheelkiln.wheel.names import WheelName
from wheelkiln.wheel.tags import Tags


class Wheel(NamedTuple):
    """A wheel that does not exist yet: its name, and where each member's bytes will come from.

    A rewrite makes one such value from another, and `write_wheel` turns it into a file. It
    differs from a `WheelFile`, which is an existing file that is open for reading: that answers
    questions about metadata and binaries, and is never changed.

    RECORD is never among its members, and WHEEL only if another tool wrote it.
    """

    name: WheelName
    dist_info: str  # the name of the .dist-info directory
    members: Members

    @classmethod
    def of(cls, distribution: Distribution, root: Path, tags: Tags, members: Members) -> Self:
        """Return the wheel that has `members`, and a .dist-info directory for `distribution`.

        `root` is the project's directory, where the licence files are.
        """
        dist_info = f"{distribution.stem}.dist-info"
        refuse_generated(members, f"{dist_info}/")
        all_members = dict(members)
        for license_file in distribution.license_files:
            all_members[f"{dist_info}/licenses/{license_file}"] = root / license_file
        all_members[f"{dist_info}/METADATA"] = distribution.metadata.encode()
        if distribution.entry_points:
            all_members[f"{dist_info}/entry_points.txt"] = distribution.entry_points.encode()
        name = WheelName(distribution.name, Version(distribution.version), tags)
        return cls(name, dist_info, all_members)

    @classmethod
    def read(cls, archive: Archive) -> Self:
        """Return an existing wheel as one to rewrite. It can be used while the archive is open."""
        from wheelkiln.wheel.wheelfile import find_dist_info

        members = {entry.filename: Packed(archive, entry) for entry in archive.members}
        dist_info = find_dist_info(members)
        if dist_info is None or f"{dist_info}/RECORD" not in members:
            raise BadArchive(archive.path, "is no wheel: it lacks a METADATA or a RECORD.")
        del members[f"{dist_info}/RECORD"]
        return cls(WheelName.parse(archive.path.name), dist_info, members)

    @property
    def dist_info_members(self) -> Members:
        """The members that lie in the .dist-info directory."""
        prefix = f"{self.dist_info}/"
        return {name: source for name, source in self.members.items() if name.startswith(prefix)}

    @property
    def metadata(self) -> Message:
        """The fields of METADATA, with the description as the payload. Each use reads the file."""
        from email.parser import HeaderParser

        content = read_content(self.members[f"{self.dist_info}/METADATA"])
        return HeaderParser().parsestr(content.decode())

    def with_requirements(self, requirements: Iterable[object]) -> Self:
        """Return the wheel with these requirements in its METADATA, in place of its own."""
        metadata = self.metadata
        del metadata["Requires-Dist"]
        lines = [f"{field}: {value}\n" for field, value in metadata.items()]
        lines += [f"Requires-Dist: {requirement}\n" for requirement in requirements]
        text = "".join(lines) + f"\n{metadata.get_payload()}"
        return self._replace(members={**self.members, f"{self.dist_info}/METADATA": text.encode()})
