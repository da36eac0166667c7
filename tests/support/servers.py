"""Servers on loopback: a real pypiserver, and a front that can cut or answer requests itself."""

import http.client
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from support.commands import run
from support.tools import require

CUT = object()


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def listening(port: int, *command: object, **options):
    """Runs a server until the block ends."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), **quiet, **options) as server:
        try:
            deadline = time.monotonic() + 60
            while not accepts(port):
                assert server.poll() is None, f"{command[0]} ended"
                assert time.monotonic() < deadline, f"{command[0]} does not listen"
                time.sleep(0.05)
            yield
        finally:
            server.terminate()


def accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def pypiserver(directory: Path):
    """Gives a function that passes a request on to it."""
    port = free_port()

    def forward(method, url, headers, body):
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request(method, url, body, dict(headers))
            answer = connection.getresponse()
            kept = {k: v for k, v in answer.getheaders() if k in ("Content-Type", "Location")}
            return answer.status, kept, answer.read()

    options = ("-i", "127.0.0.1", "-p", port, "-a", ".", "-P", ".", "--disable-fallback")
    with listening(port, sys.executable, "-m", "pypiserver", "run", *options, directory):
        yield forward


class Front(ThreadingHTTPServer):
    """Serves `handle`. `meddle(request, act)` may answer instead, or give CUT."""

    def __init__(self, handle):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.handle, self.requests = handle, []
        self.meddle = lambda _request, act: act()
        self.url = f"http://127.0.0.1:{self.server_port}/"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = (self.command, self.path, self.headers, body)
        self.server.requests.append(request)
        answer = self.server.meddle(request, lambda: self.server.handle(*request))
        if answer is not CUT:
            status, headers, content = answer
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(content)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = serve

    def log_message(self, *_):
        pass


@contextmanager
def sccache_server(directory, **settings):
    sccache, port = require("sccache", "./scripts/nox -s tests installs it"), free_port()
    env = {"SCCACHE_SERVER_PORT": port, "SCCACHE_DIR": directory, **settings}
    run(sccache, "--start-server", env=env)
    try:
        yield env
    finally:
        run(sccache, "--stop-server", env=env)
