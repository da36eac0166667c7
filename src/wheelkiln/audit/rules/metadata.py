"""Rules for METADATA and PKG-INFO."""

import io
from collections.abc import Callable, Iterator
from contextlib import suppress

from packaging.metadata import Metadata, RawMetadata, parse_email
from packaging.requirements import InvalidRequirement, Requirement
from trove_classifiers import classifiers, deprecated_classifiers

from wheelkiln.audit.rules.findings import WARNING, Finding

_VERSIONS = ("1.0", "1.1", "1.2", "2.1", "2.2", "2.3", "2.4", "2.5")
_WITH_LICENSE_FILES = ("2.4", "2.5")
_LONGEST_SUMMARY, _LONGEST_URL_LABEL = 512, 32


def metadata_findings(content: bytes, has_license_file: Callable[[str], bool]) -> Iterator[Finding]:
    raw, unparsed = parse_email(content)
    if raw.get("metadata_version") not in _WITH_LICENSE_FILES:
        raw.pop("license_files", None)  # setuptools wrote it early, and twine leaves it out.
    for field in unparsed:
        yield Finding("metadata", f"The field {field!r} is unknown, repeated or malformed.")
    if (version := raw.get("metadata_version")) not in _VERSIONS:
        yield Finding(
            "metadata-version", f"Metadata-Version {version} is not {', '.join(_VERSIONS)}."
        )
    else:
        yield from _invalid_fields(raw)
    yield from _upload_rules(raw)
    for name in raw.get("license_files", []):
        if not has_license_file(name):
            yield Finding("license-file", f"License-File names {name!r}, which is not there.")
    yield from _description_findings(raw)


def _invalid_fields(raw: RawMetadata) -> Iterator[Finding]:
    try:
        Metadata.from_raw(raw)
    except ExceptionGroup as group:
        yield from (Finding("metadata", f"{error}.") for error in group.exceptions)


def _upload_rules(raw: RawMetadata) -> Iterator[Finding]:
    if "+" in (version := raw.get("version", "")):
        way_out = "Tell variants apart with name_suffix instead."
        yield Finding("local-version", f"PyPI refuses the local version {version}. {way_out}")
    for text in raw.get("requires_dist", []):
        with suppress(InvalidRequirement):  # reported as an invalid field
            if (requirement := Requirement(text)).url:
                yield Finding("direct-url", f"The dependency {requirement.name} is given by URL.")
    for classifier in raw.get("classifiers", []):
        if classifier not in classifiers:
            state = "deprecated" if classifier in deprecated_classifiers else "not known to PyPI"
            yield Finding("classifier", f"The classifier {classifier!r} is {state}.")
    if (length := len(raw.get("summary", ""))) > _LONGEST_SUMMARY:
        yield Finding("summary", f"The summary has {length} characters, over {_LONGEST_SUMMARY}.")
    for label in raw.get("project_urls", {}):
        if len(label) > _LONGEST_URL_LABEL:
            yield Finding(
                "url-label", f"The URL label {label!r} is over {_LONGEST_URL_LABEL} characters."
            )
    if raw.get("license") and raw.get("license_expression"):
        yield Finding("license", "License and License-Expression are both given. Keep the second.")


def _description_findings(raw: RawMetadata) -> Iterator[Finding]:
    """As in twine, only reStructuredText can fail to render, and it is the default."""
    description = raw.get("description", "")
    if not description.strip():
        return
    try:
        from readme_renderer import rst
    except ModuleNotFoundError:
        message = "The description was not rendered: that needs wheelkiln's extra publish."
        yield Finding("description", message, WARNING)
        return
    complaints = io.StringIO()
    is_rst = raw.get("description_content_type", "text/x-rst").lower().startswith("text/x-rst")
    if is_rst and rst.render(description, stream=complaints) is None:
        reason = " ".join(complaints.getvalue().replace("<string>:", "line ").split())
        yield Finding(
            "description", f"The description does not render as reStructuredText: {reason}"
        )
