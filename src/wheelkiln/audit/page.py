"""The size report as one HTML page that needs nothing else: no script, no font, no request."""

from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

from wheelkiln.audit import breakdown as parts
from wheelkiln.audit.breakdown import Breakdown
from wheelkiln.audit.size import SizeReport
from wheelkiln.gpu import coverage
from wheelkiln.sizes import rounded

_MOST_TILES = 120
_WIDTH, _HEIGHT = 1000, 420
_KINDS = {
    "sm": "machine code",
    "ptx": "PTX",
    "cut": "debug info, symbols, duplicates",
    "rest": "other",
}


class _Tile(NamedTuple):
    size: int
    kind: str
    label: str
    member: str


def render(reports: Sequence[SizeReport]) -> str:
    style = Path(__file__).with_name("page.css").read_text(encoding="utf-8")
    body = "\n".join(line for report in reports for line in _section(report))
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width">\n'
        f"<title>Wheel size report</title>\n<style>\n{style}</style>\n{body}\n</html>\n"
    )


def _section(report: SizeReport) -> Iterator[str]:
    breakdown, limit = report.breakdown, report.limit.bytes
    scale, verdict = max(breakdown.size, limit, 1) / 100, report.limit.verdict(breakdown.size)
    yield f"<section><h1>{escape(breakdown.path.name)}</h1><p>{escape(verdict)}.</p>"
    yield (
        f'<div class="gauge {"over" if breakdown.size > limit else ""}">'
        f'<div style="width:{breakdown.size / scale:.2f}%"></div>'
        f'<span style="right:{100 - limit / scale:.2f}%">limit</span></div>'
    )
    yield '<div class="map">'
    yield from _placed(_tiles(breakdown), 0, 0, _WIDTH, _HEIGHT)
    legend = "".join(f'<i class="{kind}"></i>{title} ' for kind, title in _KINDS.items())
    yield f'</div><p class="legend">{legend}</p>'
    for name, fault in breakdown.unreadable.items():
        yield f'<p class="none">{escape(name)} {escape(fault)}.</p>'
    yield from (f"<p>{escape(note)}</p>" for note in parts.estimate_notes(breakdown))
    yield '<div class="tables">'
    yield from _parts_table(breakdown)
    yield from _gpu_table(breakdown)
    yield "</div></section>"


def _tiles(breakdown: Breakdown) -> list[_Tile]:
    tiles = []
    for member in breakdown.members:
        for label, size in member.gpu.costs.items():
            tiles.append(
                _Tile(size, "sm" if label.startswith(("sm", "gfx")) else "ptx", label, member.name)
            )
        for part, size in member.other.items():
            kind = "rest" if part == parts.REST else "cut"
            label = member.name.rpartition("/")[2] if kind == "rest" else parts.TITLES[part]
            tiles.append(_Tile(size, kind, label, member.name))
    tiles = sorted(tiles, reverse=True)[:_MOST_TILES]
    tiles.append(_Tile(breakdown.size - sum(tile.size for tile in tiles), "rest", "the rest", ""))
    return sorted((tile for tile in tiles if tile.size > 0), reverse=True)


def _placed(tiles: list[_Tile], x: float, y: float, width: float, height: float) -> Iterator[str]:
    """Halves the bytes, and cuts the longer side in that proportion."""
    if len(tiles) == 1:
        size, kind, label, member = tiles[0]
        box = (x / _WIDTH, y / _HEIGHT, width / _WIDTH, height / _HEIGHT)
        style = "left:{:.3%};top:{:.3%};width:{:.3%};height:{:.3%}".format(*box)
        text = f"<b>{escape(label)}</b><span>{rounded(size)}</span><small>{escape(member)}</small>"
        title = escape(f"{member} {label}: {size:,} bytes")
        shown = text if width > 48 and height > 30 else ""
        yield f'<div class="{kind}" style="{style}" title="{title}">{shown}</div>'
        return
    total, cut, first = sum(tile.size for tile in tiles), 1, tiles[0].size
    while cut < len(tiles) - 1 and first + tiles[cut].size / 2 < total / 2:
        first, cut = first + tiles[cut].size, cut + 1
    dx, dy = (width * first / total, 0.0) if width > height else (0.0, height * first / total)
    yield from _placed(tiles[:cut], x, y, dx or width, dy or height)
    yield from _placed(tiles[cut:], x + dx, y + dy, width - dx, height - dy)


def _parts_table(breakdown: Breakdown) -> Iterator[str]:
    yield '<table><tr><th>Part<th class="n">Bytes<th class="n">Share'
    for title, size in breakdown.parts.items():
        yield f'<tr><td>{title}<td class="n">{size:,}<td class="n">{size / breakdown.size:.1%}'
    yield "</table>"


def _gpu_table(breakdown: Breakdown) -> Iterator[str]:
    if not (libraries := breakdown.libraries):
        yield f"<p>No GPU code{' in what could be read' if breakdown.unreadable else ''}.</p>"
        return
    for vendor, its in coverage.of_each_vendor(libraries).items():
        heads = "".join(f'<th title="{escape(n)}">{escape(n.rpartition("/")[2])}' for n in its)
        yield f"<table><tr><th>{vendor.heading.lstrip('>')}<th>GPUs{heads}"
        for gpu in coverage.gpus_to_judge(its.values()):
            cells = "".join(_cell(library.outcome(gpu)) for library in its.values())
            yield f"<tr><td>{vendor.key(gpu)}<td>{vendor.models.get(gpu, '')}{cells}"
        yield "</table>"


def _cell(outcome: coverage.Outcome) -> str:
    verdict, units = outcome.verdict, f"<small>{outcome.share} units</small>"
    return f'<td class="{verdict}" title="{coverage.MEANINGS[verdict]}">{verdict} {units}'
