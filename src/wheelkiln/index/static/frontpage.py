"""The front page of a static index shows people each build, and the command that installs it.

Installers read the same page as the index's list of projects, so those are its only links.
"""

import shlex
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path

from packaging.version import Version

from wheelkiln import sizes
from wheelkiln.index.static.catalog import Entry
from wheelkiln.index.static.pages import render_document, render_project_link

_COLUMNS = ("Version", "Python", "Platform", "CUDA", "Framework", "GPUs", "Size", "Install")
_URL_PLACEHOLDER = "INDEX_URL"


def render(entries_by_project: Mapping[str, Sequence[Entry]], index_url: str) -> str:
    """Return the front page's HTML, with one table of files for each project.

    `index_url` is where the index is served. If it is empty, the commands get a placeholder.
    """
    lines = ["<h1>Wheels</h1>", "<p>Find the build for your machine, and copy its command."]
    if not index_url:
        lines.append(f"Put this page's address in place of <code>{_URL_PLACEHOLDER}</code>.")
        index_url = f"{_URL_PLACEHOLDER}/"
    lines.append("PTX means that the driver can compile the code for later GPUs too.</p>")
    for project, entries in sorted(entries_by_project.items()):
        lines.append(f"<h2>{render_project_link(project)}</h2>")
        lines.extend(_render_table(entries, index_url))

    style = Path(__file__).with_name("frontpage.css").read_text(encoding="utf-8")
    head = f'<meta name="viewport" content="width=device-width">\n<style>\n{style}</style>\n'
    return render_document("Wheels", lines, head)


def _render_table(entries: Sequence[Entry], index_url: str) -> list[str]:
    """Return the HTML lines of a table with one row for each file, the newest version first."""
    # Many files share a version, so each is parsed only once.
    version_texts = {entry.version for entry in entries}
    parsed_versions = {text: Version(text) for text in version_texts}
    newest_first = sorted(entries, key=lambda entry: parsed_versions[entry.version], reverse=True)

    header_cells = "".join(f"<th>{title}</th>" for title in _COLUMNS)
    rows = [_render_row(entry, index_url) for entry in newest_first]
    return ['<div class="scrolls"><table>', f"<tr>{header_cells}</tr>", *rows, "</table></div>"]


def _render_row(entry: Entry, index_url: str) -> str:
    """Return a file's table row: what it was built for, its size, and its pip command."""
    facts = (
        entry.version,
        entry.python,
        entry.platform,
        entry.cuda,
        entry.framework,
        entry.gpus,
        sizes.rounded(entry.size),
    )
    cells = [escape(fact) or "&ndash;" for fact in facts]

    if entry.label:  # Each local version has an index of its own.
        index_url = f"{index_url}{entry.label}/"
    requirement = f"{entry.project}=={entry.version}"
    command = shlex.join(["pip", "install", requirement, "--extra-index-url", index_url])
    cells.append(f"<code>{escape(command)}</code>")

    row = "".join(f"<td>{cell}</td>" for cell in cells)
    return f'<tr title="{escape(entry.file)}">{row}</tr>'
