"""Where a package's files and its binaries end up, in a wheel and in an editable install."""

import sys
import sysconfig

import pytest
from support.commands import run
from support.project import PYPROJECT
from support.repositories import built
from support.tools import new_venv

MODULE = """
#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_c"};
PyMODINIT_FUNC PyInit__c(void) { return PyModule_Create(&definition); }
"""
NAMESPACED = {
    "pyproject.toml": PYPROJECT,
    "m.c": MODULE,
    "l.c": "int one(void) { return 1; }",
    "src/acme/demo/__init__.py": "from . import _c",
    "src/acme/util/__init__.py": "",
    "wheelkiln.yaml": """
        packages: [src/acme/demo, src/acme/util]
        libraries: {one: {sources: [l.c], shared: true}}
        extensions: {acme.demo._c: {sources: [m.c], deps: [one]}}
        defaults: {abi3: "3.11"}
    """,
}
STALE = f"_c{sysconfig.get_config_var('EXT_SUFFIX')}"


def simple(project):
    config = "extensions: {demo._c: {sources: [m.c]}}\ndefaults: {abi3: '3.11'}"
    project.write({"pyproject.toml": PYPROJECT, "m.c": MODULE, "wheelkiln.yaml": config})
    project.write({"demo/__init__.py": "from . import _c", f"demo/{STALE}": "old"})


def install_editable(project, tmp_path):
    code = f"from wheelkiln import backend; backend.build_editable({str(tmp_path)!r})"
    run(sys.executable, "-c", code, cwd=project.root)
    return new_venv(tmp_path / "venv", *tmp_path.glob("*.whl"))


def test_an_extension_that_was_built_in_place_does_not_ship(project):
    simple(project)
    names, said = built(project, "wheel")
    assert names == {"demo/__init__.py", "demo/_c.abi3.so"}
    assert f"Left out demo/{STALE}" in said


def test_a_package_in_a_namespace_stays_whole(project, tmp_path):
    project.write(NAMESPACED)
    assert built(project, "wheel")[0] == {
        *("acme/demo/__init__.py", "acme/demo/_c.abi3.so", "acme/demo/libone.so"),
        "acme/util/__init__.py",
    }
    assert "It lacks" not in project.run("check", status=1).output
    code = "import acme.demo, acme.util; print(acme.__file__)"
    assert run(install_editable(project, tmp_path), "-c", code, cwd=tmp_path).stdout == "None\n"


def test_an_editable_install_sees_data_files_come_and_go(project, tmp_path):
    simple(project)
    project.write({"demo/old.txt": "", "demo/data/a": ""})
    (project.root / "demo" / STALE).rename(tmp_path / STALE)
    python = install_editable(project, tmp_path)
    (tmp_path / STALE).rename(project.root / "demo" / STALE)
    project.write({"demo/new.txt": "", "demo/data/b": "", "demo/more/c": ""})
    (project.root / "demo/old.txt").unlink()
    code = """
from importlib.resources import files
top = files("demo")
print(*sorted(p.name for f in (top, top / "data", top / "more") for p in f.iterdir()))
"""
    seen = run(python, "-B", "-c", code, cwd=tmp_path).stdout
    assert seen == "__init__.py _c.abi3.so a b c data more new.txt\n"


WHERE = """
import importlib.resources, inspect, os, sys
from pathlib import Path
import demo, demo._c, demo.sub.deep, demo.space.plain

def report():
    directories = [
        Path(demo.__file__).parent,
        Path(demo.__file__).resolve(strict=True).parent,
        Path(os.path.dirname(os.path.realpath(demo.__file__))),
        Path(demo.__path__[0]).resolve(),
        Path(importlib.resources.files("demo")).resolve(),
        Path(importlib.resources.files("demo.sub")).resolve().parent,
        Path(demo._c.__file__).resolve().parent,
        Path(demo.space.plain.__file__).resolve().parents[1],
        demo.sub.deep.HERE.parents[1],
    ]
    for directory in directories:
        print(*sorted(set(os.listdir(directory)) - {"__pycache__"}))
    print(demo.sub.deep.HERE.name, demo.sub.deep.CALLER.__name__)

report()
"""
DEEP = """
import inspect, pathlib
HERE = pathlib.Path(__file__).resolve()
CALLER = inspect.getmodule(inspect.currentframe())
def function(): return 1
"""


@pytest.fixture
def with_library(project):
    simple(project)
    (project.root / "demo" / STALE).unlink()
    config = (project.root / "wheelkiln.yaml").read_text()
    project.write(
        {
            "wheelkiln.yaml": config + "\nlibraries: {one: {sources: [l.c], shared: true}}",
            "l.c": NAMESPACED["l.c"],
            "demo/data.txt": "",
            "demo/later/data.txt": "",
            "demo/sub/__init__.py": "",
            "demo/sub/deep.py": DEEP,
            "demo/space/plain.py": "",
        }
    )
    return project


def test_every_spelling_of_a_packages_directory_has_what_it_has_in_the_wheel(
    with_library, tmp_path
):
    python = install_editable(with_library, tmp_path)
    expected = run(new_venv(tmp_path / "plain", with_library.wheel()), "-c", WHERE, cwd=tmp_path)
    assert expected.stdout.count("data.txt later libone.so") == 9
    for directory in (tmp_path, with_library.root):
        assert run(python, "-c", WHERE, cwd=directory).stdout == expected.stdout


def test_modules_that_are_replaced_added_and_removed_resolve_beside_the_library(
    with_library, tmp_path
):
    python = install_editable(with_library, tmp_path)
    write = "import demo; open(demo.__path__[0] + '/written.py', 'w').write('KEPT = 3')"
    run(python, "-c", write, cwd=tmp_path)
    (with_library.root / "demo/sub/deep.py").unlink()  # as an editor does that saves by renaming
    (with_library.root / "demo/space/plain.py").unlink()
    with_library.write({"demo/sub/deep.py": "NEW = 2", "demo/later/new.py": DEEP})
    code = """
import importlib.util, demo.sub.deep as deep, demo.later.new as new, demo.written
print(deep.NEW, open(deep.__file__).read().strip(), demo.written.KEPT)
print((new.HERE.parents[1] / "libone.so").is_file(), importlib.util.find_spec("demo.space.plain"))
"""
    assert run(python, "-c", code, cwd=tmp_path).stdout == "2 NEW = 2 3\nTrue None\n"


def test_tools_are_led_to_the_source_and_a_reload_sees_an_edit(with_library, tmp_path):
    source = with_library.root / "demo/sub/deep.py"
    code = f"""
import importlib, os, sys
first = {{}}  # as coverage.py names each file
def trace(frame, *_):
    name = frame.f_code.co_filename
    first.setdefault(name, frame.f_globals.get("__file__", name))
sys.settrace(trace)
import demo.sub.deep as deep
name = deep.function.__code__.co_filename
print(os.path.realpath(name), os.path.realpath(first[name]))
os.unlink({str(source)!r})
with open({str(source)!r}, "w") as file:
    file.write("def function(): return 2")
print(importlib.reload(deep).function())
"""
    python = install_editable(with_library, tmp_path)
    assert run(python, "-c", code, cwd=tmp_path).stdout == f"{source} {source}\n2\n"
