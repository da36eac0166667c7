"""Where a package's files and its binaries end up, in a wheel and in an editable install."""

import sys
import sysconfig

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
