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
from wheelkiln.planner.sources import find_matches
from wheelkiln.toolchain.buildenv import BuildEnv

_TEMPLATE_KEY = re.compile(r"@([A-Za-z_]\w*)@")


class Generated(NamedTuple):
    """The generated files of one build."""

    directory: str  # They all lie below it.
    paths: dict[str, str]  # the path of each, by its name in the project
    files: dict[str, str]  # the text of those that come from templates, by path
    steps: list[Step]  # the commands that write the others


def plan_generated(
    project: Project, env: BuildEnv, build_directory: str, template_values: Mapping[str, str]
) -> Generated:
    """Fill in the project's templates, and plan the commands of its other generators.

    `template_values` are those that every template has, such as VERSION.
    """
    problems = Problems()
    generated = Generated(f"{build_directory}/generated", paths={}, files={}, steps=[])
    for declared, generator in project.generate.items():
        name = os.path.normpath(declared.text)
        path = f"{generated.directory}/{name}"
        with problems.gathering():
            if (project.root / name).exists():
                message = f"{name} is generated, but the project has such a file too."
                raise ConfigError(message, "Remove one of the two.", at=declared.location)
            if generator.template:
                values = dict(template_values)
                values.update({key: value or "" for key, value in generator.values.items()})
                generated.files[path] = _fill_template(project.root, generator.template, values)
            else:
                step = _generator_step(env, name, path, generator, generated.paths, problems)
                generated.steps.append(step)
        generated.paths[name] = path
    problems.raise_any()
    return generated


def _fill_template(root: Path, template: Located, values: Mapping[str, str]) -> str:
    """Return a template's text with each @KEY@ replaced. A key without a value is an error."""
    try:
        text = (root / template.text).read_bytes().decode(errors="surrogateescape")
    except OSError as error:
        raise ConfigError(f"{template.text}: {error.strerror}.", at=template.location) from None

    problems = Problems()
    for match in _TEMPLATE_KEY.finditer(text):
        if match[1] not in values:
            line = text.count("\n", 0, match.start()) + 1
            problems.add(
                f"{match[0]} has no value.",
                f"Add it to values, at {template.location}.",
                suggestion(match[1], values),
                at=Location(template.text, line),
            )
    problems.raise_any()
    return _TEMPLATE_KEY.sub(lambda match: values[match[1]], text)


def _generator_step(
    env: BuildEnv,
    name: str,
    output: str,
    generator: Generator,
    earlier: Mapping[str, str],
    problems: Problems,
) -> Step:
    """Return the step that runs a generator's command to write `output`.

    `earlier` gives the path of each file that is generated before it, by its name in the project.
    """
    inputs = []
    for pattern in generator.inputs:
        inputs += find_matches(env.root, pattern, earlier, problems)
    # A file that the command names is an input, whether it is listed or not.
    for word in generator.command:
        if word in earlier or os.path.isfile(env.root / word):
            inputs.append(word)

    program, *words = generator.command
    is_python = program == "python"
    arguments = [env.executable if is_python else program]
    arguments += [earlier.get(word, word).replace("{output}", output) for word in words]
    return Step(
        kind="generate",
        label=name,
        arguments=tuple(arguments),
        output=output,
        inputs=tuple(dict.fromkeys(earlier.get(file, file) for file in inputs)),
        captures_output=not any("{output}" in word for word in words),
        is_python=is_python,
        declares_inputs=bool(generator.inputs),
        # Python would take old bytecode for a module that changed within a second.
        variables=("PYTHONDONTWRITEBYTECODE=1",),
    )
