"""Builds a project that keeps another backend, and rewrites its wheel into the cell's."""

import json
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelkiln import console, process
from wheelkiln.config import Project, Selection, Target, settings
from wheelkiln.errors import ConfigError, WheelkilnError
from wheelkiln.files import copy, locked_build_directory, write_if_changed
from wheelkiln.pipeline.backends import importing, nativeflags, othersystems, packing
from wheelkiln.pipeline.backends.frontend import Frontend, Kind
from wheelkiln.pipeline.backends.model import (
    Backend,
    Built,
    catch_forgotten_gpu_stack,
    require_buildable_here,
    warn_of_float_mode_flags,
)
from wheelkiln.pipeline.backends.other import linked, sdists
from wheelkiln.pipeline.backends.other.invocation import Invocation
from wheelkiln.pipeline.backends.other.signatures import compilers_of
from wheelkiln.pipeline.cell import Cell
from wheelkiln.pipeline.toolchains import toolchains_of
from wheelkiln.planner.gnu import linker, startfiles
from wheelkiln.planner.layout import relative_to_member
from wheelkiln.planner.stacks.model import GpuStack
from wheelkiln.rewrite import Rewrite
from wheelkiln.rewrite.preamble import Needs
from wheelkiln.rewrite.relabel import Relabel
from wheelkiln.rewrite.repair import Repair
from wheelkiln.rewrite.rpaths import SetRpaths
from wheelkiln.source.sdist import rewrite_sdist
from wheelkiln.toolchain.buildenv import tool_variables
from wheelkiln.toolchain.install.contents import digests_of
from wheelkiln.toolchain.libraries import UNBUNDLED
from wheelkiln.toolchain.libraries.cuda import find_conflicts_with_torch
from wheelkiln.toolchain.libraries.model import Context
from wheelkiln.toolchain.python import packages
from wheelkiln.wheel.layout import installed_path
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.native import with_native_flags
from wheelkiln.wheel.wheelfile import WheelFile, open_wheel


class OtherBackend(Backend):
    """Any backend of PEP 517. It is always called through `build`, with its requirements provided.

    Only its build can tell what it compiles, so each question about that is answered with yes.
    """

    is_own = False

    def __init__(self, project: Project) -> None:
        self._project = project

    def translate(self, call: Invocation) -> None:
        """Put the settings that this backend has terms for into the call. A subclass knows them."""
        call.guard_links_of_unknown_backend()

    def build(self, cells: Sequence[Cell], directory: Path | None) -> Iterator[Built]:
        for cell in cells:
            began = time.monotonic()
            try:
                built = self._build_one(cell.ready_to_build(), directory or cell.output_directory)
            except (WheelkilnError, OSError) as error:
                built = Built(cell, failure=error)
            yield built._replace(seconds=time.monotonic() - began)

    def build_sdist(self, cell: Cell, directory: Path, *, provides_requirements: bool) -> Path:
        if any(cell.sdist_identity):
            backend = self._project.backend
            location = cell.settings.location(
                settings.NAME_SUFFIX, settings.LOCAL_VERSION, settings.DEPENDENCIES
            )
            message = f"an sdist by {backend} cannot state this setting, so its wheel would differ."
            raise ConfigError(message, "Build the sdist without this variant.", at=location)
        frameworks = importing.frameworks_for_sdist(cell)
        frontend = Frontend(cell, variables=sdists.toolkit_variables(cell), frameworks=frameworks)
        python = frontend.python_with(_find_requirements(frontend, "sdist"))
        with TemporaryDirectory() as work:
            sdist = frontend.build(python, "sdist", Path(work))
            epoch = cell.settings[settings.SOURCE_DATE_EPOCH]
            added = sdists.settings_files(cell)
            sdists.warn_of_settings_that_pip_lacks(cell)
            return rewrite_sdist(sdist, Path(work, "unpacked"), directory, added, epoch=epoch)

    def sdist_cell(self, cell: Cell) -> Cell:
        """Return the project's plain cell, since this backend's sdist cannot name a variant."""
        return cell.selecting(Selection())

    def find_unmet_requirements(self, cell: Cell) -> list[str]:
        """Return nothing, since the backend runs in a process and an environment of its own."""
        return []

    def runs_tools(self) -> bool:
        return True

    def package_paths(self) -> list[str]:
        try:
            return self._project.package_paths()
        except ConfigError:  # Its layout is its backend's business.
            return []

    def may_compile(self, targets: Sequence[Target]) -> bool:
        return True

    def may_have_extensions(self, targets: Sequence[Target]) -> bool:
        return True

    def may_have_gpu_code(self, targets: Sequence[Target], stack: GpuStack) -> bool:
        return True

    def _build_one(self, cell: Cell, directory: Path) -> Built:
        """Have the backend build a wheel, and write it with the cell's name, version and tag."""
        call = self._prepare_call(cell)
        frontend = Frontend(
            cell, call.config_settings_for_hooks(), call.variables, frameworks=call.frameworks
        )
        build_directory = call.directory.parent
        with (
            locked_build_directory(build_directory),
            TemporaryDirectory(dir=build_directory) as work,
        ):
            _prepare_directory(call, Path(work))
            requirements = _find_requirements(frontend, "wheel")
            python = frontend.python_with(requirements)
            raw_wheel, native_flags = _build_and_watch(call, frontend, python, Path(work))
            compilers = _describe_compilers(call, raw_wheel)
            sites = frontend.import_directories(python)

            with open_wheel(raw_wheel) as opened:
                _require_expected_name(cell.project, opened)
                libraries = _find_linked_libraries(call, python, opened)
                rewrites = _rewrites(cell, opened, libraries, Path(work))
                releases = [each.dependency.release for each in libraries]
                if call.is_for_linux:
                    rewrites += packing.guard(cell, [*filter(None, releases)], call.toolchain, {})
                marked = with_native_flags(Wheel.read(opened), native_flags)
                wheel = packing.pack(cell, marked, rewrites, directory)
        versions = packages.versions(requirements, sites)
        for library in libraries:
            versions |= library.dependency.versions
        digests = digests_of(toolchains_of(cell, call.toolchain))
        return Built(cell, wheel, compilers=compilers, build_requires=versions, packages=digests)

    def _prepare_call(self, cell: Cell) -> Invocation:
        """Translate a cell's settings for the backend, and tell the user what came of that."""
        _refuse_own_keys(cell.project)
        require_buildable_here(cell)
        catch_forgotten_gpu_stack(cell)
        call = Invocation(cell)
        self.translate(call)
        call.finish()
        cell.announce_overrides()
        warn_of_float_mode_flags(cell)
        for warning in call.warnings:
            console.warn(warning)
        if call.toolchain:
            console.note(f"Using {call.toolchain}")
        return call


