"""`needs`."""

from collections.abc import Iterator
from typing import Any

from wheelkiln import console
from wheelkiln.audit.breakdown import break_down
from wheelkiln.audit.loading.resolution import SYSTEM
from wheelkiln.audit.needs import Needs, needs_of
from wheelkiln.cli.options import Options, Parser, artifacts_of
from wheelkiln.errors import WheelkilnError

_TITLES = {
    "glibc": "glibc {}",
    "libstdc++": "libstdc++ with GLIBCXX_{}",
    "cxxabi": "libstdc++ with CXXABI_{}",
    "python": "Python {}",
    "cpu_level": "an {} processor",
    "driver": "NVIDIA's driver {}",
    "rocm": "ROCm {}, and no later major version",
    "amd_targets": "an AMD GPU that runs {}",
}
_PURPOSES = {"driver": "for its CUDA code, ", "amd_targets": "for its HIP code, "}


def define_needs(parser: Parser) -> None:
    parser.add_paths()
    help = "resolve against another wheel, or an environment's directory; repeatable"
    parser.add_input("--with PATH", help, default=[], dest="beside")
    help = "a library that the user's machine has, as in provided_libs; repeatable"
    parser.add_repeatable("--provided PATTERN", help)
    parser.add_json()
    parser.runs(_needs, "needs some.whl", "needs ext.whl --with torch.whl", "needs --with .venv")


def _needs(options: Options) -> None:
    wheels = [
        needs_of(
            break_down(artifact.path, with_dynamic=True, with_sizes=False),
            (*artifact.provided_libs, *options.provided),
            options.beside,
        )
        for artifact in artifacts_of(options)
    ]
    if options.json:
        console.result_json({"wheels": list(map(_as_json, wheels))})
    else:
        reports = ("\n".join(map(console.printable, _report(wheel))) for wheel in wheels)
        console.result("\n\n".join(reports))
    if count := sum(len(wheel.unmet) for wheel in wheels):
        raise WheelkilnError(f"{count} {'need is' if count == 1 else 'needs are'} unmet.")


def _as_json(wheel: Needs) -> dict[str, Any]:
    keys = ("member", "kind", "name", "reason")
    return {
        "path": str(wheel.path),
        "ok": not wheel.unmet,
        "needs": wheel.oldest,
        "libraries": {name: source or None for name, source in wheel.libraries.items()},
        "unmet": [{key: getattr(each, key) for key in keys} for each in wheel.unmet],
        "not_checked": wheel.not_checked,
    }


def _report(wheel: Needs) -> Iterator[str]:
    yield str(wheel.path)
    if wheel.oldest:
        yield "  At least:"
        # No machine needs the GPUs of both vendors.
        purposes = _PURPOSES if _PURPOSES.keys() <= wheel.oldest.keys() else {}
        for key, version in wheel.oldest.items():
            yield f"    {purposes.get(key, '')}{_TITLES[key].format(version)}"
    for source in sorted(set(wheel.libraries.values()) - {""}, key=lambda s: (s != SYSTEM, s)):
        names = (name for name in wheel.libraries if wheel.libraries[name] == source)
        yield f"  From {source}: {', '.join(names)}"
    yield from (f"  Not checked: {what}" for what in wheel.not_checked)
    yield "  Unmet:" if wheel.unmet else "  Nothing is unmet."
    for each in wheel.unmet:
        yield f"    {each.member} needs the {each.kind} {each.name}, but {each.reason}."
