"""An answer that is not understood is never taken as "nothing there"."""

import time

import pytest
from support.servers import Front
from support.wheels import make_wheel

from wheelkiln import http

pytestmark = pytest.mark.in_process
HTML = {"Content-Type": "text/html"}
SIGN_IN = b'<title>Sign in</title><form><input type="password"></form><a href="/help">Help</a>'


@pytest.fixture
def publish(project, index, monkeypatch):
    """Publishes while the project's page gives these answers in turn, and then the true one."""
    monkeypatch.setattr(http._READS_AGAIN, "backoff_factor", 0)
    make_wheel(project.root / "out")

    def run(*answers, status=0, at="/simple/demo/", **others):
        left = list(answers)

        def meddle(request, act):
            if request[1] == at and left:
                return left.pop(0)
            return others.get(request[1].strip("/").partition("?")[0]) or act()

        index.meddle = meddle
        return project.run("publish", "out", "--repository-url", index.url, status=status)

    return run


@pytest.mark.parametrize(
    "answer",
    [
        (200, HTML, SIGN_IN),
        (200, HTML, b"<h1>Please sign in to see demo</h1>"),
        (200, HTML, b'<title>demo</title><input type="password">'),
        (200, HTML, b'<html><script src="/sso.js"></script></html>'),
        (200, HTML, b'<meta http-equiv="refresh" content="0; url=/login">'),
        (200, HTML, b""),
        (200, {"Content-Type": "application/json"}, b'{"error": "sign in"}'),
        (204, HTML, b""),
        (304, {}, b""),
        (302, {"Location": "/login?next=/simple/demo/"}, b""),
        (302, {"Location": "/gone"}, b""),
        (302, {"Location": "http://127.0.0.1:9/login?next=/simple/demo/"}, b""),
    ],
)
def test_a_sign_in_page_stops_the_run_before_any_upload(publish, index, answer):
    said = publish(answer, status=1, login=(200, HTML, SIGN_IN), gone=(404, {}, b"")).stderr
    assert "The index cannot be read" in said
    assert index.files() == []


def test_a_sign_in_page_in_front_of_the_whole_index_is_named(publish):
    redirect = (302, {"Location": "http://127.0.0.1:9/login"}, b"")
    assert "sign-in page" in publish(redirect, at="/simple/", status=1).stderr


@pytest.mark.parametrize(
    "page",
    [
        b"<!DOCTYPE html><html><body></body></html>",
        b"<title>Links for Demo</title>",
        b'<h1>root/dev: links for demo</h1><form action="refresh"></form>',
        b'<title>Index of /simple/demo/</title><a href="../">../</a>',
        b'<meta name="pypi:repository-version" content="1.0">',
    ],
)
def test_an_empty_list_is_understood(publish, index, page):
    publish((200, HTML, page))
    assert len(index.files()) == 1


def test_a_redirect_to_a_mirror_means_absent_only_if_the_index_lacks_the_project(publish, index):
    with Front(lambda *_: (200, {}, b"")) as mirror:
        onwards = (303, {"Location": f"{mirror.url}simple/demo/"}, b"")
        assert "uploaded" in publish(onwards).stdout
        assert "redirects" in publish(onwards, status=1).stderr
    assert mirror.requests == []


@pytest.mark.parametrize("at", ["/simple/", "/simple/demo/"])
@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_index_is_asked_again_when_it_says(publish, index, monkeypatch, at, status):
    monkeypatch.setattr(time, "sleep", (pauses := []).append)
    publish((status, {"Retry-After": 7}, b""), (status, {"Retry-After": "soon"}, b""), at=at)
    assert (pauses.count(7), len(index.files())) == (1, 1)

    assert f"keeps answering {status}" in publish(*[(status, {}, b"")] * 9, at=at, status=1).stderr
    an_hour = (status, {"Retry-After": 3600}, b"")
    assert "asks to wait 3600 s" in publish(an_hour, at=at, status=1).stderr
