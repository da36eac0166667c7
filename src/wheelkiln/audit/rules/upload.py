"""Applies the rules that an index has for an upload to wheels and sdists, offline."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelkiln import sizes
from wheelkiln.audit.rules import container, metadata, names, scripts, sdist, secrets, unclaimed
from wheelkiln.audit.rules.checked import is_bundled
from wheelkiln.audit.rules.findings import MISSING_FILE, Finding, Rule, some
from wheelkiln.audit.scanning import ScannedWheel, open_scanned_wheel
from wheelkiln.files import sha256_of
from wheelkiln.wheel.archive import BadArchive
from wheelkiln.wheel.names import name_and_version
from wheelkiln.wheel.wheelfile import WheelFile

ARCHIVE = Rule("archive", means_damage=True)
SECOND_SDIST = Rule("second-sdist")
NAME_TAKEN = Rule("name-taken")
REQUIREMENTS_DIFFER = Rule("requirements-differ")
FILE_SIZE = Rule("file-size", only_for_pypi=True)
PROJECT_SIZE = Rule("project-size", only_for_pypi=True)


class Upload(NamedTuple):
    """A file to which an index's rules and those for secrets have been applied."""

    findings: list[Finding]
    sound_wheel: ScannedWheel | None = None  # None for an sdist, and for a wheel that is damaged
    sdist_members: list[str] | None = None  # None for a wheel, and for an sdist that is damaged


@contextmanager
def open_upload(
    path: Path, size_limit: int = sizes.PYPI_DEFAULT_LIMIT, *, for_pypi: bool = True
) -> Iterator[Upload]:
    """Apply an index's rules to a wheel or an sdist, and keep a sound wheel open for more rules.

    `size_limit` is the project's own limit, in bytes. `for_pypi` makes some warnings errors.
    """
    findings = list(_check_file_size(path, size_limit))
    upload = Upload(findings)
    with ExitStack() as stack:
        try:
            if path.name.endswith(".whl"):
                wheel = stack.enter_context(open_scanned_wheel(path))
                # Reading the binaries now also hashes them, so that RECORD's check need not inflate
                # them too. That check reports any damage, for each member.
                with suppress(BadArchive):
                    _ = wheel.breakdown
                # One at a time, so that those found before any damage are kept.
                for finding in _check_with_parts(wheel, size_limit, for_pypi=for_pypi):
                    findings.append(finding)
                if not any(finding.means_damage for finding in findings):
                    _ = wheel.views  # A wheel whose list of builds is wrong counts as damaged.
                    upload = Upload(findings, sound_wheel=wheel)
            else:
                archive = sdist.read_sdist(path)
                findings += sdist.check_sdist(path, archive, for_pypi=for_pypi)
                upload = Upload(findings, sdist_members=[file.name for file in archive.files])
        except BadArchive as error:
            findings.append(Finding(ARCHIVE, error.fault))
        yield upload


def file_findings(path: Path, size_limit: int = sizes.PYPI_DEFAULT_LIMIT) -> list[Finding]:
    """Return what an index's rules find in one wheel or sdist, and close the file again."""
    with open_upload(path, size_limit) as upload:
        return upload.findings


def _check_file_size(path: Path, size_limit: int) -> Iterator[Finding]:
    """Report a file that is too large for PyPI.

    A `size_limit` above PyPI's default declares that PyPI has granted the project that much.
    """
    granted = max(size_limit, sizes.PYPI_DEFAULT_LIMIT)
    granted = min(granted, sizes.PYPI_HIGHEST_LIMIT)
    size = path.stat().st_size
    if size > granted:
        message = f"It is {sizes.exact(size)}, and PyPI takes {sizes.exact(granted)}."
        if granted < sizes.PYPI_HIGHEST_LIMIT:
            message += " If it has granted more, say so with size_limit or --limit."
        yield Finding(FILE_SIZE, message)


def _check_with_parts(wheel: ScannedWheel, size_limit: int, *, for_pypi: bool) -> Iterator[Finding]:
    """Report what is wrong with a wheel's own file, and then with that of each of its parts."""
    yield from _check_wheel_file(wheel, for_pypi=for_pypi)
    for part in wheel.whole.parts:
        assert isinstance(part, ScannedWheel)
        findings = chain(
            _check_file_size(part.path, size_limit), _check_wheel_file(part, for_pypi=for_pypi)
        )
        for finding in findings:
            yield finding._replace(message=f"In its part {part.path.name}: {finding.message}")


def _check_wheel_file(wheel: ScannedWheel, *, for_pypi: bool) -> Iterator[Finding]:
    """Report what an index would refuse in one file, and unless it is damaged, its secrets."""
    is_damaged = False
    for finding in _check_wheel(wheel, for_pypi=for_pypi):
        is_damaged |= finding.means_damage
        yield finding
    if not is_damaged:
        yield from _check_for_secrets(wheel)


