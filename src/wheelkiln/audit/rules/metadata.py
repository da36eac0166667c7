"""Rules for METADATA and PKG-INFO."""

import io
from collections.abc import Callable, Iterator

from packaging.metadata import InvalidMetadata, Metadata, RawMetadata, parse_email
from packaging.requirements import InvalidRequirement, Requirement
from trove_classifiers import classifiers, deprecated_classifiers

from wheelkiln.audit.rules import addresses
from wheelkiln.audit.rules.findings import WARNING, Finding

_BEFORE_LICENSE_FILES = ("1.0", "1.1", "1.2", "2.0", "2.1", "2.2", "2.3")
_PYPI_VERSIONS = ("1.0", "1.1", "1.2", "2.1", "2.2", "2.3", "2.4", "2.5")
_LONGEST_SUMMARY = 512


def metadata_findings(content: bytes, has_license_file: Callable[[str], bool]) -> Iterator[Finding]:
    raw, unparsed = parse_email(content)
    if raw.get("metadata_version") in _BEFORE_LICENSE_FILES:
        raw.pop("license_files", None)  # setuptools wrote it early, and twine leaves it out.
    for field in unparsed:
        yield Finding("metadata", f"The field {field!r} is unknown, repeated or malformed.")
    yield from _invalid_fields(raw)
    yield from _upload_rules(raw)
    yield from _dependency_findings(raw)
    yield from addresses.url_findings(raw)
    yield from addresses.email_findings(raw)
    for name in raw.get("license_files", []):
        if not has_license_file(name):
            yield Finding("license-file", f"License-File names {name!r}, which is not there.")
    yield from _description_findings(raw)


def _invalid_fields(raw: RawMetadata) -> Iterator[Finding]:
    version = raw.get("metadata_version")
    try:
        known = Metadata.from_raw(raw, validate=False).metadata_version
    except InvalidMetadata:
        yield Finding("metadata-version", f"Metadata-Version {version} is not a known one.")
        return
    if known not in _PYPI_VERSIONS:
        message = f"PyPI takes Metadata-Version {_PYPI_VERSIONS[-1]} at most, and this is {known}."
        yield Finding("metadata-too-new", message)
    try:
        Metadata.from_raw(raw)
    except ExceptionGroup as group:
        yield from (Finding("metadata", f"{error}.") for error in group.exceptions)


def _dependency_findings(raw: RawMetadata) -> Iterator[Finding]:
    required = raw.get("requires_dist", [])
    for text in (*required, *raw.get("provides_dist", []), *raw.get("obsoletes_dist", [])):
        try:
            if (requirement := Requirement(text)).url:
                yield Finding("direct-url", f"The dependency {requirement.name} is given by URL.")
        except InvalidRequirement:
            if text not in required:  # Those are reported as invalid fields.
                message = f"PyPI refuses {text!r} in Provides-Dist or Obsoletes-Dist."
                yield Finding("provides", f"{message} Write it like a requirement.")


def _upload_rules(raw: RawMetadata) -> Iterator[Finding]:
    if "+" in (version := raw.get("version", "")):
        way_out = "Tell variants apart with name_suffix instead."
        yield Finding("local-version", f"PyPI refuses the local version {version}. {way_out}")
    for classifier in raw.get("classifiers", []):
        if classifier not in classifiers:
            state = "deprecated" if classifier in deprecated_classifiers else "not known to PyPI"
            yield Finding("classifier", f"The classifier {classifier!r} is {state}.")
    if (length := len(raw.get("summary", ""))) > _LONGEST_SUMMARY:
        yield Finding("summary", f"The summary has {length} characters, over {_LONGEST_SUMMARY}.")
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
