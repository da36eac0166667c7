"""Builds a wheel with wheelkiln's own backend."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from wheelkiln.config import Project, Target, settings, texts
from wheelkiln.errors import Problems
from wheelkiln.patterns import expand, matcher
from wheelkiln.pipeline import compilation, dependencies, record, requirements
from wheelkiln.pipeline.cell import Cell
from wheelkiln.pipeline.packing import pack
from wheelkiln.planner import conditions
from wheelkiln.planner.plan import Plan
from wheelkiln.rewrite import Rewrite
from wheelkiln.source.contents import Contents
from wheelkiln.wheel import prebuilt, tags
from wheelkiln.wheel.model import Wheel
from wheelkiln.wheel.writer import write_dist_info


class Draft(NamedTuple):
    """A wheel that lacks only its binaries."""

    cell: Cell
    plan: Plan
    wheel: Wheel


def build_wheel(cell: Cell, directory: Path) -> Path:
    drafted = draft(cell)
    with compilation.compiled(cell, drafted.plan) as plan:
        return complete(drafted._replace(plan=plan), directory)


def draft(cell: Cell, known: Contents | None = None) -> Draft:
    """`known` saves asking git again for each cell of a project."""
    cell, problems = requirements.provided(cell), Problems()
    with problems.gathering():
        contents = contents_of(cell, known)
    with problems.gathering():
        plan = compilation.plan(cell)
    with problems.gathering():
        distribution = dependencies.described(cell, () if problems.found else plan.requirements)
    problems.raise_any()
    members = members_of(cell, plan, contents)
    wheel = Wheel.of(
        distribution, cell.root, tags_of(cell, plan, members), contents.with_modes(members)
    )
    contents.name_held_back()
    return Draft(cell, plan, wheel)


def complete(compiled: Draft, directory: Path) -> Path:
    """The caller holds the build directory's lock."""
    cell, plan, wheel = compiled
    wheel = wheel._replace(members={**wheel.members, **built_members(cell, plan)})
    reuse = cell.root / plan.directory / "deflated"
    path = pack(cell, wheel, _rewrites(cell, plan), directory, reuse, plan.requirements)
    if plan.debug_files:
        from wheelkiln.pipeline.debuginfo import write_debug_archive

        epoch = cell.settings[settings.SOURCE_DATE_EPOCH]
        write_debug_archive(path, [cell.root / file for file in plan.debug_files], epoch)
    record.note_toolchain(cell, plan)
    return path


def write_metadata(cell: Cell, directory: Path) -> str:
    contents, plan = contents_of(cell), compilation.plan(cell)
    distribution = dependencies.described(cell, plan.requirements)
    wheel_tags = tags_of(cell, plan, members_of(cell, plan, contents))
    return write_dist_info(Wheel.of(distribution, cell.root, wheel_tags, {}), directory)


def contents_of(cell: Cell, known: Contents | None = None) -> Contents:
    """Before the plan, whose errors would not say that a submodule is missing."""
    packages = cell.project.declared_packages()
    contents = known or Contents(cell.root, packages)
    if contents.may_lack_files:
        targets = conditions.decide(cell.project, cell.settings, cell.env).targets
        read = [path for target in targets for path in (*target.sources, *target.include_dirs)]
        read += (path for made in cell.project.generate.values() for path in made.inputs)
        vendored = (path for target in targets for path in vendored_paths(target))
        contents.require_checked_out([*packages, *(path.text for path in read), *vendored])
    return contents


def vendored_paths(target: Target) -> list[str]:
    sources = filter(None, (part.source for part in target.cmake))
    return [*texts(target.prebuilt), *(f"{source.text}/CMakeLists.txt" for source in sources)]


def packaged_files(project: Project, contents: Contents) -> dict[str, Path]:
    extensions = [target.name.text for target in project.targets if target.is_extension]
    rules = (texts(project.exclude), texts(project.include))
    return contents.package_files(project.package_places(), *rules, extensions)


def members_of(cell: Cell, plan: Plan, contents: Contents) -> dict[str, Path]:
    """A prebuilt file in a package ships as the plan says, and not once more as data."""
    targets = (declared.under_any_build() for declared in cell.project.targets)
    patterns = (pattern.text for target in targets for pattern in target.prebuilt)
    linked = {cell.root / name for pattern in patterns for name in expand(cell.root, pattern)}
    files = packaged_files(cell.project, contents).items()
    return {name: path for name, path in files if path not in linked} | built_members(cell, plan)


def built_members(cell: Cell, plan: Plan) -> dict[str, Path]:
    """From the plan, never from what lies in the build directory: nothing stale can get in."""
    members, places = {}, cell.project.package_places()
    is_excluded = matcher(texts(cell.project.exclude) if plan.generated else ())
    for name, path in plan.generated.items():
        for package in (package for package in places if name.startswith(f"{package}/")):
            member = places[package] + name.removeprefix(package)
            if not (is_excluded(name) or is_excluded(member)):
                members[member] = cell.root / path
    return members | {member: cell.root / path for member, path in plan.binaries.items()}


def tags_of(cell: Cell, plan: Plan, members: Mapping[str, Path]) -> tags.Tags:
    abi3 = cell.settings.abi3
    if plan.extensions:
        return tags.for_extensions(plan.python.platform, plan.python.abi, abi3)
    built = built_members(cell, plan)
    files = {name: path for name, path in members.items() if name not in built}
    found = prebuilt.tags_for(files, cell.platform, plan.python.abi, abi3)
    if plan.binaries or plan.subprojects:
        return tags.on_platform(found, cell.platform.tag())
    return found


def _rewrites(cell: Cell, plan: Plan) -> Iterator[Rewrite]:
    if cell.settings[settings.MANYLINUX]:
        from wheelkiln.rewrite.repair import Repair

        recipe = plan.toolchain.host.recipe if plan.toolchain else None
        directories = recipe.library_directories(cell.platform) if recipe else []
        directories += map(Path, plan.library_directories)
        work = cell.root / plan.directory / "manylinux"
        # The wheel's own libraries are no candidates for bundling.
        links = (step for step in plan.steps if step.kind == "link")
        arguments = [
            a for step in links for a in step.arguments if not a.startswith(plan.directory)
        ]
        yield Repair(cell.env, cell.settings, work, plan.unbundled, directories, arguments)
