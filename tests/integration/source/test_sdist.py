"""What an sdist of a tree that has been built in leaves out."""

import tarfile


def test_an_sdist_takes_no_secret_no_output_and_nothing_from_outside(project, tmp_path):
    project.extension()
    project.wheel()
    project.write(dict.fromkeys((".env", ".pypirc", "src/demo/.env.local", "csrc/old.o"), "x"))
    with tarfile.open(project.run("sdist").stdout.strip()) as sdist:
        assert sorted(name.partition("/")[2] for name in sdist.getnames()) == [
            *("PKG-INFO", "csrc/module.cpp", "pyproject.toml"),
            *("src/demo/__init__.py", "wheelkiln.yaml"),
        ]
    (tmp_path / "private").write_text("secret")
    (project.root / "notes.txt").symlink_to(tmp_path / "private")
    assert "notes.txt: is a symlink" in project.run("sdist", status=2).stderr
