"""`size`: the verdict on a wheel's size, and what its bytes are."""

from pathlib import Path
from typing import Any

from wheelkiln import console
from wheelkiln.audit.breakdown import estimate_notes
from wheelkiln.audit.size import SizeReport, size_reports
from wheelkiln.cli import tables
from wheelkiln.cli.options import Options, Parser, artifacts_of, baseline_of
from wheelkiln.errors import WheelkilnError
from wheelkiln.files import write_if_changed

_ROWS = 10


def define_size(parser: Parser) -> None:
    parser.add_paths()
    parser.add_limit()
    parser.add_value("--html FILE", "also write a page with a treemap", type=Path)
    parser.add_input("--baseline OLD.whl", "show what grew since then")
    parser.add_value("--max-growth SIZE|N%", "fail if it grew by more than this")
    parser.add_json()
    parser.runs(
        _size,
        "size dist/ --limit 100M --html size.html",
        "size new.whl --baseline old.whl --max-growth 5%",
    )


def _size(options: Options) -> None:
    wheels = [(artifact.path, artifact.limit) for artifact in artifacts_of(options)]
    reports = size_reports(wheels, baseline_of(options), options.max_growth)
    if options.json:
        console.result_json({"wheels": list(map(_entry, reports))})
    for report in () if options.json else reports:
        _show(report)
    if options.html:
        from wheelkiln.audit import page

        write_if_changed(options.html, page.render(reports))
    if problems := [problem for report in reports for problem in report.problems]:
        raise WheelkilnError.of(problems)


def _entry(report: SizeReport) -> dict[str, Any]:
    wheel, limit, problems, old = report
    entry = {
        "path": str(wheel.path),
        "bytes": wheel.size,
        "limit": limit.bytes,
        "ok": not problems,
        "files": wheel.files,
        "gpu_code": wheel.gpu_code,
        "estimated": wheel.estimated,
        "gpu_code_expanded": {m.name: m.gpu.expanded for m in wheel.members if m.gpu.expanded},
        "other": wheel.other,
        "duplicates": {member.name: member.copy_of for member in wheel.members if member.copy_of},
        "unreadable": wheel.unreadable,
    }
    if old:
        changes = {
            key: _changes(getattr(old, key), entry[key]) for key in ("files", "gpu_code", "other")
        }
        entry["growth"] = {"bytes": wheel.size - old.size, **changes}
    return entry


def _changes(old: dict[str, int], new: Any) -> dict[str, int]:
    """Largest first."""
    changes = {key: new.get(key, 0) - old.get(key, 0) for key in new | old}
    return {
        key: changes[key] for key in sorted(changes, key=lambda k: -abs(changes[k])) if changes[key]
    }


def _show(report: SizeReport) -> None:
    wheel, limit, _, old = report
    title = f"{wheel.path.name} is {limit.verdict(wheel.size)}."
    console.result(f"{title}\n")
    copies = {m.name: f" (a copy of {m.copy_of})" for m in wheel.members if m.copy_of}
    files = [(name + copies.get(name, ""), size) for name, size in wheel.files.items()]
    if rest := files[_ROWS:]:
        files[_ROWS:] = [(f"{len(rest):,} more", sum(size for _, size in rest))]
    for caption, head, rows in ((title, "Part", wheel.parts.items()), ("Members", "Member", files)):
        cells = ((n, f"{s:,}", f"{s / wheel.size:.1%}", tables.bar(s, wheel.size)) for n, s in rows)
        tables.show(caption, (head, ">Bytes", ">Share", ""), cells)
    for note in estimate_notes(wheel):
        console.result(f"{note}\n")
    if old:
        changes = [("the wheel", wheel.size - old.size), *_changes(old.parts, wheel.parts).items()]
        changes += list(_changes(old.files, wheel.files).items())[:_ROWS]
        tables.show(
            "Growth", (f"Since {old.path.name}", ">Bytes"), ((n, f"{c:+,}") for n, c in changes)
        )
