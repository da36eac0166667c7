"""Gives a wheel that another backend built a variant's name, version and requirements."""

import re
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from wheelkiln.wheel.metadata import Identity, following_rename
from wheelkiln.wheel.model import Wheel


class Relabel(NamedTuple):
    identity: Identity

    def __call__(self, wheel: Wheel) -> Wheel:
        metadata = wheel.metadata
        project = metadata["Name"] + self.identity.name_suffix
        version = self.identity.labelled(Version(metadata["Version"]))

        def relabelled(key: str, value: str) -> object:
            if key.lower() == "requires-dist":
                return following_rename(Requirement(value), metadata["Name"], project)
            return {"name": project, "version": version}.get(key.lower(), value)

        headers = [f"{key}: {relabelled(key, value)}\n" for key, value in metadata.items()]
        headers += (f"Requires-Dist: {text}\n" for text in self.identity.dependencies)
        text = f"{''.join(headers)}\n{metadata.get_payload()}"
        members = {**wheel.members, f"{wheel.info}/METADATA": text.encode()}
        name = wheel.name._replace(project=project, version=version)
        stem = re.escape(wheel.info.removesuffix(".dist-info"))
        own_directories = re.compile(rf"^{stem}(?=\.(dist-info|data)/)")
        renamed = {own_directories.sub(name.stem, member): members[member] for member in members}
        return Wheel(name, f"{name.stem}.dist-info", renamed)
