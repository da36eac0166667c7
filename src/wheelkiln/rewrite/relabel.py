"""Gives a wheel that another backend built a variant's name, version and requirements."""

from email.message import Message
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from wheelkiln.wheel.metadata import Identity, following_rename
from wheelkiln.wheel.model import Wheel


class Relabel(NamedTuple):
    """The step that adds a variant's name suffix, local version and requirements to a wheel."""

    identity: Identity

    def __call__(self, wheel: Wheel) -> Wheel:
        """Return the wheel with a new file name and METADATA, and its own directories renamed."""
        metadata = wheel.metadata
        project = metadata["Name"] + self.identity.name_suffix
        version = self.identity.labelled(Version(metadata["Version"]))
        name = wheel.name._replace(project=project, version=version)

        members = dict(wheel.members)
        text = self._rewrite_metadata(metadata, project, version)
        members[f"{wheel.dist_info}/METADATA"] = text.encode()

        old_stem = wheel.dist_info.removesuffix(".dist-info")
        own_directories = (f"{old_stem}.dist-info/", f"{old_stem}.data/")
        renamed = {}
        for member, source in members.items():
            if member.startswith(own_directories):
                member = name.stem + member.removeprefix(old_stem)
            renamed[member] = source
        return Wheel(name, f"{name.stem}.dist-info", renamed)

    def _rewrite_metadata(self, metadata: Message, project: str, version: Version) -> str:
        """Return the text of METADATA with this name and version, and the added requirements."""
        lines = []
        for field, value in metadata.items():
            if field.lower() == "name":
                value = project
            elif field.lower() == "version":
                value = str(version)
            elif field.lower() == "requires-dist":
                value = str(following_rename(Requirement(value), metadata["Name"], project))
            lines.append(f"{field}: {value}\n")
        for requirement in self.identity.dependencies:
            lines.append(f"Requires-Dist: {requirement}\n")
        description = metadata.get_payload()
        return "".join(lines) + f"\n{description}"
