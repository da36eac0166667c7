"""Works out what a static index's front page shows of a wheel, such as its CUDA and its GPUs."""

import re
from collections.abc import Iterable

from packaging.tags import Tag

from wheelkiln.audit.breakdown import Breakdown, break_down_wheel
from wheelkiln.config import settings
from wheelkiln.gpu.nvidia import drivers
from wheelkiln.index.static.catalog import Entry
from wheelkiln.pipeline.record import BuildRecord
from wheelkiln.python import PythonRange, PythonVersion
from wheelkiln.wheel.builds import Build, read_builds
from wheelkiln.wheel.wheelfile import WheelFile

_FRAMEWORK_NAMES = "|".join(settings.FRAMEWORKS)
# It matches torch2.9 in the local version cu130.torch2.9.
_FRAMEWORK_IN_LABEL = re.compile(rf"(?P<name>{_FRAMEWORK_NAMES})\.?(?P<version>\d+(?:\.\d+)*)")
# It matches a line of Requires-Dist such as torch==2.9.*, or tensorrt-cu13 (>=10).
_FRAMEWORK_REQUIREMENT = re.compile(
    rf"(?P<name>{_FRAMEWORK_NAMES}|jaxlib|tensorrt)(?:-c[pu]\w+)?"
    r" *(?P<versions>[(<>=~!][^;]*)?(?:;|$)",
    re.IGNORECASE,
)
# It matches cu130, cu13 and cuda12.9.
_CUDA_IN_NAME = re.compile(r"cu(?:da)?(?P<major>\d\d)\.?(?P<minor>\d)?(?!\d)")
# An index that is laid out as PyTorch's are. Such a URL has no room for a password or a token.
_TORCH_INDEX = re.compile(r"https?://[\w.:-]+/whl/((nightly|test)/)?(cpu|cu\d+|rocm[\d.]+)/?")


def with_columns(entry: Entry, wheel: WheelFile) -> Entry:
    """Return a wheel's entry in the catalog, with the columns of the front page filled in."""
    breakdown = break_down_wheel(wheel, with_sizes=False)
    codes = set()
    for library in breakdown.libraries.values():
        codes.update(library.codes)
    builds = read_builds(wheel)
    if len(builds) > 1:
        cuda = _join_distinct(sorted(build.cuda for build in builds if build.cuda))
        frameworks = _list_releases(builds)
    else:
        cuda = _describe_cuda(entry, breakdown)
        frameworks = _list_frameworks(entry.label, wheel)
    return entry._replace(
        python=_join_distinct(_describe_python(tag, entry.requires_python) for tag in wheel.tags),
        platform=wheel.name.platforms[-1],
        cuda=cuda,
        framework=_join_distinct(frameworks),
        gpus=_join_distinct(code.title for code in sorted(codes)),
        torch_index=_find_torch_index(BuildRecord.read(wheel.path), cuda),
    )


def _join_distinct(texts: Iterable[str]) -> str:
    """Return the texts with commas between them, each text once."""
    return ", ".join(dict.fromkeys(texts))


def _describe_python(tag: Tag, requires_python: str) -> str:
    """Return the Pythons that one tag of a wheel is for, such as 3.14t, >=3.10 or any."""
    pythons = PythonRange.of(tag)
    names_minor_version = pythons and pythons.oldest.minor
    if not pythons or not names_minor_version or pythons.implementation not in ("cp", "py"):
        if tag.interpreter.startswith("py"):
            return requires_python or "any"
        return tag.interpreter
    if tag.abi.startswith("cp"):
        return str(PythonVersion(pythons.oldest.minor, is_free_threaded="t" in tag.abi))
    return f">={pythons.oldest}"


def _describe_cuda(entry: Entry, breakdown: Breakdown) -> str:
    """Return the CUDA version of a wheel, such as 13.0 or 13, or an empty string for none.

    A label or a name's suffix is exact. The GPU code tells only its toolkit's major version.
    """
    named = _CUDA_IN_NAME.search(f"{entry.label} {entry.project}")
    if named and named["minor"]:
        return f"{named['major']}.{named['minor']}"
    if named:
        return named["major"]
    major = drivers.cuda_major_under(breakdown.oldest_driver or 0)
    return str(major) if major else ""


def _list_releases(builds: Iterable[Build]) -> list[str]:
    """Return each framework with the releases that the builds are for, as torch 2.12 or 2.13."""
    releases = [release for build in builds for release in build.releases]
    spans: dict[str, dict[str, None]] = {}
    for release in sorted(releases, key=lambda release: release.series):
        spans.setdefault(release.framework, {})[release.span] = None
    return [f"{framework} {' or '.join(its_spans)}" for framework, its_spans in spans.items()]


def _list_frameworks(label: str, wheel: WheelFile) -> list[str]:
    """Return the frameworks that a wheel's local version names, or else those that it requires."""
    in_label = [f"{m['name']} {m['version']}" for m in _FRAMEWORK_IN_LABEL.finditer(label)]
    if in_label:
        return in_label
    required = []
    for requirement in wheel.metadata.get("requires_dist", ()):
        match = _FRAMEWORK_REQUIREMENT.match(requirement)
        if match and "extra" not in requirement:
            versions = (match["versions"] or "").strip("() ")
            required.append(match["name"] + versions)
    return required


def _find_torch_index(record: BuildRecord | None, cuda: str) -> str:
    """Return the index that a wheel's torch was fetched from, if a public page may name it.

    `cuda` is the wheel's version of CUDA, as the front page shows it.
    """
    if not record or not record.settings.get(settings.TORCH_VERSION.key):
        return ""
    url = str(record.settings.get(settings.TORCH_INDEX.key))
    if "." not in cuda:
        cuda = str(record.settings.get(settings.CUDA_VERSION.key))
    major, _, rest = cuda.partition(".")
    minor, _, _ = rest.partition(".")
    if minor:
        url = url.replace("{cuda}", major + minor)
    return url if _TORCH_INDEX.fullmatch(url) else ""
