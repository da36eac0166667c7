"""Checks the core metadata: a wheel's METADATA, or an sdist's PKG-INFO."""

import io
from collections.abc import Container, Iterator

from packaging.metadata import InvalidMetadata, Metadata, RawMetadata, parse_email
from packaging.requirements import InvalidRequirement, Requirement
from trove_classifiers import classifiers, deprecated_classifiers

from wheelkiln.audit.rules import addresses
from wheelkiln.audit.rules.findings import WARNING, Finding, Rule

METADATA = Rule("metadata")
METADATA_VERSION = Rule("metadata-version")
LICENSE = Rule("license")
LICENSE_FILE = Rule("license-file")
DESCRIPTION = Rule("description")
METADATA_TOO_NEW = Rule("metadata-too-new", only_for_pypi=True)
DIRECT_URL = Rule("direct-url", only_for_pypi=True)
PROVIDES = Rule("provides", only_for_pypi=True)
LOCAL_VERSION = Rule("local-version", only_for_pypi=True)
CLASSIFIER = Rule("classifier", only_for_pypi=True)
SUMMARY = Rule("summary", only_for_pypi=True)

_VERSIONS_BEFORE_LICENSE_FILE = ("1.0", "1.1", "1.2", "2.0", "2.1", "2.2", "2.3")
_VERSIONS_ON_PYPI = ("1.0", "1.1", "1.2", "2.1", "2.2", "2.3", "2.4", "2.5")
_LONGEST_SUMMARY = 512


def check_metadata(content: bytes, license_files: Container[str]) -> Iterator[Finding]:
    """Report everything in the core metadata that an index would refuse.

    `license_files` has the files in the archive that License-File can name, as it would name them.
    """
    metadata, unparsed_fields = parse_email(content)
    if metadata.get("metadata_version") in _VERSIONS_BEFORE_LICENSE_FILE:
        # setuptools wrote this field before it was standard, and twine leaves it out.
        metadata.pop("license_files", None)

    for field in unparsed_fields:
        yield Finding(METADATA, f"The field {field!r} is unknown, repeated or malformed.")
    yield from _check_against_specification(metadata)
    yield from _check_against_index(metadata)
    yield from _check_dependencies(metadata)
    yield from addresses.check_urls(metadata)
    yield from addresses.check_email_addresses(metadata)
    for name in metadata.get("license_files", []):
        if name not in license_files:
            yield Finding(LICENSE_FILE, f"License-File names {name!r}, which is not there.")
    yield from _check_description(metadata)


def _check_against_specification(metadata: RawMetadata) -> Iterator[Finding]:
    """Report a Metadata-Version that is unknown or too new, and each field that is invalid."""
    try:
        version = Metadata.from_raw(metadata, validate=False).metadata_version
    except InvalidMetadata:
        stated = metadata.get("metadata_version")
        yield Finding(METADATA_VERSION, f"Metadata-Version {stated} is not a known one.")
        return
    if version not in _VERSIONS_ON_PYPI:
        newest = _VERSIONS_ON_PYPI[-1]
        message = f"PyPI takes Metadata-Version {newest} at most, and this is {version}."
        yield Finding(METADATA_TOO_NEW, message)

    try:
        Metadata.from_raw(metadata)
    except ExceptionGroup as group:
        for error in group.exceptions:
            yield Finding(METADATA, f"{error}.")


def _check_against_index(metadata: RawMetadata) -> Iterator[Finding]:
    """Report a version, classifier, summary or licence that is well formed, but is refused."""
    version = metadata.get("version", "")
    if "+" in version:
        hint = "Tell variants apart with name_suffix instead."
        yield Finding(LOCAL_VERSION, f"PyPI refuses the local version {version}. {hint}")

    for classifier in metadata.get("classifiers", []):
        if classifier not in classifiers:
            state = "deprecated" if classifier in deprecated_classifiers else "not known to PyPI"
            yield Finding(CLASSIFIER, f"The classifier {classifier!r} is {state}.")

    length = len(metadata.get("summary", ""))
    if length > _LONGEST_SUMMARY:
        yield Finding(SUMMARY, f"The summary has {length} characters, over {_LONGEST_SUMMARY}.")

    if metadata.get("license") and metadata.get("license_expression"):
        yield Finding(LICENSE, "License and License-Expression are both given. Keep the second.")


def _check_dependencies(metadata: RawMetadata) -> Iterator[Finding]:
    """Report dependencies that are given by URL, and malformed Provides-Dist or Obsoletes-Dist."""
    required = metadata.get("requires_dist", [])
    provided = metadata.get("provides_dist", [])
    obsoleted = metadata.get("obsoletes_dist", [])
    for text in required + provided + obsoleted:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            if text not in required:  # A malformed Requires-Dist is reported as an invalid field.
                message = f"PyPI refuses {text!r} in Provides-Dist or Obsoletes-Dist."
                yield Finding(PROVIDES, f"{message} Write it like a requirement.")
            continue
        if requirement.url:
            yield Finding(DIRECT_URL, f"The dependency {requirement.name} is given by URL.")


def _check_description(metadata: RawMetadata) -> Iterator[Finding]:
    """Report a description that does not render."""
    description = metadata.get("description", "")
    if not description.strip():
        return
    try:
        from readme_renderer import rst
    except ModuleNotFoundError:
        message = "The description was not rendered: that needs wheelkiln's extra publish."
        yield Finding(DESCRIPTION, message, WARNING)
        return

    # As in twine, only reStructuredText can fail to render, and it is the default.
    content_type = metadata.get("description_content_type", "text/x-rst")
    if not content_type.lower().startswith("text/x-rst"):
        return
    errors = io.StringIO()
    if rst.render(description, stream=errors) is None:
        reason = errors.getvalue().replace("<string>:", "line ")
        one_line = " ".join(reason.split())
        message = f"The description does not render as reStructuredText: {one_line}"
        yield Finding(DESCRIPTION, message)
