"""A release that is cut off is finished by running it again."""

import itertools

import pytest
from support.releases import CITABLE, servers
from support.servers import CUT
from support.wheelkiln_itself import commit_and_tag
from support.zenodo_server import Zenodo

from wheelkiln import http
from wheelkiln.cli import main
from wheelkiln.release import releasing

pytestmark = pytest.mark.usefixtures("credentials")


@pytest.mark.parametrize("is_first_version", [True, False])
def test_cut_at_every_request_a_second_run_gives_exactly_one_publication(
    project, index, zenodo, is_first_version, monkeypatch
):
    monkeypatch.setattr(http._READS_AGAIN, "backoff_factor", 0)
    # Requests to the index do not depend on the kind of record, so they are cut in one case only.
    fronts = (index, zenodo) if is_first_version else (zenodo,)
    project.write({"pyproject.toml": CITABLE, "src/demo/__init__.py": ""})
    project.write(
        {"wheelkiln.yaml": f"release: {{zenodo_record: {'new' if is_first_version else 100}}}"}
    )
    commit_and_tag(project.root, "v1.0")
    project.run("release")
    directory = project.root / "dist/release-1.0"
    command = [
        "-C",
        str(project.root),
        "release",
        "--from",
        str(directory),
        *servers(index, zenodo),
    ]
    expected = {path.name: path.read_bytes() for path in directory.glob("[!.]*")}

    def attempt(cut_at, after_acting):
        """From that request on, the line is dead."""
        numbers = itertools.count()

        def meddle(_request, act):
            number = next(numbers)
            answer = act() if number < cut_at + after_acting else CUT
            return answer if number < cut_at else CUT

        for front in fronts:
            front.meddle = meddle
        return main(command), next(numbers)

    def start_afresh():
        for path in index.directory.iterdir():
            path.unlink()
        zenodo.handle = Zenodo()
        if not is_first_version:
            zenodo.handle._add("99", {"title": "demo", "version": "0.9"})["is_published"] = True

    # Assembling takes a second, so its first result serves every attempt. Its requests to the
    # index are then made by the upload.
    assemble, assembled = releasing.assemble, []

    def assemble_once(*arguments, **options):
        assembled.append(assembled[0] if assembled else assemble(*arguments, **options))
        return assembled[0]

    monkeypatch.setattr(releasing, "assemble", assemble_once)
    start_afresh()
    assert attempt(1000, False)[0] == 0
    start_afresh()
    status, count = attempt(1000, False)
    assert (status, count > 15) == (0, True)
    for cut in itertools.product(range(count), (False, True)):
        start_afresh()
        assert attempt(*cut)[0] != 0, cut
        assert attempt(1000, False)[0] == 0, cut
        (record,) = (
            r for r in zenodo.handle.records.values() if r["metadata"].get("version") != "0.9"
        )
        assert record["is_published"], cut
        assert {key: file["content"] for key, file in record["files"].items()} == expected
        assert [
            (index.directory / name).read_bytes() == expected[name] for name in index.files()
        ] == [True, True]
