"""The setting `split`, and the order and the checks by which parts are published."""

import shutil
import sys
import tarfile
from hashlib import sha256
from pathlib import Path

import pytest
from support.commands import run
from support.project import PYPROJECT, Project, module_source
from support.pypi_server import PyPI
from support.releases import CHANGELOG, CITABLE
from support.servers import Front, pypiserver
from support.splitting import big_wheel, data_members, kernel, members_of, split, table
from support.tools import new_venv, require_nvcc, uv, with_toolchain
from support.wheelkiln_itself import commit_and_tag
from support.wheels import make_wheel

LOGIN = {"TWINE_USERNAME": "me", "TWINE_PASSWORD": "my-password"}
ANY = "py3-none-any"
GPU_PROJECT = """
extensions:
  demo._core: {sources: [module.cpp, "*.cu"]}
pythons: ["3.%d", "3.14t"]
defaults:
  uses: [cuda]
  cuda.capabilities: [sm_80]
  manylinux: auto
  size_limit: 300k
  split: true
"""
LIBRARIES = """
libraries:
  a: {shared: true, sources: [a.c]}
  b: {shared: true, sources: [b.c]}
defaults: {size_limit: 200k, split: true}
"""


def uploads(front):
    """The file name in each upload, in order."""
    bodies = [body for method, _, _, body in front.requests if method == "POST"]
    return [body.split(b'filename="')[1].split(b'"')[0].decode() for body in bodies]


@pytest.fixture
def pypi():
    with Front(PyPI()) as front:
        yield front


@pytest.fixture
def publish(project, pypi, tmp_path):
    def publish(*options, version="1.0", status=0):
        whole = big_wheel(tmp_path / "whole", data_members(), version, ANY)
        main, *_parts = split(project, whole, tmp_path / version)
        where = ("--repository-url", f"{pypi.url}legacy/", "--index-url", f"{pypi.url}simple/")
        return project.run(
            "publish", main, *where, "--timeout=2", *options, env=LOGIN, status=status
        )

    return publish


def names(version="1.0"):
    return [f"{name}-{version}-{ANY}.whl" for name in ("demo_part1", "demo_part2", "demo")]


def test_parts_go_first_and_later_releases_know_their_names(publish, pypi):
    publish()
    publish(version="1.1")
    publish(version="1.1")
    assert uploads(pypi) == names() + names("1.1")


@pytest.mark.parametrize("fault", ["is not listed", "has another digest"])
def test_the_wheel_waits_for_the_digest_of_each_part(publish, pypi, fault):
    def meddle(request, act):
        answer = act()
        if request[0] == "POST" and names()[1].encode() in request[3]:
            pypi.handle.projects.pop("demo-part2")
            if fault == "has another digest":
                pypi.handle.add(names()[1])
        return answer

    pypi.meddle = meddle
    assert names()[1] in publish(status=1).stderr
    assert uploads(pypi) == names()[:2]


@pytest.mark.parametrize("version", ["0.1", "0.9"])
def test_a_name_that_somebody_else_holds_stops_all_uploads(publish, pypi, tmp_path, version):
    """The project has a release 0.9 too, which is whole."""
    earlier = make_wheel(tmp_path, name=f"demo-0.9-{ANY}.whl")
    pypi.handle.add(earlier.name)
    pypi.handle.contents[earlier.name] = earlier.read_bytes()
    pypi.handle.add(f"demo_part2-{version}-{ANY}.whl")
    for options in (["--dry-run"], []):
        assert "[part-name]" in publish(*options, status=1).stderr
    assert not uploads(pypi)

    publish("--allow=part-name")
    assert uploads(pypi) == names()


def test_the_same_bytes_under_another_owner_stop_the_wheel(publish, pypi, tmp_path):
    publish("--dry-run")
    for name in names()[:2]:
        pypi.handle.add(name, digest=sha256((tmp_path / "1.0" / name).read_bytes()).hexdigest())
    pypi.handle.of_others.add("demo-part1")
    assert "Somebody else may hold that name" in publish(status=1).stderr
    assert uploads(pypi) == names()[:1]

    pypi.handle.of_others.clear()  # Then the parts are what an earlier run left.
    publish()
    assert uploads(pypi)[-1] == names()[-1]


def test_a_wheel_is_not_published_without_its_part(project, pypi, tmp_path):
    whole = big_wheel(tmp_path / "whole", data_members(), tag=ANY)
    main, part, _ = split(project, whole, tmp_path / "split")
    part.unlink()
    where = ("--repository-url", f"{pypi.url}legacy/", "--index-url", f"{pypi.url}simple/")
    for status, *arguments in ((1, "publish", *where), (2, "index", "-o", tmp_path / "site")):
        said = project.run(*arguments, main, "--allow=archive", env=LOGIN, status=status).stderr
        assert "demo-part1 1.0 is missing" in said
    assert not uploads(pypi)


def test_a_static_index_gets_the_parts_too(project, tmp_path):
    main, *_ = split(project, big_wheel(tmp_path / "whole", data_members()), tmp_path / "split")
    project.run("index", main, "-o", tmp_path / "site")
    python = new_venv(
        tmp_path / "venv", "--no-config", "--default-index", (tmp_path / "site").as_uri(), "demo"
    )
    run(python, "-c", "import demo", cwd=tmp_path)