def _find_requirements(frontend: Frontend, kind: Kind) -> list[str]:
    """Return the build requirements: the project's, the cell's, and those the backend asks for."""
    stated = [*frontend.declared_requirements(), *frontend.cell.settings[settings.BUILD_REQUIRES]]
    python = frontend.python_with(stated)  # The backend must be installed before it can be asked.
    return [*stated, *frontend.ask_for_requirements(python, kind)]


def _build_and_watch(
    call: Invocation, frontend: Frontend, python: str, directory: Path
) -> tuple[Path, list[str]]:
    """Have the backend build its wheel. Return it, and any flags such as -march=native it used."""
    cell = call.cell
    flags = nativeflags.of_capabilities(cell)
    flags += nativeflags.in_variables({**cell.env.variables, **call.variables}.items(), cell.root)
    if call.toolchain:
        flags += call.toolchain.host.main.native_flags

    def watch(line: str) -> None:
        flags.extend(nativeflags.in_printed_line(line, cell.root))

    wheel = frontend._replace(watch=watch).build(python, "wheel", directory)
    return wheel, flags + nativeflags.in_compile_commands(call.directory)


def _require_expected_name(project: Project, wheel: WheelFile) -> None:
    """Raise ConfigError if the backend names the project otherwise than wheelkiln has read it."""
    expected, built = project.backends_name, wheel.name.project
    if expected and canonicalize_name(expected.text) != canonicalize_name(built):
        message = f"the project is named {expected.text} here, but its backend has built {built}."
        raise ConfigError(message, f"In wheelkiln.yaml, write: name: {built}", at=expected.location)


def _find_linked_libraries(
    call: Invocation, python: str, wheel: WheelFile
) -> list[linked.LinkedLibrary]:
    """Return the known libraries that the wheel links, as the backend's Python saw them."""
    if not wheel.binaries:
        return []
    cell = _as_built(call.cell, wheel)
    # Only that Python knows the order of PYTHONPATH, its own packages and those of .pth files.
    command = (python, "-c", "import json, sys; print(json.dumps(sys.path))")
    printed = process.check(command, cwd=cell.root, env=call.variables)
    sites = tuple(filter(None, json.loads(printed.splitlines()[-1])))
    cuda = call.toolchain.cuda if call.toolchain else None
    context = Context(
        env=cell.env._replace(site_directories=sites),
        settings=cell.settings,
        toolkit=cuda.toolkit if cuda else None,
        project=cell.project,
    )
    stated = [*wheel.requirements, *map(Requirement, cell.identity.dependencies)]
    libraries = linked.locate_all(linked.read_needs(wheel), context, stated)
    for warning in find_conflicts_with_torch([library.dependency for library in libraries]):
        console.warn(warning)
    return libraries


