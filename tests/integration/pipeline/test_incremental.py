"""Whatever was built before, a wheel equals that of a clean build."""

import os
import random
import shutil
import time

import pytest
from support.inprocess import InProcessProject
from support.project import PYPROJECT

CONFIG = """\
libraries:
  sums: {{shared: true, sources: [csrc/*.c], defines: {{FLAG: {flag}}}}}
defaults: {{cc: ./cc, mode: {mode}, compression: {compression}}}
"""


class Editor:
    def __init__(self, project, seed):
        self.project, self.random = project, random.Random(seed)
        self.choices = {"flag": 0, "mode": "opt", "compression": "default"}
        project.write({"pyproject.toml": PYPROJECT, "src/demo/__init__.py": ""})
        project.write({"src/demo/data.bin": self.random.randbytes(20_000) * 2})
        self.flags(), self.header(), self.compiler(), self.add_source(), self.add_source()

    def number(self):
        return self.random.randrange(10**5, 10**6)

    def sources(self):
        return sorted(self.project.root.glob("csrc/*.c"))

    def add_source(self, name=None):
        name = name or f"f{self.number()}"
        text = (
            f'#include "all.h"\nint {name}(void) {{ return {self.number()} + HEAD + FLAG + CC; }}'
        )
        self.project.write({f"csrc/{name}.c": text})

    def source(self):
        self.add_source(self.random.choice(self.sources()).stem)

    def source_from_a_backup(self):
        path = self.random.choice(self.sources())
        self.add_source(path.stem)
        os.utime(path, (10**9, 10**9))

    def delete_source(self):
        self.random.choice(self.sources()).unlink()
        if not self.sources():
            self.add_source()

    def header(self):
        self.project.write({"csrc/all.h": f"#define HEAD {self.number()}"})

    def flags(self):
        self.choices |= {"flag": self.number(), "mode": self.random.choice(["opt", "fastbuild"])}
        self.project.write({"wheelkiln.yaml": CONFIG.format(**self.choices)})

    def compression(self):
        self.choices["compression"] = self.random.choice(["fast", "default", "best"])
        self.project.write({"wheelkiln.yaml": CONFIG.format(**self.choices)})

    def compiler(self):
        self.in_secret("cc", f'#!/bin/sh\nexec cc -DCC={self.number()} "$@"\n'.encode())
        (self.project.root / "cc").chmod(0o755)

    def packed_file_in_secret(self):
        self.in_secret("src/demo/data.bin", self.random.randbytes(20_000) * 2)

    def packed_files_mode(self):
        data = self.project.root / "src/demo/data.bin"
        data.chmod(data.stat().st_mode ^ 0o111)

    def module(self):
        path = self.project.root / "src/demo/extra.py"
        path.unlink() if path.exists() else path.write_text(str(self.number()))

    def metadata(self):
        self.project.write({"pyproject.toml": f'{PYPROJECT}readme = "README.md"\n'})
        self.in_secret("README.md", str(self.number()).encode())

    def ignore_file(self):
        path = self.project.root / ".gitignore"
        path.unlink() if path.exists() else path.write_text("*.bin\n")

    def in_secret(self, name, content):
        """With the same size and the old timestamp."""
        path = self.project.root / name
        before = path.stat().st_mtime_ns if path.exists() else time.time_ns()
        path.write_bytes(content)
        os.utime(path, ns=(before, before))


EDITS = (
    *("add_source", "source", "delete_source", "header", "flags", "compression", "compiler"),
    *("packed_file_in_secret", "packed_files_mode", "module", "metadata", "ignore_file"),
    "source_from_a_backup",
)


@pytest.mark.parametrize("seed", [1, 2])
def test_after_random_edits_the_wheel_equals_a_clean_builds(project, tmp_path, seed):
    editor, seen = Editor(project, seed), set()
    for step, edit in enumerate(editor.random.sample(EDITS * 2, len(EDITS) * 2)):
        getattr(editor, edit)()
        clean = InProcessProject(tmp_path / f"clean{step}")
        leftovers = shutil.ignore_patterns("build", "dist")
        shutil.copytree(project.root, clean.root, ignore=leftovers, dirs_exist_ok=True)
        expected = clean.wheel(env={"WHEELKILN_CACHE_DIR": tmp_path / f"cache{step}"}).read_bytes()
        assert project.wheel().read_bytes() == expected, f"after step {step}: {edit}"
        seen.add(expected)
    assert len(seen) > len(EDITS)


def test_an_unchanged_member_is_not_deflated_again(project, monkeypatch):
    from wheelkiln import cli
    from wheelkiln.wheel import zipwriter

    Editor(project, 0)
    first, sizes, deflate = project.wheel().read_bytes(), [], zipwriter.deflate
    monkeypatch.setattr(zipwriter, "deflate", lambda c, *r: sizes.append(len(c)) or deflate(c, *r))
    assert cli.main(["-C", str(project.root), "wheel"]) == 0
    assert 0 < sum(sizes) < 40_000
    assert next(project.root.glob("dist/*/*.whl")).read_bytes() == first
