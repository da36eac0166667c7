"""The pages that installers read: HTML by PEP 503 and PEP 658, and JSON by PEP 691 and PEP 700."""

import json
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any
from urllib.parse import quote

from wheelkiln.index.static.catalog import Entry

_API_VERSION = "1.1"


def of_project(project: str, entries: Sequence[Entry], to_files: str) -> dict[str, str]:
    """`to_files` leads from the page to the directory of the files that the index holds itself."""
    files = [_file(entry, to_files) for entry in entries]
    versions = list(dict.fromkeys(entry.version for entry in entries))
    return {
        "index.json": _json(name=project, versions=versions, files=files),
        "index.html": document(project, map(_link, files)),
    }


def of_root(projects: Sequence[str], title: str) -> dict[str, str]:
    return {
        "index.json": _json(projects=[{"name": name} for name in projects]),
        "index.html": document(title, (f"{project_link(name)}<br>" for name in projects)),
    }


def project_link(project: str) -> str:
    return f'<a href="{quote(project)}/">{escape(project)}</a>'


def document(title: str, lines: Iterable[str], head: str = "") -> str:
    body = "\n".join(lines)
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta name="pypi:repository-version" content="{_API_VERSION}">\n'
        f"<title>{escape(title)}</title>\n{head}</head>\n<body>\n{body}\n</body>\n</html>\n"
    )


def _file(entry: Entry, to_files: str) -> dict[str, Any]:
    return {
        "filename": entry.file,
        "url": (entry.base_url or to_files) + quote(entry.file),
        "hashes": {"sha256": entry.sha256},
        "size": entry.size,
        **({"requires-python": entry.requires_python} if entry.requires_python else {}),
        **({"core-metadata": {"sha256": entry.metadata_sha256}} if entry.metadata_sha256 else {}),
    }


def _link(file: Mapping[str, Any]) -> str:
    attributes = {"href": f"{file['url']}#sha256={file['hashes']['sha256']}"}
    if "requires-python" in file:
        attributes["data-requires-python"] = file["requires-python"]
    if "core-metadata" in file:  # PEP 714 renamed it, and older installers know the first name.
        digest = f"sha256={file['core-metadata']['sha256']}"
        attributes |= {"data-core-metadata": digest, "data-dist-info-metadata": digest}
    listed = " ".join(f'{name}="{escape(value)}"' for name, value in attributes.items())
    return f"<a {listed}>{escape(file['filename'])}</a><br>"


def _json(**content: object) -> str:
    return json.dumps({"meta": {"api-version": _API_VERSION}, **content}) + "\n"
