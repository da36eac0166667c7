"""Each kind of bad file goes through each command that sends files, and nothing arrives."""

import shutil

import pytest
from support.commands import run
from support.keys import private_key
from support.project import CONFIG, module_source
from support.releases import CITABLE, REQUIRES
from support.wheelkiln_itself import commit_and_tag
from support.wheels import HEAD, make_wheel

pytestmark = [pytest.mark.in_process, pytest.mark.usefixtures("unverified")]

COMMANDS = ("release", "publish", "index", "zenodo")
IGNORED = "build/\ndist/\n*.egg-info/\nlocal*\n.env\n"
SETUPTOOLS = (
    CITABLE.replace(REQUIRES, '["setuptools"]')
    .replace("wheelkiln.backend", "setuptools.build_meta")
    .replace('"MIT"', '{text = "MIT"}')
)
NATIVE = {"wheelkiln.yaml": CONFIG, "csrc/module.cpp": module_source()}


def commit(project, files=None):
    project.write({"pyproject.toml": CITABLE, "wheelkiln.yaml": "", ".gitignore": IGNORED})
    project.write({"src/demo/__init__.py": "", **(files or {})})
    commit_and_tag(project.root, "v1.0")


def build(project, house, *options):
    project.run("wheel", "-o", house, *options)
    project.run("sdist", "-o", house)


def built_from(committed=None, uncommitted=None):
    """Return a case in which the project builds the bad files itself."""

    def case(project, house):
        commit(project, committed)
        project.write(uncommitted or {})
        build(project, house)

    return case


def a_file_that_is_gone_again(project, house):
    commit(project)
    project.write({"src/demo/notes.txt": "Not for anybody."})
    build(project, house)
    (project.root / "src/demo/notes.txt").unlink()


def a_wheel_from_an_ignored_source(project, house):
    config = CONFIG.replace("csrc/module.cpp", "csrc/*.cpp")
    commit(project, NATIVE | {"wheelkiln.yaml": config})
    project.write({"csrc/local.cpp": "int scratch;"})
    project.run("wheel", "-o", house)


def beside_a_sound_wheel(name):
    def case(project, house):
        commit(project)
        build(project, house)
        make_wheel(house, name=name)

    return case


def an_experiment(project, house):
    commit(project)
    build(project, house, "--config", "dbg")


def wheels_with_other_requirements(project, house):
    """No marker tells these two Pythons apart, so `release` cannot give them one list."""
    commit(project, NATIVE | {"wheelkiln.yaml": CONFIG + "pythons: ['3.13', '3.13t']"})
    make_wheel(house, name="demo-1.0-cp313-cp313-linux_x86_64.whl")
    metadata = HEAD + "Requires-Dist: numpy\n"
    make_wheel(house, name="demo-1.0-cp313-cp313t-linux_x86_64.whl", metadata=metadata)


def a_wheel_with_a_changed_member(project, house):
    commit(project)
    make_wheel(house, {"demo-1.0.dist-info/RECORD": b"demo/__init__.py,sha256=AAAA,12\n"})


def a_wheel_named_for_cuda(project, house):
    commit(project, {"wheelkiln.yaml": "variants: {fast: {local_version: cu130}}"})
    project.run("wheel", "--variant", "fast", "-o", house)


def a_wheel_with_flags_from_the_shell(project, house):
    commit(project, NATIVE)
    project.run("wheel", "-o", house, env={"CXXFLAGS": "-DTRACING"})


def a_wheel_that_needs_a_library_of_this_machine(project, house):
    source = module_source("omp_get_max_threads()", "#include <omp.h>")
    commit(project, {"wheelkiln.yaml": CONFIG + "    deps: [openmp]", "csrc/module.cpp": source})
    project.run("wheel", "-o", house)
    assert "[missing-library]" in project.run("check", house, "--private-index").stdout


