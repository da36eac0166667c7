"""A split wheel installs, runs and is judged as the one that it was made from."""

import shutil
import struct
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
from packaging.metadata import Metadata
from support.commands import run
from support.keys import private_key
from support.project import Project, module_source
from support.splitting import (
    LIMIT,
    RESULT,
    TAG,
    big_wheel,
    data_members,
    gpu_members,
    library_members,
    members_of,
    noise,
    split,
    table,
)
from support.tools import TOOLCHAINS, gpu_targets, new_venv, readelf, require, uv, with_toolchain
from support.wheels import make_wheel

KINDS = ("gpu", "libraries", "data")
# The static runtime alone has 170 kB.
LIMITS = {"gpu": 300 << 10, "libraries": LIMIT, "data": LIMIT}


@pytest.fixture(scope="module")
def contents(tmp_path_factory):
    return {
        "gpu": gpu_members(tmp_path_factory.mktemp("gpu")),
        "libraries": library_members(tmp_path_factory.mktemp("libraries")),
        "data": data_members(),
    }


@pytest.fixture(scope="module")
def made(tmp_path_factory, contents):
    """For each kind: the original, and then the files that it was split into."""
    files = {}
    for kind, members in contents.items():
        directory = tmp_path_factory.mktemp(kind)
        original = big_wheel(directory / "original", members)
        outside = Project(directory / "empty")
        files[kind] = [original, *split(outside, original, directory / "split", LIMITS[kind])]
    return files


def unpacked(directory, *wheels):
    for wheel in wheels:
        shutil.unpack_archive(wheel, directory, "zip")
    return directory


def result_in(site, python=sys.executable):
    return run(python, "-c", RESULT, cwd=site).stdout


def error_of(python, cwd):
    code = "try: import demo\nexcept (ImportError, OSError) as error: print(error)"
    return run(python, "-c", code, cwd=cwd).stdout


def install(installer, python, *arguments):
    if installer == "uv":
        return run(uv(), "pip", *arguments, "-q", "--no-config", "--no-cache", "-p", python)
    return run(sys.executable, "-m", "pip", "--python", python, *arguments, "-q")


@pytest.mark.parametrize("kind", KINDS)
def test_it_computes_what_the_original_does(made, tmp_path, kind):
    original, main, *parts = made[kind]
    assert [part.name for part in parts] == [
        f"demo_part{number}-1.0-py3-none-linux_x86_64.whl" for number in range(1, len(parts) + 1)
    ]
    assert len(parts) == {"gpu": 1, "libraries": 2, "data": 2}[kind]
    metadata = Metadata.from_email(members_of(main)["demo-1.0.dist-info/METADATA"])
    assert list(map(str, metadata.requires_dist)) == [
        f"demo-part{number}==1.0" for number in range(1, len(parts) + 1)
    ]
    expected = result_in(unpacked(tmp_path / "old", original))
    assert len(expected) > 8 and result_in(unpacked(tmp_path / "new", main, *parts)) == expected


@pytest.mark.parametrize("kind", ["libraries", "data"])
def test_whole_members_are_not_edited(made, contents, kind):
    stored = {content for wheel in made[kind][1:] for content in members_of(wheel).values()}
    bulk = [content for name, content in contents[kind].items() if not name.endswith(".py")]
    assert stored.issuperset(bulk)


@pytest.mark.parametrize("kind", KINDS)
def test_the_same_input_gives_the_same_bytes(made, project, tmp_path, kind):
    original, *files = made[kind]
    for _ in range(2):  # The second run replaces the first one's files.
        again = split(project, original, tmp_path / "again", LIMITS[kind])
    assert [path.read_bytes() for path in again] == [path.read_bytes() for path in files]
    assert sorted((tmp_path / "again").iterdir()) == sorted(again)


@pytest.mark.parametrize("kind", KINDS)
def test_a_missing_part_and_one_of_another_build_are_named(made, project, tmp_path, kind):
    _original, main, first, *others = made[kind]
    site = unpacked(tmp_path / "site", main, *others)
    assert "demo-part1" in error_of(sys.executable, site)

    other_kind = KINDS[KINDS.index(kind) - 1]
    other_build = big_wheel(tmp_path / "other", data_members(seed=10))
    for stranger in (made[other_kind][2], split(project, other_build, tmp_path / "split")[1]):
        assert stranger.name == first.name
        assert "demo-part1" in error_of(sys.executable, unpacked(site, stranger))


