"""Plans generated files. They lie in the build directory, and count as if in the project."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from wheelkiln.config import Project
from wheelkiln.config.sections import Generator
from wheelkiln.errors import ConfigError, Located, Location, Problems, suggestion
from wheelkiln.planner.plan import Step
from wheelkiln.planner.sources import matches
from wheelkiln.toolchain.buildenv import BuildEnv


class Generated(NamedTuple):
    directory: str
    paths: dict[str, str]
    files: dict[str, str]
    steps: list[Step]


def plan_generated(
    project: Project, env: BuildEnv, directory: str, facts: Mapping[str, str]
) -> Generated:
    """`facts` are the keys that every template has."""
    problems = Problems()
    planned = Generated(f"{directory}/generated", {}, {}, [])
    for target, generator in project.generate.items():
        name = os.path.normpath(target.text)
        path = f"{planned.directory}/{name}"
        with problems.gathering():
            if (project.root / name).exists():
                message = f"{name} is generated, but the project has such a file too."
                raise ConfigError(message, "Remove one of the two.", at=target.location)
            if generator.template:
                keys = {**facts, **{key: value or "" for key, value in generator.values.items()}}
                planned.files[path] = _filled(project.root, generator.template, keys)
            else:
                planned.steps.append(_command(env, name, generator, planned, problems))
        planned.paths[name] = path
    problems.raise_any()
    return planned


def _filled(root: Path, template: Located, keys: Mapping[str, str]) -> str:
    try:
        text = (root / template.text).read_bytes().decode(errors="surrogateescape")
    except OSError as error:
        raise ConfigError(f"{template.text}: {error.strerror}.", at=template.location) from None
    problems = Problems()

    def value(match: re.Match[str]) -> str:
        if match[1] not in keys:
            location = Location(template.text, text.count("\n", 0, match.start()) + 1)
            way_out = f"Add it to values, at {template.location}."
            problems.add(
                f"{match[0]} has no value.", way_out, suggestion(match[1], keys), at=location
            )
        return keys.get(match[1], "")

    filled = re.sub(r"@([A-Za-z_]\w*)@", value, text)
    problems.raise_any()
    return filled


def _command(
    env: BuildEnv, name: str, generator: Generator, earlier: Generated, problems: Problems
) -> Step:
    root, output = env.root, f"{earlier.directory}/{name}"
    program, *rest = generator.command
    listed = [file for p in generator.inputs for file in matches(root, p, earlier.paths, problems)]
    # A file that the command names is an input, whether it is listed or not.
    listed += [w for w in generator.command if w in earlier.paths or os.path.isfile(root / w)]
    arguments = (
        env.executable if program == "python" else program,
        *(earlier.paths.get(word, word).replace("{output}", output) for word in rest),
    )
    inputs = tuple(dict.fromkeys(earlier.paths.get(file, file) for file in listed))
    captures = not any("{output}" in word for word in rest)
    step = Step("generate", name, arguments, output, inputs, captures_output=captures)
    return step._replace(is_python=program == "python", declares_inputs=bool(generator.inputs))
