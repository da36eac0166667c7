"""Refuses builds that an import could not pick from, or whose files cannot lie in one wheel."""

import posixpath
from collections.abc import Mapping

from wheelkiln.config import onewheel, settings
from wheelkiln.config.layers import Layer
from wheelkiln.errors import Problems, listing
from wheelkiln.rewrite.builds.binding import LinkedBinaries, PlainBuild
from wheelkiln.rewrite.builds.joining import digest_of
from wheelkiln.wheel.builds import Build


def require_distinct(variant: Layer, builds: Mapping[str, Build]) -> None:
    """Raise ConfigError unless a launcher can tell the builds, which go by member, apart."""
    problems = Problems()
    for framework, location in onewheel.frameworks_that_pick(variant).items():
        without = [name for name, build in builds.items() if not build.release_of(framework)]
        if without:
            message, hint = onewheel.describe_unused(framework, f"of {listing(without)}")
            problems.add(message, hint, at=location)
    problems.raise_any()

    torch_axis = variant.axes.get(settings.TORCH_VERSION.key)
    first_by_label: dict[str, str] = {}
    for name, build in builds.items():
        if torch_axis and any(release.stable_floor for release in build.releases):
            message = f"{name} keeps to torch's stable ABI, so one build is enough."
            problems.add(message, *onewheel.STABLE_NEEDS_ONE_BUILD, at=torch_axis)
            break
        first = first_by_label.setdefault(build.label, name)
        if first != name:
            message = f"{first} and {name} cannot be told apart at import: both are {build.label}."
            problems.add(message, *onewheel.HOW_BUILDS_ARE_TOLD_APART, at=variant.location)
    problems.raise_any()


def require_same_files(variant: Layer, plains: Mapping[str, PlainBuild]) -> None:
    """Raise ConfigError for each file, other than a library, that is not the same in all builds.

    METADATA and WHEEL must have been made equal before.
    """
    binaries = {name: LinkedBinaries(plain).binaries for name, plain in plains.items()}
    files = {file for plain in plains.values() for file in plain.wheel.members}
    problems = Problems()
    for file in sorted(files):
        having = [name for name, plain in plains.items() if file in plain.wheel.members]
        if all(file in binaries[name] for name in having) or _is_sbom(file):
            continue
        lacking = [name for name in plains if name not in having]
        digests = {name: digest_of(plains[name].wheel.members[file]) for name in having}
        differing = [name for name in having if digests[name] != digests[having[0]]]
        if lacking:
            fault = f"is in {listing(having)}, but not in {listing(lacking)}"
        elif differing:
            fault = f"differs between {having[0]} and {listing(differing)}"
        else:
            continue
        problems.add(
            f"{file} {fault}, and one wheel can pick only among libraries.",
            "Make it the same in every build, and have it ask the framework or the extension at"
            " run time. Or remove one_wheel.",
            at=variant.location,
        )
    problems.raise_any()


def with_own_sboms(plain: PlainBuild) -> PlainBuild:
    """Return a build whose bills of materials have its label, since each bundles its own files."""
    members = {}
    for file, source in plain.wheel.members.items():
        if _is_sbom(file):
            directory, name = posixpath.split(file)
            file = f"{directory}/{plain.build.label}.{name}"
        members[file] = source
    return plain._replace(wheel=plain.wheel._replace(members=members))


def _is_sbom(file: str) -> bool:
    directory, _, rest = file.partition("/")
    return directory.endswith(".dist-info") and rest.startswith("sboms/")
