"""Compiler caches and distributors, each the real one."""

import re

import pytest
from support.kernels import cuda_project
from support.servers import free_port, listening, sccache_server
from support.tools import new_venv, require, require_nvcc, with_toolchain


def counted(project, *options, env):
    """A build from nothing: its wheel, hits and misses."""
    project.run("clean")
    done = project.run("wheel", *options, env=env)
    hits, misses = re.search(r"Compiler cache: (\d+) hits, (\d+) misses", done.stderr).groups()
    return (project.root / done.stdout.strip()).read_bytes(), int(hits), int(misses)


@pytest.fixture
def mixed(project):
    require_nvcc()
    cuda_project(project).write({"csrc/plain.c": "int plain(void) { return 1; }"})
    config = project.root / "wheelkiln.yaml"
    config.write_text(config.read_text().replace("csrc/*.cu", "csrc/*.cu, csrc/*.c"))
    return project


def test_sccache_gives_the_same_wheel_and_compiles_only_an_added_capability(mixed, tmp_path):
    plain, cached = mixed.wheel().read_bytes(), "--set=launcher=sccache"
    with sccache_server(tmp_path / "cache") as env:
        wheel, hits, cold = counted(mixed, cached, env=env)
        assert (wheel, hits) == (plain, 0)
        wheel, hits, misses = counted(mixed, cached, env=env)
        assert (wheel, misses) == (plain, 0) and hits >= 3
        _, hits, _ = counted(mixed, cached, "--set=cuda.capabilities+=sm_90", env=env)
        assert hits > 2, "more than the C and the C++ file"
    assert cold >= 3


def test_two_sccache_servers_share_a_redis(mixed, tmp_path):
    redis, port = require("redis-server", "apt-get install redis-server"), free_port()
    shared, builds = {"SCCACHE_REDIS_ENDPOINT": f"redis://127.0.0.1:{port}"}, []
    with listening(port, redis, "--bind", "127.0.0.1", "--port", port, "--save", ""):
        for machine in ("first", "second"):
            with sccache_server(tmp_path / machine, **shared) as env:
                builds.append(counted(mixed, "--set=launcher=sccache", env=env))
    (first, _, misses), (second, hits, no_misses) = builds
    assert first == second and misses >= 3 and hits >= 3 and no_misses == 0


def test_ccache_gives_the_same_wheel(mixed, tmp_path):
    require("ccache", "apt-get install ccache")
    plain, env = mixed.wheel().read_bytes(), {"CCACHE_DIR": tmp_path / "cache"}
    assert counted(mixed, "--set=launcher=ccache", env=env) == (plain, 0, 3)
    assert counted(mixed, "--set=launcher=ccache", env=env) == (plain, 3, 0)


def test_distcc_compiles_c_and_cxx_elsewhere_and_says_why_not_cuda(mixed, tmp_path):
    daemon, port = require("distccd", "apt-get install distcc"), free_port()
    options = ("--daemon", "--no-detach", "--enable-tcp-insecure", "--listen=127.0.0.1")
    env = {"DISTCC_HOSTS": f"127.0.0.1:{port}", "DISTCC_FALLBACK": 0, "DISTCC_DIR": tmp_path}
    plain = mixed.wheel().read_bytes()
    # It ends its whole process group when it stops.
    with listening(
        port, daemon, *options, "--allow=127.0.0.1", f"--port={port}", start_new_session=True
    ):
        done = mixed.run("wheel", "--set=launcher=distcc", env=env)
    assert "CUDA files are compiled without distcc" in done.stderr
    assert (mixed.root / done.stdout.strip()).read_bytes() == plain


def test_clang_compiles_cuda_without_a_cache_that_would_miss_its_device_code(mixed, tmp_path):
    require("ccache", "apt-get install ccache")
    env = {**with_toolchain("cuda-13.0"), "CCACHE_DIR": tmp_path / "cache"}
    options = ("--config=cuda_clang", "--set=cuda.capabilities=sm_80", "--set=launcher=ccache")
    said = mixed.run("wheel", *options, env=env).stderr
    assert "CUDA files are compiled without ccache" in said
    assert "0 hits, 2 misses" in said


def test_a_known_bad_pair_compiles_uncached_and_says_why(mixed, tmp_path):
    new_venv(tmp_path / "cuda", "cuda-toolkit[nvcc,cudart,cccl]==13.5.*", "sccache==0.16.0")
    (root,) = (tmp_path / "cuda").glob("lib/*/site-packages/nvidia/cu13")
    options = (f"--set=cuda.root={root}", f"--set=launcher={tmp_path}/cuda/bin/sccache")
    with sccache_server(tmp_path / "cache") as env:
        said = mixed.run("wheel", *options, env=env).stderr
    assert "sccache 0.16.0 fails with nvcc 13.5" in said
    assert "0 hits, 2 misses" in said


def test_a_missing_launcher_is_refused(project):
    project.extension()
    said = project.run("wheel", "--set=launcher=no-such-cache", status=2).stderr
    assert "--set: the launcher no-such-cache was not found" in said
