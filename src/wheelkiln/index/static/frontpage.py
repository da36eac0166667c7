"""The page for people. It is the index's list of projects too, so those are its only links."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from html import escape
from pathlib import Path

from packaging.version import Version

from wheelkiln.index.static.catalog import Entry
from wheelkiln.index.static.pages import document, project_link
from wheelkiln.sizes import rounded

_COLUMNS = ("Version", "Python", "Platform", "CUDA", "Framework", "GPUs", "Size", "Install")
_UNKNOWN_URL = "INDEX_URL"


def render(by_project: Mapping[str, Sequence[Entry]], url: str) -> str:
    style = Path(__file__).with_name("frontpage.css").read_text(encoding="utf-8")
    head = f'<meta name="viewport" content="width=device-width">\n<style>\n{style}</style>\n'
    return document("Wheels", _body(by_project, url), head)


def _body(by_project: Mapping[str, Sequence[Entry]], url: str) -> Iterator[str]:
    yield "<h1>Wheels</h1>\n<p>Find the build for your machine, and copy its command."
    if not url:
        yield f"Put this page's address in place of <code>{_UNKNOWN_URL}</code>."
    yield "PTX means that the driver can compile the code for later GPUs too.</p>"
    version = cache(Version)
    for project, entries in sorted(by_project.items()):
        yield f'<h2>{project_link(project)}</h2>\n<div class="scrolls"><table>'
        yield f"<tr>{''.join(f'<th>{title}</th>' for title in _COLUMNS)}</tr>"
        for entry in sorted(entries, key=lambda entry: version(entry.version), reverse=True):
            yield _row(entry, url or f"{_UNKNOWN_URL}/")
        yield "</table></div>"


def _row(entry: Entry, url: str) -> str:
    index = f"{url}{entry.label}/" if entry.label else url
    command = ("pip", "install", f"{entry.project}=={entry.version}", "--extra-index-url", index)
    facts = (entry.version, entry.python, entry.platform, entry.cuda, entry.framework, entry.gpus)
    cells = "".join(
        f"<td>{escape(text) or '&ndash;'}</td>" for text in (*facts, rounded(entry.size))
    )
    code = f"<td><code>{escape(shlex.join(command))}</code></td>"
    return f'<tr title="{escape(entry.file)}">{cells}{code}</tr>'
