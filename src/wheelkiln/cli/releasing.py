"""`publish`, `release` and `matrix`."""

import json
from itertools import groupby
from pathlib import Path

from wheelkiln import console
from wheelkiln.cli.options import Options, Parser, artifacts_of
from wheelkiln.config import Selection, load_project
from wheelkiln.errors import ConfigError
from wheelkiln.index.destination import Destination
from wheelkiln.index.publication import Publication
from wheelkiln.pipeline.artifacts import WHEELS_AND_SDISTS
from wheelkiln.pipeline.cell import load_cell
from wheelkiln.pipeline.matrix import cells_of
from wheelkiln.release import releasing
from wheelkiln.release.manifest import released_files
from wheelkiln.release.routes import REPOSITORY


def define_publish(parser: Parser) -> None:
    parser.add_input("paths PATH", "a file or a directory", nargs="+")
    _add_destination(parser)
    parser.add_limit()
    parser.add_switch("--dry-run", "check and compare, and upload nothing")
    parser.add_json()
    parser.runs(
        _publish, "publish dist/cuda --dry-run", "publish dist/release-1.0 --repository testpypi"
    )


def define_release(parser: Parser) -> None:
    parser.add_value("-o --output DIR", "the default is dist/release-VERSION/", type=Path)
    parser.add_repeatable(
        "--from PATH", "take the wheels from here, and build none", dest="prebuilt", type=Path
    )
    parser.add_switch("--upload", "upload to the index, and to Zenodo if zenodo_record is set")
    parser.add_switch("--draft", "leave the Zenodo record unpublished")
    parser.add_switch("--no-zenodo", "leave Zenodo out")
    parser.add_value(
        "--static-index DIR",
        "replaces the directory of release.static_index, if there is one",
        type=Path,
    )
    _add_destination(parser)
    parser.add_zenodo_server("--zenodo-url")
    part = parser.add_argument_group("one CI job's share")
    parser.add_switch("--build-only", "build, check and verify wheels; needs no tag", part)
    parser.add_value("--variant NAME", "only this variant, or those of this matrix", part)
    parser.add_value("--python X.Y", "only this Python", part)
    parser.add_json()
    parser.runs(
        _release,
        "release",
        "release --upload",
        "release --build-only --variant cuda -o wheelhouse",
        "release --from wheelhouse --upload",
    )


def define_matrix(parser: Parser) -> None:
    parser.add_argument("--format", choices=("github", "gitlab"), default="github", help="the CI")
    parser.add_switch("--by-variant", "one job for all Pythons of a variant, which share kernels")
    parser.add_json()
    parser.runs(_matrix, "matrix --by-variant", "matrix --format gitlab > matrix.yml")


def _add_destination(parser: Parser) -> None:
    named = parser.add_mutually_exclusive_group()
    parser.add_value("--repository NAME", "a section of .pypirc", named, default="")
    parser.add_value("--repository-url URL", "where uploads go", named, default="")
    parser.add_value("--index-url URL", "where pip would look", default="")
    parser.add_timeout()


def _destination(options: Options) -> Destination:
    urls = {"--repository-url": options.repository_url, "--index-url": options.index_url}
    for flag, url in urls.items():
        if url and not url.startswith(("http://", "https://")):
            raise ConfigError(f"{flag} must start with https:// or http://.")
    named = options.repository or options.repository_url
    return Destination(named, options.index_url, options.timeout)


def _publish(options: Options) -> None:
    options.paths = released_files(options.paths, WHEELS_AND_SDISTS, place=REPOSITORY)
    if not options.paths:
        raise ConfigError("None of these files is for a repository.", "Name the files to upload.")
    files = artifacts_of(options, with_sdists=True)
    index = Publication(_destination(options), load_project(options.root))
    releasing.publish(files, index, dry_run=options.dry_run)
    if options.json:
        states = [{"path": str(path), "state": state} for path, state in index.states.items()]
        console.result_json({"repository": index.url, "files": states})
    else:
        console.result("\n".join(f"{path.name}: {state}" for path, state in index.states.items()))


def _release(options: Options) -> None:
    request, project = _request(options), load_cell(options.root, Selection()).project
    if options.build_only:
        _report(options, releasing.build_part(project, request, options.variant, options.python))
        return
    release = releasing.release(project, request)
    _report(options, release.files, **_facts(release, options))
    for path, places in release.routes.items():
        console.note(f"{path.name} -> {' and '.join(places).replace('_', ' ')}")
    if release.deposit:
        console.note(str(release.deposit))
    if (static := release.static) and static.served:
        console.note(f"These must be served at {static.base_url}")
        console.note("\n".join(f"  {path}" for path in static.served))
    homes = (release.index_url, static.directory if static and static.paths else "")
    ready = "is ready. Nothing was uploaded: add --upload"
    done = f"is on {' and '.join(str(home) for home in homes if home)}" if options.upload else ready
    console.note(f"Release {release.version} {done}")


def _facts(release: releasing.Release, options: Options) -> dict[str, object]:
    static = release.static
    return {
        "version": release.version,
        "uploaded": options.upload,
        "zenodo": release.deposit and release.deposit._asdict(),
        "destinations": {path.name: places for path, places in release.routes.items()},
        "static_index": static
        and {
            "folder": str(static.directory),
            "base_url": static.base_url or None,
            "files": [str(path) for path in static.served],
        },
    }


def _request(options: Options) -> releasing.Request:
    if options.build_only and (options.upload or options.prebuilt):
        raise ConfigError("--build-only goes with neither --upload nor --from.")
    if (options.variant or options.python) and not options.build_only:
        hint = "For some of them, add --build-only."
        raise ConfigError("A release has all its wheels.", hint)
    if options.draft and options.no_zenodo:
        raise ConfigError("--draft is about Zenodo, which --no-zenodo leaves out.")
    return releasing.Request(
        directory=options.output and options.output.resolve(),
        prebuilt=options.prebuilt,
        destination=_destination(options),
        uploads=options.upload,
        zenodo_url=options.zenodo,
        as_draft=options.draft,
        with_zenodo=not options.no_zenodo,
        static_directory=options.static_index and options.static_index.resolve(),
    )


def _report(options: Options, files: list[Path], **facts: object) -> None:
    if options.json:
        console.result_json({**facts, "files": [str(path) for path in files]})
    else:
        console.result("\n".join(map(str, files)))


def _matrix(options: Options) -> None:
    """One line of JSON, which is YAML too."""
    cells = cells_of(load_project(options.root))
    jobs = [{"variant": cell.selection.name, "python": str(cell.python)} for cell in cells]
    if options.by_variant:
        jobs = [
            {"variant": variant, "pythons": " ".join(str(cell.python) for cell in own)}
            for variant, own in groupby(cells, lambda cell: cell.selection.name)
        ]
    matrix: object = {"include": jobs}
    if options.format == "gitlab":
        variables = [{key.upper(): value for key, value in job.items()} for job in jobs]
        matrix = {".wheelkiln-matrix": {"parallel": {"matrix": variables}}}
    console.result(json.dumps(matrix))
