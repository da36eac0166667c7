"""Each of PyPI's rules, with a file that breaks it and one that does not."""

import io
import os
import zipfile

import pytest
from support.wheels import HEAD, make_sdist, make_wheel

from wheelkiln.audit.rules import upload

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
    assert [(path, f.rule) for path, f in upload.set_findings(wheels)] == [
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
    for source in ("", " @ file:///somewhere"):
        files = {"PKG-INFO": HEAD, "pyproject.toml": backend.format(source)}
        assert rules(make_sdist(tmp_path / "e", files)) == {"build-requirements"}
    good.write_bytes(good.read_bytes()[:-5])
    assert rules(good) == {"archive"}


def test_every_finding_is_reported_and_a_private_index_has_fewer_rules(rules, tmp_path):
    wheel = make_wheel(
        tmp_path, {"demo-1.0+x.dist-info/WHEEL": None}, name="demo-1.0+x-py3-none-linux_x86_64.whl"
    )
    assert rules(wheel) == {"missing-file", "local-version", "platform-tag"}
    assert rules(wheel, "--private-index") == {"missing-file"}
