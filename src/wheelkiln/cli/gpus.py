"""`gpus` and `fit`: where a wheel runs, and where it still would if it were smaller."""

from collections.abc import Iterator
from typing import Any

from wheelkiln import console, sizes
from wheelkiln.audit import breakdown as parts
from wheelkiln.audit.breakdown import Breakdown
from wheelkiln.audit.fit import Proposal, advise
from wheelkiln.audit.gpus import gpu_report
from wheelkiln.cli import tables
from wheelkiln.cli.options import Options, Parser, artifacts_of
from wheelkiln.errors import ConfigError, Location, WheelkilnError, listing
from wheelkiln.gpu.nvidia import capabilities, coverage, models
from wheelkiln.gpu.nvidia.capabilities import dotted


def define_gpus(parser: Parser) -> None:
    parser.add_paths()
    parser.add_repeatable("--require LIST", "fail unless it runs on these")
    parser.add_switch("--native", "for --require, jit does not count")
    parser.add_json()
    parser.runs(_gpus, "gpus some.whl", "gpus dist/cuda --require 7.5,8.0,9.0")


def define_fit(parser: Parser) -> None:
    parser.add_paths()
    parser.add_limit()
    parser.add_repeatable("--keep LIST", "GPUs whose verdict must stay")
    parser.add_json()
    parser.runs(_fit, "fit some.whl --limit 100M", "fit some.whl --keep 7.0,9.0")


def _numbers(lists: list[str], option: str) -> set[int]:
    words = capabilities.split(" ".join(lists))
    if lists and not words:
        raise ConfigError(f"{option} names no GPU.", f"For example: {option} 8.0,9.0")
    return {code.number for code in capabilities.parse(words, Location(option))}


def _gpus(options: Options) -> None:
    required = _numbers(options.require, "--require")
    if options.native and not required:
        raise ConfigError("--native needs --require LIST.")
    paths = (artifact.path for artifact in artifacts_of(options))
    reports = [gpu_report(path, required, must_be_native=options.native) for path in paths]
    if options.json:
        console.result_json({"wheels": [_coverage_entry(wheel, required) for wheel, _ in reports]})
    for wheel, _ in () if options.json else reports:
        _show_coverage(wheel, required)
    if problems := [problem for report in reports for problem in report.problems]:
        raise WheelkilnError.of(problems)


def _coverage_entry(wheel: Breakdown, required: set[int]) -> dict[str, Any]:
    verdicts = coverage.table(wheel.libraries, required)
    return {"path": str(wheel.path), "libraries": verdicts, "unreadable": wheel.unreadable}


def _show_coverage(wheel: Breakdown, required: set[int]) -> None:
    console.result(wheel.path.name)
    if not (libraries := wheel.libraries):
        console.result(f"No GPU code{' in what could be read' if wheel.unreadable else ''}.\n")
        return
    for number, (name, library) in enumerate(libraries.items(), 1):
        held = " ".join(capabilities.spell(library.codes))
        console.result(f"  [{number}] {console.printable(name)}: {held}")
    console.result("")
    gpus = sorted({*coverage.gpus_to_judge(libraries.values()), *required})
    rows = [
        (dotted(g), models.NAMES.get(g, ""), *(v.verdict(g) for v in libraries.values()))
        for g in gpus
    ]
    rows.append(("later", "", *(library.verdict(models.FUTURE) for library in libraries.values())))
    numbered = [f"[{number}]" for number in range(1, len(libraries) + 1)]
    title = f"{wheel.path.name}: {', '.join(map(' '.join, zip(numbered, libraries, strict=True)))}"
    tables.show(title, (">Capability", "GPUs", *numbered), rows)
    shown = {cell for row in rows for cell in row}
    console.result("\n".join(f"{v}: {text}" for v, text in coverage.MEANINGS.items() if v in shown))


def _fit(options: Options) -> None:
    protected = _numbers(options.keep, "--keep")
    artifact, *others = artifacts_of(options)
    if others:
        raise ConfigError(f"fit takes one wheel, and was given {len(others) + 1}.")
    limit = artifact.limit.bytes
    wheel, proposals, floor = advise(artifact.path, limit, protected)
    if options.json:
        plans = [_plan_entry(proposal) for proposal in proposals]
        console.result_json(
            {"limit": limit, "bytes": wheel.size, "plans": plans, "floor": floor.size}
        )
    elif wheel.size <= limit:
        console.result(f"It fits as it is: {sizes.exact(wheel.size)}, within {sizes.exact(limit)}.")
    else:
        console.result(f"It is {sizes.exact(wheel.size)}, and the limit is {sizes.exact(limit)}.")
        console.result("\n".join((*_proposal_lines(proposals), *_other_savings(wheel))))
    if not proposals:
        held = ", ".join(capabilities.spell(floor.kept)) or "no GPU code"
        raise WheelkilnError(
            f"No list of capabilities fits. The floor is {sizes.exact(floor.size)}, with {held}."
        )


def _plan_entry(proposal: Proposal) -> dict[str, Any]:
    return {
        "capabilities": capabilities.spell(proposal.kept),
        "predicted_bytes": proposal.size,
        "changes": {dotted(g): v for g, v in proposal.changes.items() if g != models.FUTURE},
        "loses_later_gpus": models.FUTURE in proposal.changes,
    }


def _proposal_lines(proposals: list[Proposal]) -> Iterator[str]:
    for number, proposal in enumerate(proposals, 1):
        dropped = listing(sorted(proposal.dropped))
        yield f"\n{number}. About {sizes.exact(proposal.size)}, without {dropped}:"
        yield f"     cuda.capabilities: [{', '.join(capabilities.spell(proposal.kept))}]"
        for verdict in coverage.VERDICTS:
            if gpus := [gpu for gpu, new in proposal.changes.items() if new == verdict]:
                yield f"   Becomes {verdict}: {coverage.named(gpus)}"
        if not proposal.changes:
            yield "   No GPU's verdict changes."


def _other_savings(wheel: Breakdown) -> Iterator[str]:
    for part in (parts.DEBUG, parts.SYMBOLS, parts.DUPLICATES):
        if (size := wheel.other[part]) > wheel.size // 100:
            yield f"\nRemoving its {parts.TITLES[part]} saves {sizes.rounded(size)} too."
