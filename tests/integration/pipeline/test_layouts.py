"""Wheels for the stable ABI, for ctypes and in a namespace."""

from support.project import ANSWER, CONFIG, PYPROJECT


def test_abi3(project):
    project.extension("Py_LIMITED_API", config=CONFIG + "defaults: {abi3: 3.10}")
    wheel = project.wheel()
    assert "-cp310-abi3-linux_" in wheel.name
    assert project.binary(wheel).name == "_core.abi3.so"
    assert project.python(wheel, ANSWER) == str(0x030A0000)


def test_a_python_that_is_older_than_abi3_gets_a_wheel_of_its_own(project):
    project.extension(config=CONFIG + "defaults: {abi3: 3.99}")
    built = project.run("wheel")
    assert "wheelkiln.yaml:4: abi3 is off, because Python 3." in built.stderr
    assert "abi3" not in built.stdout.rpartition("/")[2]
    assert ".cpython-3" in project.binary(project.root / built.stdout.strip()).name


def test_a_library_for_ctypes_serves_every_python(project):
    project.write(
        {
            "pyproject.toml": PYPROJECT,
            "demo/__init__.py": "",
            "a.c": "int answer(void) { return 42; }",
        }
    )
    project.write({"wheelkiln.yaml": "libraries: {answers: {sources: [a.c], shared: true}}"})
    wheel = project.wheel()
    assert "-py3-none-linux_" in wheel.name
    assert (
        project.python(wheel, "import ctypes; print(ctypes.CDLL('demo/libanswers.so').answer())")
        == "42"
    )
    assert "load demo/libanswers.so" in project.run("verify").stderr


def test_a_namespace_package(project):
    project.extension(config=CONFIG.replace("demo.", "space.demo."))
    project.write(
        {
            "pyproject.toml": PYPROJECT.replace('"demo"', '"space.demo"'),
            "src/space/demo/__init__.py": "",
        }
    )
    code = "import space.demo._core as core, space; print(core.answer(), space.__file__)"
    assert project.python(project.wheel(), code) == "42 None"