def test_pythons_share_parts_only_where_the_content_is_the_same(project, tmp_path):
    def split_for(tag, seed):
        whole = big_wheel(tmp_path / "whole", data_members(seed), tag=f"{tag}-linux_x86_64")
        return [path.name for path in split(project, whole, tmp_path / "out")[1:]]

    shared = split_for("cp312-cp312", seed=0)
    assert split_for("cp313-cp313", seed=0) == shared and "-py3-none-" in shared[0]
    assert all("-cp314-cp314-" in name for name in split_for("cp314-cp314", seed=10))
    project.run("check", tmp_path / "out", "--private-index")

    split_for("cp311-abi3", seed=20)  # An installer for 3.12 would prefer its parts.
    said = project.run("check", tmp_path / "out", "--private-index", "--json", status=1).json
    assert {each["rule"] for each in said["findings"]} == {"part-ambiguous"}


def test_a_release_for_two_pythons_uploads_the_gpu_code_once(project, tmp_path):
    require_nvcc()
    env = with_toolchain("python-3.14t") | LOGIN
    project.extension(config=GPU_PROJECT % sys.version_info.minor)
    project.write({"pyproject.toml": CITABLE, "CHANGELOG.md": CHANGELOG})
    project.write({f"{seed}.cu": kernel(seed, 90_000) for seed in range(3)})
    project.write({"module.cpp": module_source()})
    commit_and_tag(project.root, "v1.0")

    project.run("release", "--build-only", "-o", tmp_path / "jobs", env=env)
    (tmp_path / "served").mkdir()
    with pypiserver(tmp_path / "served") as forward, Front(forward) as index:
        options = ("--from", tmp_path / "jobs", "--no-zenodo", "--repository-url", index.url)
        for _ in range(2):
            project.run("release", *options, "--upload", env=env)
        part, *others = uploads(index)
        assert part.startswith("demo_part1-1.0-py3-none-manylinux") and len(others) == 3
        assert part in (project.root / "dist/release-1.0/SHA256SUMS").read_text()
        project.run("publish", "dist/release-1.0", "--repository-url", index.url, env=env)
        python = new_venv(tmp_path / "venv")
        run(uv(), "pip", "install", "--no-config", "-p", python, "-i", f"{index.url}simple", "demo")
    assert run(python, "-c", "import demo; print(demo._core.answer())").stdout == "42\n"
    with tarfile.open(tmp_path / "served/demo-1.0.tar.gz") as sdist:
        assert b"Dynamic: Requires-Dist" in sdist.extractfile("demo-1.0/PKG-INFO").read()


def write_libraries(project, config, size=120_000):
    files = {f"{name}.c": table(seed, size) for seed, name in enumerate("ab")}
    project.write({"pyproject.toml": PYPROJECT, "wheelkiln.yaml": config, **files})
    project.write({"src/demo/__init__.py": ""})


def test_a_build_splits_only_what_is_too_large_and_only_for_publishing(project, tmp_path):
    write_libraries(project, LIBRARIES)
    for _ in range(2):
        main, part = project.run("wheel").stdout.split()
    assert project.run("wheel", "--json").json["wheels"][0]["parts"] == [part]
    assert b"demo-part1==1.0" in members_of(main)["demo-1.0.dist-info/METADATA"]
    for command in (["size"], ["check", "--private-index"], ["verify"]):
        project.run(*command)
    said = project.run("wheel", "--set=split=false", status=1).stderr
    assert "For every build, set split: true." in said
    assert "cannot be split" in project.run("wheel", "--set=size_limit=100k", status=1).stderr

    run(sys.executable, "-m", "build", "-wnx", "-o", tmp_path / "built", cwd=project.root)
    (built,) = (tmp_path / "built").iterdir()
    assert b"part1" not in members_of(built)["demo-1.0.dist-info/METADATA"]

    write_libraries(project, LIBRARIES, size=100)
    assert project.run("wheel").stdout.split() == [main] and not Path(part).exists()


def test_a_part_of_another_variant_does_not_meet_the_requirement(project):
    write_libraries(project, LIBRARIES + "variants: {plain: {}, other: {local_version: x}}")
    for variant, requirement in (("plain", "===1.0"), ("other", "==1.0+x")):
        members = members_of(project.wheel(f"--variant={variant}"))
        (metadata,) = (members[name] for name in members if name.endswith("/METADATA"))
        assert f"demo-part1{requirement}\n".encode() in metadata


def test_the_sdist_of_a_variant_splits_too(project, tmp_path):
    write_libraries(project, LIBRARIES + "variants: {plain: {}, other: {name_suffix: -x}}")
    shutil.unpack_archive(project.run("sdist", "--variant=other").stdout.strip(), tmp_path / "from")
    _main, part = Project(next((tmp_path / "from").iterdir())).run("wheel").stdout.split()
    assert Path(part).name.startswith("demo_x_part1-1.0-")


def test_a_kept_backend_splits_too(project):
    from virtualenv.seed.wheels.embed import BUNDLE_FOLDER

    setup = """
        from setuptools import setup
        setup(name="demo", version="1.0", packages=["demo"], package_data={"demo": ["data/*"]})
    """
    pyproject = '[build-system]\nrequires = ["setuptools>=77"]'
    config = "defaults: {size_limit: 200k, split: true}"
    project.write({"pyproject.toml": pyproject, "setup.py": setup, "wheelkiln.yaml": config})
    project.write(data_members())
    env = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": BUNDLE_FOLDER}
    for _ in range(2):
        files = project.run("wheel", "--through-build", env=env).stdout.split()
    assert [Path(file).name for file in files] == [names()[-1], *names()[:2]]
    site = project.root.parent / "site"
    for file in files:
        shutil.unpack_archive(file, site, "zip")
    run(sys.executable, "-c", "import demo", cwd=site)
