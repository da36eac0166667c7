"""Makes the main wheel and its parts, as values, from a plan."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from email.message import Message

from wheelkiln.binary.elf.writing import Links
from wheelkiln.cache import digest
from wheelkiln.rewrite.containers import format_head
from wheelkiln.split import importcheck
from wheelkiln.split.cargo import Cargo, Item, Kind
from wheelkiln.split.store import Store
from wheelkiln.wheel import parts
from wheelkiln.wheel.layout import find_outermost_packages
from wheelkiln.wheel.members import Source, read_content
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.names import WheelName
from wheelkiln.wheel.writer import format_wheel_file

# A part holds the project's code, so it has its terms. A classifier may also keep it private.
_INHERITED_FIELDS = (
    *("License", "License-Expression", "License-File", "Classifier", "Requires-Python"),
    *("Author", "Author-email", "Maintainer", "Maintainer-email", "Home-page", "Project-URL"),
)
_LICENSE_MEMBER = re.compile(r"(?i)licenses/.*|(licen[cs]e|copying|notice|authors)[^/]*")
_SCHEME_PREFIX = re.compile(r"([^/]+\.data/\w+/)?")


class Assembly:
    """Takes items out of a wheel, part by part, and then gives what remains of it."""

    def __init__(self, wheel: Wheel, cargo: Cargo, store: Store, operator: str) -> None:
        """`operator` is that of the requirements on the parts, such as ==."""
        self._operator = operator
        self._requirements: list[str] = []
        self._wheel = wheel
        self._cargo = cargo
        self._store = store
        self._members: dict[str, Source] = dict(cargo.members)
        self._stubs: dict[str, str] = {}  # as in a PartList
        self._file_lists: dict[str, str] = {}  # as `importcheck.format_module` takes them
        # For each data library: the containers that are still in it, and those that it needs.
        self._staying = {name: set(each.containers) for name, each in cargo.data_libraries.items()}
        self._needed: dict[str, list[str]] = {name: [] for name in cargo.data_libraries}

    def make_part(self, number: int, items: Sequence[Item]) -> Wheel:
        """Return the part that has these items."""
        is_shared = not any(item.is_for_one_python for item in items)
        name = parts.name_part(self._wheel.name, number, is_for_any_python=is_shared)
        self._requirements.append(f"{name.project}{self._operator}{name.version}")
        members = self._take_containers(name, [i for i in items if i.kind is Kind.CONTAINER])
        for item in items:
            if item.kind is Kind.LIBRARY:
                members |= self._take_library(name, item.member)
        members |= self._take_files(name, [i.member for i in items if i.kind is Kind.FILE])

        part = make_empty_part(self._wheel, name)
        renamed = {
            parts.rename_for(member, self._wheel.dist_info, part.dist_info): source
            for member, source in members.items()
        }
        return part._replace(members={**part.members, **renamed})

    def make_main(self, digests: Sequence[str]) -> Wheel:
        """Return the wheel without all that went into the parts, which have these digests."""
        members = dict(self._members)
        for member, staying in self._staying.items():
            here = posixpath.dirname(member)
            directories = [posixpath.dirname(library) for library in self._needed[member]]
            links = Links(
                soname=posixpath.basename(member),
                needed=[posixpath.basename(library) for library in self._needed[member]],
                runpath=[
                    f"$ORIGIN/{posixpath.relpath(f'/{to}', f'/{here}')}" for to in directories
                ],
            )
            members[member] = self._make_data_library(member, links, sorted(staying))
        if self._file_lists:
            members |= with_import_check(self._wheel, self._file_lists)
        if digests:
            listed = parts.PartList(digests, self._stubs)
            members[f"{self._wheel.dist_info}/{parts.LIST_NAME}"] = listed.format()
        wheel = self._wheel._replace(members=members)
        return wheel.with_requirements(
            [*wheel.metadata.get_all("Requires-Dist", ()), *self._requirements]
        )

    def _take_containers(self, part: WheelName, items: Sequence[Item]) -> dict[str, Source]:
        """Return a data library with the containers that came from each of the wheel's."""
        members: dict[str, Source] = {}
        for origin in sorted({item.member for item in items}):
            symbols = sorted(item.symbol for item in items if item.member == origin)
            name = f"{_private_name(part, symbols)}.gpu"
            prefix = _SCHEME_PREFIX.match(origin)
            assert prefix
            member = f"{prefix[0]}{_private_directory(part)}/{name}"
            members[member] = self._make_data_library(origin, Links(name), symbols)
            self._staying[origin] -= set(symbols)
            self._needed[origin].append(member)
        return members

    def _take_library(self, part: WheelName, member: str) -> dict[str, Source]:
        """Return a library under its new name, and leave a stub under the old one.

        It stays in its directory, so that its rpaths hold. Packages look for their binaries with
        patterns such as lib*.so, which the new name does not match.
        """
        library = self._cargo.members[member]
        directory, old_name = posixpath.split(member)
        name = f"{_private_name(part, library.sha256)}.{old_name}.moved"
        self._members[member] = self._cargo.stubs[member].format(name)
        moved = posixpath.join(directory, name)
        self._stubs[moved] = member
        return {moved: library}

    def _take_files(self, part: WheelName, names: Sequence[str]) -> dict[str, Source]:
        """Return these members as they are, with the list that the import check reads."""
        if not names:
            return {}
        members = {name: self._members.pop(name) for name in names}
        contents = [(name, self._cargo.members[name].sha256) for name in sorted(names)]
        listing = f"{_private_directory(part)}/{_private_name(part, contents)}.txt"
        self._file_lists[self._requirements[-1]] = listing
        return {**members, listing: importcheck.format_list(names)}

    def _make_data_library(self, origin: str, links: Links, symbols: Sequence[str]) -> Source:
        """Return a data library with some of the containers that `origin` leads to."""
        library = self._cargo.data_libraries[origin]
        containers = [library.containers[symbol] for symbol in symbols]
        return self._store.assemble(format_head(library.machine, links, containers), symbols)


