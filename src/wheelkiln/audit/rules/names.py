"""Checks the name of a wheel or an sdist, and the platform tags in it."""

import re
from collections.abc import Iterator

from packaging.metadata import parse_email

from wheelkiln.audit.rules.findings import Finding, Rule
from wheelkiln.wheel.names import WheelName, name_and_version, renaming_hint, stem_of

FILE_NAME = Rule("file-name")
PLATFORM_TAG = Rule("platform-tag", only_for_pypi=True)

_LINUX_ARCHITECTURES = "x86_64|i686|aarch64|armv7l|ppc64le|s390x"
# Every platform tag that PyPI takes.
_PYPI_PLATFORMS = re.compile(
    r"any"
    r"|win32|win_(amd64|arm64|ia64)"
    r"|linux_armv[67]l"
    r"|manylinux(1|2010)_(x86_64|i686)"
    rf"|manylinux2014_({_LINUX_ARCHITECTURES}|ppc64)"
    rf"|(many|musl)linux_\d+_\d+_({_LINUX_ARCHITECTURES}|riscv64)"
    r"|manylinux_\d+_\d+_ppc64"
    r"|macosx_(10_\d+|(1[1-5]|2[6-9])_0)_(ppc|ppc64|i386|x86_64|arm64|intel|fat(3|64)?|universal2?)"
    r"|ios_\d+_\d+_(arm64|x86_64)_iphone(os|simulator)"
    r"|android_\d+_(armeabi_v7a|arm64_v8a|x86|x86_64)"
    r"|pyemscripten_\d+_\d+_wasm32"
)


def check_file_name(file_name: str, metadata: bytes | None) -> Iterator[Finding]:
    """Report a name that is malformed, is not normalised, or disagrees with the metadata.

    `metadata` is the content of METADATA or PKG-INFO, or None if the file lacks it.
    """
    hint = renaming_hint(file_name)
    if hint:
        yield Finding(FILE_NAME, hint)
        return
    release = name_and_version(file_name)
    if not release:
        yield Finding(FILE_NAME, "The name is not NAME-VERSION.tar.gz or NAME-VERSION-TAGS.whl.")
        return

    project, version = release
    is_wheel = file_name.endswith(".whl")
    # PyPI requires a wheel to have a normalised name, and an sdist a normalised version too.
    start = stem_of(project, "" if is_wheel else f"{version}.tar.gz")
    if not file_name.startswith(start):
        yield Finding(FILE_NAME, f"The name is not normalised: it must start with {start}")

    if metadata is not None:
        fields, _unparsed = parse_email(metadata)
        stated = stem_of(fields.get("name", ""), fields.get("version"))
        # Reading it back as a file's name normalises both sides alike.
        if name_and_version(f"{stated}.tar.gz") != release:
            yield Finding(FILE_NAME, f"The name disagrees with the metadata, which say {stated!r}.")

    if is_wheel:
        yield from _check_platform_tags(WheelName.parse(file_name))


def _check_platform_tags(name: WheelName) -> Iterator[Finding]:
    """Report each platform tag that PyPI refuses."""
    for platform in name.platforms:
        if _PYPI_PLATFORMS.fullmatch(platform):
            continue
        message = f"PyPI refuses the platform tag {platform}."
        if platform.startswith("linux"):
            message += " Build with the setting manylinux: 2_28."
        yield Finding(PLATFORM_TAG, message)
