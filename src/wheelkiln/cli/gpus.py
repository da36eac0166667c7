"""`gpus` and `fit`: where a wheel runs, and where it still would if it were smaller."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from wheelkiln import console, sizes
from wheelkiln.audit import breakdown as parts
from wheelkiln.audit import savings
from wheelkiln.audit.breakdown import Breakdown
from wheelkiln.audit.fit import Proposal, advice_without_rebuild, advise
from wheelkiln.audit.gpus import gpu_report
from wheelkiln.cli import tables
from wheelkiln.cli.changes import change_entries, change_lines, words_of
from wheelkiln.cli.options import Options, Parser, artifacts_of
from wheelkiln.errors import ConfigError, Location, WheelkilnError, listing
from wheelkiln.gpu import coverage, vendors
from wheelkiln.gpu.coverage import Library, Outcome
from wheelkiln.gpu.nvidia import drivers
from wheelkiln.gpu.vendors import AMD, Code, GpuVendor


def define_gpus(parser: Parser) -> None:
    parser.add_paths()
    parser.add_repeatable("--require LIST", "fail unless it runs on these")
    parser.add_switch("--native", "for --require, jit does not count")
    parser.add_value("--driver VERSION", "judge under this NVIDIA driver, such as 550")
    parser.add_json()
    parser.runs(_gpus, "gpus some.whl", "gpus dist/cuda --require 7.5,8.0,9.0 --driver 550")


def define_fit(parser: Parser) -> None:
    parser.add_paths()
    parser.add_limit()
    parser.add_repeatable("--keep LIST", "GPUs that must keep their verdict and all their kernels")
    parser.add_json()
    parser.runs(_fit, "fit some.whl --limit 100M", "fit some.whl --keep 7.0,9.0")


def _numbers(lists: list[str], option: str) -> set[int]:
    codes = vendors.parse(words_of(lists, option), Location(option))
    return {gpu for code in codes for gpu in code.gpus}


def _gpus(options: Options) -> None:
    required = _numbers(options.require, "--require")
    if options.native and not required:
        raise ConfigError("--native needs --require LIST.")
    driver = None if options.driver is None else drivers.parse(options.driver, Location("--driver"))
    reports = [
        gpu_report(artifact.path, required, must_be_native=options.native, driver=driver)
        for artifact in artifacts_of(options)
    ]
    if options.json:
        entries = [_coverage_entry(wheel, required, driver) for wheel, _ in reports]
        console.result_json({"driver": driver, "wheels": entries})
    for wheel, _ in () if options.json else reports:
        _show_coverage(wheel, required, driver)
    if problems := [problem for report in reports for problem in report.problems]:
        raise WheelkilnError.of(problems)


def _coverage_entry(wheel: Breakdown, required: set[int], driver: int | None) -> dict[str, Any]:
    outcomes = coverage.outcomes(wheel.libraries, required, driver)

    def table(cell: Callable[[Outcome], object]) -> dict[str, dict[str, object]]:
        return {
            name: {gpu: cell(outcome) for gpu, outcome in row.items() if cell(outcome)}
            for name, row in outcomes.items()
        }

    return {
        "path": str(wheel.path),
        "libraries": table(lambda outcome: outcome.verdict),
        "units": table(lambda outcome: [outcome.running, outcome.units]),
        "needs_driver": table(lambda outcome: outcome.needed_driver),
        "oldest_driver": wheel.oldest_driver,
        "target_ids": wheel.target_ids,
        "unreadable": wheel.unreadable,
    }


def _show_coverage(wheel: Breakdown, required: set[int], driver: int | None) -> None:
    under = f", with driver {driver}" if driver else ""
    console.result(wheel.path.name + under)
    if not (libraries := wheel.libraries):
        console.result(f"No GPU code{' in what could be read' if wheel.unreadable else ''}.\n")
        return
    shown = {
        cell
        for vendor, its in coverage.of_each_vendor(libraries).items()
        for cell in _show_table(wheel.path.name + under, vendor, its, required, driver)
    }
    console.result("\n".join(f"{v}: {text}" for v, text in coverage.MEANINGS.items() if v in shown))
    if featured := [console.printable(each) for each in wheel.target_ids if ":" in each]:
        console.result(f"Code for {listing(featured)} runs only on a GPU in that mode.")


def _show_table(
    title: str,
    vendor: GpuVendor,
    libraries: dict[str, Library],
    required: set[int],
    driver: int | None,
) -> set[str]:
    """Gives its cells."""
    for number, (name, library) in enumerate(libraries.items(), 1):
        held = " ".join(vendor.spell(library.codes))
        needs = f" (from driver {oldest})" if (oldest := library.oldest_driver) else ""
        console.result(f"  [{number}] {console.printable(name)}: {held}{needs}")
    console.result("")
    also = (gpu for gpu in required if vendors.vendor_of(gpu) is vendor)
    gpus = sorted({*coverage.gpus_to_judge(libraries.values()), *also})
    names = {gpu: (vendor.key(gpu), vendor.models.get(gpu, "")) for gpu in gpus}
    names |= dict.fromkeys(vendor.future, ("later", ""))
    rows = [(*name, *_cells(libraries, gpu, driver)) for gpu, name in names.items()]
    numbered = [f"[{number}]" for number in range(1, len(libraries) + 1)]
    legend = ", ".join(map(" ".join, zip(numbered, libraries, strict=True)))
    heads = (head for number in numbered for head in (number, "Units that run"))
    tables.show(f"{title}: {legend}", (vendor.heading, "GPUs", *heads), rows)
    return {cell for row in rows for cell in row}


def _cells(libraries: dict[str, Library], gpu: int, driver: int | None) -> Iterator[str]:
    for outcome in (library.outcome(gpu, driver) for library in libraries.values()):
        needs = f", needs driver {outcome.needed_driver}" if outcome.needed_driver else ""
        yield from (outcome.verdict, outcome.share + needs)


def _fit(options: Options) -> None:
    protected = _numbers(options.keep, "--keep")
    artifact, *others = artifacts_of(options)
    if others:
        hint = f"Choose from: {', '.join(str(each.path) for each in (artifact, *others))}."
        raise ConfigError(f"fit takes one wheel, and was given {len(others) + 1}.", hint)
    limit = artifact.limit.bytes
    wheel, proposals, floor = advise(artifact.path, limit, protected)
    for gpu in sorted(protected):
        if not any(vendors.runs_on(code, gpu) for code in wheel.codes):
            console.warn(f"--keep: nothing in the wheel runs on {vendors.key(gpu)} even now.")
    if options.json:
        plans = [_plan_entry(wheel, proposal) for proposal in proposals]
        console.result_json(
            {"limit": limit, "bytes": wheel.size, "plans": plans, "floor": floor.size}
        )
    elif wheel.size <= limit:
        console.result(f"It fits as it is: {sizes.exact(wheel.size)}, within {sizes.exact(limit)}.")
    else:
        console.result(f"It is {sizes.exact(wheel.size)}, and the limit is {sizes.exact(limit)}.")
        if hints := savings.shrink_hints(wheel, limit):
            console.result("\n".join(("", *hints)))
        shrinking = _without_rebuild(wheel, proposals[0], limit, protected) if proposals else ()
        if lines := [*_proposal_lines(wheel, proposals), *shrinking, *_other_savings(wheel)]:
            console.result("\n".join(lines))
    if not proposals:
        held = ", ".join(chain(*_lists(wheel, floor.kept).values())) or "no GPU code"
        raise WheelkilnError(
            f"No list of capabilities fits. The floor is {sizes.exact(floor.size)}, with {held}.",
            f"See what the other bytes are: wheelkiln size {console.typed([wheel.path])}",
        )


def _lists(wheel: Breakdown, codes: Iterable[Code]) -> dict[GpuVendor, Sequence[str]]:
    """For each vendor's setting. AMD's targets get back the features that the wheel has."""
    lists = {vendor: vendor.spell(its) for vendor, its in vendors.by_vendor(codes).items()}
    if AMD in lists:
        lists[AMD] = [each for each in wheel.target_ids if each.partition(":")[0] in lists[AMD]]
    return lists


def _plan_entry(wheel: Breakdown, proposal: Proposal) -> dict[str, Any]:
    return {
        "capabilities": list(chain(*_lists(wheel, proposal.kept).values())),
        "predicted_bytes": proposal.size,
        **change_entries(proposal.changes),
    }


def _proposal_lines(wheel: Breakdown, proposals: list[Proposal]) -> Iterator[str]:
    for number, proposal in enumerate(proposals, 1):
        dropped = listing(sorted(proposal.dropped))
        yield f"\n{number}. About {sizes.exact(proposal.size)}, without {dropped}:"
        for vendor, words in _lists(wheel, proposal.kept).items():
            yield f"     {vendor.setting}: [{console.printable(', '.join(words))}]"
        yield from (f"   {line}" for line in change_lines(wheel, proposal.changes))
    yield from (f"\n{note}" for note in parts.estimate_notes(wheel))


def _without_rebuild(
    wheel: Breakdown, first: Proposal, limit: int, protected: set[int]
) -> Iterator[str]:
    if savings.can_drop(wheel, first.dropped):
        yield "\nThis gives the first with no rebuild:"
        yield f"  {savings.dropping(wheel.path, sorted(first.dropped))}"
        return
    yield "\nThe first takes a rebuild, because shrink cannot edit AMD's compressed bundles."
    for other in advice_without_rebuild(wheel, limit, protected).proposals[:1]:
        yield f"This gives about {sizes.exact(other.size)} with no rebuild:"
        yield f"  {savings.dropping(wheel.path, sorted(other.dropped))}"
        yield from (f"   {line}" for line in change_lines(wheel, other.changes))


def _other_savings(wheel: Breakdown) -> Iterator[str]:
    for part in (parts.DEBUG, parts.SYMBOLS, parts.DUPLICATES):
        if (size := wheel.other[part]) > wheel.size // 100:
            yield f"\nRemoving its {parts.TITLES[part]} saves {sizes.rounded(size)} too."
