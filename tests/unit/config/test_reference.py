"""The reference and the schemas that are generated from the settings."""

import json

import jsonschema
import pytest
import yaml
from support.tools import EXAMPLE, REPOSITORY

from wheelkiln.config.reference import generated_files


def test_the_reference_and_the_schemas_are_current():
    for name, text in generated_files().items():
        assert (REPOSITORY / name).read_text() == text, "Run scripts/generate_reference.py"


def test_the_schemas_take_real_files_and_refuse_a_typo():
    schemas = {n: json.loads(t) for n, t in generated_files().items() if n.endswith(".json")}
    of_project, of_config = schemas.values()
    jsonschema.validate(yaml.safe_load((EXAMPLE / "wheelkiln.yaml").read_text()), of_project)
    for config in (REPOSITORY / "configs").iterdir():
        jsonschema.validate(yaml.safe_load(config.read_text()), of_config)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"cuda": {"capabilites": []}}, of_config)
