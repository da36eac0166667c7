"""Each of PyPI's rules, with a file that breaks it and one that does not."""

import io
import os
import sys
import zipfile

import pytest
from support.wheels import HEAD, make_sdist, make_wheel

from wheelkiln.audit.rules import upload
from wheelkiln.cli import main

INFO = "demo-1.0.dist-info"
RST = f"{HEAD}Description-Content-Type: text/x-rst\n\n"


def tagged(platform):
    return {"name": f"demo-1.0-py3-none-{platform}.whl"}


def saying(line):
    return {"metadata": f"{HEAD}{line}\n"}


@pytest.mark.parametrize(
    ("rule", "bad", "good"),
    [
        ("platform-tag", tagged("linux_x86_64"), tagged("manylinux_2_28_x86_64")),
        (
            "platform-tag",
            tagged("manylinux2014_aarch64.manylinux1_aarch64"),
            tagged("manylinux2014_aarch64"),
        ),
        ("platform-tag", tagged("macosx_11_1_arm64"), tagged("macosx_11_0_arm64")),
        (
            "local-version",
            {"name": "demo-1.0+cu13-py3-none-any.whl"},
            {"name": "demo-1.0.post1-py3-none-any.whl"},
        ),
        (
            "direct-url",
            saying("Requires-Dist: a @ https://example.org/a.whl"),
            saying("Requires-Dist: a>1"),
        ),
        (
            "classifier",
            saying("Classifier: Topic :: Nothing"),
            saying("Classifier: Topic :: Utilities"),
        ),
        ("summary", saying("Summary: " + "x" * 513), saying("Summary: " + "x" * 512)),
        (
            "url-label",
            saying(f"Project-URL: {'x' * 33}, https://example.org"),
            saying(f"Project-URL: {'x' * 32}, https://example.org"),
        ),
        (
            "description",
            {"metadata": RST + "`broken <link"},
            {"metadata": RST + "Title\n=====\n\nText."},
        ),
        (
            "license",
            saying("License: MIT\nLicense-Expression: MIT"),
            saying("License-Expression: MIT"),
        ),
        ("metadata", saying("Requires-Python: three"), saying("Requires-Python: >=3")),
        (
            "metadata-version",
            {"metadata": HEAD.replace("2.4", "2.0")},
            {"metadata": HEAD.replace("2.4", "1.2")},
        ),
        (
            "file-name",
            {"name": "De.Mo-1.0-py3-none-any.whl"},
            {"name": "de_mo-1.0-py3-none-any.whl"},
        ),
        (
            "file-name",
            {"metadata": HEAD.replace("1.0", "2.0")},
            {"metadata": HEAD.replace("demo", "Demo")},
        ),
        (
            "license-file",
            saying("License-File: L"),
            {**saying("License-File: L"), "files": {f"{INFO}/licenses/L": b"x"}},
        ),
        *(
            ("missing-file", {"files": {f"{INFO}/{n}": None}}, {})
            for n in ("WHEEL", "METADATA", "RECORD")
        ),
        ("record", {"files": {f"{INFO}/RECORD": b"demo/__init__.py,sha256=AAAA,12\n"}}, {}),
        ("zip-method", {"method": zipfile.ZIP_BZIP2}, {"method": zipfile.ZIP_STORED}),
    ],
)
def test_a_rule_of_names_and_metadata(rules, tmp_path, rule, bad, good):
    assert rule in rules(make_wheel(tmp_path / "bad", **bad))
    assert rules(make_wheel(tmp_path / "good", **good)) == set()


class Unseekable(io.BytesIO):
    def seek(self, *_):
        raise OSError


def copied(content, stream=None, change=lambda entry: None, again=()):
    stream = stream or io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(stream, "w") as new:
        for name in (*old.namelist(), *again):
            change(entry := zipfile.ZipInfo(name))
            new.writestr(entry, old.read(name))
    return stream.getvalue()


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("rule", "spoil"),
    [
        ("zip-descriptor", lambda content: copied(content, Unseekable())),
        ("zip-duplicate", lambda content: copied(content, again=["demo/__init__.py"])),
        (
            "zip-comment",
            lambda content: copied(content, change=lambda e: setattr(e, "comment", b"x")),
        ),
        ("zip-headers", lambda content: content.replace(b"demo/__init__", b"demo/__tini__", 1)),
        ("zip-trailing", lambda content: content + b"more"),
        ("zip-trailing", lambda content: b"#!/bin/sh\n" + content),
        ("crc", lambda content: content.replace(b"ANSWER = 42", b"ANSWER = 43")),
        ("archive", lambda content: content[:100]),
    ],
)
def test_a_rule_of_the_zip_format(rules, tmp_path, rule, spoil):
    wheel = make_wheel(tmp_path, method=zipfile.ZIP_STORED)
    wheel.write_bytes(copied(wheel.read_bytes()))
    assert rules(wheel) == set()
    wheel.write_bytes(spoil(wheel.read_bytes()))
    assert rules(wheel) == {rule}


def test_the_ratio_counts_only_over_64_mib(rules, tmp_path):
    assert rules(make_wheel(tmp_path, {"zeros": bytes(63 << 20)})) == set()
    assert rules(make_wheel(tmp_path, {"zeros": bytes(64 << 20)})) == {"compression-ratio"}


@pytest.mark.parametrize(
    ("size", "granted", "refused"),
    [
        (100 << 20, 1, False),
        ((100 << 20) + 1, 1, True),
        (200 << 20, 200 << 20, False),
        ((1 << 30) + 1, 2 << 30, True),
    ],
)
def test_the_file_limit_and_grants(tmp_path, size, granted, refused):
    wheel = make_wheel(tmp_path)
    os.truncate(wheel, size)
    assert (
        "file-size" in {finding.rule for finding in upload.file_findings(wheel, granted)}
    ) == refused


