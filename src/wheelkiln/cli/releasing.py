"""`publish`, `release` and `matrix`."""

import argparse
import json
from pathlib import Path

from wheelkiln import console
from wheelkiln.cli.options import (
    add_examples,
    add_json,
    add_limit,
    add_timeout,
    add_zenodo_server,
    artifacts_of,
)
from wheelkiln.config.project import load_project
from wheelkiln.config.selection import Selection
from wheelkiln.errors import ConfigError
from wheelkiln.index.destination import Destination
from wheelkiln.index.publication import Publication
from wheelkiln.pipeline.cell import load_cell
from wheelkiln.release import releasing
from wheelkiln.release.matrix import cells_of


def define_publish(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a file or a folder")
    _add_destination(parser)
    add_limit(parser)
    parser.add_argument(
        "--dry-run", action="store_true", help="check and compare, and upload nothing"
    )
    add_json(parser)
    add_examples(
        parser, "publish dist/cuda --dry-run", "publish dist/release-1.0 --repository testpypi"
    )
    parser.set_defaults(run=_publish)


def define_release(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, metavar="DIR", help="the default is dist/release-VERSION/"
    )
    parser.add_argument(
        "--from",
        dest="prebuilt",
        action="append",
        default=[],
        type=Path,
        metavar="PATH",
        help="take the wheels from here, and build none",
    )
    parser.add_argument(
        "--upload",
        action="store_true",
        help="upload to the index, and to Zenodo if zenodo_record is set",
    )
    parser.add_argument("--draft", action="store_true", help="leave the Zenodo record unpublished")
    _add_destination(parser)
    add_zenodo_server(parser, "--zenodo-url")
    part = parser.add_argument_group("one CI job's share")
    part.add_argument(
        "--build-only", action="store_true", help="build, check and verify wheels; needs no tag"
    )
    part.add_argument("--variant", metavar="NAME", help="only this variant")
    part.add_argument("--python", metavar="X.Y", help="only this Python")
    add_json(parser)
    add_examples(
        parser,
        "release",
        "release --upload",
        "release --build-only --variant cuda -o wheelhouse",
        "release --from wheelhouse --upload",
    )
    parser.set_defaults(run=_release)


def define_matrix(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=("github", "gitlab"), default="github")
    add_json(parser)
    add_examples(parser, "matrix", "matrix --format gitlab > matrix.yml")
    parser.set_defaults(run=_matrix)


def _add_destination(parser: argparse.ArgumentParser) -> None:
    named = parser.add_mutually_exclusive_group()
    named.add_argument("--repository", default="", metavar="NAME", help="a section of .pypirc")
    named.add_argument("--repository-url", default="", metavar="URL", help="where uploads go")
    parser.add_argument("--index-url", default="", metavar="URL", help="where pip would look")
    add_timeout(parser)


def _destination(options: argparse.Namespace) -> Destination:
    urls = {"--repository-url": options.repository_url, "--index-url": options.index_url}
    for flag, url in urls.items():
        if url and not url.startswith(("http://", "https://")):
            raise ConfigError(f"{flag} must start with https:// or http://.")
    named = options.repository or options.repository_url
    return Destination(named, options.index_url, options.timeout)


def _publish(options: argparse.Namespace) -> None:
    files = artifacts_of(options, with_sdists=True)
    index = Publication(_destination(options), load_project(options.root))
    releasing.publish(files, index, dry_run=options.dry_run)
    if options.json:
        states = [{"path": str(path), "state": state} for path, state in index.states.items()]
        console.result_json({"repository": index.url, "files": states})
    else:
        console.result("\n".join(f"{path.name}: {state}" for path, state in index.states.items()))


def _release(options: argparse.Namespace) -> None:
    request, project = _request(options), load_cell(options.root, Selection()).project
    if options.build_only:
        _report(options, releasing.build_part(project, request, options.variant, options.python))
        return
    release = releasing.release(project, request)
    facts = {"version": release.version, "uploaded": options.upload}
    zenodo = release.deposit and release.deposit._asdict()
    _report(options, [*release.distributions, *release.companions], **facts, zenodo=zenodo)
    if release.deposit:
        console.note(str(release.deposit))
    ready = "is ready. Nothing was uploaded: add --upload"
    done = f"is on {release.index_url}" if release.index_url else ready
    console.note(f"Release {release.version} {done}")


def _request(options: argparse.Namespace) -> releasing.Request:
    if options.build_only and (options.upload or options.prebuilt):
        raise ConfigError("--build-only goes with neither --upload nor --from.")
    if (options.variant or options.python) and not options.build_only:
        hint = "For some of them, add --build-only."
        raise ConfigError("A release has all its wheels.", None, hint)
    is_named = options.upload or options.repository or options.repository_url
    destination = _destination(options) if is_named else None
    folder = options.output and options.output.absolute()
    return releasing.Request(
        folder, options.prebuilt, destination, options.upload, options.zenodo, options.draft
    )


def _report(options: argparse.Namespace, files: list[Path], **facts: object) -> None:
    if options.json:
        console.result_json({**facts, "files": [str(path) for path in files]})
    else:
        console.result("\n".join(map(str, files)))


def _matrix(options: argparse.Namespace) -> None:
    """One line of JSON, which is YAML too."""
    pairs = [(cell.selection.name, cell.python) for cell in cells_of(load_project(options.root))]
    matrix: object = {
        "include": [{"variant": variant, "python": python} for variant, python in pairs]
    }
    if options.format == "gitlab":
        jobs = [{"VARIANT": variant, "PYTHON": python} for variant, python in pairs]
        matrix = {".wheelkiln-matrix": {"parallel": {"matrix": jobs}}}
    console.result(json.dumps(matrix))
