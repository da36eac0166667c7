"""Tables for the terminal, and the same tables for a GitHub job summary."""

import os
import re
import sys
from collections.abc import Iterable, Sequence

from wheelkiln import console

_COLOURS = {"native": "green", "jit": "yellow", "partial": "dark_orange", "none": "red"}
_BAR_WIDTH = 24


def bar(part: int, whole: int) -> str:
    return "█" * round(_BAR_WIDTH * part / max(whole, 1))


def show(title: str, heads: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Columns whose head starts with > are aligned right."""
    from rich.console import Console, detect_legacy_windows
    from rich.table import Column, Table
    from rich.text import Text

    cells = [[console.printable(cell) for cell in row] for row in rows]
    columns = (
        Column(
            Text(head.lstrip(">")), justify="right" if head[:1] == ">" else "left", overflow="fold"
        )
        for head in map(console.printable, heads)
    )
    table = Table(*columns, box=None, pad_edge=False)
    for row in cells:
        table.add_row(*(Text(cell, _COLOURS.get(cell, "")) for cell in row))
    terminal = Console(
        width=None if sys.stdout.isatty() else 10_000,
        highlight=False,
        # An old console would print the escape sequences as text.
        color_system=None if detect_legacy_windows() else "auto",
    )
    with terminal.capture() as captured:
        terminal.print(table)
    console.result("\n".join(line.rstrip() for line in captured.get().splitlines()) + "\n")
    _summarise(title, [head.lstrip(">") for head in heads], cells)


def _summarise(title: str, heads: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        lines = [
            map(_markdown, heads),
            ["---"] * len(heads),
            *(map(_markdown, row) for row in rows),
        ]
        table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
        with open(path, "a", encoding="utf-8", newline="\n") as summary:
            summary.write(f"### {_markdown(title)}\n\n{table}\n")


def _markdown(text: str) -> str:
    """Character references are text everywhere in Markdown, also in a table's cell."""
    return re.sub(
        r"[\\`*_\[\]<>|&~#$@:]", lambda match: f"&#{ord(match[0])};", console.printable(text)
    )
