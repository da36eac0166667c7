"""Has each kind of step tell what it read, and gathers that once the step has succeeded."""

import json
import os
from collections.abc import Iterable, Iterator, Set
from functools import cache, partial
from pathlib import Path

from wheelkiln.cache import digest
from wheelkiln.planner.plan import Plan, Step
from wheelkiln.runner.staleness import clues, tools
from wheelkiln.runner.staleness.contents import located
from wheelkiln.runner.staleness.ledger import Reads
from wheelkiln.runner.staleness.tools import Tools
from wheelkiln.toolchain.hosts.compilers import Compiler

_TRACER = str(Path(__file__).with_name("tracing"))
_SEARCH_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH")


def compiler_of(plan: Plan, kind: str) -> Compiler | None:
    if not (toolchain := plan.toolchain):
        return None
    if kind == "hip":
        return toolchain.hip.compiler if toolchain.hip else None
    for_cuda = toolchain.cuda.compiler if toolchain.cuda else None
    return {**toolchain.host.compilers, "cuda": for_cuda, "link": toolchain.host.main}.get(
        kind.removesuffix("-header")
    )


class Tracker:
    """For one run. Steps share most arguments and headers, so each is looked at once."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._root = plan, str(plan.root)
        self._named = cache(partial(clues.in_argument, self._root))
        self._mentions = cache(lambda path: clues.in_source(located(self._root, path)))
        self._tools = cache(self._survey)

    def instrumented(self, step: Step) -> Step:
        """The step as it is run, with its last report removed."""
        if report := self._report(step):
            Path(self._root, report).unlink(missing_ok=True)
        if step.is_python:
            inherited = self._plan.env.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
            variables = (
                f"WHEELKILN_TRACE={self._root}/{report}",
                f"PYTHONPATH={os.pathsep.join(filter(None, (_TRACER, inherited)))}",
                # Python would take old bytecode for a module that changed within a second.
                *(["PYTHONDONTWRITEBYTECODE=1"] if step.kind == "generate" else []),
            )
            return step._replace(variables=variables)
        if step.kind == "hip":
            # Each of clang's passes overwrites the depfile, but adds to this list.
            Path(self._root, listing := f"{report}.headers").unlink(missing_ok=True)
            listed = ("-Xclang", "-header-include-file", "-Xclang", listing)
            return step._replace(arguments=(*step.arguments, *listed))
        if self._is_host_link(step) and self._tools_of(step).lists_reads:
            return step._replace(arguments=(*step.arguments, f"-Wl,--dependency-file={report}"))
        return step

    def reads(self, step: Step) -> Reads | None:
        """None if that cannot be known. Such a step runs in every build."""
        reads = self._named_by(step)
        try:
            if step.is_python:
                return self._with_trace(step, reads)
            if step.depfile:
                return self._with_headers(step, reads)
            if self._is_host_link(step):
                return self._with_libraries(step, reads)
        except (OSError, ValueError):
            return None
        return reads if step.declares_inputs else None

    def reads_given(self, step: Step, files: Set[str], sought: Set[str]) -> Reads:
        """For a step that ran in another cell."""
        named = self._named_by(step)
        directories = {os.path.dirname(path) or "." for path in files if not path.startswith("/")}
        return Reads(
            named.own, files - named.own, sought - named.own, {*named.directories, *directories}
        )

    def _report(self, step: Step) -> str:
        if step.depfile:
            return step.depfile
        return f"{self._plan.directory}/.{digest(step.output)}.reads"

    def _text_of_report(self, step: Step) -> str:
        return clues.text_of(located(self._root, self._report(step)))

    def _is_host_link(self, step: Step) -> bool:
        return step.kind == "link" and "-dlink" not in step.arguments

    def _named_by(self, step: Step) -> Reads:
        own, used = {step.output, *step.inputs}, self._tools_of(step)
        launcher = self._plan.launchers.get(step.kind, ())
        words = (*launcher, tools.which(self._plan, step.arguments[0]), *step.arguments[1:])
        named = [self._named(word) for word in words if word not in own and word != step.depfile]
        files = {*used.programs, *(file for each in named for file in each.files)}
        directories = {
            *used.directories,
            *(directory for each in named for directory in each.directories),
        }
        for listed in filter(None, map(self._plan.env.get, _SEARCH_VARIABLES)):
            directories.update(directory or "." for directory in listed.split(os.pathsep))
        return Reads(own, files - own, set(), directories)

    def _tools_of(self, step: Step) -> Tools:
        kind = "cuda" if step.kind == "link" and not self._is_host_link(step) else step.kind
        return self._tools(kind.removesuffix("-header"), tools.choosing_flags(step.arguments))

    def _survey(self, kind: str, flags: tuple[str, ...]) -> Tools:
        if not (compiler := compiler_of(self._plan, kind)):
            return Tools()
        if kind == "hip" and self._plan.toolchain and (hip := self._plan.toolchain.hip):
            return tools.of_hip(self._plan, compiler, hip.bitcode, flags)
        host = tools.of_compiler(self._plan, compiler, kind.replace("cuda", "c++"), flags)
        if kind != "cuda" or not (self._plan.toolchain and self._plan.toolchain.cuda):
            return host
        device = tools.of_toolkit(self._plan.toolchain.cuda.toolkit)
        return Tools([*host.programs, *device.programs], [*host.directories, *device.directories])

    def _with_headers(self, step: Step, reads: Reads) -> Reads:
        listed = clues.in_compiler_depfile(self._text_of_report(step))
        if step.kind == "hip":
            text = clues.text_of(located(self._root, f"{step.depfile}.headers"))
            listed = [*listed, *clues.in_header_list(text)]
        texts = {step.inputs[0], *listed}.difference(step.inputs[1:])  # not a precompiled header
        mentions = {path: self._mentions(path) for path in texts}
        sought = {name for each in mentions.values() for name in each.probed}
        local = [path for path in texts if not path.startswith("/")]
        directories = {*reads.directories, *(os.path.dirname(path) or "." for path in local)}
        files = {*reads.files, *texts}
        if embedding := [path for path, each in mentions.items() if each.assembler_reads]:
            directories.add(".")
            files.update(self._embedded(step, {*local, *embedding}, directories))
        return Reads(reads.own, files - reads.own, sought, directories)

    def _embedded(self, step: Step, sources: Iterable[str], directories: Set[str]) -> Set[str]:
        """What the assembler may have read for .incbin and .include, however deeply."""
        found: set[str] = set()
        texts = [os.fsencode("\n".join(step.arguments))]
        texts += (Path(self._root, path).read_bytes() for path in sources)
        while texts:
            names = clues.literals(texts.pop())
            paths = {
                os.path.join(directory, name) for directory in directories for name in names
            } - found
            for path in (path for path in paths if os.path.isfile(located(self._root, path))):
                found.add(path)
                if self._mentions(path).assembler_reads:
                    texts.append(Path(self._root, path).read_bytes())
        return found

    def _with_libraries(self, step: Step, reads: Reads) -> Reads:
        files = set(clues.in_linker_depfile(self._root, self._text_of_report(step))) - reads.own
        members = {member for path in files for member in clues.in_thin_archive(self._root, path)}
        sought = set(_library_names(files))
        return Reads(reads.own, {*reads.files, *files, *members}, sought, reads.directories)

    def _with_trace(self, step: Step, reads: Reads) -> Reads | None:
        if not Path(self._root, self._report(step)).exists():  # as with python -I
            return reads if step.declares_inputs else None
        trace = json.loads(self._text_of_report(step))
        if not (trace["is_complete"] or step.declares_inputs):
            return None
        modules, opened, directories = (
            {path.removeprefix(f"{self._root}/") or "." for path in trace[key]}
            for key in ("modules", "opened", "path")
        )
        opened = {path for path in opened if not path.startswith(("/dev/", "/proc/", "/sys/"))}
        files = {path for path in modules | opened if os.path.exists(located(self._root, path))}
        sought = opened - files
        if step.kind == "cython":  # It takes in the .pxd file of the same name, if there is one.
            directory, name = os.path.split(step.inputs[0])
            sought.add(f"{name.removesuffix('.pyx')}.pxd")
            directories.add(directory or ".")
        return Reads(
            reads.own,
            {*reads.files, *files} - reads.own,
            sought,
            {*reads.directories, *directories},
        )


def _library_names(files: Iterable[str]) -> Iterator[str]:
    """-lNAME takes whichever of the two kinds it meets first."""
    for stem, suffix in (os.path.splitext(os.path.basename(path)) for path in files):
        if suffix in (".a", ".so"):
            yield from (f"{stem}.a", f"{stem}.so")
