"""Tables for the terminal, and the same tables for a GitHub job summary."""

import os
import re
import sys
from collections.abc import Iterable, Sequence

from wheelkiln import console
from wheelkiln.files import open_for_writing

# A column whose head starts with this is aligned to the right. The mark itself is not shown.
ALIGN_RIGHT = ">"

_VERDICT_COLOURS = {"native": "green", "jit": "yellow", "partial": "dark_orange", "none": "red"}
_BAR_WIDTH = 24
# Output that goes to a file or a pipe is given so many columns that no cell is wrapped.
_UNLIMITED_WIDTH = 10_000
# The characters that mean something in GitHub's Markdown.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|&~#$@:]")


def bar(part: int, whole: int) -> str:
    """Return a bar of block characters whose length shows `part` as a share of `whole`."""
    return "█" * round(_BAR_WIDTH * part / max(whole, 1))


def show(title: str, heads: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table. In GitHub Actions, also add it to the job summary, under `title`.

    Columns whose head starts with > are aligned to the right.
    """
    printable_rows = [list(map(console.printable, row)) for row in rows]
    console.result(_format_for_terminal(heads, printable_rows) + "\n")
    summary_path = os.environ.get("GITHUB_STEP_SUMMARY")
    if summary_path:
        with open_for_writing(summary_path, "a", encoding="utf-8", newline="\n") as summary:
            summary.write(_format_as_markdown(title, heads, printable_rows))


def _format_for_terminal(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Return a table in aligned columns, with verdicts in colour if the terminal has colours."""
    from rich.console import Console, detect_legacy_windows
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for head in map(console.printable, heads):
        table.add_column(
            Text(head.lstrip(ALIGN_RIGHT)),
            justify="right" if head.startswith(ALIGN_RIGHT) else "left",
            overflow="fold",
        )
    for row in rows:
        cells = [Text(cell, style=_VERDICT_COLOURS.get(cell, "")) for cell in row]
        table.add_row(*cells)
    terminal = Console(
        width=None if sys.stdout.isatty() else _UNLIMITED_WIDTH,
        highlight=False,
        # An old console would print the escape sequences as text.
        color_system=None if detect_legacy_windows() else "auto",
    )
    with terminal.capture() as captured:
        terminal.print(table)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def _format_as_markdown(title: str, heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Return a heading and a table in Markdown, followed by an empty line."""
    lines = [f"### {_escape_markdown(title)}", ""]
    lines.append(_format_markdown_row(head.lstrip(ALIGN_RIGHT) for head in heads))
    lines.append(_format_markdown_row("---" for _head in heads))
    lines += map(_format_markdown_row, rows)
    return "\n".join(lines) + "\n\n"


def _format_markdown_row(cells: Iterable[str]) -> str:
    """Return one line of a Markdown table, such as "| a | b |"."""
    return f"| {' | '.join(map(_escape_markdown, cells))} |"


def _escape_markdown(text: str) -> str:
    """Return text with each character that means something in Markdown as a character reference.

    Such references are text everywhere in Markdown, also in a table's cell.
    """
    return _MARKDOWN_SYNTAX.sub(lambda match: f"&#{ord(match[0])};", console.printable(text))
