"""`size`: the verdict on a wheel's size, and what its bytes are."""

import argparse
import re
from pathlib import Path
from typing import Any

from wheelkiln import console, sizes
from wheelkiln.audit import limits
from wheelkiln.audit.breakdown import Breakdown, break_down
from wheelkiln.audit.limits import Limit
from wheelkiln.cli import tables
from wheelkiln.cli.options import (
    add_examples,
    add_json,
    add_limit,
    add_paths,
    artifacts_of,
)
from wheelkiln.errors import ConfigError, Location, Problem, WheelkilnError
from wheelkiln.files import write_if_changed
from wheelkiln.pipeline.artifacts import files_in

_ROWS = 10


def define_size(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    add_limit(parser)
    parser.add_argument(
        "--html", type=Path, metavar="FILE", help="also write a page with a treemap"
    )
    parser.add_argument(
        "--baseline", type=Path, metavar="OLD.whl", help="show what grew since then"
    )
    parser.add_argument("--max-growth", metavar="SIZE|N%", help="fail if it grew by more than this")
    add_json(parser)
    add_examples(
        parser,
        "size dist/ --limit 100M --html size.html",
        "size new.whl --baseline old.whl --max-growth 5%",
    )
    parser.set_defaults(run=_size)


def _size(options: argparse.Namespace) -> None:
    found = artifacts_of(options)
    baseline = break_down(files_in([options.baseline], (".whl",))[-1]) if options.baseline else None
    growth = _allowed_growth(options.max_growth, baseline)
    judged = [(break_down(artifact.path), artifact.limit) for artifact in found]
    for breakdown, _ in judged:
        warn_of_unreadable(breakdown)
    if options.json:
        console.result_json({"wheels": [_entry(a, limit, baseline, growth) for a, limit in judged]})
    else:
        for breakdown, limit in judged:
            _show(breakdown, limit, baseline)
    if options.html:
        from wheelkiln.audit import page

        reports = [page.Report(a, limit.bytes, limit.verdict(a.size)) for a, limit in judged]
        write_if_changed(options.html, page.render(reports))
    problems = [p for a, limit in judged for p in _problems(a, limit, baseline, growth)]
    if problems:
        raise WheelkilnError.of(problems)


def warn_of_unreadable(breakdown: Breakdown) -> None:
    for name, fault in breakdown.unreadable.items():
        console.warn(
            f"{breakdown.path}: {console.printable(f'{name} {fault}')}. Its GPU code is unknown."
        )


def _allowed_growth(text: str | None, baseline: Breakdown | None) -> int | None:
    if text is None:
        return None
    if not baseline:
        raise ConfigError(
            "--max-growth needs a wheel to compare with.", None, "Add --baseline OLD.whl"
        )
    if percent := re.fullmatch(r"([0-9]{1,9}(\.[0-9]+)?) ?%", text):
        return int(baseline.size * float(percent[1]) / 100)
    return sizes.parse_size(text, Location("--max-growth"))


def _problems(
    breakdown: Breakdown, limit: Limit, old: Breakdown | None, growth: int | None
) -> list[Problem]:
    problems = (
        [] if limit.passes(breakdown.size) else [*limits.refusal(breakdown.path, limit).problems]
    )
    if old and growth is not None and (grown := breakdown.size - old.size) > growth:
        message = f"{breakdown.path.name} grew by {sizes.exact(grown)}, over {sizes.exact(growth)}."
        problems.append(Problem(message))
    return problems


def _entry(
    breakdown: Breakdown, limit: Limit, old: Breakdown | None, growth: int | None
) -> dict[str, Any]:
    entry = {
        "path": str(breakdown.path),
        "bytes": breakdown.size,
        "limit": limit.bytes,
        "ok": not _problems(breakdown, limit, old, growth),
        "files": breakdown.files,
        "gpu_code": breakdown.gpu_code,
        "other": breakdown.other,
        "duplicates": {
            member.name: member.copy_of for member in breakdown.members if member.copy_of
        },
        "unreadable": breakdown.unreadable,
    }
    if old:
        changes = {
            key: _changes(getattr(old, key), entry[key]) for key in ("files", "gpu_code", "other")
        }
        entry["growth"] = {"bytes": breakdown.size - old.size, **changes}
    return entry


def _changes(old: dict[str, int], new: Any) -> dict[str, int]:
    """Largest first."""
    changes = {key: new.get(key, 0) - old.get(key, 0) for key in new | old}
    return {
        key: changes[key] for key in sorted(changes, key=lambda k: -abs(changes[k])) if changes[key]
    }


def _show(breakdown: Breakdown, limit: Limit, old: Breakdown | None) -> None:
    title = f"{breakdown.path.name} is {limit.verdict(breakdown.size)}."
    console.result(f"{title}\n")
    copies = {m.name: f" (a copy of {m.copy_of})" for m in breakdown.members if m.copy_of}
    files = [(name + copies.get(name, ""), size) for name, size in breakdown.files.items()]
    if rest := files[_ROWS:]:
        files[_ROWS:] = [(f"{len(rest):,} more", sum(size for _, size in rest))]
    for caption, head, rows in (
        (title, "Part", breakdown.parts.items()),
        ("Members", "Member", files),
    ):
        cells = (
            (n, f"{s:,}", f"{s / breakdown.size:.1%}", tables.bar(s, breakdown.size))
            for n, s in rows
        )
        tables.show(caption, (head, ">Bytes", ">Share", ""), cells)
    if old:
        changes = [
            ("the wheel", breakdown.size - old.size),
            *_changes(old.parts, breakdown.parts).items(),
        ]
        changes += list(_changes(old.files, breakdown.files).items())[:_ROWS]
        tables.show(
            "Growth", (f"Since {old.path.name}", ">Bytes"), ((n, f"{c:+,}") for n, c in changes)
        )
