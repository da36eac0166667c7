"""The smaller sections of wheelkiln.yaml."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from wheelkiln.config import arguments, values
from wheelkiln.config.shapes import (
    ONE_LINE,
    Boolean,
    Field,
    ListOf,
    LocatedText,
    Named,
    Record,
    Schema,
    Shape,
    Text,
)
from wheelkiln.config.subprojects import CMakeParts
from wheelkiln.config.yamlnodes import Node, Scalar
from wheelkiln.errors import ConfigError, Located, Location

NO_REPOSITORY = "none"
_PATH = LocatedText("a path", values.ANY_PATH)


class Generator(NamedTuple):
    template: Located | None = None
    values: Mapping[str, str | None] = {}
    command: tuple[str, ...] = ()
    inputs: tuple[Located, ...] = ()


class _Generators(Shape[Generator]):
    label = "a mapping"
    record = Record(
        template=Field(_PATH, "A file in which each @KEY@ is replaced."),
        values=Field(arguments.Variables(), "The template's keys, beside NAME and VERSION."),
        command=Field(
            arguments.Command(), "Writes to {output}, or without that word to its output."
        ),
        inputs=Field(values.PATTERNS, "Files after whose change the command runs again."),
    )

    def read(self, node: Node, key: str) -> Generator:
        keys = self.record.read(node, key)
        if keys.keys() - {"values"} != {"template"} and keys.keys() - {"inputs"} != {"command"}:
            message = f"{key} needs either template, with its values, or command, with its inputs."
            raise ConfigError(message, at=node.location)
        return Generator(**keys)

    def schema(self) -> Schema:
        return self.record.schema()


class VersionSource(NamedTuple):
    """Without a file, git."""

    location: Location
    file: Located | None = None
    pattern: Located | None = None


class _VersionSources(Shape[VersionSource]):
    label = "git, or a mapping with file and pattern"
    record = Record(
        file=Field(_PATH, "The file that states the version."),
        pattern=Field(
            values.Regex(),
            "A regular expression whose groups, joined by dots, are the version."
            ' The default finds `__version__ = "1.2"`.',
        ),
    )

    def read(self, node: Node, key: str) -> VersionSource:
        if isinstance(node, Scalar):
            if node.text.lower() != "git":
                raise self.mismatch(node, key, "A fixed version belongs in pyproject.toml.")
            return VersionSource(node.location)
        source = VersionSource(node.location, **self.record.read(node, key))
        if not source.file:
            message = "version needs a file."
            raise ConfigError(message, "For git tags, write version: git", at=node.location)
        return source

    def schema(self) -> Schema:
        return {"anyOf": [{"const": "git"}, self.record.schema()]}


class StaticIndex(NamedTuple):
    location: Location
    directory: Path = Path("dist/index")
    base_url: str = ""
    metadata: bool = False
    all_wheels: bool = False
    url: str = ""


class _BaseUrl(Text):
    def read(self, node: Node, key: str) -> str:
        text = Located(self.text_of(node, key), node.location)
        values.refuse_misspelt_placeholder(text, ("tag", "version"))
        return super().read(node, key)


class _StaticIndexes(Shape[StaticIndex]):
    label = "a mapping"
    record = Record(
        folder=Field(
            Text("a path", values.PORTABLE_PATH), "Where it is written. The default is dist/index."
        ),
        base_url=Field(
            _BaseUrl(
                "a URL with no placeholders but {tag} and {version}",
                r"([^{}]|\{tag\}|\{version\})+",
            ),
            "Where the files are served, with {tag} and {version} for the release's."
            " Without it, the directory holds them.",
        ),
        metadata=Field(
            Boolean(), "With base_url: each wheel's .metadata file is served beside it."
        ),
        url=Field(Text("a URL", ONE_LINE), "Where the index is served, for its front page."),
        all_wheels=Field(Boolean(), "It also gets the wheels that go to the repository."),
    )

    def read(self, node: Node, key: str) -> StaticIndex:
        fields = dict(self.record.read(node, key))
        if "folder" in fields:
            fields["directory"] = Path(fields.pop("folder"))
        return StaticIndex(node.location, **fields)

    def schema(self) -> Schema:
        return self.record.schema()


class _Repository(LocatedText):
    """The names of sections keep their letter case."""

    def read(self, node: Node, key: str) -> Located:
        name = super().read(node, key)
        return name._replace(text=NO_REPOSITORY) if name.text.lower() == NO_REPOSITORY else name


GENERATE = Named(
    LocatedText("a path inside the project", r"(?!/|(.*/)?\.\.(/|$))[^\r\n]+"), _Generators()
)
VERSION = _VersionSources()
CONTENTS = Record(
    require=Field(values.PATTERNS, "Each pattern must match a member of the wheel."),
    forbid=Field(values.PATTERNS, "No pattern may match a member."),
)
VERIFY = Record(
    command=Field(
        arguments.Command(), "A smoke test. {project} stands for the project's directory."
    ),
    requires=Field(ListOf(values.Requirement(), "a list of requirements"), "What the test needs."),
)
PYTHONS = ListOf(
    LocatedText("a version from 3.10, such as 3.12 or 3.14t", r"3\.[0-9]{2}t?", lowers=True),
    "a list of versions",
)
RELEASE = Record(
    repository=Field(
        _Repository(), "A section of .pypirc, an upload URL, or none. The default is pypi."
    ),
    project_limit=Field(
        values.Size(), "The quota that PyPI granted to each project name. The default is 10G."
    ),
    static_index=Field(
        _StaticIndexes(), "An index for the wheels that the repository would refuse."
    ),
    notes=Field(_PATH, "The file with release notes. The default is RELEASE.md or CHANGELOG.md."),
    zenodo_record=Field(
        LocatedText("a record's number, or new", r"[0-9]+|new", lowers=True),
        "The Zenodo record that a release adds a version to, or new for the first one.",
    ),
)
NESTED = {
    "`cmake`": CMakeParts.record,
    "an entry of `generate`": _Generators.record,
    "`version`": _VersionSources.record,
    "`release.static_index`": _StaticIndexes.record,
}