@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize("kind", ["gpu", "libraries"])
def test_upgrades_and_downgrades_leave_no_broken_mix(contents, project, tmp_path, kind, installer):
    """Version 1 is whole, and 2 and 3 are split in different ways."""
    index = tmp_path / "index"
    expected = result_in(unpacked(tmp_path / "old", big_wheel(index, contents[kind], "1")))
    for version, limit in (("2", LIMITS[kind]), ("3", LIMITS[kind] + 90_000)):
        split(project, big_wheel(tmp_path / "whole", contents[kind], version), index, limit)
    python = new_venv(tmp_path / "venv")
    for version in "123121":
        install(installer, python, "install", "--no-index", "-f", index, f"demo=={version}")
        assert result_in(tmp_path, python) == expected

    agree = ["-y"] if installer == "pip" else []
    install(installer, python, "uninstall", *agree, "demo-part1")
    assert result_in(tmp_path, python) == expected
    install(installer, python, "install", "--no-index", "-f", index, "demo==2")
    install(installer, python, "uninstall", *agree, "demo")
    if kind == "gpu":  # Whole libraries lie in the package's directory, which stays with them.
        assert "No module named 'demo'" in error_of(python, tmp_path)
    install(installer, python, "uninstall", *agree, "demo-part1", "demo-part2")
    assert not [path for path in tmp_path.glob("venv/lib/*/*/demo*/**/*") if path.is_file()]


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_file_that_pip_removes_in_an_upgrade_is_named_with_its_cure(project, tmp_path, installer):
    index = tmp_path / "index"
    expected = result_in(unpacked(tmp_path / "old", big_wheel(index, data_members(), "1")))
    whole = big_wheel(tmp_path / "whole", data_members(), "2")
    assert (
        "an\n  upgrade with pip" in project.run("split", whole, "-o", index, "--limit=200k").stderr
    )
    python = new_venv(tmp_path / "venv")
    for version in "12":
        install(installer, python, "install", "--no-index", "-f", index, f"demo=={version}")
    if installer == "pip":
        said = error_of(python, tmp_path)
        assert "demo-part1==2" in said
        _pip, *cure = said.splitlines()[-1].split()
        install(installer, python, *cure, "--no-index", "-f", index)
    assert result_in(tmp_path, python) == expected


def with_stubs(project, directory, members, tag=TAG):
    """The installed directory of the libraries. The data leaves the wheel no room for any."""
    wheel = big_wheel(directory / "whole", members | {"demo/data": noise(9, 100_000)}, tag=tag)
    site = unpacked(directory / "site", *split(project, wheel, directory / "split")) / "demo/lib"
    for stub in site.glob("lib*"):
        assert stub.stat().st_size < 4000 and not run("readelf", "--all", stub).stderr
    return site


def test_a_program_links_against_a_library_that_has_moved(project, contents, tmp_path):
    site = with_stubs(project, tmp_path, contents["libraries"])
    (tmp_path / "main.c").write_text(
        "int b(void); extern char wide[]; char *volatile at = wide, padding;"
        "int main(void) { return b() + wide[0] + (long)at % 256; }"
    )
    for linker in ("bfd", "gold"):
        flags = (f"-fuse-ld={linker}", "-Wl,--as-needed", site / "libb.so.1", f"-Wl,-rpath,{site}")
        run("gcc", tmp_path / "main.c", *flags, "-o", tmp_path / "main")
        assert "b@DEMO_1" in readelf(tmp_path / "main", "--dyn-syms")
        assert not run(tmp_path / "main", status=noise(1, 120_000)[7]).stderr


def test_stubs_for_aarch64_load_under_an_old_glibc(project, tmp_path):
    with_toolchain("arm")
    qemu = require("qemu-aarch64", "apt-get install qemu-user")
    gcc = TOOLCHAINS / "arm/bin/aarch64-conda-linux-gnu-gcc"
    sysroot = TOOLCHAINS / "arm/aarch64-conda-linux-gnu/sysroot"
    assert list(sysroot.glob("lib64/libc-2.[12]*.so"))
    site = with_stubs(project, tmp_path, library_members(tmp_path, gcc), "py3-none-linux_aarch64")
    (tmp_path / "main.c").write_text("int total(void); int main(void) { return total() % 100; }")
    run(
        gcc, tmp_path / "main.c", site / "libuser.so", f"-Wl,-rpath,{site}", "-o", tmp_path / "main"
    )
    b, a, user = (noise(seed, 120_000)[7] for seed in (1, 2, 3))
    assert not run(
        qemu, "-L", sysroot, tmp_path / "main", status=(user + a + 2 * b + 3) % 100
    ).stderr


