"""Plans a target's precompiled header."""

import os
from typing import NamedTuple

from wheelkiln.config import Target, settings
from wheelkiln.planner.build import Build
from wheelkiln.planner.gnu import compiler as gnu
from wheelkiln.planner.options import CompileOptions, ForcedHeader
from wheelkiln.planner.plan import Step
from wheelkiln.planner.sources import EXTERNAL, Source


class PrecompiledHeader(NamedTuple):
    """The header that a target compiles once for all of its sources in one language.

    Sources get a stub that includes the header, so that a preprocessor alone sees it too.
    """

    name: str  # as the target gives it
    language: str
    compiled: ForcedHeader  # the stub that has a compiled form beside it
    as_text: ForcedHeader  # a second stub with none, for sources that cannot use that
    files: dict[str, str]  # the text of both stubs, by path

    def serves(self, source: Source) -> bool:
        """Return whether this source starts with the header."""
        return source.language == self.language and _is_written_by_hand(source)


def header_of(build: Build, target: Target) -> PrecompiledHeader | None:
    """Return a target's precompiled header, or None if it has none or no source to use it.

    It is for the C++ sources, or in a target without any, for those in C.
    """
    if not target.precompiled_header:
        return None
    sources = filter(_is_written_by_hand, build.sources[target.name])
    languages = {source.language for source in sources}
    if not languages & {"c++", "c"}:
        return None
    language = "c++" if "c++" in languages else "c"

    name = target.precompiled_header.text
    directory = f"{build.directory}/precompiled/{target.name}"
    stub = f"{directory}/precompiled_header.h"
    text_stub = f"{directory}/header.h"
    text = f'#include "{_path_from_stub(build, name, directory)}"\n'
    is_for_clang = build.toolchain.host.compilers[language].family == "clang"
    programs = (*build.settings[settings.LAUNCHER], *build.toolchain.host.main.command)
    compiled = ForcedHeader(
        path=stub,
        precompiled=gnu.precompiled_path(stub, is_for_clang=is_for_clang),
        is_for_clang=is_for_clang,
        is_under_ccache=any(os.path.basename(program) == "ccache" for program in programs),
    )
    files = {stub: text, text_stub: text}
    return PrecompiledHeader(name, language, compiled, ForcedHeader(text_stub), files)


def compile_step(
    build: Build, target: Target, header: PrecompiledHeader, options: CompileOptions
) -> Step:
    """Return the step that compiles the header, with the options of the sources that use it."""
    stub = header.compiled.path
    output = header.compiled.precompiled
    assert output
    depfile = f"{stub}.d"
    source = Source(header.name, stub, header.language, target.location)
    command = build.drivers[header.language].command(target, source, options)
    return Step(
        kind=f"{header.language}-header",
        label=header.name,
        arguments=command + gnu.header_arguments(header.compiled, header.language, depfile),
        output=output,
        inputs=(stub,),
        depfile=depfile,
    )


def _path_from_stub(build: Build, name: str, stub_directory: str) -> str:
    """Return how a stub names the header.

    A generated file is named by its path from the stub. One of the project is named by its
    absolute path, since the way to it would show `build_dir` in `__FILE__` and in debug info. Any
    other, such as torch/extension.h, is left for the include directories to find.
    """
    root = build.env.root
    path = build.generated.paths.get(os.path.normpath(name))
    if not path and not (root / name).is_file():
        return name
    if not path and '"' not in str(root):  # An #include has no escape for a quote.
        return os.path.normpath(root / name)
    return os.path.relpath(root.resolve() / (path or name), (root / stub_directory).resolve())


def _is_written_by_hand(source: Source) -> bool:
    """Return whether a source is the project's own C or C++, and not Cython or assembly."""
    return not (source.is_cython or source.name.endswith(".S") or source.name.startswith(EXTERNAL))
