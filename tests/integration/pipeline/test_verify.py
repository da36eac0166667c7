"""`verify` installs a wheel into a new environment and tests it there."""

from support.project import CONFIG


def test_verify_imports_each_extension_outside_the_tree_and_runs_the_smoke_command(project):
    project.extension(config=CONFIG + 'verify: {command: [python, "{project}/smoke.py"]}')
    project.write(
        {
            "src/demo/__init__.py": "",
            "smoke.py": "import demo; assert 'site-packages' in demo.__file__",
        }
    )
    passed = project.run("verify", project.wheel(), "--json").json["wheels"][0]["passed"]
    assert passed == ["import demo", "import demo._core", "python {project}/smoke.py"]

    project.write({"smoke.py": "raise SystemExit(3)"})
    assert "with status 3" in project.run("verify", status=1).stderr


def test_verify_finds_a_symbol_that_nothing_defines(project):
    project.extension("absent()", "int absent();")
    project.wheel()
    said = project.run("verify", status=1).stderr
    assert "and its requirements into a new environment" in said
    assert "undefined symbol" in said
    assert "build it again: wheelkiln wheel" in said


def test_a_wheel_older_than_its_sources_gives_a_warning_until_it_is_built_again(project):
    project.extension()
    project.wheel()
    project.write({"notes.md": "", "build/other/generated.c": ""})
    (project.root / "csrc/module.cpp").touch()
    assert "warning: It is older than csrc/module.cpp. Build" in project.run("verify").stderr

    project.wheel()
    assert "warning" not in project.run("verify").stderr