def test_what_a_stub_would_change_moves_under_its_own_name(project, tmp_path):
    """Those are a program that is not marked as one, and libraries that define one symbol."""
    members = {}
    for seed, name in enumerate(("libone.so", "libtwo.so")):
        (tmp_path / "source.c").write_text(
            table(seed, 120_000) + f"int f(void) {{ return {seed + 1}; }}"
        )
        run("gcc", "-shared", "-fPIC", "source.c", "-o", name, cwd=tmp_path)
        members[f"demo/{name}"] = (tmp_path / name).read_bytes()
    (tmp_path / "source.c").write_text(
        table(2, 120_000) + "int f(void); int main(void) { return f(); }"
    )
    linked = ("-Wl,--no-as-needed,-rpath,$ORIGIN", "-L.", "-lone", "-ltwo")
    run("gcc", "-pie", "-fPIE", "source.c", *linked, "-o", "program", cwd=tmp_path)
    marked, unmarked = (struct.pack("<QQ", 0x6FFFFFFB, flags) for flags in (0x8000000, 0))
    assert marked in (tmp_path / "program").read_bytes()
    members["demo/program"] = (tmp_path / "program").read_bytes().replace(marked, unmarked)

    files = split(project, big_wheel(tmp_path / "whole", members), tmp_path / "split")
    site = unpacked(tmp_path / "site", *files)
    assert {name: (site / name).read_bytes() for name in members} == members


def test_files_outside_site_packages_stay_and_all_others_are_checked(project, tmp_path):
    for scheme in ("headers", "data", "scripts", "platlib"):
        members = {f"demo-1.0.data/{scheme}/{n}.bin": noise(n, 120_000) for n in range(2)}
        wheel = big_wheel(tmp_path / scheme, members)
        if scheme != "platlib":
            said = project.run("split", wheel, "-o", tmp_path / "no", "--limit=200k", status=1)
            assert f"{scheme}/0.bin" in said.stderr
    python = new_venv(tmp_path / "venv", *split(project, wheel, tmp_path / "split"))
    assert not error_of(python, tmp_path)
    next(tmp_path.glob("venv/lib/*/*/0.bin")).unlink()
    assert "demo-part1" in error_of(python, tmp_path)


def test_stored_members_are_deflated_before_any_part_is_made(project, tmp_path):
    wheel = make_wheel(tmp_path / "whole", {"demo/text": b"a" * 500_000}, method=zipfile.ZIP_STORED)
    (main,) = split(project, wheel, tmp_path / "split")
    assert members_of(main)["demo/text"] == b"a" * 500_000


def test_wheels_that_are_split_together_state_one_list_of_requirements(project, tmp_path):
    big_wheel(tmp_path / "whole", data_members())
    big_wheel(tmp_path / "whole", data_members(seed=10), version="1.0+other")
    big_wheel(tmp_path / "whole", {}, tag="py3-none-win_amd64")
    for _ in range(2):
        project.run("split", tmp_path / "whole", "-o", tmp_path / "split", "--limit=200k")
    project.run("check", tmp_path / "split", "--private-index")
    python = new_venv(tmp_path / "venv")
    install("pip", python, "install", "--no-index", "-f", tmp_path / "split", "demo===1.0")
    assert not error_of(python, tmp_path)
    options = ("--python-platform=windows", "--target", tmp_path / "windows", "demo")
    install("uv", python, "install", "--no-index", "-f", tmp_path / "split", *options)
    assert not list(tmp_path.glob("windows/*part*"))

    for wheel in (tmp_path / "whole").iterdir():
        split(project, wheel, tmp_path / "apart")
    said = project.run("check", tmp_path / "apart", "--private-index", "--json", status=1).json
    assert {each["rule"] for each in said["findings"]} == {"part-ambiguous", "requirements-differ"}