def make_empty_part(wheel: Wheel, name: WheelName) -> Wheel:
    """Return a part of a wheel that has only its metadata and the licence files."""
    dist_info = f"{name.stem}.dist-info"
    metadata = wheel.metadata
    members: dict[str, Source] = {}
    for member, source in wheel.dist_info_members.items():
        path = member.removeprefix(f"{wheel.dist_info}/")
        if _LICENSE_MEMBER.fullmatch(path) or path in metadata.get_all("License-File", ()):
            members[f"{dist_info}/{path}"] = read_content(source)

    # Both wheels must go into the same one of purelib and platlib, where those differ.
    wheel_file = read_content(wheel.members.get(f"{wheel.dist_info}/WHEEL", b""))
    is_pure = bool(re.search(rb"(?im)^Root-Is-Purelib: *true", wheel_file))
    members[f"{dist_info}/WHEEL"] = format_wheel_file(name.tags, is_pure=is_pure)
    members[f"{dist_info}/METADATA"] = _format_metadata(metadata, name, wheel.name.project)
    members[f"{dist_info}/{parts.MARK_NAME}"] = f"{wheel.name.project}\n".encode()
    return Wheel(name, dist_info, members)


def with_import_check(wheel: Wheel, file_lists: Mapping[str, str]) -> dict[str, bytes]:
    """Return the module that checks the parts, and each outermost package with a line to run it."""
    module = importcheck.name_module(wheel.name)
    members = {f"{module}.py": importcheck.format_module(wheel.name, file_lists)}
    for member in find_outermost_packages(wheel.members).values():
        members[member] = importcheck.with_check(read_content(wheel.members[member]), module)
    return members


def _format_metadata(original: Message, name: WheelName, project: str) -> bytes:
    """Return the METADATA of one of a project's parts."""
    lines = [
        f"Metadata-Version: {original.get('Metadata-Version', '2.1')}",
        f"Name: {name.project}",
        f"Version: {name.version}",
        f"Summary: Files that the wheel of {project} has no room for. Install {project} instead.",
    ]
    lines += [f"{field}: {text}" for field, text in original.items() if field in _INHERITED_FIELDS]
    return "".join(f"{line}\n" for line in lines).encode()


def _private_directory(part: WheelName) -> str:
    """Return a top-level directory that only this part uses, and that cannot be imported."""
    return f"{part.project}.files"


def _private_name(part: WheelName, content: object) -> str:
    """Return the start of a file name that no other version or build of a part has.

    The loader's error for a missing file thus names the part.
    """
    return f"{part.project}-{part.version}.{digest(content)[:12]}"
