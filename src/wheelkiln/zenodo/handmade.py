"""This module lays a hand-made .zenodo.json over a project's metadata, unless they disagree."""

import difflib

from wheelkiln.config import Project
from wheelkiln.errors import Problems
from wheelkiln.zenodo import jsonfile, record, rules, vocabulary
from wheelkiln.zenodo.block import read_block
from wheelkiln.zenodo.committed import FILE_NAME, is_unedited
from wheelkiln.zenodo.findings import Findings
from wheelkiln.zenodo.metadata import Metadata
from wheelkiln.zenodo.value import Value

_ACCESS_KEYS = ("access_right", "embargo_date")


def require_agreement(project: Project, content: bytes) -> None:
    """Raise ConfigError for each key that .zenodo.json and the `zenodo:` block give two values.

    A generated file that lags behind is superseded by the project, except in who has access.
    """
    document = _parse(content)
    block = read_block(project.zenodo, Findings())
    if is_unedited(content):
        keys = list(_ACCESS_KEYS)
        hint = "If the project is right, run: wheelkiln zenodo write"
    else:
        keys = list(block)
        hint = "Make the two agree, or remove the key from one of them."

    problems = Problems()
    for key in keys:
        in_file = document.get(key)
        if in_file.data is None or (key not in block and in_file.text == "open"):
            continue
        if key not in block:
            message = f"{key} is {in_file.describe()}, which the project no longer says."
            problems.add(message, hint, at=in_file.location)
        elif not _mean_the_same(key, in_file, block[key]):
            problems.add(_describe_conflict(key, in_file, block[key]), hint, at=in_file.location)
    problems.raise_any()


def lay_over(metadata: Metadata, content: bytes) -> Metadata:
    """Return the metadata with the fields of a hand-made .zenodo.json that Zenodo would accept."""
    document = _parse(content)
    _require_clear_access(document, metadata)
    fields = {}
    for key, value in record.without_empty_fields(document.to_plain()).items():
        # An edit elsewhere in a generated file does not make a default the author's own word.
        is_as_generated = rules.MARKER_KEY in document.fields and value == metadata.fields.get(key)
        if key in rules.KEYS and not is_as_generated:
            fields[key] = value

    if "license" in fields:
        license_id = _find_license_id(document.get("license"))
        assert license_id  # Zenodo would refuse an unknown licence.
        metadata = metadata._replace(licenses=(license_id,), custom_licenses=())
    return metadata._replace(
        fields=metadata.fields | fields, defaulted_keys=metadata.defaulted_keys.difference(fields)
    )


def _require_clear_access(document: Value, metadata: Metadata) -> None:
    """Raise ConfigError for a key that is meant to restrict access, and would not."""
    problems = Problems()
    for key in document.find_unknown_keys(rules.KEYS):
        name = key.name.lower()
        is_misspelt = bool(difflib.get_close_matches(name, _ACCESS_KEYS, cutoff=0.8))
        if is_misspelt or name.startswith(("access", "embargo")):
            message = f"{key.name!r} is not a key, so it would not restrict the files."
            problems.add(message, "Use access_right, and embargo_date.", at=key.location)
    embargo_date = document.get("embargo_date")
    access_right = document.get("access_right").text or metadata.fields["access_right"]
    if embargo_date.data and access_right == "open":
        problems.add(rules.IDLE_EMBARGO, rules.IDLE_EMBARGO_HINT, at=embargo_date.location)
    problems.raise_any()


def _parse(content: bytes) -> Value:
    """Parse a .zenodo.json that is known to be JSON."""
    document = jsonfile.parse(content, FILE_NAME, Findings())
    assert document is not None
    return document


def _mean_the_same(key: str, in_file: Value, in_block: Value) -> bool:
    """Return whether the file and the block give a key one value, in whichever spelling."""
    if key == "license":
        # The file has room for only one of the block's licences.
        block_ids = [_find_license_id(item) for item in in_block.as_list().items]
        return _find_license_id(in_file) in block_ids
    if key == "notes":
        # `zenodo write` adds a line on licences.
        return in_file.text.partition("\n<p>License: ")[0] == in_block.text
    return bool(in_file.to_plain() == in_block.to_plain())


def _find_license_id(license_value: Value) -> str | None:
    """Return the records API's id for a licence that is written as "MIT" or {"id": "MIT"}."""
    name = license_value.fields.get("id", license_value).text
    return vocabulary.find_records_api_license_id(name)


def _describe_conflict(key: str, in_file: Value, in_block: Value) -> str:
    """Return the sentence that says how the file and the block differ in a key."""
    if in_file.text and in_block.text:
        return f"{key} is {in_file.describe()}, but {in_block.location} says {in_block.describe()}."
    return f"{key} differs from that at {in_block.location}."
