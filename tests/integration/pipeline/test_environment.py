"""What real compilers see of the shell."""

import json
import re
import sys
from importlib import metadata

import pytest
from support.commands import run
from support.kernels import KERNEL
from support.project import ANSWER, CONFIG
from support.releases import tagged
from support.tools import require_nvcc

LIBRARY = "packages: [src/demo]\nlibraries: {a: {sources: [a.c], shared: true}}\n"


def test_undeclared_variables_and_a_link_to_the_project_change_nothing(project, tmp_path):
    project.extension(config=LIBRARY + "defaults: {mode: dbg}")
    project.write({"a.c": "int a(void) { return 1; }"})
    clean = project.wheel().read_bytes()
    project.run("clean")
    (tmp_path / "link").symlink_to(project.root)
    for shell in ({"PWD": tmp_path / "link"}, {"GNUTARGET": "binary", "GCC_COMPARE_DEBUG": "-O0"}):
        assert project.wheel(env=shell).read_bytes() == clean
        project.run("clean")


def test_nvcc_does_not_take_the_names_of_its_profile_from_the_shell(project):
    require_nvcc()
    project.extension(config=LIBRARY.replace("a.c", "k.cu"))
    project.write({"k.cu": f"#ifdef FROM_THE_SHELL\n#error leaked\n#endif\n{KERNEL}"})
    shell = {"INCLUDES": "-DFROM_THE_SHELL"}
    project.run("compile", "--config=cuda", "--set=cuda.capabilities=sm_80", env=shell)


def test_cpath_reaches_the_compiler_unless_the_project_sets_it(project):
    project.extension("N", "#include <n.h>", config=CONFIG)
    project.write({"one/n.h": "#define N 1", "two/n.h": "#define N 2"})
    assert project.python(project.wheel(env={"CPATH": "one"}), ANSWER) == "1"

    built = project.run("wheel", "--set=env.CPATH=two", env={"CPATH": "one"})
    assert "$CPATH has no effect, because --set sets env.CPATH." in built.stderr
    assert project.python(project.root / built.stdout.strip(), ANSWER) == "2"


def test_a_release_announces_and_records_the_toolkit_that_the_shell_chose(project):
    require_nvcc()
    config = "    when: {cuda: {sources: [k.cu]}}\n"
    config += "defaults: {uses: [cuda], cuda.capabilities: sm_80, defines: {NUMBER: 1},"
    tagged(project, config + " manylinux: auto, build_requires: [packaging]}", **{"k.cu": KERNEL})
    home = re.search(r"CUDA \S+ \((.+?)\)", project.run("plan").stderr)[1]

    said = project.run("release", env={"CUDA_HOME": home, "CPATH": "/include"}).stderr

    assert f"This release takes CUDA_HOME={home} from the environment." in said
    manifest = json.loads((project.root / "dist/release-1.0/manifest.json").read_text())
    (wheel,) = (entry for entry in manifest["files"] if entry["name"].endswith(".whl"))
    assert {"CUDA_HOME": "***", "CPATH": "***"}.items() <= wheel["environment"].items()
    assert home not in json.dumps(manifest)
    assert wheel["build_requires"]["packaging"] == metadata.version("packaging")
    assert wheel["toolchain"]["cuda"].startswith("nvcc with CUDA 1")


def test_with_its_requirements_met_a_second_build_does_not_look_them_up(project):
    project.extension(config="defaults: {build_requires: [packaging>=1]}")
    command = (sys.executable, "-P", "-X", "importtime", "-m", "wheelkiln", "wheel")
    first, second = (run(*command, cwd=project.root).stderr for _ in range(2))
    assert ("importlib.metadata" in first, "importlib.metadata" in second) == (True, False)


@pytest.mark.in_process
def test_no_directory_of_this_machine_is_in_a_binary(project, tmp_path):
    places = {name: tmp_path / "samdoe" / name for name in ("cpath", "flag", "file", "listed")}
    for name, directory in places.items():
        directory.mkdir(parents=True)
        (directory / f"{name}.h").write_text(f"const char* {name}() {{ return __FILE__; }}")
    project.extension(
        "cpath()",
        "\n".join(f"#include <{name}.h>" for name in places),
        config=f"{CONFIG}    include_dirs: [{places['listed']}]\n    copts: [-g, '@flags.txt']",
    )
    project.write({"flags.txt": f"-I{places['file']}"})
    wheel = project.wheel(env={"CPATH": places["cpath"], "CXXFLAGS": f"-isystem {places['flag']}"})
    assert project.python(wheel, ANSWER) == "include/cpath.h"
    assert str(tmp_path).encode() not in project.binary(wheel).read_bytes()