def test_an_extension_moves_last_and_into_a_part_for_its_python(project, tmp_path):
    members = {"demo/__init__.py": b"from demo import _a, _b\nRESULT = [_a.answer(), _b.answer()]"}
    for seed, name in enumerate(("_a", "_b")):
        source = module_source(f"table{seed}[9]", table(seed, 120_000, "volatile"), name)
        (tmp_path / "module.cpp").write_text(source)
        include = f"-I{sysconfig.get_path('include')}"
        run("g++", "-shared", "-fPIC", include, "module.cpp", "-o", "module.so", cwd=tmp_path)
        members[f"demo/{name}.so"] = (tmp_path / "module.so").read_bytes()
    tag = f"cp3{sys.version_info.minor}-cp3{sys.version_info.minor}-linux_x86_64"
    wheel = big_wheel(tmp_path / "whole", members, tag=tag)
    main, part = split(project, wheel, tmp_path / "split")
    assert part.name == f"demo_part1-1.0-{tag}.whl"
    assert result_in(unpacked(tmp_path / "new", main, part)) == result_in(unpacked(tmp_path, wheel))
    assert "import demo._a" in project.run("verify", main, "--json").json["wheels"][0]["passed"]


@pytest.mark.parametrize("tag", ["py3-none-any", "cp313-cp313-win_amd64"])
def test_files_move_for_any_platform_with_the_projects_terms(project, tmp_path, tag):
    members = {
        name.replace("demo/d", "demo-1.0.data/purelib/demo/d"): content
        for name, content in data_members().items()
    }
    members["demo-1.0.dist-info/licenses/COPYING"] = b"Terms."
    fields = (
        "License-File: COPYING\nClassifier: Private :: Do Not Upload\nRequires-Dist: numpy\n\nText."
    )
    wheel = big_wheel(tmp_path / "whole", members, tag=tag, metadata=fields)
    main, *parts = split(project, wheel, tmp_path / "split")
    assert parts[0].name == f"demo_part1-1.0-py3-none-{tag.split('-')[-1]}.whl"
    part = members_of(parts[0])
    assert part["demo_part1-1.0.dist-info/licenses/COPYING"] == b"Terms."
    metadata = part["demo_part1-1.0.dist-info/METADATA"]
    assert b"Private ::" in metadata and b"numpy" not in metadata
    options = ("--no-deps", "--python-platform=windows", "--python-version=3.13")
    install("uv", sys.executable, "install", *options, "--target", tmp_path / "site", main, *parts)
    assert result_in(tmp_path / "site").count("'") == 6


@pytest.mark.parametrize("kind", KINDS)
def test_commands_judge_a_wheel_and_its_parts_as_one(made, project, kind):
    original, main, *parts = made[kind]
    for command in ("gpus", "needs", "verify"):
        (old,), (new,) = (
            project.run(command, path, "--json").json["wheels"] for path in (original, main.parent)
        )
        if command == "verify":
            assert set(new["passed"]) >= set(old["passed"]) and new["findings"] == old["findings"]
        else:
            assert new == old | {"path": str(main)}
    limit = f"--limit={LIMITS[kind]}c"
    assert project.run("check", main.parent, limit, "--private-index", "--json").json == {
        "findings": []
    }
    project.run("check", main, "--private-index", "--baseline", original)

    (size,) = project.run("size", main.parent, limit, "--json").json["wheels"]
    assert size["bytes"] == sum(path.stat().st_size for path in (main, *parts))
    assert [each["path"] for each in size["split"]] == list(map(str, (main, *parts)))
    assert sum(size["gpu_code"].values()) + sum(size["other"].values()) == size["bytes"]
    assert "The largest is" in project.run("size", main, "--limit=100k", status=1).stderr


def test_device_linked_code_moves_with_what_it_was_linked_from(project, tmp_path):
    members = gpu_members(
        tmp_path, "-rdc=true", "--generate-code=arch=compute_80,code=compute_80", size=20_000
    )
    original = big_wheel(tmp_path / "whole", members)
    main, *parts = split(project, original, tmp_path / "split", limit=230_000)
    expected = result_in(unpacked(tmp_path / "old", original))
    assert expected.count(",") == 4
    assert result_in(unpacked(tmp_path / "new", main, *parts)) == expected
    assert "fatbin" not in readelf(tmp_path / "new/demo/lib/libgpu.so", "--sections")
    old, new = (project.run("gpus", each, "--json").json["wheels"][0] for each in (original, main))
    assert new == old | {"path": str(main)}


