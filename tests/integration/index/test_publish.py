"""`publish` against a real pypiserver."""

import base64
import time

import pytest
from support.commands import run
from support.servers import CUT, Front
from support.tools import new_venv
from support.wheels import make_sdist, make_wheel

PASSWORD = "secret-index-password"


@pytest.fixture
def files(project):
    directory = project.root / "out"
    names = [f"demo-1.0-py3{minor}-none-any.whl" for minor in ("", "11", "12")]
    return [*(make_wheel(directory, name=name) for name in names), make_sdist(directory)]


def publish(project, index, *options, **how):
    return project.run("publish", "out", "--repository-url", index.url, *options, **how)


def uploads(index):
    return [request for request in index.requests if request[0] == "POST"]


def test_what_is_published_installs_and_a_second_run_skips_it(project, index, files, tmp_path):
    assert publish(project, index, "--dry-run").stdout.count("to upload") == 4
    assert index.files() == []
    assert publish(project, index).stdout.count("uploaded") == 4
    assert {f["state"] for f in publish(project, index, "--json").json["files"]} == {
        "already there"
    }

    assert len(uploads(index)) == 4
    python = new_venv(tmp_path / "venv", "pip")
    run(
        python,
        "-m",
        "pip",
        "--isolated",
        "install",
        "-i",
        f"{index.url}simple/",
        "demo",
        env={"PIP_CONFIG_FILE": "/dev/null"},
    )
    assert run(python, "-c", "import demo; print(demo.ANSWER)").stdout == "42\n"


def test_one_bad_file_stops_them_all(project, index, files):
    files[1].write_bytes(files[1].read_bytes() + b"trailing")
    assert "zip-trailing" in publish(project, index, status=1).stderr
    assert index.files() == []


def test_a_tag_that_pypi_refuses_stops_a_release_to_pypi_but_not_to_another_index(
    project, index, files
):
    make_wheel(project.root / "out", name="demo-1.0-py3-none-linux_x86_64.whl")
    # A dry run, and with a dead proxy: nothing can reach the real index.
    dead = dict.fromkeys(("HTTPS_PROXY", "https_proxy"), "http://127.0.0.1:9") | {
        "no_proxy": "",
        "HOME": project.root,
    }
    refused = project.run(
        "publish", "out", "--repository=testpypi", "--dry-run", env=dead, status=1
    )
    assert "platform-tag" in refused.stderr
    publish(project, index)
    assert len(index.files()) == 5


def test_other_bytes_under_a_taken_name_stop_the_run_before_any_upload(project, index, files):
    make_wheel(index.directory, {"other.py": b""}, name=files[2].name)
    assert f"other bytes under the name {files[2].name}" in publish(project, index, status=1).stderr
    assert uploads(index) == []


def test_two_variants_with_one_file_name_stop_the_run(project, index, files):
    make_wheel(project.root / "out/cuda", {"gpu.py": b""})
    assert "name-taken" in publish(project, index, status=1).stderr
    assert uploads(index) == []


def test_an_upload_that_was_cut_off_is_finished(project, index, files):
    index.meddle = lambda request, act: (
        CUT if len(uploads(index)) == 2 and request[0] == "POST" else act()
    )
    assert "Run the command again" in publish(project, index, status=1).stderr
    assert publish(project, index).stdout.count("already there") == 1
    assert len(index.files()) == 4


def test_an_index_that_does_not_list_the_upload_is_no_success(project, index, files):
    index.meddle = lambda request, act: (200, {}, b"") if request[0] == "POST" else act()
    assert "does not list" in publish(project, index, "--timeout=1", status=1).stderr


def test_a_silent_server_times_out(project, index, files):
    index.meddle = lambda request, act: (time.sleep(2) or CUT) if request[0] == "POST" else act()
    assert "timed out" in publish(project, index, "--timeout=0.5", status=1).stderr


def test_pypirc_and_attestations_are_honoured(project, index, files):
    section = f"[mine]\nrepository = {index.url}\nusername = me\npassword = from-pypirc\n"
    pypirc = f"[distutils]\nindex-servers = mine\n{section}"
    project.write({".pypirc": pypirc, f"out/{files[0].name}.publish.attestation": '{"version": 1}'})
    env = {"HOME": project.root, "TWINE_USERNAME": "", "TWINE_PASSWORD": ""}
    project.run("publish", files[0], "--repository=mine", env=env)

    ((_, _, headers, body),) = uploads(index)
    assert base64.b64decode(headers["Authorization"].split()[1]) == b"me:from-pypirc"
    assert b'[{"version": 1}]' in body

    project.write({".pypirc": pypirc.replace("password = ", "password ")})
    said = project.run("publish", files[0], "--repository=mine", env=env, status=2).output
    assert "malformed" in said
    assert "from-pypirc" not in said


def test_the_password_is_neither_printed_nor_sent_on(project, index, files):
    index.meddle = lambda request, act: (
        (403, {}, f"bad {PASSWORD}".encode()) if request[0] == "POST" else act()
    )
    in_url = index.url.replace("//", "//me:in-the-url@")
    said = project.run(
        "publish", "out", "--repository-url", in_url, "--index-url", f"{in_url}simple", status=1
    ).output
    assert "403" in said
    assert PASSWORD not in said
    assert "in-the-url" not in said

    with Front(lambda *_: (200, {}, b"")) as elsewhere:
        index.meddle = lambda _request, _act: (307, {"Location": elsewhere.url}, b"")
        assert (
            "redirects"
            in publish(project, index, "--index-url", f"{in_url}simple", status=1).stderr
        )
    assert elsewhere.requests == []


def test_pips_url_is_not_taken_for_the_upload_url(project, index, files):
    refused = project.run("publish", "out", "--repository-url", f"{index.url}simple/", status=2)
    assert "Leave out its last part" in refused.stderr
    assert index.requests == []
