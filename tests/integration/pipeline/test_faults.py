"""Interruptions, a full disk, corrupt state and two builds at once."""

import os
import random
import re
import resource
import signal
import subprocess
import sys
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from support.commands import run
from support.inprocess import InProcessProject
from support.project import ANSWER, CONFIG
from support.releases import CITABLE, commit_and_tag

# It leaves a newer, broken output behind, as a compiler or linker that is cut off does.
STALLS = """\
c++ "$@" || exit
case "$*" in *"$STALL_AT"*) ;; *) exit;; esac
while [ "$1" != -o ]; do shift; done
echo half > "$2"
echo $$ > stalled.tmp && mv stalled.tmp stalled
exec sleep 600
"""


def heed_interrupts():
    """A shell starts its background jobs with SIGINT ignored, and their children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def start(project, *arguments, env=None, **options):
    return subprocess.Popen(
        [sys.executable, "-m", "wheelkiln", "-C", project.root, "wheel", *arguments],
        env=os.environ | (env or {}),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        **{"preexec_fn": heed_interrupts} | options,
    )


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def outputs(project):
    return {path.name: path.read_bytes() for path in project.root.glob("dist/*/[!.]*")}


def leftovers(project):
    return list(project.root.rglob("*.partial"))


@pytest.mark.parametrize("stage", ["module.cpp -o", "-shared"])
@pytest.mark.parametrize(
    "stop",
    [
        lambda pid: os.killpg(pid, signal.SIGINT),
        lambda pid: os.kill(pid, signal.SIGINT),
        lambda pid: os.kill(pid, signal.SIGTERM),
        lambda pid: os.kill(pid, signal.SIGKILL),
        lambda pid: os.killpg(pid, signal.SIGKILL),
    ],
    ids=["ctrl-c", "sigint", "sigterm", "sigkill", "sigkill-with-ninja"],
)
def test_a_stop_in_a_compiler_spoils_nothing(project, stage, stop, request):
    project.extension("1", config=f"{CONFIG}defaults: {{cxx: ./stalls}}")
    project.script("stalls", STALLS)
    project.wheel(env={"STALL_AT": "nowhere"})
    good = outputs(project)
    project.extension("2", config=f"{CONFIG}defaults: {{cxx: ./stalls}}")

    with start(project, env={"STALL_AT": stage}) as build:
        wait_for((project.root / "stalled").exists)
        compiler = int((project.root / "stalled").read_text())
        stop(build.pid)
        try:
            if "with-ninja" not in request.node.name:  # Then nobody is left to end it.
                wait_for(lambda: not is_running(compiler))
        finally:
            with suppress(ProcessLookupError):
                os.kill(compiler, signal.SIGKILL)
        assert "Traceback" not in build.communicate()[1]

    assert build.returncode
    assert outputs(project) == good
    assert project.python(project.wheel(env={"STALL_AT": "nowhere"}), ANSWER) == "2"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stop_while_packing_leaves_the_last_wheel(project, number):
    project.extension()
    project.wheel()
    good = outputs(project)
    project.write({"src/demo/data.bin": random.Random(0).randbytes(60 << 20)})

    with start(project) as build:
        wait_for(lambda: any(p.stat().st_size for p in project.root.glob("dist/*/*.partial")))
        build.send_signal(number)
        assert "Traceback" not in build.communicate()[1]

    assert build.returncode
    assert outputs(project) == good
    with zipfile.ZipFile(project.wheel()) as wheel:
        assert "demo/data.bin" in wheel.namelist() and wheel.testzip() is None
    assert not leftovers(project)


@pytest.mark.parametrize("room", [100, 3000, 10_000, 500_000])
def test_no_room_to_write_leaves_the_last_wheel(project, room):
    """A limit on file sizes fails the same writes as a full disk, and needs no root."""
    project.extension("1")
    project.wheel()
    good = outputs(project)
    project.extension("2", config=f"{CONFIG}defaults: {{defines: [CHANGED]}}")
    project.write({"src/demo/data.bin": random.Random(0).randbytes(1 << 20)})

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    with start(project, env={"PYTHONDONTWRITEBYTECODE": "1"}, preexec_fn=limit) as build:
        said = build.communicate()[1]

    assert build.returncode == 1 and "Traceback" not in said, said
    assert f"{project.root}/" in said.splitlines()[-1], said
    assert outputs(project) == good and not leftovers(project)
    assert project.python(project.wheel(), ANSWER) == "2"


def test_a_full_disk_under_the_log_is_named(project):
    project.extension("1")
    project.wheel()
    (log,) = project.root.glob("build/*/build.log")
    log.unlink()
    log.symlink_to("/dev/full")
    project.extension("2")
    assert f"{log}: No space left on device" in project.run("wheel", status=1).stderr


@pytest.mark.parametrize("command", ["sdist", "size", "shrink", "release", "stripped"])
def test_every_command_names_the_path_that_has_no_room(project, tmp_path, command):
    config = f"{CONFIG}defaults: {{manylinux: auto}}" if command == "release" else CONFIG
    # The binary is large only when it is unpacked, and the zeros are too.
    project.extension("big[0]", "volatile char big[1 << 20] = {1};", config=config)
    project.write({"pyproject.toml": CITABLE, "src/demo/zeros": bytes(1 << 20)})
    commit_and_tag(project.root, "v1.0")
    wheel = project.wheel("--set=strip=off")
    arguments = {
        "sdist": ["sdist"],
        "size": ["size", wheel],
        "shrink": ["shrink", wheel, "-o", tmp_path / "shrunk"],
        "release": ["release", "--build-only"],
        "stripped": ["wheel", "--set=strip=off", "--set=shrink=strip"],
    }[command]
    room = 300 if command == "sdist" else 500_000
    limited = ("prlimit", f"--fsize={room}", sys.executable, "-B", "-m", "wheelkiln")
    said = run(*limited, *arguments, cwd=project.root, env={"TMPDIR": tmp_path}, status=1).stderr
    assert re.search(rf"{re.escape(str(tmp_path))}\S*: File too large", said), said


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: random.Random(0).randbytes(len(content)),
        lambda content: b"[[], {}]",
    ],
    ids=["empty", "cut", "noise", "other-json"],
)
def test_any_corrupt_state_file_gives_the_same_wheel(project, tmp_path, damage):
    project.extension(config=f"{CONFIG}defaults: {{manylinux: auto}}")
    project.write({"src/demo/data.bin": bytes(range(256)) * 200})
    env = {"WHEELKILN_CACHE_DIR": tmp_path / "cache"}
    good = project.wheel(env=env).read_bytes()
    directories = (tmp_path / "cache", project.root / "build", project.root / "dist")
    states = sorted(
        path for directory in directories for path in directory.rglob("*") if path.is_file()
    )
    assert len(states) > 15
    project = InProcessProject(project.root)
    for path in (path for path in states if path.exists()):
        path.write_bytes(damage(path.read_bytes()))
        assert project.wheel(env=env).read_bytes() == good, path


def test_builds_at_once_do_not_corrupt_each_other(project):
    variants = "variants: {one: {defines: {N: 1}}, two: {defines: {N: 2}}}"
    project.extension("N", config=CONFIG + variants)
    builds = [start(project, f"--variant={name}") for name in ("one", "two", "one", "two", "one")]
    for build in builds:
        with build:
            said = build.communicate()[1]
        assert build.returncode == 0, said
    for name, answer in (("one", "1"), ("two", "2")):
        (wheel,) = project.root.glob(f"dist/{name}/*.whl")
        assert project.python(wheel, ANSWER) == answer
