"""A real InvenioRDM on loopback, with PostgreSQL, Redis, OpenSearch and a stand-in for DataCite."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import requests

from support.commands import run
from support.servers import Front, accepts, free_port
from wheelkiln.cache import cache_directory
from wheelkiln.toolchain.install import provision, recipes

_FILES = Path(__file__).parents[2] / "conformance/invenio"
_INVENIO = "invenio-app-rdm[opensearch2]==14.0.5"
# This OpenSearch needs Java's security manager, which Java 24 removed.
_SERVICES = ["opensearch ==2.19.1", "openjdk 21.*", "postgresql 18.*", "redis-server 8.*"]
_SECONDS_TO_START = 900
_SECONDS_TO_STOP = 30

# PostgreSQL and OpenSearch refuse to run as root, and no other user can read root's cache.
_IS_ROOT = os.geteuid() == 0
_NOBODY = 65534
_AS_SERVICE_USER = {"user": _NOBODY, "group": _NOBODY, "extra_groups": []} if _IS_ROOT else {}
_SERVICES_DIRECTORY = "/var/cache/wheelkiln/invenio-services" if _IS_ROOT else ""


class DataCite:
    """It accepts every DOI, and remembers those that were made public."""

    def __init__(self):
        self.public_dois = set()

    def __call__(self, method, _url, _headers, body):
        attributes = json.loads(body)["data"]["attributes"]
        if attributes.get("event") == "publish":
            self.public_dois.add(attributes["doi"])
        answer = {"data": {"id": attributes.get("doi"), "attributes": attributes}}
        return 201 if method == "POST" else 200, {}, json.dumps(answer).encode()


class Invenio:
    """A running server, as its one user sees it."""

    def __init__(self, ports, token, datacite):
        self.url = f"http://127.0.0.1:{ports['invenio']}"
        self.token = token
        self.public_dois = datacite.public_dois
        self._search_url = f"http://127.0.0.1:{ports['opensearch']}"

    def api(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {self.token}"}
        answer = requests.request(method, f"{self.url}/api{path}", json=body, headers=headers)
        assert answer.ok, answer.text
        return answer.json()

    def is_open_to_anyone(self, record_id, file_name):
        answer = requests.get(f"{self.url}/api/records/{record_id}/files/{file_name}/content")
        assert answer.status_code in (200, 403), answer.text
        return answer.ok

    def record_ids(self):
        """The ids of all records and drafts, once the search has caught up."""
        requests.post(f"{self._search_url}/_refresh").raise_for_status()
        hits = self.api("GET", "/user/records?allversions=true&size=100")["hits"]["hits"]
        return {hit["id"] for hit in hits}


@contextmanager
def running_invenio():
    """Installs what is missing, and runs an empty server until the block ends."""
    services = _install_services()
    python = _install_invenio()
    with ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="invenio-")))
        shutil.copytree(services / "libexec/opensearch/config", work / "config")
        if _IS_ROOT:
            for path in (work, *work.rglob("*")):
                os.chown(path, _NOBODY, _NOBODY)
        datacite = stack.enter_context(Front(DataCite()))
        ports = {
            "datacite": datacite.server_port,
            "redis": stack.enter_context(_redis(services, work)),
            "postgres": stack.enter_context(_postgres(services, work)),
            "opensearch": stack.enter_context(_opensearch(services, work)),
            "invenio": free_port(),
        }
        token = stack.enter_context(_invenio(python, work, ports))
        yield Invenio(ports, token, datacite.handle)


def _install_services():
    recipe = recipes.Recipe("test-tools-invenio", "", _SERVICES, directory=_SERVICES_DIRECTORY)
    provision.install(recipe)
    return recipe.prefix


def _install_invenio():
    environment = cache_directory() / "conformance/invenio"
    python = environment / "bin/python"
    uv = (sys.executable, "-m", "uv")
    if not python.exists():
        run(*uv, "venv", "--clear", "--python", sys.executable, environment)
    run(*uv, "pip", "install", "--python", python, _INVENIO)
    return python


def _redis(services, work):
    port = free_port()
    command = (services / "bin/redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "")
    return _serving(command, port, work / "redis.log", **_AS_SERVICE_USER)


def _postgres(services, work):
    port = free_port()
    data = work / "postgres"
    options = ("--username=invenio", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
    initdb = (services / "bin/initdb", *options, data)
    subprocess.run(initdb, check=True, cwd=work, **_AS_SERVICE_USER)
    command = (services / "bin/postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", "", "-F")
    return _serving(command, port, work / "postgres.log", **_AS_SERVICE_USER)


def _opensearch(services, work):
    port = free_port()
    settings = {
        "network.host": "127.0.0.1",
        "http.port": port,
        "transport.port": free_port(),
        "discovery.type": "single-node",
        "path.data": str(work / "opensearch"),
        "path.logs": str(work / "logs"),
        "cluster.routing.allocation.disk.threshold_enabled": False,
    }
    (work / "config/opensearch.yml").write_text(json.dumps(settings))
    # The stock options have Java write a log into the installation.
    (work / "config/jvm.options").write_text("-Xms512m\n-Xmx512m\n-Djava.security.manager=allow\n")
    home = services / "libexec/opensearch"
    (home / "plugins").mkdir(exist_ok=True)
    env = os.environ | {
        "OPENSEARCH_JAVA_HOME": str(services / "lib/jvm"),
        "OPENSEARCH_PATH_CONF": str(work / "config"),
        "OPENSEARCH_TMPDIR": str(work),
    }
    command = (home / "bin/opensearch",)
    return _serving(command, port, work / "opensearch.log", env=env, **_AS_SERVICE_USER)


@contextmanager
def _invenio(python, work, ports):
    """Gives the user's token."""
    instance = work / "instance"
    instance.mkdir()
    shutil.copy(_FILES / "invenio.cfg", instance)
    env = os.environ | {
        "INVENIO_INSTANCE_PATH": str(instance),
        "SERVER_PORTS": json.dumps(ports),
        "SERVER_SECRET": secrets.token_hex(),
    }
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    command = (python, _FILES / "serve.py", work / "token")
    with _serving(command, ports["invenio"], work / "invenio.log", env=env):
        yield (work / "token").read_text()


@contextmanager
def _serving(command, port, log, **options):
    """Runs a server until the block ends, and gives its port. If it fails, its log is shown."""
    with log.open("wb") as output:
        server = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            cwd=log.parent,
            **options,
        )
    try:
        deadline = time.monotonic() + _SECONDS_TO_START
        while not accepts(port):
            assert server.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield port
    finally:
        server.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.wait(_SECONDS_TO_STOP)
        server.kill()
        server.wait()
