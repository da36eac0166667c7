"""Zenodo's descriptions are HTML, cleaned by an allow-list. This module writes and checks them."""

import html
import re

from wheelkiln.zenodo.findings import Findings
from wheelkiln.zenodo.value import Value
from wheelkiln.zenodo.vocabulary import HTML_TAGS

_SHORTEST_DESCRIPTION = 3

# A closing tag that Zenodo allows, a line break, or an escape such as &lt;
_SURELY_HTML = re.compile(rf"(?i)</({'|'.join(HTML_TAGS)})>|<br ?/?>|&(amp|lt|gt|quot|#\d+);")
# Any opening or closing tag. The group is its name.
_TAG = re.compile(r"</?([A-Za-z][^\s/<>]*+)[^<>]*+>")
# **Bold** text, a [link](https://...), a # heading, or `code`.
_MARKDOWN = re.compile(r"(?m)\*\*\w[^*\n]*+\*\*|\]\(https?://|^#{1,6} \w|`[^`\n]++`")
_BLANK_LINE = re.compile(r"\n\s*\n")


def is_html(text: str) -> bool:
    """Return whether a text holds something that only HTML would, such as </p> or &lt;."""
    return bool(_SURELY_HTML.search(text))


def plain_text_to_html(text: str) -> str:
    """Escape plain text for Zenodo, with one <p> for each paragraph.

    A single paragraph that needs no escapes gets no tag.
    """
    paragraphs = []
    for paragraph in _BLANK_LINE.split(text.strip()):
        one_line = " ".join(paragraph.split())
        paragraphs.append(html.escape(one_line, quote=False))
    # Zenodo undoes escapes that come before any tag, so escaped text always goes inside <p>.
    if len(paragraphs) == 1 and "&" not in paragraphs[0]:
        return paragraphs[0]
    return "\n".join(f"<p>{paragraph}</p>" for paragraph in paragraphs)


def markdown_to_html(text: str) -> str:
    """Convert Markdown to HTML that Zenodo keeps. What looks like a tag in it stays text."""
    from markdown_it import MarkdownIt

    converter = MarkdownIt("commonmark", {"html": False})
    # Zenodo would remove an image. Without that rule, it is a link.
    converter.enable(["table", "strikethrough"]).disable("image")
    return str(converter.render(text)).strip()


def check_html(value: Value, key: str, findings: Findings) -> None:
    """Warn of what Zenodo would drop from an HTML field such as the description, or show badly."""
    if not findings.expect_text(value, key):
        return

    if len(value.text.strip()) < _SHORTEST_DESCRIPTION:
        message = f"Zenodo drops a {key} of under {_SHORTEST_DESCRIPTION} characters."
        findings.warn("html", message, value.location, "Write more, or remove the key.")

    forbidden_tags = _find_forbidden_tags(value.text)
    if forbidden_tags:
        message = f"Zenodo removes {' '.join(forbidden_tags)!r} from the {key}."
        hint = "If it is text, write < as &lt; inside <p>...</p>."
        findings.warn("html", message, value.location, hint)

    if re.search("&lt;[A-Za-z]", _lines_before_first_tag(value.text)):
        message = f"Zenodo undoes &lt; in a {key} with no tag before it, then removes that text."
        findings.warn("html", message, value.location, "Put the text inside <p>...</p>.")

    if _MARKDOWN.search(value.text):
        message = f"Zenodo shows the Markdown in the {key} as it is typed."
        hint = "Use HTML, such as <b>, <code> and <a href>."
        findings.warn("markdown", message, value.location, hint)


def _find_forbidden_tags(text: str) -> list[str]:
    """Return each tag that is not on Zenodo's allow-list once, such as ["<img>", "<int>"]."""
    names = dict.fromkeys(_TAG.findall(text))
    return [f"<{name}>" for name in names if name.lower() not in HTML_TAGS]


def _lines_before_first_tag(text: str) -> str:
    """Return the lines above the one with the first `<`, or all of a text that has none."""
    if "<" not in text:
        return text
    before_tag, _, _ = text.partition("<")
    whole_lines, _, _ = before_tag.rpartition("\n")
    return whole_lines
