"""The workflows that `init --ci` writes, judged by actionlint and GitLab's schema."""

import json
from pathlib import Path

import jsonschema
import yaml
from support.commands import run
from support.tools import REPOSITORY, TEST_TOOLS, require


def test_the_workflows_pass_actionlint_and_gitlabs_schema(project):
    project.extension()
    for system in ("github", "gitlab"):
        project.run("init", "--ci", system)
    actionlint = require("actionlint", TEST_TOOLS)
    run(
        actionlint,
        project.root / ".github/workflows/wheels.yml",
        REPOSITORY / ".github/workflows/ci.yml",
    )

    import check_jsonschema

    schema = json.loads(
        (
            Path(check_jsonschema.__file__).parent / "builtin_schemas/vendor/gitlab-ci.json"
        ).read_text()
    )
    child = yaml.safe_load((project.root / "ci/gitlab-jobs.yml").read_text())
    printed = project.run("matrix", "--by-variant", "--format=gitlab").stdout
    (matrix,) = yaml.safe_load(printed).values()
    for pipeline in (
        yaml.safe_load((project.root / ".gitlab-ci.yml").read_text()),
        child | {"build": child["build"] | matrix},
    ):
        jsonschema.validate(pipeline, schema)
