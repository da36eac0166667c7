"""Zenodo's descriptions are HTML, cleaned by an allow-list."""

import html
import re

from wheelkiln.zenodo.findings import Findings
from wheelkiln.zenodo.value import Value
from wheelkiln.zenodo.vocabulary import HTML_TAGS

_SURELY_HTML = re.compile(rf"(?i)</({'|'.join(HTML_TAGS)})>|<br ?/?>|&(amp|lt|gt|quot|#\d+);")
_TAG = re.compile(r"</?([A-Za-z][^\s/<>]*+)[^<>]*+>")
_MARKDOWN = re.compile(r"(?m)\*\*\w[^*\n]*+\*\*|\]\(https?://|^#{1,6} \w|`[^`\n]++`")


def is_html(text: str) -> bool:
    return bool(_SURELY_HTML.search(text))


def from_plain_text(text: str) -> str:
    """Zenodo undoes escapes that come before any tag, so escaped text always goes inside <p>."""
    paragraphs = [
        html.escape(" ".join(part.split()), quote=False)
        for part in re.split(r"\n\s*\n", text.strip())
    ]
    if len(paragraphs) == 1 and "&" not in paragraphs[0]:
        return paragraphs[0]
    return "\n".join(f"<p>{paragraph}</p>" for paragraph in paragraphs)


def judge(value: Value, name: str, findings: Findings) -> None:
    if not findings.is_text(value, name):
        return
    text, location = value.text, value.location
    if len(text.strip()) < 3:
        message = f"Zenodo drops a {name} of under 3 characters."
        findings.warn("html", message, location, "Write more, or remove the key.")
    tags = dict.fromkeys(tag for tag in _TAG.findall(text) if tag.lower() not in HTML_TAGS)
    if tags:
        message = f"Zenodo removes {' '.join(f'<{tag}>' for tag in tags)!r} from the {name}."
        findings.warn(
            "html", message, location, "If it is text, write < as &lt; inside <p>...</p>."
        )
    untagged_lines = text.partition("<")[0].rpartition("\n")[0] if "<" in text else text
    if re.search("&lt;[A-Za-z]", untagged_lines):
        message = f"Zenodo undoes &lt; in a {name} with no tag before it, then removes that text."
        findings.warn("html", message, location, "Put the text inside <p>...</p>.")
    if _MARKDOWN.search(text):
        message = f"Zenodo shows the Markdown in the {name} as it is typed."
        findings.warn("markdown", message, location, "Use HTML, such as <b>, <code> and <a href>.")
