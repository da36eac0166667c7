"""Defines the command `needs`, and prints its result."""

from typing import Any

from wheelkiln import console
from wheelkiln.audit.breakdown import break_down_wheel
from wheelkiln.audit.loading.resolution import SYSTEM
from wheelkiln.audit.needs import Needs, find_needs
from wheelkiln.cli.options import Options, Parser, artifacts_of
from wheelkiln.errors import WheelkilnError
from wheelkiln.toolchain.hosts.compilers import dotted
from wheelkiln.wheel.builds import TITLES, Build
from wheelkiln.wheel.whole import open_whole

# The words for each key of `Needs.minimums`, with a place for its value.
_MINIMUM_PHRASES = {
    "glibc": "glibc {}",
    "libstdc++": "libstdc++ with GLIBCXX_{}",
    "cxxabi": "libstdc++ with CXXABI_{}",
    "string_abi": "other packages' C++ libraries built with _GLIBCXX_USE_CXX11_ABI={}",
    "windows": "Windows NT {}",
    "macos": "macOS {}",
    "architecture": "a processor for {}",
    "python": "Python {}",
    "cpu_level": "an {} processor",
    "driver": "NVIDIA's driver {}",
    "rocm": "ROCm {}, and no later major version",
    "amd_targets": "an AMD GPU that runs {}",
}
_GPU_PURPOSES = {"driver": "for its CUDA code", "amd_targets": "for its HIP code"}


def define_needs(parser: Parser) -> None:
    """Add the arguments and examples of `needs` to its parser."""
    parser.add_paths()
    parser.add_input(
        "--with PATH",
        "resolve against another wheel, or an environment's directory; repeatable",
        default=[],
        dest="beside",
    )
    parser.add_repeatable(
        "--provided PATTERN",
        "a library that the user's machine has, as in provided_libs; repeatable",
    )
    parser.add_json()
    parser.runs(
        _run_needs, "needs some.whl", "needs ext.whl --with torch.whl", "needs --with .venv"
    )


def _run_needs(options: Options) -> None:
    """Print what each wheel needs, and fail if any of that is unmet."""
    results = []
    for artifact in artifacts_of(options):
        provided_libs = [*artifact.provided_libs, *options.provided]
        with open_whole(artifact.path) as wheel:
            breakdown = break_down_wheel(wheel, with_dynamic=True, with_sizes=False)
            results.append(find_needs(wheel, breakdown, provided_libs, options.beside))

    if options.json:
        console.result_json({"wheels": [_to_json(needs) for needs in results]})
    else:
        console.result("\n\n".join(_format_report(needs) for needs in results))

    unmet_count = sum(len(needs.unmet) for needs in results)
    if unmet_count == 1:
        raise WheelkilnError("1 need is unmet.")
    if unmet_count > 1:
        raise WheelkilnError(f"{unmet_count} needs are unmet.")


def _to_json(needs: Needs) -> dict[str, Any]:
    """Return one wheel's entry in the output of `needs --json`."""
    unmet = [
        {"member": need.member, "kind": need.kind, "name": need.name, "reason": need.reason}
        for need in needs.unmet
    ]
    entry: dict[str, Any] = {
        "path": str(needs.path),
        "ok": not needs.unmet,
        "needs": needs.minimums,
        "libraries": needs.libraries,
        "unmet": unmet,
        "not_checked": needs.not_checked,
    }
    if needs.builds:
        entry["builds"] = [_build_to_json(build) for build in needs.builds]
    if needs.picked:
        entry["picked"] = _build_to_json(needs.picked)
    return entry


def _build_to_json(build: Build) -> dict[str, str | None]:
    """Return a build as in {"torch": "2.13", "cuda": "13"}. One without CUDA has null for that."""
    versions = {release.framework: dotted(release.series) for release in build.releases}
    return {**versions, "cuda": build.cuda or None}


def _format_report(needs: Needs) -> str:
    """Return the text that `needs` prints for one wheel."""
    lines = [str(needs.path)]
    lines += _format_builds(needs)
    lines += _format_minimums(needs)
    lines += _format_libraries(needs)
    for note in needs.not_checked:
        lines.append(f"  Not checked: {note}")
    lines.append("  Unmet:" if needs.unmet else "  Nothing is unmet.")
    for need in needs.unmet:
        lines.append(f"    {need.member} needs the {need.kind} {need.name}, but {need.reason}.")
    return "\n".join(console.printable(line) for line in lines)


def _format_builds(needs: Needs) -> list[str]:
    """Return a line for each build of a wheel that has several, under their heading."""
    if not needs.builds:
        return []
    lines = ["  Builds:"]
    for build in needs.builds:
        releases = " and ".join(f"{TITLES[each.framework]} {each.span}" for each in build.releases)
        cuda = f"with CUDA {build.cuda}" if build.cuda else "without CUDA"
        mark = " (picked, and judged below)" if build is needs.picked else ""
        lines.append(f"    {releases} {cuda}{mark}")
    return lines


def _format_minimums(needs: Needs) -> list[str]:
    """Return the lines that say what a machine must have at least, under their heading."""
    if not needs.minimums:
        return []
    # No machine needs the GPUs of both vendors, so a wheel for both says what each is for.
    is_for_both_vendors = all(key in needs.minimums for key in _GPU_PURPOSES)
    lines = ["  At least:"]
    for key, value in needs.minimums.items():
        phrase = _MINIMUM_PHRASES[key].format(value)
        if is_for_both_vendors and key in _GPU_PURPOSES:
            phrase = f"{_GPU_PURPOSES[key]}, {phrase}"
        lines.append(f"    {phrase}")
    return lines


def _format_libraries(needs: Needs) -> list[str]:
    """Return one line for each provider of libraries, with the system first."""
    libraries_by_provider: dict[str, list[str]] = {}
    for library, provider in needs.libraries.items():
        if provider:
            libraries_by_provider.setdefault(provider, []).append(library)

    lines = []
    for provider in sorted(libraries_by_provider, key=lambda name: (name != SYSTEM, name)):
        lines.append(f"  From {provider}: {', '.join(libraries_by_provider[provider])}")
    return lines
