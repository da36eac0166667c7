"""Builds the example on a real sccache-dist server, and then from a cache in a real Redis.

All servers run on loopback, and end with this script. sccache-dist needs root and bubblewrap.
"""

import os
import secrets
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.commands import run
from support.project import Project
from support.servers import free_port, listening
from support.tools import copy_example, find

TOOLS = {name: find(name) for name in ("sccache", "sccache-dist", "bwrap", "redis-server")}
SCHEDULER = """\
public_addr = "127.0.0.1:{scheduler}"
client_auth = {{type = "token", token = "{client_token}"}}
server_auth = {{type = "token", token = "{server_token}"}}
"""
SERVER = """\
public_addr = "127.0.0.1:{server}"
scheduler_url = "http://127.0.0.1:{scheduler}"
scheduler_auth = {{type = "token", token = "{server_token}"}}
cache_dir = "{work}/toolchains"
builder = {{type = "overlay", build_dir = "{work}/jobs", bwrap_path = "{bwrap}"}}
"""
CLIENT = """\
cache.redis.endpoint = "redis://127.0.0.1:{redis}"
dist.scheduler_url = "http://127.0.0.1:{scheduler}"
dist.auth = {{type = "token", token = "{client_token}"}}
dist.cache_dir = "{work}/client"
"""


def start_servers(work: Path, stack: ExitStack) -> None:
    ports = {name: free_port() for name in ("scheduler", "server", "redis")}
    tokens = {name: secrets.token_hex() for name in ("client_token", "server_token")}
    for name, text in (("scheduler", SCHEDULER), ("server", SERVER), ("client", CLIENT)):
        filled = text.format(work=work, bwrap=TOOLS["bwrap"], **ports, **tokens)
        (work / f"{name}.toml").write_text(filled)
    redis = ("--bind", "127.0.0.1", "--port", ports["redis"], "--save", "")
    stack.enter_context(listening(ports["redis"], TOOLS["redis-server"], *redis))
    env = os.environ | {"SCCACHE_NO_DAEMON": "1"}
    for role in ("scheduler", "server"):
        command = (TOOLS["sccache-dist"], role, "--config", work / f"{role}.toml")
        stack.enter_context(listening(ports[role], *command, env=env))
    time.sleep(2)  # for the server's first heartbeat


def build_as_a_new_machine(project: Project, work: Path) -> tuple[bytes, int, int]:
    """The wheel, the number of remote compiles, and that of cache hits."""
    env = {"SCCACHE_CONF": work / "client.toml", "SCCACHE_SERVER_PORT": free_port()}
    project.run("clean")
    try:
        wheel = project.wheel("--variant=cuda", "--set=launcher=sccache", env=env)
        stats = run(TOOLS["sccache"], "--show-stats", "--stats-format=json", env=env).json["stats"]
    finally:
        run(TOOLS["sccache"], "--stop-server", env=env)
    if stats["dist_errors"]:
        print(f"{stats['dist_errors']} compiles fell back to this machine.")
    remote, hits = stats["dist_compiles"].values(), stats["cache_hits"]["counts"].values()
    return wheel.read_bytes(), sum(remote), sum(hits)


def main() -> None:
    if missing := [name for name, path in TOOLS.items() if not path]:
        sys.exit(f"Install {', '.join(missing)} first.")
    with TemporaryDirectory() as directory, ExitStack() as stack:
        work = Path(directory)
        project = Project(copy_example(work / "example"))
        plain = project.wheel("--variant=cuda").read_bytes()
        start_servers(work, stack)
        first, remote, _ = build_as_a_new_machine(project, work)
        print(f"First machine: {remote} compiles on the server. Same wheel: {first == plain}")
        second, _, hits = build_as_a_new_machine(project, work)
        print(f"Second machine: {hits} hits in Redis. Same wheel: {second == plain}")
    sys.exit(not (remote and hits and first == second == plain))


if __name__ == "__main__":
    main()