FROM_A_PATH = CITABLE.replace(REQUIRES, '["wheelkiln @ file:///somewhere/wheelkiln"]')
OUTSIDE_HEADER = NATIVE | {
    "csrc/module.cpp": module_source("1", '#ifdef __aarch64__\n#include "../../neon.h"\n#endif'),
    "../neon.h": "",
}
URL_WITH_PASSWORD = 'dependencies = ["dep @ https://bot:sesame@example.org/dep.zip"]\n'
NATIVE_FLAG = {"wheelkiln.yaml": CONFIG + "defaults: {copts: [-march=native]}"}
GRAFTING = {"pyproject.toml": SETUPTOOLS, "MANIFEST.in": "graft src"}
# Each kind of bad file, with the rule that must name it.
CASES = {
    "a committed key": (built_from({"src/demo/server.txt": private_key()}), "secret"),
    "a key in the sdist alone": (built_from({"deploy/key": private_key()}), "secret"),
    "a file named like a secret": (built_from({"src/demo/credentials.json": "{}"}), "secret"),
    "a password": (built_from({"pyproject.toml": CITABLE + URL_WITH_PASSWORD}), "password"),
    "an untracked file": (a_file_that_is_gone_again, "untracked"),
    "an ignored source": (a_wheel_from_an_ignored_source, "untracked"),
    "an ignored file under setuptools": (
        built_from(GRAFTING, {"src/demo/local.txt": "Mine."}),
        "untracked",
    ),
    "a missing module": (built_from({}, {"src/demo/local/__init__.py": ""}), "missing-module"),
    "another project": (beside_a_sound_wheel("inhouse-1.0-py3-none-any.whl"), "other-project"),
    "another version": (beside_a_sound_wheel("demo-2.0-py3-none-any.whl"), "other-version"),
    "an unknown label": (beside_a_sound_wheel("demo-1.0+try-py3-none-any.whl"), "experiment"),
    "an experiment": (an_experiment, "experiment"),
    "no GPU code": (a_wheel_named_for_cuda, "gpu-label"),
    "the builder's processor": (built_from(NATIVE | NATIVE_FLAG), "processor-level"),
    "other requirements": (wheels_with_other_requirements, "requirements-differ"),
    "a path to build with": (built_from({"pyproject.toml": FROM_A_PATH}), "build-requirements"),
    "a header under #if": (built_from(OUTSIDE_HEADER), "missing-header"),
    "flags from the shell": (a_wheel_with_flags_from_the_shell, "experiment"),
    "a library of this machine": (a_wheel_that_needs_a_library_of_this_machine, "missing-library"),
    "a changed member": (a_wheel_with_a_changed_member, "record"),
}
# `release --from` takes one wheel for each cell, so it refuses these before the gate.
NOT_OF_THE_RELEASE = ("other-project", "other-version", "experiment")


@pytest.fixture
def send(project, index, zenodo, tmp_path):
    """Gives a function that sends a directory by one command, and returns what has arrived."""
    site = tmp_path / "site"

    def send_by(command, house, *options, status):
        arguments = {
            "release": ("release", "--from", house, "--upload", "--repository-url", index.url),
            "publish": ("publish", house, "--repository-url", index.url),
            "index": ("index", house, "-o", site),
            "zenodo": ("zenodo", "deposit", house, "--url", zenodo.url, "--record", "new"),
        }[command]
        result = project.run(*arguments, "--allow", "unknown-commit", *options, status=status)
        to_zenodo = [path for method, path, *_ in zenodo.requests if method != "GET"]
        return result.stderr, [*index.files(), *site.rglob("*"), *to_zenodo]

    return send_by


@pytest.mark.parametrize("kind", CASES)
def test_no_command_lets_a_bad_file_out(project, send, tmp_path, kind):
    make_files, rule = CASES[kind]
    house = tmp_path / "house"
    make_files(project, house)
    for command in COMMANDS:
        is_second_version = command == "zenodo" and rule == "other-version"
        said, arrived = send(command, house, status=2 if is_second_version else 1)
        assert arrived == [], command
        assert "sesame" not in said
        if command == "release" and rule in NOT_OF_THE_RELEASE and kind != "flags from the shell":
            assert "of this release" in said or "is not of version" in said
        elif not is_second_version:
            assert f"[{rule}]" in said, command


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_sends_a_key_that_is_allowed_by_name(project, send, tmp_path, command):
    house = tmp_path / "house"
    built_from({"src/demo/keys/server.pem": private_key()})(project, house)
    said, _ = send(command, house, "--allow", "demo/keys/client.pem", status=1)
    assert "demo/keys/server.pem holds a private key" in said
    _, arrived = send(command, house, "--allow", "demo/keys/server.pem", status=0)
    assert arrived


@pytest.mark.parametrize(
    "config",
    [
        "release: {allow: [untracked, secret]}",
        "release: {allow: [demo/*.env]}",
        "include: [demo/local.env]",
    ],
)
def test_one_line_in_the_project_overrules_a_finding(project, send, tmp_path, config):
    commit(project, {"wheelkiln.yaml": config})
    project.write({"src/demo/local.env": "A=1"})
    house = tmp_path / "house"
    make_wheel(house, {"demo/local.env": b"A=1"})
    assert send("publish", house, status=0)[1] == ["demo-1.0-py3-none-any.whl"]


def test_a_wildcard_alone_overrules_nothing(project, send, tmp_path):
    commit(project)
    make_wheel(tmp_path / "house", {"demo/.env": b"A=1"})
    said, arrived = send("publish", tmp_path / "house", "--allow", "**/*", status=2)
    assert "--allow: **/* names no rule and no file" in said
    assert arrived == []


