"""Has each kind of step report what it read, and gathers that once the step has succeeded."""

import json
import os
from collections.abc import Iterable, Set
from functools import cache, partial
from pathlib import Path

from wheelkiln.cache import digest
from wheelkiln.planner.plan import Plan, Step
from wheelkiln.runner.staleness import commandlines, depscan, identity, tools
from wheelkiln.runner.staleness.buildlog import Reads
from wheelkiln.runner.staleness.contents import full_path
from wheelkiln.runner.staleness.tools import Tools

_TRACER = str(Path(__file__).with_name("tracing"))


class ReadTracker:
    """Finds out which files the steps of one plan read.

    Steps share most arguments and headers, so a tracker looks at each of them only once. It
    therefore serves one build, and no later one.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._root = str(plan.root)
        self._find_named_paths = cache(partial(commandlines.find_named_paths, self._root))
        self._find_tools = cache(partial(tools.find_tools, plan))
        self._scan_source = cache(lambda path: depscan.scan_source(full_path(self._root, path)))

    def instrument(self, step: Step) -> Step:
        """Return the step with what makes it report its reads, and remove its last report."""
        report = self._report_path(step)
        Path(self._root, report).unlink(missing_ok=True)
        if step.is_python:
            return self._with_tracer(step, report)
        if step.kind == "hip":
            # Each of clang's passes overwrites the depfile, but adds to this list.
            header_list = self._header_list_path(step)
            Path(self._root, header_list).unlink(missing_ok=True)
            return commandlines.with_header_list(step, header_list)
        if _is_host_link(step) and self._tools_for(step).linker_writes_depfile:
            return commandlines.with_linker_depfile(step, report)
        return step

    def collect(self, step: Step) -> Reads | None:
        """Return all that a step read when it ran.

        Return None if that cannot be known. Such a step runs in every build.
        """
        reads = self._reads_from_command(step)
        try:
            if step.is_python:
                return self._add_trace(step, reads)
            if step.depfile:
                return self._add_headers(step, reads)
            if _is_host_link(step):
                return self._add_libraries(step, reads)
        except (OSError, ValueError):  # The report is missing or malformed.
            return None
        return reads if step.declares_inputs else None

    def adopt(self, step: Step, files: Set[str], sought: Set[str]) -> Reads:
        """Return the reads of a step that did not run here, since another cell had its object.

        `files` are those that the step read in that cell, and `sought` the names it looked for.
        """
        reads = self._reads_from_command(step)
        return Reads(
            declared=reads.declared,
            files=files - reads.declared,
            sought=sought - reads.declared,
            directories={*reads.directories, *project_directories_of(files)},
        )

    def _report_path(self, step: Step) -> str:
        """Return the file in which a step lists its reads: its depfile, or else a hidden one."""
        if step.depfile:
            return step.depfile
        return f"{self._plan.directory}/.{digest(step.output)}.reads"

    def _header_list_path(self, step: Step) -> str:
        """Return the file in which clang lists the headers of all passes over a HIP source."""
        return f"{self._report_path(step)}.headers"

    def _read_text(self, path: str) -> str:
        return depscan.read_text(full_path(self._root, path))

    def _tools_for(self, step: Step) -> Tools:
        """Return the programs and directories that a step's compiler uses without naming them."""
        kind = "cuda" if step.is_device_link else step.kind.removesuffix("-header")
        return self._find_tools(kind, commandlines.find_tool_flags(step))

    def _reads_from_command(self, step: Step) -> Reads:
        """Return the reads that show without a report: a step's tools, and the paths it names."""
        declared = {step.output, *step.inputs}
        step_tools = self._tools_for(step)
        files = set(step_tools.programs)
        directories = set(step_tools.directories)

        for word in self._resolved_command(step):
            if word not in declared and word != step.depfile:
                named = self._find_named_paths(word)
                files.update(named.files)
                directories.update(named.directories)

        for variable in commandlines.SEARCH_PATH_VARIABLES:
            search_path = self._plan.env.get(variable)
            if search_path:
                for directory in search_path.split(os.pathsep):
                    directories.add(directory or ".")
        return Reads(declared, files - declared, set(), directories)

    def _resolved_command(self, step: Step) -> list[str]:
        """Return a step's whole command: its launcher, the path of its program, its arguments."""
        words = list(self._plan.launchers.get(step.kind, ()))
        program = identity.find_program(self._plan, step.arguments[0])
        if program:
            words.append(program)
        words += step.arguments[1:]
        return words

    def _add_headers(self, step: Step, reads: Reads) -> Reads:
        """Return `reads` with a compile step's headers, and with what its depfile leaves out."""
        source, *other_inputs = step.inputs
        texts = {source, *depscan.parse_compiler_depfile(self._read_text(step.depfile))}
        if step.kind == "hip":
            texts |= depscan.parse_header_list(self._read_text(self._header_list_path(step)))
        texts.difference_update(other_inputs)  # A precompiled header is no text to scan.

        sought: set[str] = set()
        with_assembler_include = set()
        for path in texts:
            unlisted = self._scan_source(path)
            sought.update(unlisted.probed_headers)
            if unlisted.has_assembler_include:
                with_assembler_include.add(path)

        files = {*reads.files, *texts}
        # #include "name" looks beside the including file first.
        directories = {*reads.directories, *project_directories_of(texts)}
        if with_assembler_include:
            directories.add(".")
            # A macro in any of the project's files may supply the name that is embedded.
            in_project = {path for path in texts if not path.startswith("/")}
            sources = in_project | with_assembler_include
            files |= self._find_embedded_files(step, sources, directories)
        return Reads(reads.declared, files - reads.declared, sought, directories)

    def _find_embedded_files(
        self, step: Step, sources: Iterable[str], directories: Set[str]
    ) -> set[str]:
        """Return what the assembler may have read for .incbin and .include, however deeply.

        That is each file in `directories` whose name is quoted in the step's command, in one of
        `sources`, or in an embedded file that has such a directive itself.
        """
        names = commandlines.find_quoted_strings(step)
        for source in sources:
            names |= depscan.find_quoted_strings(Path(self._root, source).read_bytes())

        embedded = set()
        while names:
            name = names.pop()
            for directory in directories:
                path = os.path.join(directory, name)
                if path in embedded or not os.path.isfile(full_path(self._root, path)):
                    continue
                embedded.add(path)
                if self._scan_source(path).has_assembler_include:
                    names |= depscan.find_quoted_strings(Path(self._root, path).read_bytes())
        return embedded

    def _add_libraries(self, step: Step, reads: Reads) -> Reads:
        """Return `reads` with all that the linker listed, and the members of its thin archives."""
        depfile_text = self._read_text(self._report_path(step))
        linked = depscan.parse_linker_depfile(self._root, depfile_text) - reads.declared
        files = {*reads.files, *linked}
        for path in linked:
            files.update(depscan.list_thin_archive(self._root, path))
        return Reads(reads.declared, files, _library_file_names(linked), reads.directories)

    def _with_tracer(self, step: Step, report: str) -> Step:
        """Return a Python step with the variables that make it list its reads in `report`."""
        inherited = self._plan.env.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
        python_path = f"{_TRACER}{os.pathsep}{inherited}" if inherited else _TRACER
        variables = [f"WHEELKILN_TRACE={self._root}/{report}", f"PYTHONPATH={python_path}"]
        if step.kind == "generate":
            # Python would take old bytecode for a module that changed within a second.
            variables.append("PYTHONDONTWRITEBYTECODE=1")
        return step._replace(variables=tuple(variables))

    def _add_trace(self, step: Step, reads: Reads) -> Reads | None:
        """Return `reads` with what a Python step imported and opened, or None if that is unsure."""
        report = self._report_path(step)
        if not Path(self._root, report).exists():  # as with python -I
            return reads if step.declares_inputs else None
        trace = json.loads(self._read_text(report))
        if not (trace["is_complete"] or step.declares_inputs):
            return None
        modules, opened, directories = (
            {path.removeprefix(f"{self._root}/") or "." for path in trace[key]}
            for key in ("modules", "opened", "path")
        )
        opened = {path for path in opened if not path.startswith(("/dev/", "/proc/", "/sys/"))}
        files = {path for path in modules | opened if os.path.exists(full_path(self._root, path))}
        sought = opened - files
        if step.kind == "cython":  # It takes in the .pxd file of the same name, if there is one.
            directory, name = os.path.split(step.inputs[0])
            sought.add(f"{name.removesuffix('.pyx')}.pxd")
            directories.add(directory or ".")
        return Reads(
            declared=reads.declared,
            files={*reads.files, *files} - reads.declared,
            sought=sought,
            directories={*reads.directories, *directories},
        )


def project_directories_of(paths: Iterable[str]) -> set[str]:
    """Return the directory of each path that lies in the project, which is each relative one."""
    return {os.path.dirname(path) or "." for path in paths if not path.startswith("/")}


def _is_host_link(step: Step) -> bool:
    """Return whether the step runs the host's linker."""
    return step.kind == "link" and not step.is_device_link


def _library_file_names(paths: Iterable[str]) -> set[str]:
    """Return both libNAME.a and libNAME.so for each library among `paths`.

    The linker takes whichever of the two it meets first, so a new one of either kind matters.
    """
    names = set()
    for path in paths:
        stem, suffix = os.path.splitext(os.path.basename(path))
        if suffix in (".a", ".so"):
            names.add(f"{stem}.a")
            names.add(f"{stem}.so")
    return names
