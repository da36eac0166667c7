"""Each of PyPI's rules with a file that breaks it and one that does not, and the project's own."""

import io
import json
import os
import sys
import zipfile

import pytest
from support.commands import run
from support.kernels import cuda_project
from support.project import CONFIG, PYPROJECT
from support.tools import require_nvcc
from support.wheels import HEAD, make_sdist, make_wheel

from wheelkiln.audit.rules import upload
from wheelkiln.cli import main

INFO = "demo-1.0.dist-info"
RST = f"{HEAD}Description-Content-Type: text/x-rst\n\n"


@pytest.fixture
def rules(capsys, tmp_path):
    def found(*arguments):
        status = main(["-C", str(tmp_path), "check", "--json", *map(str, arguments)])
        findings = json.loads(capsys.readouterr().out)["findings"]
        assert status == any(finding["severity"] == "error" for finding in findings)
        return {finding["rule"] for finding in findings}

    return found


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


def test_wheels_that_pypi_accepted_pass(rules, tmp_path):
    wanted = ("requests", "PyYAML", "markupsafe", "cffi", "jinja2", "zope.interface", "six")
    run(sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", tmp_path, *wanted)
    assert len(list(tmp_path.glob("*.whl"))) == len(wanted)
    assert rules(tmp_path) == set()


def messages(project, *arguments, status=1):
    findings = project.run("check", "--json", "--private-index", *arguments, status=status).json[
        "findings"
    ]
    return [f"{finding['severity']} {finding['message']}" for finding in findings]


def test_a_forbidden_dependency_is_refused_at_planning_with_its_chain(project):
    libraries = "libraries: {a: {deps: [b]}, b: {sources: [k.cu]}}"
    project.extension(config=f"{CONFIG}    deps: [a]\n    forbid_deps: [cuda]\n{libraries}")
    project.write({"k.cu": ""})
    assert "demo._core -> a -> b -> cudart" in project.run("plan", "--config=cuda", status=2).stderr


def test_a_forbidden_library_is_found_in_the_binary_however_it_got_there(project):
    library = "libraries: {inner: {shared: true, sources: [i.c]}}"
    extra = f"    deps: [inner]\n    forbid_deps: [openmp]\n{library}"
    project.extension("inner()", 'extern "C" int inner();', config=CONFIG + extra)
    project.write(
        {"i.c": "int omp_get_max_threads(void); int inner(void) { return omp_get_max_threads(); }"}
    )
    (found,) = messages(project, project.wheel(env={"LDFLAGS": "-Wl,--as-needed -lgomp"}))
    assert found.endswith("-> demo/libinner.so -> libgomp.so.1")


def test_exports_and_a_baseline(project):
    config = "libraries: {api: {shared: true, sources: [api.c], exports: [%s]}}"
    project.write(
        {
            "pyproject.toml": PYPROJECT,
            "src/demo/__init__.py": "",
            "wheelkiln.yaml": config % '"api_*"',
        }
    )
    project.write({"api.c": "void api_a(void) {} void api_b(void) {} void helper(void) {}"})
    old = project.wheel("-o", "old")
    assert messages(project, old, status=0) == []

    project.write({"wheelkiln.yaml": config % "api_a, helper"})
    lacking, extra = messages(project, old)
    assert "does not export helper" in lacking
    assert "exports api_b" in extra
    (removed,) = messages(project, project.wheel(), "--baseline", old)
    assert "no longer exports api_b" in removed


def test_contents_and_a_module_that_git_ignores(project):
    project.write({"pyproject.toml": PYPROJECT, ".gitignore": "local.py", "src/demo/local.py": ""})
    project.write({"src/demo/__init__.py": "", "src/demo/big.csv": ""})
    project.write({"wheelkiln.yaml": 'contents: {require: [py.typed, "*.py"], forbid: ["*.csv"]}'})
    required, forbidden, module = messages(project, project.wheel())
    assert required.startswith("error Nothing matches py.typed")
    assert forbidden.startswith("error It has demo/big.csv")
    assert module.startswith("warning It lacks demo/local.py")


def test_check_requires_the_gpus_that_the_variant_asks_for(project):
    require_nvcc()
    wheel = cuda_project(project).wheel()
    assert messages(project, wheel, status=0) == []
    config = (project.root / "wheelkiln.yaml").read_text()
    project.write({"wheelkiln.yaml": config.replace("sm_80", "sm_80, sm_90")})
    (found,) = messages(project, wheel)
    assert "is none on 9.0, which wheelkiln.yaml:3 asks for" in found


def test_verify_imports_each_extension_outside_the_tree_and_runs_the_smoke_command(project):
    project.extension(config=CONFIG + 'verify: {command: [python, "{project}/smoke.py"]}')
    project.write(
        {
            "src/demo/__init__.py": "",
            "smoke.py": "import demo; assert 'site-packages' in demo.__file__",
        }
    )
    passed = project.run("verify", project.wheel(), "--json").json["wheels"][0]["passed"]
    assert passed == ["import demo", "import demo._core", "python {project}/smoke.py"]

    project.write({"smoke.py": "raise SystemExit(3)"})
    assert "with status 3" in project.run("verify", status=1).stderr


def test_verify_finds_a_symbol_that_nothing_defines(project):
    project.extension("absent()", "int absent();")
    project.wheel()
    said = project.run("verify", status=1).stderr
    assert "undefined symbol" in said
    assert "build it again: wheelkiln wheel" in said
