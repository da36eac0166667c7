"""Has each kind of step report what it read, and gathers that once the step has succeeded."""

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
from wheelkiln.runner.staleness.trees import TreeWalk


class ReadTracker:
    """Finds out which files the steps of one plan read.

    Steps share most arguments and headers, so a tracker looks at each of them only once. It
    therefore serves one build, and no later one.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._root = str(plan.root)
        self._precompiling = {s.output: s for s in plan.steps if s.kind.endswith("-header")}
        self._find_named_paths = cache(partial(commandlines.find_named_paths, self._root))
        self._find_tools = cache(partial(tools.find_tools, plan))
        self._find_python_tools = cache(partial(tools.find_python_tools, plan))
        read = self._read_bytes
        self._scan_source = cache(lambda path: depscan.scan_source(read(path)))
        self._may_define = cache(lambda path, words: depscan.may_define(read(path), words))
        self._find_far_headers = cache(lambda path: depscan.find_far_headers(read(path)))
        self._find_cython_headers = cache(self._list_cython_headers)

    def instrument(self, step: Step) -> Step:
        """Return the step with what makes it report its reads, and remove its last report."""
        report = self._report_path(step)
        Path(self._root, report).unlink(missing_ok=True)
        if commandlines.has_passes_for_gpus(step):
            # Each of clang's passes overwrites the depfile, but adds to this list.
            header_list = self._header_list_path(step)
            Path(self._root, header_list).unlink(missing_ok=True)
            return commandlines.with_header_list(step, header_list)
        if step.depfile:
            return identity.with_spelled_header_paths(self._plan, step)
        if _is_host_link(step) and self._tools_for(step).linker_writes_depfile:
            return commandlines.with_linker_depfile(step, report)
        return step

    def expected_directories(self, steps: Iterable[Step]) -> set[str]:
        """Return the directories that steps are known to read from before they have run."""
        directories: set[str] = set()
        files: set[str] = set()
        for step in steps:
            reads = self._reads_from_command(step)
            directories.update(reads.directories)
            files.update(step.inputs, reads.files)
        return directories | directories_of(files)

    def collect(self, step: Step) -> Reads | None:
        """Return all that a step read when it ran.

        Return None if that cannot be known. Such a step runs in every build.
        """
        reads = self._reads_from_command(step)
        try:
            if step.kind == "cython":
                return self._add_cython_headers(step, reads)
            if step.depfile:
                return self._add_headers(step, reads)
            if _is_host_link(step):
                return self._add_libraries(step, reads)
        except (OSError, ValueError):  # The report is missing or malformed.
            return None
        return reads if step.declares_inputs else None

    def adopt(
        self, step: Step, files: Set[str], sought: Set[str], *, has_computed_probes: bool
    ) -> Reads:
        """Return the reads of a step that did not run here, since another cell had its object.

        `files` are those that the step read in that cell, and `sought` the names it looked for.
        """
        reads = self._reads_from_command(step)
        return Reads(
            declared=reads.declared,
            files=files - reads.declared,
            sought=sought - reads.declared,
            directories={*reads.directories, *self._including_directories(files - reads.files)},
            has_computed_probes=has_computed_probes,
        )

    def _report_path(self, step: Step) -> str:
        """Return the file in which a step lists its reads: its depfile, or else a hidden one."""
        if step.kind == "cython":
            return f"{step.output}.dep"
        if step.depfile:
            return step.depfile
        return f"{self._plan.directory}/.{digest(step.output)}.reads"

    def _header_list_path(self, step: Step) -> str:
        """Return the file in which clang lists the headers of all passes over a GPU source."""
        return f"{self._report_path(step)}.headers"

    def _read_text(self, path: str) -> str:
        return depscan.read_text(full_path(self._root, path))

    def _tools_for(self, step: Step) -> Tools:
        """Return the programs and directories that a step's compiler uses without naming them."""
        if step.is_python:
            return self._find_python_tools(step.arguments[0])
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

    def _add_headers(self, step: Step, reads: Reads) -> Reads | None:
        """Return `reads` with a compile step's headers, and with what its depfile leaves out.

        Return None if the assembler or the optimiser opens files too, since neither lists them.
        """
        texts = self._list_texts(step)
        definitions = commandlines.as_definitions(self._root, step)
        scans = [depscan.scan_source(definitions), *map(self._scan_source, texts)]
        if any(scan.has_assembler_include for scan in scans):
            return None
        if commandlines.reads_unnamed_profiles(self._root, step):
            return None

        sought = {name for scan in scans for name in scan.probed_headers}
        has_computed_probes = self._has_computed_probes(step, texts, definitions)
        if has_computed_probes:
            sought |= depscan.find_far_headers(definitions)
            for path in texts:
                if full_path(self._root, path).startswith(f"{self._root}/"):
                    sought |= self._find_far_headers(path)

        return Reads(
            declared=reads.declared,
            files={*reads.files, *texts} - reads.declared,
            sought=sought,
            directories={*reads.directories, *self._including_directories(texts)},
            has_computed_probes=has_computed_probes,
        )

    def _has_computed_probes(self, step: Step, texts: Set[str], definitions: bytes) -> bool:
        """Return whether a macro may have chosen a name that the step's __has_include asked for."""
        # A macro from the precompiled header works in the source too.
        for path in self._precompiling.keys() & step.inputs:
            texts = texts | self._list_texts(self._precompiling[path])
        scans = [depscan.scan_source(definitions), *map(self._scan_source, texts)]
        if any(scan.has_computed_probes for scan in scans):
            return True
        words = frozenset(word for scan in scans for word in scan.replaceable_words)
        if not words:
            return False
        if depscan.may_define(definitions, words):
            return True
        return any(self._may_define(path, words) for path in texts)

    def _list_texts(self, step: Step) -> set[str]:
        """Return the source of a compile step, and the headers that the compiler has listed."""
        source, *precompiled = step.inputs
        texts = {source, *depscan.parse_compiler_depfile(self._read_text(step.depfile))}
        if commandlines.has_passes_for_gpus(step):
            texts |= depscan.parse_header_list(self._read_text(self._header_list_path(step)))
        return texts.difference(precompiled)

    def _read_bytes(self, path: str) -> bytes:
        with open(full_path(self._root, path), "rb") as file:
            return file.read()

    def _including_directories(self, texts: Iterable[str]) -> set[str]:
        """Return the directories of sources and headers, where their #include "name" looks first.

        Those in the build directory are left out. They hold objects, or are searched anyway.
        """
        own_prefix = f"{self._plan.directory}/"
        return directories_of(path for path in texts if not path.startswith(own_prefix))

    def _add_libraries(self, step: Step, reads: Reads) -> Reads:
        """Return `reads` with all that the linker listed, and the members of its thin archives."""
        depfile_text = self._read_text(self._report_path(step))
        linked = depscan.parse_linker_depfile(self._root, depfile_text) - reads.declared
        files = {*reads.files, *linked}
        for path in linked:
            files.update(depscan.list_thin_archive(self._root, path))
        return Reads(reads.declared, files, _library_file_names(linked), reads.directories)

    def _add_cython_headers(self, step: Step, reads: Reads) -> Reads:
        """Return `reads` with the .pxd and .pxi files that Cython may have read.

        Its depfile comes from a pattern that misses some forms of cimport. So all such files of
        the project count too.
        """
        source_directory, name = os.path.split(step.inputs[0])
        directories = {*reads.directories, source_directory or "."}
        files = depscan.parse_cython_depfile(self._root, self._read_text(self._report_path(step)))
        for directory in directories:
            if not directory.startswith("/") or directory.startswith(self._plan.directory):
                files |= self._find_cython_headers(directory)
        return Reads(
            declared=reads.declared,
            files={*reads.files, *files} - reads.declared,
            sought={f"{name.removesuffix('.pyx')}.pxd"},  # It takes that in, if there is one.
            directories={*directories, *self._including_directories(files)},
        )

    def _list_cython_headers(self, directory: str) -> set[str]:
        """Return the .pxd and .pxi files at any depth below a directory."""
        walk = TreeWalk(self._root, self._plan.builds)
        walk.trees([directory])
        return {path for path in walk.files if path.endswith((".pxd", ".pxi"))}


def directories_of(paths: Iterable[str]) -> set[str]:
    """Return the directory of each path. That of a bare name is the project's root."""
    return {os.path.dirname(path) or "." for path in paths}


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
