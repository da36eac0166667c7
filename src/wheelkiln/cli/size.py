"""The command `size`: the verdict on a wheel's size, and what its bytes are."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from wheelkiln import console
from wheelkiln.audit.breakdown import Breakdown, BuildShare, describe_embedded, note_on_estimates
from wheelkiln.audit.size import SizeReport, judge_sizes
from wheelkiln.cli import tables
from wheelkiln.cli.options import Options, Parser, artifacts_of, baseline_of
from wheelkiln.errors import ConfigError, Location, Problem, WheelkilnError
from wheelkiln.files import is_vacant, starts_with, write_if_changed

_MAX_MEMBERS_SHOWN = 10


def define_size(parser: Parser) -> None:
    """Add the options and the examples of `wheelkiln size` to its parser."""
    parser.add_paths()
    parser.add_limit()
    parser.add_value("--html FILE", "also write a page with a treemap", type=Path)
    parser.add_input("--baseline OLD.whl", "show what grew since then")
    parser.add_value("--max-growth SIZE|N%", "fail if it grew by more than this")
    parser.add_json()
    parser.runs(
        _run_size,
        "size dist/ --limit 100M --html size.html",
        "size new.whl --baseline old.whl --max-growth 5%",
    )


def _run_size(options: Options) -> None:
    """Report on the size of each wheel, and then fail if any is too large or grew too much."""
    if options.html:
        _require_replaceable(options.html)
    wheels = [(artifact.path, artifact.limit) for artifact in artifacts_of(options)]
    reports = judge_sizes(wheels, baseline_of(options), options.max_growth)
    if options.json:
        console.result_json({"wheels": [_report_as_json(report) for report in reports]})
    else:
        for report in reports:
            _print_report(report)
    if options.html:
        from wheelkiln.audit import page

        write_if_changed(options.html, page.render(reports))
    problems: list[Problem] = []
    for report in reports:
        problems += report.problems
    if problems:
        raise WheelkilnError.of(problems)


def _require_replaceable(path: Path) -> None:
    """Raise ConfigError if the page would replace a file that is no earlier report."""
    from wheelkiln.audit import page

    if not is_vacant(path) and not starts_with(path, page.START.encode()):
        raise ConfigError(
            f"{path} is not a size report, and would be overwritten.",
            "Name the page that is to be written: --html size.html",
            at=Location("--html"),
        )


def _report_as_json(report: SizeReport) -> dict[str, Any]:
    """Return the JSON object for one wheel, with its growth if it has a baseline."""
    breakdown = report.breakdown
    expanded = {}
    for member in breakdown.members:
        sizes = Counter(member.gpu.expanded)
        sizes.update(member.embedded_gpu.expanded)
        if sizes:
            expanded[breakdown.shown_name(member.name)] = sizes
    embedded = {}
    for name, code in breakdown.embedded.items():
        embedded[name] = {"containers": code.containers, "gpu_code": code.costs}
    entry = {
        "path": str(breakdown.path),
        "bytes": breakdown.size,
        "limit": report.limit.bytes,
        "ok": not report.problems,
        "files": breakdown.files,
        "gpu_code": breakdown.gpu_code,
        "estimated": breakdown.estimated,
        "gpu_code_expanded": expanded,
        "embedded": embedded,
        "other": breakdown.other,
        "duplicates": _originals_by_copy(breakdown),
        "unreadable": breakdown.unreadable,
    }
    if breakdown.split_sizes:
        files = breakdown.split_sizes.items()
        entry["split"] = [{"path": str(path), "bytes": size} for path, size in files]
    builds = [_build_as_json(share) for share in breakdown.build_shares]
    if builds:
        entry["builds"] = builds
    baseline = report.baseline
    if baseline:
        entry["growth"] = {
            "bytes": breakdown.size - baseline.size,
            "files": _compare_sizes(baseline.usual_files, breakdown.usual_files),
            "gpu_code": _compare_sizes(baseline.gpu_code, breakdown.gpu_code),
            "other": _compare_sizes(baseline.other, breakdown.other),
        }
    return entry


def _build_as_json(share: BuildShare) -> dict[str, Any]:
    """Return the JSON object for one of a wheel's several builds."""
    return {
        "label": share.build.label,
        "bytes": share.size,
        "gpu_code": share.gpu_code,
        "shared": share.shared_bytes,
    }


