"""check, needs and verify judge the binaries behind a wheel's launchers, build by build."""

import json
import shutil
import zipfile

import pytest
from support.commands import run
from support.project import Project
from support.standins import beside, torch_wheel
from support.wheels import make_wheel

from wheelkiln.wheel.builds import LIST_NAME

CONFIG = """\
libraries:
  base: {shared: true, sources: [base.cpp], deps: [torch], exports: [base]}
extensions:
  demo._core: {sources: [csrc/module.cpp], deps: [base], forbid_deps: [openmp]}
defaults: {manylinux: auto}
variants:
  one: {torch.version: "1.89"}
  all:
    matrix: {torch.version: ["1.86", "1.89"]}
    one_wheel: true
verify:
  command: [python, "{project}/verify.py"]
"""
BASE = '#include <standin.h>\nextern "C" int base() { return OWN_FUNCTION(); }\n'
VERIFY = """
import demo, os, torch
mark = os.path.join(os.path.dirname(torch.__file__), "mark")
print("under test:", torch.__version__, demo._core.answer(), os.path.exists(mark))
open(mark, "w").close()
"""
OLD_BASE = "demo/torch1.86.libbase.so.build"


class Bench:
    """A project with a guarded wheel of one build and a wheel of two, and their frameworks."""

    def __init__(self, directory):
        self.torches = {
            each: torch_wheel(directory, each) for each in ("1.86.0", "1.88.0", "1.89.1")
        }
        self.env = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": directory}
        self.project = Project(directory / "project")
        self.project.extension("base()", 'extern "C" int base();', config=CONFIG)
        self.project.write({"base.cpp": BASE, "verify.py": VERIFY, ".gitignore": "build\ndist\n"})
        self.one = self.project.wheel("--variant=one", env=self.env)
        self.all = self.project.wheel("--variant=all", env=self.env)

    def ask(self, *arguments, status=0):
        return json.loads(
            self.project.run(*arguments, "--json", env=self.env, status=status).stdout
        )

    def read(self, member):
        with zipfile.ZipFile(self.all) as archive:
            return archive.read(member)

    def changed(self, directory, changes):
        """A copy of the wheel of two builds in which members are replaced, or removed by None."""
        with zipfile.ZipFile(self.all) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        metadata = members.pop("demo-1.0.dist-info/METADATA").decode()
        del members["demo-1.0.dist-info/RECORD"]
        return make_wheel(directory, members | changes, name=self.all.name, metadata=metadata)


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("builds"))


def test_launchers_give_no_finding(bench):
    for wheel in (bench.one, bench.all):
        assert bench.ask("check", wheel)["findings"] == []


def test_the_gate_takes_wheelkilns_own_files(bench, tmp_path):
    root = bench.project.root
    run("git", "init", "-q", cwd=root)
    run("git", "add", "-A", cwd=root)
    bench.project.run("index", bench.all, "-o", tmp_path / "index", "--dry-run", env=bench.env)
    shutil.rmtree(root / ".git")


def test_the_rules_see_a_fault_in_one_builds_binary(bench, tmp_path):
    source = "int omp_get_level(), gone(); int extra() { return omp_get_level() + gone(); }"
    (tmp_path / "base.c").write_text(source)
    flags = ("-shared", "-fPIC", "-fopenmp", "-ffast-math", "-Wl,-z,execstack")
    run("gcc", *flags, "base.c", "-o", "base.so", cwd=tmp_path)
    directory = bench.project.root / "dist/all"
    faulty = bench.changed(tmp_path, {OLD_BASE: (tmp_path / "base.so").read_bytes()})
    sound = shutil.move(bench.all, tmp_path / "sound")
    try:
        findings = bench.ask("check", shutil.copy(faulty, directory), status=1)["findings"]
    finally:
        shutil.move(sound, bench.all)

    messages = {finding["rule"]: finding["message"] for finding in findings}
    assert {"exports", "forbid-deps", "executable-stack", "floating-point-mode"} <= messages.keys()
    assert "demo/libbase.so -> libgomp.so.1" in messages["forbid-deps"]
    assert all(text.startswith("In the build for torch1.86: ") for text in messages.values())


