"""A release of a version that Zenodo's GitHub integration has archived."""

import pytest
from support.releases import CITABLE, servers
from support.wheelkiln_itself import commit_and_tag


@pytest.mark.usefixtures("credentials")
def test_the_release_goes_on_and_names_that_record(project, index, zenodo):
    archive = zenodo.handle.archive_from_github("me/demo: v1.0", "v1.0")
    config = f"release: {{zenodo_record: {archive['parent']['id']}}}"
    project.write({"pyproject.toml": CITABLE, "src/demo/__init__.py": "", "wheelkiln.yaml": config})
    commit_and_tag(project.root, "v1.0")

    said = project.run("release", *servers(index, zenodo)).output

    assert f"10.5281/zenodo.{archive['id']}" in said
    assert len(list(index.directory.glob("demo-1.0*.whl"))) == 1
    assert {request[0] for request in zenodo.requests} == {"GET"}
