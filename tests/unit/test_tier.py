"""The unit tier refuses what it promises to do without."""

import socket

import pytest
from support.systems import compiling


@compiling
def test_finding_a_compiler_fails(project):
    project.extension()
    compiler = project.script("c++", "exit 1")
    with pytest.raises(pytest.fail.Exception, match=r"may not run .*c\+\+"):
        project.run("plan", env={"CXX": compiler})


def test_opening_a_socket_fails():
    with pytest.raises(pytest.fail.Exception, match="may not open a socket"):
        socket.socket().close()