@pytest.mark.parametrize(
    ("member", "content", "fault"),
    [
        (OLD_BASE, None, f"{OLD_BASE} is missing"),
        (OLD_BASE, b"text", f"{OLD_BASE} is no shared library"),
        ("demo/libbase.so", None, "demo/libbase.so is missing"),
        (f"demo-1.0.dist-info/{LIST_NAME}", b"{", "has a damaged"),
        (f"demo-1.0.dist-info/{LIST_NAME}", b'{"format": 1, "builds": []}', "has a damaged"),
    ],
)
def test_a_wrong_list_is_an_error(bench, tmp_path, member, content, fault):
    wheel = bench.changed(tmp_path, {member: content})
    (finding,) = bench.ask("check", wheel, status=1)["findings"]
    assert finding["rule"] == "archive" and fault in finding["message"]


def test_needs_lists_the_builds_and_judges_the_one_that_is_picked(bench):
    (one,) = bench.ask("needs", bench.one)["wheels"]
    assert "builds" not in one and one["libraries"]["libc10.so"] == "the requirement torch"
    (both,) = bench.ask("needs", bench.all)["wheels"]
    assert both["builds"] == [{"torch": "1.86", "cuda": None}, {"torch": "1.89", "cuda": None}]
    assert "torch 1.86 without CUDA" in bench.project.run("needs", bench.all).stdout

    for version, build in zip(("1.86.0", "1.89.1"), both["builds"], strict=True):
        (given,) = bench.ask("needs", bench.all, "--with", bench.torches[version])["wheels"]
        assert given["picked"] == build and given["unmet"] == []
    (third,) = bench.ask("needs", bench.all, "--with", bench.torches["1.88.0"], status=1)["wheels"]
    assert {need["kind"] for need in third["unmet"]} == {"release", "requirement", "symbol"}


def test_needs_reports_a_refusal_that_no_requirement_or_symbol_shows(bench, tmp_path):
    torch = torch_wheel(tmp_path, "1.89.1", string_abi=0)
    (needs,) = bench.ask("needs", bench.one, "--with", torch, status=1)["wheels"]
    assert {need["kind"] for need in needs["unmet"]} == {"release"}
    shutil.unpack_archive(torch, tmp_path / "site", "zip")
    assert "CXX11_ABI" in beside(bench.project, bench.one, tmp_path / "site", status=1)


def test_verify_runs_each_build_and_installs_each_release_once(bench):
    result = bench.project.run("verify", bench.all, bench.one, "--json", env=bench.env)
    lines = result.stderr.splitlines()
    tested = sorted(line.partition("under test: ")[2] for line in lines if "under test: " in line)
    assert tested == ["1.86.0 86 False", "1.89.1 89 False", "1.89.1 89 False"]
    assert len([line for line in lines if line.startswith("Installing torch")]) == 2

    both, one = json.loads(result.stdout)["wheels"]
    assert both["findings"] == one["findings"] == []
    assert one["passed"][:-1] == ["import demo", "import demo._core", "load demo/libbase.so"]
    assert {"import demo._core (torch1.86)", "import demo._core (torch1.89)"} < set(both["passed"])


def test_verify_notices_a_launcher_that_loads_nothing(bench, tmp_path):
    (tmp_path / "empty.c").write_text("")
    run("gcc", "-shared", "empty.c", "-o", "empty.so", cwd=tmp_path)
    changes = {"demo/libbase.so": (tmp_path / "empty.so").read_bytes(), "demo/__init__.py": b""}
    # The extension would load the library's build by itself.
    listed = json.loads(bench.read(f"demo-1.0.dist-info/{LIST_NAME}"))
    listed["builds"] = listed["builds"][:1]
    with zipfile.ZipFile(bench.all) as archive:
        members = archive.namelist()
    for member in members:
        if "_core" in member or "torch1.89" in member:
            changes[member] = None
            listed["builds"][0]["binaries"].pop(member, None)
    changes[f"demo-1.0.dist-info/{LIST_NAME}"] = json.dumps(listed).encode()

    wheel = bench.changed(tmp_path, changes)
    said = Project(tmp_path).run("verify", wheel, env=bench.env, status=1).stderr
    assert f"it does not load {OLD_BASE}" in said