def test_the_project_limit(tmp_path):
    wheels = [make_wheel(tmp_path, name=f"demo-{n}-py3-none-any.whl") for n in range(11)]
    for wheel in wheels:
        os.truncate(wheel, 1 << 30)
    assert [(path, f.rule) for path, f in upload.check_together(wheels)] == [
        (wheels[-1], "project-size")
    ]


def test_sdists(rules, tmp_path):
    backend = '[build-system]\nbuild-backend = "wheelkiln.backend"\nrequires = ["wheelkiln{}"]'
    good = make_sdist(
        tmp_path / "a",
        {"PKG-INFO": HEAD, "pyproject.toml": backend.format(" @ git+https://example.org/w")},
    )
    assert rules(good) == set()
    assert rules(good, make_sdist(tmp_path / "b")) == {"second-sdist"}
    assert rules(make_sdist(tmp_path / "c", {})) == {"missing-file"}
    assert rules(make_sdist(tmp_path / "d", name="Demo-1.0")) == {"file-name"}
    for source, rule in (("", "unclaimed-name"), (" @ file:///somewhere", "build-requirements")):
        files = {"PKG-INFO": HEAD, "pyproject.toml": backend.format(source)}
        assert rules(make_sdist(tmp_path / "e", files)) == {rule}
    good.write_bytes(good.read_bytes()[:-5])
    assert rules(good) == {"archive"}


def test_every_finding_is_reported_and_a_private_index_has_fewer_rules(rules, tmp_path):
    wheel = make_wheel(
        tmp_path, {"demo-1.0+x.dist-info/WHEEL": None}, name="demo-1.0+x-py3-none-linux_x86_64.whl"
    )
    assert rules(wheel) == {"missing-file", "local-version", "platform-tag"}
    assert rules(wheel, "--private-index") == {"missing-file"}


def scripts(text):
    return {"files": {f"{INFO}/entry_points.txt": text.encode()}}


@pytest.mark.parametrize(
    ("rule", "wheel"),
    [
        ("url", saying("Project-URL: Source, github.com/me/x")),
        ("url", saying("Project-URL: Source, git+https://example.org/me/x")),
        ("url", saying("Project-URL: Source,")),
        ("url", saying("Home-page: https://example.org:99999/")),
        ("url", saying("Download-URL: ftp://example.org/x")),
        ("url-label", saying("Project-URL: , https://example.org")),
        ("email", saying("Author-email: me@localhost")),
        ("email", saying("Maintainer-email: Me <me@machine.local>")),
        ("email", saying("Author-email: me")),
        ("provides", saying("Provides-Dist: not a name")),
        ("direct-url", saying("Obsoletes-Dist: a @ https://example.org/a.whl")),
        ("script-name", scripts("[console_scripts]\ndemo++ = demo:main")),
        ("script-name", scripts("[gui_scripts]\n../demo = demo:main")),
        ("metadata-too-new", {"metadata": HEAD.replace("2.4", "2.6")}),
    ],
)
def test_what_only_pypi_refuses(rules, tmp_path, rule, wheel):
    made = make_wheel(tmp_path, **wheel)
    assert (rules(made), rules(made, "--private-index")) == ({rule}, set())


@pytest.mark.parametrize(
    "wheel",
    [
        saying("Project-URL: Source, HTTPS://example.org:8080/a b/ü?c=d#e"),
        saying('Author-email: "Family, Given" <me+x@example.org>'),
        saying("Author-email: A <a@example.org>, B <b@example.org>"),
        scripts("[console_scripts]\ndémo-2.x = a:b\nDémo-2.x = a:b\n[plugins]\nc++ = a:b"),
    ],
)
def test_unusual_urls_addresses_and_scripts_pass(rules, tmp_path, wheel):
    assert rules(make_wheel(tmp_path, **wheel)) == set()


def test_one_bad_address_among_several_is_a_warning(tmp_path):
    wheel = make_wheel(tmp_path, **saying("Author-email: a@example.org, me@localhost"))
    assert [(f.rule, f.severity) for f in upload.file_findings(wheel)] == [("email", "warning")]


@pytest.mark.parametrize(
    ("rule", "wheel"),
    [
        ("entry-points", scripts("demo = demo:main")),
        ("metadata-version", {"metadata": HEAD.replace("2.4", "9.0")}),
        ("license-file", {"metadata": HEAD.replace("2.4", "2.6") + "License-File: GONE\n"}),
    ],
)
def test_what_a_private_index_is_not_spared(rules, tmp_path, rule, wheel):
    assert rules(make_wheel(tmp_path, **wheel), "--private-index") == {rule}


def test_an_sdist_has_no_compression_ratio(rules, tmp_path):
    assert rules(make_sdist(tmp_path, {"PKG-INFO": HEAD, "zeros": "0" * (65 << 20)})) == set()


@pytest.mark.parametrize("has_twine", [True, False])
def test_a_repository_url_needs_no_twine(tmp_path, monkeypatch, has_twine):
    from twine.utils import DEFAULT_REPOSITORY, TEST_REPOSITORY

    if not has_twine:
        monkeypatch.setitem(sys.modules, "twine.utils", None)
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "demo"\nversion = "1.0"\n')
    wheel = make_wheel(tmp_path / "dist", **saying("Author-email: me@localhost"))
    statuses = []
    for url in (DEFAULT_REPOSITORY, TEST_REPOSITORY, "https://pypi.example.org/team/"):
        (tmp_path / "wheelkiln.yaml").write_text(f"release: {{repository: '{url}'}}")
        statuses.append(main(["-C", str(tmp_path), "check", str(wheel)]))
    assert statuses == [1, 1, 0]