def test_a_release_takes_no_wheel_of_an_unknown_commit(project, index, tmp_path):
    commit(project)
    project.run("wheel", "-o", tmp_path / "house")
    upload = ("release", "--from", tmp_path / "house", "--upload", "--repository-url", index.url)
    assert "[unknown-commit]" in project.run(*upload, status=1).stderr
    assert index.files() == []

    shutil.rmtree(tmp_path / "house")
    project.run("release", "--build-only", "-o", tmp_path / "house")
    project.run(*upload)
    assert len(index.files()) == 2


@pytest.mark.parametrize("hiding", ["", "--assume-unchanged", "--skip-worktree"])
def test_a_changed_tracked_file_stops_a_release_wherever_it_is(project, credentials, hiding):
    name = "src/demo/__init__.py" if hiding else "build/config.h"
    commit(project, {".gitignore": "/build/*/\n/dist/\n", name: "# One."})
    if hiding:
        run("git", "update-index", hiding, name, cwd=project.root)
    project.write({name: "# Two."})
    assert f" M {name}" in project.run("release", status=1).stderr


def test_a_tracked_link_does_not_cover_its_ignored_target(project, send, tmp_path):
    project.write({"local.txt": "Mine.", "src/demo/__init__.py": ""})
    (project.root / "src/demo/data.txt").symlink_to("../../local.txt")
    commit(project)
    make_wheel(tmp_path / "house", {"demo/data.txt": b"Mine."})
    assert "demo/data.txt is not tracked" in send("publish", tmp_path / "house", status=1)[0]


def test_what_a_build_makes_and_what_a_submodule_tracks_pass(project, send, tmp_path):
    library = tmp_path / "library"
    library.mkdir()
    (library / "value.h").write_text("#define VALUE 7\n")
    commit_and_tag(library, "v1")
    run("git", "init", "--quiet", project.root)
    local = ("-c", "protocol.file.allow=always")
    run("git", *local, "submodule", "add", library, "csrc/library", cwd=project.root)
    generate = "generate: {src/demo/version.py: {template: version.in}}\n"
    source = module_source("VALUE", '#include "library/value.h"')
    files = {"csrc/module.cpp": source, "version.in": "V = '@VERSION@'"}
    commit(project, files | {"wheelkiln.yaml": CONFIG + generate})
    build(project, tmp_path / "house")
    assert len(send("publish", tmp_path / "house", status=0)[1]) == 2


@pytest.mark.parametrize(
    ("variant", "passes"),
    [
        ("gpu: {}", False),
        ("fast: {name_suffix: -cuda12x}", False),
        ("fast: {local_version: rocm6.4}", False),
        ("fast: {rocm.enable: auto}", False),
        ("fast: {name_suffix: -cuda, cuda.enable: off}", True),
        ("amd64: {name_suffix: -no-cuda}", True),
        ("accurate: {name_suffix: -ship}", True),
    ],
)
def test_a_wheel_without_gpu_code_may_not_promise_any(project, send, tmp_path, variant, passes):
    commit(project, {"wheelkiln.yaml": f"variants: {{{variant}}}"})
    project.run("wheel", "--variant", variant.partition(":")[0], "-o", tmp_path / "house")
    said, arrived = send("index", tmp_path / "house", status=0 if passes else 1)
    assert bool(arrived) == passes
    assert ("[gpu-label]" in said) != passes


@pytest.mark.parametrize("kind", ["plain", "zip", "gztar"])
def test_other_files_for_zenodo_are_searched_too(project, zenodo, tmp_path, kind):
    commit(project)
    path = tmp_path / "data/notes.txt"
    path.parent.mkdir()
    path.write_text(private_key() + "\n" * 10_000)
    if kind != "plain":
        path = shutil.make_archive(tmp_path / "data", kind, tmp_path / "data")
    said = project.run("zenodo", "deposit", path, "--url", zenodo.url, "--record", "new", status=1)
    assert "notes.txt holds a private key" in said.stderr
    assert [method for method, *_ in zenodo.requests if method != "GET"] == []


def test_a_wheel_may_not_lack_tensorrt_because_none_was_found(project, send, tmp_path):
    config = CONFIG + "    when: {tensorrt: {deps: [tensorrt]}}\ndefaults: {tensorrt.enable: %s}"
    commit(project, NATIVE | {"wheelkiln.yaml": config % "auto"})
    make_wheel(tmp_path / "house")
    said, arrived = send("index", tmp_path / "house", status=1)
    assert "tensorrt.enable to auto" in said
    assert arrived == []
    project.write({"wheelkiln.yaml": config % "off"})
    assert send("index", tmp_path / "house", status=0)[1]


@pytest.mark.parametrize("requires", ["[]", '["wheelkiln @ git+ssh://git@example.org/w"]'])
def test_pypi_takes_no_sdist_that_only_a_team_can_build(project, tmp_path, requires):
    commit(project, {"pyproject.toml": CITABLE.replace(REQUIRES, requires)})
    assert "[build-requirements]" in project.run("release", status=1).stderr
    project.run("release", "--repository-url", "http://127.0.0.1:9/")
