"""Plans the steps that turn a target's sources into objects."""

import os
import re
from collections.abc import Iterator

from wheelkiln.config import Target
from wheelkiln.planner import flags, precompiled
from wheelkiln.planner.build import Build
from wheelkiln.planner.drivers.host import Flags
from wheelkiln.planner.plan import Step
from wheelkiln.planner.sources import Source, any_holds


def compile_steps(build: Build, target: Target) -> Iterator[Step]:
    common, per_file = flags.common_flags(build, target), flags.per_file_flags(build)
    own = {
        language: common + flags.own_flags(build, target, language) for language in build.drivers
    }
    header, sources = precompiled.of(build, target), build.sources[target.name]
    if header and any(header.serves(s) and not per_file(s.name) for s in sources):
        yield precompiled.step(build, target, header, own[header.language])
    for source in sources:
        stem, extra = _output_stem(build, target, source), per_file(source.name)
        if source.path.endswith(".pyx"):
            yield (translation := _cython_step(build, target, source, stem))
            source = source._replace(path=translation.output)
        given, inputs = own[source.language] + extra, [source.path]
        if header and header.serves(source):
            # Under other flags the compiled header might be wrong, so such a file reads the text.
            first = (
                ("-include", header.plain_stub)
                if extra
                else precompiled.flags_to_use(build, header)
            )
            given, inputs = first + given, inputs + [header.output] * (not extra)
        output, depfile = f"{stem}.o", f"{stem}.d"
        start = _command(build, target, source, given)
        arguments = (*start, "-MD", "-MF", depfile, "-c", source.path, "-o", output)
        yield Step(source.language, source.name, arguments, output, tuple(inputs), depfile)


def _command(build: Build, target: Target, source: Source, given: Flags) -> Flags:
    start = build.drivers[source.language].command(target, source, given)
    if source.language == "cuda" and (driver := build.cuda):
        for dependency in build.dependencies_of(target).values():
            start += driver.flags_for(dependency, start)
    return start


def gil_warning(build: Build, target: Target) -> str:
    """No flag makes pybind11 declare a module safe without the GIL."""
    if not (build.runs_without_gil and target.is_extension):
        return ""
    root = build.env.root
    paths = [
        source.path for part in build.graph.parts(target) for source in build.sources[part.name]
    ]
    if not any_holds(root, paths, "PYBIND11_MODULE") or any_holds(root, paths, "mod_gil_"):
        return ""
    return (
        f"{target.location}: free_threaded is on, but importing {target.name} will turn the GIL on."
        " pybind11 must be told in the source: PYBIND11_MODULE(name, m, py::mod_gil_not_used())"
    )


def _output_stem(build: Build, target: Target, source: Source) -> str:
    """It holds the source's directory and suffix, so two files named util.cpp do not meet."""
    name = source.name.replace("../", "__parent__/")
    if name.startswith("/"):
        name = f"__root__{name}"
    # Compilers write the object's name into their list of headers, not all with escapes.
    name = re.sub(r"[^\w/.+-]", lambda match: f"%{os.fsencode(match[0]).hex()}", name, flags=re.A)
    return f"{build.directory}/objects/{target.name}/{name}"


def _cython_step(build: Build, target: Target, source: Source, stem: str) -> Step:
    is_cxx = source.language == "c++"
    output = f"{stem}.cpp" if is_cxx else f"{stem}.c"
    arguments = (
        *(build.env.python_for("Cython"), "-m", "cython"),
        *(["--cplus"] if is_cxx else []),
        *(["-X", "freethreading_compatible=True"] if build.runs_without_gil else []),
        *(["--module-name", target.name] if target.is_extension else []),
        *(
            f"-I{directory}"
            for directory in (*flags.include_directories(build, target), *build.import_roots)
        ),
        *(source.path, "-o", output),
    )
    return Step("cython", source.name, arguments, output, (source.path,), is_python=True)
