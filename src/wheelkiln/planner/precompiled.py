"""Plans a target's precompiled header."""

import os
from typing import NamedTuple

from wheelkiln.config import Target, settings
from wheelkiln.planner.build import Build
from wheelkiln.planner.drivers.host import Flags
from wheelkiln.planner.plan import Step
from wheelkiln.planner.sources import Source


class Precompiled(NamedTuple):
    """Sources include a stub, which includes the header. So a preprocessor alone sees it too."""

    language: str
    stub: str
    plain_stub: str  # with no compiled form beside it
    text: str
    is_clang: bool

    @property
    def output(self) -> str:
        return f"{self.stub}.{'pch' if self.is_clang else 'gch'}"

    @property
    def files(self) -> dict[str, str]:
        return dict.fromkeys((self.stub, self.plain_stub), self.text)

    def serves(self, source: Source) -> bool:
        return source.language == self.language and _is_written_by_hand(source)


def of(build: Build, target: Target) -> Precompiled | None:
    """It is for the C++ sources, or in a target without any, for those in C."""
    if not (header := target.precompiled_header):
        return None
    languages = {s.language for s in build.sources[target.name] if _is_written_by_hand(s)}
    if not (language := next((name for name in ("c++", "c") if name in languages), "")):
        return None
    directory, root = f"{build.directory}/precompiled/{target.name}", build.env.root
    name = build.generated.paths.get(os.path.normpath(header.text), header.text)
    if name != header.text or (root / name).is_file():
        name = os.path.relpath(root.resolve() / name, (root / directory).resolve())
    is_clang = build.toolchain.host.compilers[language].family == "clang"
    stubs = (f"{directory}/precompiled_header.h", f"{directory}/header.h")
    return Precompiled(language, *stubs, f'#include "{name}"\n', is_clang)


def warning(build: Build, target: Target) -> str:
    if not (header := target.precompiled_header) or of(build, target):
        return ""
    return f"{header.location}: {target.name} has no C or C++ source to use {header.text}."


def step(build: Build, target: Target, header: Precompiled, flags: Flags) -> Step:
    assert target.precompiled_header
    source = Source(target.precompiled_header.text, header.stub, header.language, target.location)
    # The ledger goes by content. By times, clang would refuse it after a mere `touch`.
    for_clang = ("-Xclang", "-fno-pch-timestamp", "-fpch-instantiate-templates")
    arguments = (
        *build.drivers[header.language].command(target, source, flags),
        *(for_clang if header.is_clang else ()),
        *("-MD", "-MF", depfile := f"{header.stub}.d"),
        *("-x", f"{header.language}-header", "-c", header.stub, "-o", header.output),
    )
    kind = f"{header.language}-header"
    return Step(kind, source.name, arguments, header.output, (header.stub,), depfile)


def flags_to_use(build: Build, header: Precompiled) -> Flags:
    """They must come before any other -include."""
    option, path = ("-include-pch", header.output) if header.is_clang else ("-include", header.stub)
    commands = (*build.settings[settings.LAUNCHER], *build.toolchain.host.main.command)
    if any(os.path.basename(word) == "ccache" for word in commands):
        # Where it sees one, ccache stores nothing. This way it goes by the preprocessed text.
        return (f"-Wp,{option},{path}", "-Winvalid-pch")
    return (option, path, "-Winvalid-pch")


def _is_written_by_hand(source: Source) -> bool:
    return not (source.name.endswith((".pyx", ".S")) or source.name.startswith("__external__/"))
