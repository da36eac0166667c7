"""Unit tests run in process, with no compiler and no network."""

import os
import socket
import subprocess
from pathlib import Path

import pytest
import urllib3  # noqa: F401  Importing it opens a socket, to learn whether IPv6 works.
from support.inprocess import InProcessProject

ALLOWED_PROGRAMS = ("git", "tar", "unzip")


def refuse(action: str) -> None:
    # pytest.fail raises no Exception, so the code under test cannot swallow it.
    pytest.fail(f"A unit test may not {action}. Move it to tests/integration.")


@pytest.fixture(autouse=True)
def no_compiler_and_no_network(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    start = subprocess.Popen.__init__

    def start_if_allowed(self, args, *rest, **options):
        program = args if isinstance(args, str | os.PathLike) else args[0]
        if Path(program).name.lower().removesuffix(".exe") not in ALLOWED_PROGRAMS:
            refuse(f"run {program}")
        start(self, args, *rest, **options)

    monkeypatch.setattr(subprocess.Popen, "__init__", start_if_allowed)
    monkeypatch.setattr(socket.socket, "__init__", lambda *_, **__: refuse("open a socket"))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: refuse("look up a host"))
    # With another test's cached answers, a compiler would be found without being run.
    monkeypatch.setenv("WHEELKILN_CACHE_DIR", str(tmp_path / "wheelkiln-cache"))


@pytest.fixture
def project(tmp_path: Path) -> InProcessProject:
    return InProcessProject(tmp_path / "project")