def _check_wheel(wheel: ScannedWheel, *, for_pypi: bool) -> Iterator[Finding]:
    """Report what is wrong with a wheel's ZIP structure, name, metadata, scripts and RECORD."""
    yield from container.zip_findings(wheel)

    # PyPI looks only in the directory that the file's name implies.
    dist_info = wheel.expected_dist_info
    contents = {}
    for name in ("METADATA", "WHEEL", "RECORD"):
        contents[name] = wheel.read_member(f"{dist_info}/{name}")
        if contents[name] is None:
            yield Finding(MISSING_FILE, f"{dist_info}/{name} is missing.")

    core_metadata = contents["METADATA"]
    yield from names.check_file_name(wheel.path.name, core_metadata)
    if core_metadata is not None:
        yield from metadata.check_metadata(core_metadata, _list_license_files(wheel))
        yield from unclaimed.check_requirements(
            wheel.requirements, "Requires-Dist", for_pypi=for_pypi
        )
    entry_points = wheel.read_member(f"{dist_info}/entry_points.txt")
    if entry_points is not None:
        yield from scripts.check_entry_points(entry_points)
    yield from container.record_findings(wheel, dist_info, contents["RECORD"])


def _check_for_secrets(wheel: ScannedWheel) -> Iterator[Finding]:
    """Report the members that are secrets, and passwords in the wheel's metadata."""
    for member in wheel.members:
        # A library of the system, such as GnuTLS, may have keys built in for testing itself.
        secret = None if is_bundled(member.filename) else wheel.scan(member).secret
        yield from secrets.check_member(member.filename, member.file_size, secret)
    yield from secrets.check_urls(f"{wheel.dist_info}/METADATA", wheel.metadata_bytes)


def _list_license_files(wheel: WheelFile) -> set[str]:
    """Return the files in .dist-info/licenses, by their paths from that directory."""
    prefix = f"{wheel.expected_dist_info}/licenses/"
    return {name.removeprefix(prefix) for name in wheel.members_by_name if name.startswith(prefix)}


def check_together(
    paths: Sequence[Path], quota: int = sizes.PYPI_PROJECT_LIMIT
) -> Iterator[tuple[Path, Finding]]:
    """Report files that an index would refuse because of an earlier one in the same upload.

    `quota` is the most bytes that all files of one project may have.
    """
    first_files: dict[object, Path] = {}
    bytes_by_project: dict[str, int] = defaultdict(int)
    for path in paths:
        release = name_and_version(path.name)
        is_sdist = not path.name.endswith(".whl")
        # An index takes one file of each name, and one sdist of each release.
        slot = release if is_sdist and release else path.name
        first = first_files.setdefault(slot, path)
        if first != path:
            is_copy = first.name == path.name and sha256_of(first) == sha256_of(path)
            if not is_copy:
                yield path, _report_clash(first, is_sdist=is_sdist)
        elif release:
            project, _version = release
            bytes_by_project[project] += path.stat().st_size
            if bytes_by_project[project] > quota:
                message = f"With it, the project is over PyPI's {sizes.exact(quota)}."
                yield path, Finding(PROJECT_SIZE, message)


def check_same_requirements(
    requirements_by_wheel: Mapping[Path, Set[str]],
) -> Iterator[tuple[Path, Finding]]:
    """Report each wheel that has other requirements than the first wheel of its version.

    uv and Poetry read the metadata of one wheel, and take it to hold for all of them.
    """
    first_wheels: dict[object, Path] = {}
    for path, requirements in requirements_by_wheel.items():
        first = first_wheels.setdefault(name_and_version(path.name) or path, path)
        differences = sorted(requirements ^ requirements_by_wheel[first])
        if differences:
            message = (
                f"Its requirements differ from those of {first.name} in {some(differences)},"
                " and installers such as uv read only one wheel of a version."
                " `wheelkiln release --from DIR` gives them one list with markers, and so does"
                " `wheelkiln split` if it is given them all. Where no marker"
                " tells them apart, give them the same dependencies, or another name_suffix."
            )
            yield path, Finding(REQUIREMENTS_DIFFER, message)


def spell_canonically(requirement: Requirement) -> str:
    """Return a requirement as text that is the same for two spellings of it."""
    canonical = copy(requirement)
    canonical.name = canonicalize_name(requirement.name)
    return str(canonical)


def _report_clash(first: Path, *, is_sdist: bool) -> Finding:
    """Return the error for a file whose place in the index is taken by the file `first`."""
    hint = "Give each variant a name_suffix."
    if is_sdist:
        return Finding(SECOND_SDIST, f"{first} is an sdist of the same release. {hint}")
    return Finding(NAME_TAKEN, f"{first} is another file of the same name. {hint}")