def test_cuobjdump_finds_the_code_in_a_part(made, tmp_path):
    (library,) = unpacked(tmp_path, made["gpu"][2]).glob("*.files/*.gpu")
    assert gpu_targets(library) == {"sm_80"}


def test_a_wheel_without_its_part_is_not_judged(made, project, tmp_path):
    main = Path(shutil.copy(made["gpu"][1], tmp_path))
    for command, status in (("gpus", 2), ("size", 2), ("needs", 2), ("verify", 2), ("check", 1)):
        assert (
            "its part demo-part1 1.0 is missing" in project.run(command, main, status=status).output
        )
        shutil.copy(made["data"][2], tmp_path)  # Another build's part is no better.


def test_check_reads_the_parts_too(project, tmp_path):
    members = data_members()
    members["demo/data/0.bin"] = private_key().encode() + members["demo/data/0.bin"].hex().encode()
    main, *_ = split(project, big_wheel(tmp_path / "whole", members), tmp_path / "split")
    (finding,) = project.run("check", main, "--private-index", "--json", status=1).json["findings"]
    assert finding["rule"] == "secret" and "In its part demo_part1" in finding["message"]


def test_fit_and_size_offer_it_first(made, project):
    original = made["gpu"][0]
    for command in ("fit", "size"):
        said = project.run(command, original, "--limit=300k", status=1).output
        first_command = next(line for line in said.splitlines() if "wheelkiln " in line)
        assert first_command.endswith(f"wheelkiln split {original} -o split --limit 300k")

    # One file, or the GPU code of one source, is over these limits by itself.
    for kind, limit in (("data", "--limit=100k"), ("gpu", "--limit=70k")):
        assert "wheelkiln split" not in project.run("size", made[kind][0], limit, status=1).output
        project.run("split", made[kind][0], "-o", "split", limit, status=1)


@pytest.mark.parametrize(
    ("kind", "limit", "named"),
    [
        ("data", "100k", "demo/data/0.bin has 120,"),
        ("libraries", "100k", "demo/lib/liba.so has 12"),
        ("gpu", "130k", "even without its GPU code"),
        ("gpu", "80k", "of GPU code from one source file"),
        ("data", "1k", "What cannot move"),
    ],
)
def test_what_cannot_fit_is_named_and_nothing_is_written(
    made, project, tmp_path, kind, limit, named
):
    said = project.run("split", made[kind][0], "-o", tmp_path / "out", "--limit", limit, status=1)
    assert named in said.stderr and not list((tmp_path / "out").iterdir())


def test_a_wheel_that_fits_is_copied_and_earlier_parts_go(made, project, tmp_path):
    original = made["data"][0]
    split(project, original, tmp_path / "out")
    (copy,) = split(project, original, tmp_path / "out", limit=1 << 20)
    assert copy.read_bytes() == original.read_bytes() and list(copy.parent.iterdir()) == [copy]


def test_nothing_of_the_users_is_replaced(made, project, tmp_path):
    original, main, part, _ = made["data"]
    assert "never changes" in project.run("split", original, "-o", original.parent, status=2).stderr
    for name in (main.name, part.name):
        directory = tmp_path / name.partition("-")[0]
        directory.mkdir()
        (directory / name).write_text("mine")
        project.run("split", original, "-o", directory, "--limit=200k", status=2)
        assert [path.read_text() for path in directory.iterdir()] == ["mine"]


@pytest.mark.parametrize("command", ["split", "shrink"])
def test_a_split_wheel_and_a_part_are_not_rewritten(made, project, tmp_path, command):
    for wheel in made["gpu"][1:]:
        said = project.run(command, wheel, "-o", tmp_path / "out", status=2).stderr
        assert "as it was before the split" in said


def test_damage_is_not_passed_on(made, project, tmp_path):
    content = bytearray(made["gpu"][0].read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / made["gpu"][0].name).write_bytes(content)
    said = project.run(
        "split", tmp_path / made["gpu"][0].name, "-o", tmp_path / "out", "--limit=300k", status=2
    )
    assert "is damaged" in said.stderr