def _as_built(cell: Cell, wheel: WheelFile) -> Cell:
    """Return the cell as if pyproject.toml stated the wheel's requirements, as setup.py may do."""
    table = {"dependencies": [str(requirement) for requirement in wheel.requirements]}
    pyproject = {**cell.project.pyproject, "project": table}
    return cell._replace(project=cell.project._replace(pyproject=pyproject))


def _rewrites(
    cell: Cell, wheel: WheelFile, libraries: Sequence[linked.LinkedLibrary], work: Path
) -> list[Rewrite]:
    """Return the steps that give the backend's wheel its rpaths, tag, name and requirements."""
    of_libraries = {text for library in libraries for text in library.dependency.requirements}
    added = packing.added_requirements(_as_built(cell, wheel), tuple(sorted(of_libraries)))
    unstated = [text for text in added if Requirement(text) not in wheel.requirements]
    packing.warn_of_static_dependencies(cell, tuple(unstated))
    relabel = Relabel(cell.identity._replace(dependencies=tuple(unstated)))
    if not cell.platform.is_linux:
        needs = _needs_on_other_system(cell, wheel, libraries)
        return [*othersystems.rewrites(cell, needs, UNBUNDLED), relabel]
    return [
        SetRpaths(_extended_rpaths(wheel, libraries), work),
        Repair(cell.env, cell.settings, work / "manylinux", UNBUNDLED),
        relabel,
    ]


def _needs_on_other_system(
    cell: Cell, wheel: WheelFile, libraries: Sequence[linked.LinkedLibrary]
) -> dict[str, Needs]:
    """Return what each binary for Windows or macOS needs of the known libraries, by member."""
    needs = {}
    for member, binary in wheel.binaries.items():
        used = [library.dependency for library in libraries if member in library.members]
        torch = next((each.release for each in used if each.release), None)
        directories = [rpath for each in used for rpath in each.rpaths]
        needs[member] = othersystems.describe_needs(cell, torch, binary.needed, directories)
    return needs


def _extended_rpaths(
    wheel: WheelFile, libraries: Sequence[linked.LinkedLibrary]
) -> dict[str, list[str]]:
    """Return all the rpaths of each binary that lacks one to a library's package, by member."""
    extended: dict[str, list[str]] = {}
    for library in libraries:
        for member in library.members:
            path = installed_path(member)
            if path.startswith("../"):  # Outside site-packages, the way there differs by system.
                continue
            present = extended.get(member) or list(filter(None, wheel.binaries[member].rpaths))
            needed = map(linker.rpath_entry, relative_to_member(path, library.dependency.rpaths))
            missing = [entry for entry in needed if entry not in present]
            if missing:  # They come first, since the backend's may name this machine's directories.
                extended[member] = missing + present
    return extended


def _describe_compilers(call: Invocation, wheel: Path) -> dict[str, str]:
    """Return the compilers of a build, for its record.

    Where the backend or the setting `env` chose them, only the wheel's binaries can tell.
    """
    is_overridden = "CC" in call.resolved.variables or "CXX" in call.resolved.variables
    if call.toolchain and call.is_for_linux and not is_overridden:
        return call.toolchain.versions
    signatures = compilers_of(wheel)
    return {"compilers": "; ".join(signatures)} if signatures else {}


def _refuse_own_keys(project: Project) -> None:
    """Refuse the keys of wheelkiln.yaml that another backend would silently ignore."""
    keys = [target.name for target in project.targets]
    keys += (*project.generate, *project.files, *project.include, *project.exclude)
    locations = [key.location for key in keys]
    if project.version:
        locations.append(project.version.location)
    if locations:
        raise ConfigError(
            f"this is for wheelkiln's own backend, and pyproject.toml names {project.backend}.",
            'Remove it, or set build-backend = "wheelkiln.backend" under [build-system].',
            at=locations[0],
        )


def _prepare_directory(call: Invocation, work: Path) -> None:
    """Empty the backend's build directory, and write the files that the call needs.

    Nothing proves what an earlier build left there up to date. CMake and Meson keep their first
    settings for ever, Ninja goes by times, and setuptools does not notice a changed header.
    """
    shutil.rmtree(call.directory, ignore_errors=True)
    for path, text in call.files.items():
        write_if_changed(path, text)
    for name, text in startfiles.files(call.start_files_directory).items():
        write_if_changed(Path(name), text)
    for path, command in call.objects.items():
        process.check((*command, "-o", work / path.name), env=tool_variables(call.resolved))
        copy(work / path.name, path)