def _originals_by_copy(breakdown: Breakdown) -> dict[str, str]:
    """Return the name of each member that is a copy, with the name of the first one like it."""
    originals = {}
    for member in breakdown.members:
        if member.copy_of:
            originals[breakdown.shown_name(member.name)] = breakdown.shown_name(member.copy_of)
    return originals


def _compare_sizes(old: dict[str, int], new: dict[str, int]) -> dict[str, int]:
    """Return by how much each size grew or shrank, the largest change first and none for 0."""
    growth = {}
    for name in new | old:
        difference = new.get(name, 0) - old.get(name, 0)
        if difference:
            growth[name] = difference
    largest_first = sorted(growth, key=lambda name: -abs(growth[name]))
    return {name: growth[name] for name in largest_first}


def _print_report(report: SizeReport) -> None:
    """Print the verdict on a wheel, and tables of its parts, its members and its growth."""
    breakdown = report.breakdown
    verdict = f"{breakdown.path.name} is {report.limit.verdict_on(breakdown)}."
    console.result(f"{verdict}\n")
    if breakdown.split_sizes:
        files = [(path.name, size) for path, size in breakdown.split_sizes.items()]
        _print_shares("Files", "File", files, breakdown.size)
    _print_shares(verdict, "Part", breakdown.parts.items(), breakdown.size)
    _print_shares("Members", "Member", _list_largest_members(breakdown), breakdown.size)
    _print_builds(breakdown.build_shares)
    for sentence in describe_embedded(breakdown):
        console.result(f"{sentence}\n")
    note = note_on_estimates(breakdown)
    if note:
        console.result(f"{note}\n")
    if report.baseline:
        _print_growth(report.baseline, breakdown)


def _print_builds(shares: list[BuildShare]) -> None:
    """Print a table with the bytes of each build, if there are any such."""
    rows = []
    for share in shares:
        figures = (share.size, sum(share.gpu_code.values()), share.shared_bytes)
        rows.append((share.build.label, *(f"{figure:,}" for figure in figures)))
    if rows:
        tables.show("Builds", ("Build", ">Own files", ">GPU code", ">Of that, shared"), rows)


def _list_largest_members(breakdown: Breakdown) -> list[tuple[str, int]]:
    """Return a caption and a size for each of the largest members, and one for all the others."""
    originals = _originals_by_copy(breakdown)
    members = list(breakdown.files.items())
    rows = []
    for name, size in members[:_MAX_MEMBERS_SHOWN]:
        caption = f"{name} (a copy of {originals[name]})" if name in originals else name
        rows.append((caption, size))
    other_sizes = [size for _name, size in members[_MAX_MEMBERS_SHOWN:]]
    if other_sizes:
        rows.append((f"{len(other_sizes):,} more", sum(other_sizes)))
    return rows


def _print_shares(title: str, head: str, sizes: Iterable[tuple[str, int]], total: int) -> None:
    """Print a table of named sizes, each with its share of `total` as a figure and as a bar."""
    rows = []
    for name, size in sizes:
        rows.append((name, f"{size:,}", f"{size / total:.1%}", tables.bar(size, total)))
    tables.show(title, (head, ">Bytes", ">Share", ""), rows)


def _print_growth(old: Breakdown, new: Breakdown) -> None:
    """Print a table of how much the wheel, its parts and its most changed members grew."""
    changes = [("the wheel", new.size - old.size)]
    changes += _compare_sizes(old.parts, new.parts).items()
    changes += list(_compare_sizes(old.usual_files, new.usual_files).items())[:_MAX_MEMBERS_SHOWN]
    rows = [(name, f"{growth:+,}") for name, growth in changes]
    tables.show("Growth", (f"Since {old.path.name}", ">Bytes"), rows)
