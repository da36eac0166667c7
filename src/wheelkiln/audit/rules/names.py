"""Rules for a file's name, and for the tags in it."""

import re
from collections.abc import Iterator

from packaging.metadata import parse_email

from wheelkiln.audit.rules.findings import Finding
from wheelkiln.wheel.names import WheelName, name_and_version, renaming_hint, stem_of

_LINUX_CPUS = "x86_64|i686|aarch64|armv7l|ppc64le|s390x"
_PYPI_PLATFORMS = re.compile(
    r"any|win32|win_(amd64|arm64|ia64)|linux_armv[67]l"
    rf"|manylinux(1|2010)_(x86_64|i686)|manylinux2014_({_LINUX_CPUS}|ppc64)"
    rf"|(many|musl)linux_\d+_\d+_({_LINUX_CPUS}|riscv64)|manylinux_\d+_\d+_ppc64"
    r"|macosx_(10_\d+|(1[1-5]|2[6-9])_0)_(ppc|ppc64|i386|x86_64|arm64|intel|fat(3|64)?|universal2?)"
    r"|ios_\d+_\d+_(arm64|x86_64)_iphone(os|simulator)"
    r"|android_\d+_(armeabi_v7a|arm64_v8a|x86|x86_64)|pyemscripten_\d+_\d+_wasm32"
)


def name_findings(file_name: str, metadata: bytes | None) -> Iterator[Finding]:
    if hint := renaming_hint(file_name):
        yield Finding("file-name", hint)
        return
    if not (parsed := name_and_version(file_name)):
        yield Finding("file-name", "The name is not NAME-VERSION.tar.gz or NAME-VERSION-TAGS.whl.")
        return
    is_wheel = file_name.endswith(".whl")
    # PyPI holds a wheel to its normalised name, and an sdist to its version too.
    start = stem_of(parsed[0], "" if is_wheel else f"{parsed[1]}.tar.gz")
    if not file_name.startswith(start):
        yield Finding("file-name", f"The name is not normalised: it must start with {start}")
    if metadata is not None:
        raw = parse_email(metadata)[0]
        stated = stem_of(raw.get("name", ""), raw.get("version"))
        if name_and_version(f"{stated}.tar.gz") != parsed:
            message = f"The name disagrees with the metadata, which say {stated!r}."
            yield Finding("file-name", message)
    for platform in WheelName.parse(file_name).platforms if is_wheel else ():
        if not _PYPI_PLATFORMS.fullmatch(platform):
            way_out = " Build with the setting manylinux: 2_28." * platform.startswith("linux")
            yield Finding("platform-tag", f"PyPI refuses the platform tag {platform}.{way_out}")
